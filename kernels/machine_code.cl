// Makes the addresses in machine code absolute, or relative again. spec/machine-code.md defines the bytes.

enum { NO_CODE, X86, FIRST_ARM };
// A work-item looks for x86-64's opcodes in this many bytes, and has a bit for each.
#define ROW 32u

// `start` counts from the start of the block, and `from` and `to` are the stretch's offsets in their buffers.
typedef struct {
  uint from, to, start, size, kind;
} Stretch;

uint sign_extended(uint word) { return (int)(word << (32 - X86_ADDRESS_BITS)) >> (32 - X86_ADDRESS_BITS); }

uint converted_x86(uint word, uint distance) {
  return sign_extended(word) == word ? sign_extended(word + distance) : word;
}

uint converted_arm(uint word, uint position, uint sign) {
  if (word >> 26 == 0x25) return (word & 0xfc000000) | (word + sign * (position >> 2) & 0x03ffffff);
  if ((word >> 24 & 0x9f) != 0x90) return word;
  uint pages = ((word >> 29 & 3) | (word >> 3 & 0x1ffffc)) + sign * (position >> 12);
  return (word & 0x9f00001f) | (pages & 3) << 29 | (pages & 0x1ffffc) << 3;
}

uint word_at(local const uchar *bytes) { return as_uint(vload4(0, bytes)); }

// Whether an opcode counts depends on the one before it, so one work-item takes them in order. Every work-item must
// call this function.
void convert_x86(local uchar *split, uint start, uint size, uint sign, local uint *opcodes) {
  FOR_EACH(row, (size + ROW - 1) / ROW) {
    uint found = 0;
    for (uint at = row * ROW; at < row * ROW + ROW && at + 1 < size; at++)
      found |= (uint)(split[at] == 0xe8 || ((split[at] & 0xf9) == 0x89 && (split[at + 1] & 0xc7) == 5)) << at % ROW;
    opcodes[row] = found;
  }
  LOCAL_BARRIER;
  for (uint row = 0, end = 0; ITEM == 0 && row * ROW < size; row++)
    for (uint found = opcodes[row]; found; found &= found - 1) {
      uint opcode = row * ROW + trailing_zeros(found), place = opcode + 1 + (split[opcode] != 0xe8);
      if (opcode < end || place + 4 > size) continue;
      vstore4(as_uchar4(converted_x86(word_at(split + place), sign * (start + place))), 0, split + place);
      end = place + 4;
    }
}

// A work-group owns a split, which it converts in local memory. `sign` is 1 to make addresses absolute, and -1 to make
// them relative. Each stretch has a group for every split that it could have.
GROUP_KERNEL convert_code(global const uchar *from, global const Stretch *stretches, global uchar *to, uint sign) {
  local uint words[CODE_SPLIT_SIZE / 4], opcodes[CODE_SPLIT_SIZE / ROW];
  local uchar *split = (local uchar *)words;
  Stretch stretch = stretches[get_group_id(0) / (STRETCH_SIZE / CODE_SPLIT_SIZE)];
  uint first = get_group_id(0) % (STRETCH_SIZE / CODE_SPLIT_SIZE) * CODE_SPLIT_SIZE, start = stretch.start + first;
  uint size = min(excess(stretch.size, first), CODE_SPLIT_SIZE), phase = stretch.kind - FIRST_ARM;
  FOR_EACH(word, ceil_shift(size, 2)) words[word] = ((global const uint *)(from + stretch.from + first))[word];
  LOCAL_BARRIER;
  convert_x86(split, start, stretch.kind == X86 ? size : 0, sign, opcodes);
  FOR_EACH(word, stretch.kind >= FIRST_ARM ? excess(size, phase) / 4 : 0) {
    uint place = phase + 4 * word;
    vstore4(as_uchar4(converted_arm(word_at(split + place), start + place, sign)), 0, split + place);
  }
  LOCAL_BARRIER;
  FOR_EACH(word, ceil_shift(size, 2)) ((global uint *)(to + stretch.to + first))[word] = words[word];
}
