// Derives a canonical Huffman code from its lengths, for both the encoder and the decoder.

#define TABLE_SLOTS (1u << MAX_CODE_BITS)

typedef struct {
  // For each length that a nibble can name, a bit set of the symbols that have that length.
  uint members[16][8];
  // The decoding-table slot of the first code word of each length, and that word's place in code order.
  uint first_slot[17], first_place[17];
  uchar lengths[256];
} Code;

uint members_below(local const Code *code, uint length, uint symbol) {
  uint count = 0;
  for (uint word = 0; word < symbol / 32; word++) count += popcount(code->members[length][word]);
  if (symbol < 256) count += popcount(code->members[length][symbol / 32] & ((1u << symbol % 32) - 1));
  return count;
}

// Derives the rest of `code` from its lengths, which the group has just written. Begins and ends with a barrier.
void index_code(local Code *code) {
  FOR_EACH(word, 16 * 8) code->members[word / 8][word % 8] = 0;
  LOCAL_BARRIER;
  FOR_EACH(symbol, 256) {
    uint length = code->lengths[symbol];
    if (length) atomic_or(&code->members[length][symbol / 32], 1u << symbol % 32);
  }
  LOCAL_BARRIER;
  if (ITEM == 0) {
    uint slot = 0, place = 0;
    for (uint length = 1; length <= 16; length++) {
      code->first_slot[length] = slot;
      code->first_place[length] = place;
      uint count = length < 16 ? members_below(code, length, 256) : 0;
      slot += count * (TABLE_SLOTS >> length);
      place += count;
    }
  }
  LOCAL_BARRIER;
}

// Whether every run of MAX_CODE_BITS bits begins with exactly one code word.
bool is_complete(local const Code *code) {
  return code->first_slot[16] == TABLE_SLOTS && code->first_place[16] == code->first_place[MAX_CODE_BITS + 1];
}

uint stored_code_size(uint last_symbol) { return 2 + last_symbol / 2; }
