// Hashes strings of any length for the optimal search.

uint rolled(uint hash, uint byte) { return (hash + byte) * ROLLING_FACTOR; }

uint string_hash(global const uchar *string, Block block) {
  uint hash = 0;
  for (uint byte = 0; byte < block.hashed_bytes; byte++) hash = rolled(hash, string[byte]);
  return hash;
}

// Gives a string's slot, followed by its tag.
uint slot_and_tag(uint hash, Block block) { return hash >> (32 - block.slot_bits - tag_bits(block)); }

// Each position's hash follows from the one before it, by a byte that enters the string and one that leaves.
void hash_run(global const uint *run, Block block, uint *hashes) {
  global const uchar *bytes = (global const uchar *)run;
  uint hash = string_hash(bytes, block), power = 1, leaving, entering;
  for (uint byte = 0; byte < block.hashed_bytes; byte++) power *= ROLLING_FACTOR;
  FOR_RUN(k) {
    if (k % 4 == 0) leaving = run[k / 4], entering = load_word(bytes, k + block.hashed_bytes);
    hashes[k] = slot_and_tag(hash, block);
    hash = rolled(hash - (leaving >> k % 4 * 8 & 255) * power, entering >> k % 4 * 8 & 255);
  }
}
