// Decodes the symbols stage, with the table, the input and the output in local memory. The host has checked the table's
// lengths and the directory; the codes are checked here.

// A run is consecutive splits of one block. It has the offsets of the block's body, of the splits' codes and of their
// output, and the size of that output.
typedef struct {
  uint body, coded_start, plain_start, plain_size, first_split, block;
} Run;

// A code that is not in the table gets this length, which makes its split too long and so invalid.
#define UNKNOWN_LENGTH (2 * SYMBOLS_SPLIT_SIZE)

// A work-group owns a run of splits and takes them in order; a work-item owns a stretch of a split's codes.
// A prefix sum of the symbols' lengths tells each work-item where to write.
GROUP_KERNEL symbols_decode(global const uchar *bodies, global const Run *runs, global uchar *originals,
                            global uint *faults) {
  local uint2 symbols[256];
  local ushort lengths[256];
  local uint input[2 * SYMBOLS_SPLIT_SIZE / 4 + 2], output[SYMBOLS_SPLIT_SIZE / 4 + 4] __attribute__((aligned(16)));
  local Sum scan_room[SCAN_ROOM];
  Run run = runs[get_group_id(0)];
  uint count = bodies[run.body];
  FOR_EACH(code, 256) {
    uint length = code < count     ? bodies[run.body + 1 + code]
                  : code == ESCAPE ? 1
                                   : UNKNOWN_LENGTH,
         at = run.body + 1 + count + 8 * code;
    lengths[code] = length;
    symbols[code] =
        code < count
            ? as_uint2(upsample(load_word(bodies, at + 4), load_word(bodies, at)) & (~0ul >> (64 - 8 * length)))
            : (uint2)0;
  }
  FOR_EACH(word, SYMBOLS_SPLIT_SIZE / 4 + 4) output[word] = 0;

  uint directory = run.body + 1 + 9 * count + 4 * run.first_split, start = run.coded_start;
  bool faulty = false;
  for (uint done = 0; done < run.plain_size && !faulty; done += SYMBOLS_SPLIT_SIZE, directory += 4) {
    uint entry = load_word(bodies, directory), codes = entry & 0xffff, escapes = entry >> 16;
    uint size = min(run.plain_size - done, SYMBOLS_SPLIT_SIZE);
    FOR_EACH(word, ceil_shift(start % 4 + codes + escapes, 2))
      input[word] = ((global const uint *)bodies)[start / 4 + word];
    local const uchar *bytes = (local const uchar *)input + start % 4;
    start += codes + escapes;
    LOCAL_BARRIER;

    uint stretch = (codes + GROUP - 1) / GROUP, first = min(ITEM * stretch, codes), end = min(first + stretch, codes);
    uint2 mine = 0;
    for (uint index = first; index < end; index++) mine += (uint2)(lengths[bytes[index]], bytes[index] == ESCAPE);
    Sum all;
    uint2 place = as_uint2(group_scan(as_ulong(mine), scan_room, &all));
    faulty = all != upsample(escapes, size);
    // `pending` collects the bytes of an unfinished output word, whose other bytes may come from another work-item.
    uint pending = 0;
    for (uint index = first; index < (faulty ? 0 : end); index++) {
      uint code = bytes[index], shift = place.lo * 8;
      uint2 symbol = symbols[code];
      if (code == ESCAPE) symbol.lo = bytes[codes + place.hi++];
      uint middle = funnel_left(symbol.hi, symbol.lo, shift), last = funnel_left(0, symbol.hi, shift);
      local uint *words = output + place.lo / 4;
      uint length = lengths[code], filled = place.lo % 4 + length;
      pending |= symbol.lo << (shift & 31);
      if (filled >= 4) atomic_or(words, pending), pending = middle;
      if (filled >= 8) words[1] = pending, pending = last;
      place.lo += length;
    }
    if (pending) atomic_or(output + place.lo / 4, pending);
    LOCAL_BARRIER;

    // A block's space in the buffer is rounded up, so its last vector can be written whole.
    FOR_EACH(vector, ceil_shift(size, 4)) {
      ((global uint4 *)(originals + run.plain_start + done))[vector] = ((local uint4 *)output)[vector];
      ((local uint4 *)output)[vector] = 0;
    }
  }
  if (ITEM == 0 && faulty) atomic_or(faults + run.block, 1);
}
