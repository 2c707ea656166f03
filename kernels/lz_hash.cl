// Hashes a run of positions for the lazy search.

void hash_run(global const uint *run, Block block, uint *hashes) {
  uint words[RUN / 4 + 2];
#pragma unroll
  for (uint word = 0; word < RUN / 4 + 2; word += 2) vstore2(*(global const uint2 *)(run + word), 0, words + word);
  FOR_RUN(k)
    hashes[k] = hash_of(funnel_right(words[k / 4 + 1], words[k / 4], k * 8),
                        funnel_right(words[k / 4 + 2], words[k / 4 + 1], k * 8), block);
}
