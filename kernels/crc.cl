// Computes the CRC-32 of decoded blocks, so that the host can check them without downloading them.
//
// A word is a polynomial modulo the CRC's, with x^0 in its top bit. A block's CRC is the sum of its words, each
// multiplied by x to the number of bits from its start to the block's end, so any work-item can take any words.

#define POLYNOMIAL 0xedb88320u
#define X_TO_THE(power) (0x80000000u >> (power))

uint multiply(uint a, uint b) {
  uint product = 0;
  for (; a; a <<= 1, b = b >> 1 ^ (b & 1) * POLYNOMIAL) product ^= (a >> 31) * b;
  return product;
}

// Returns x to the number of bits in `bytes` bytes.
uint shift_factor(uint bytes) {
  uint factor = X_TO_THE(0);
  for (uint square = X_TO_THE(8); bytes; bytes /= 2, square = multiply(square, square))
    if (bytes & 1) factor = multiply(factor, square);
  return factor;
}

// A work-group owns CRC_CHUNK bytes of a block, and a work-item every GROUP-th word of them. Every block has `chunks`
// groups, whether it needs them or not. A block is a start and a size, and its word of `crcs` starts as all ones.
GROUP_KERNEL crc32(global const uchar *originals, global const uint2 *blocks, global uint *crcs, uint chunks) {
  // For each byte of a word and each value of that byte, this holds the product with the factor of GROUP words.
  local uint table[4 * 256], chunk_sum;
  uint number = get_group_id(0) / chunks, size = blocks[number].hi;
  uint start = get_group_id(0) % chunks * CRC_CHUNK, end = min(start + CRC_CHUNK, size);
  if (start >= end) return;

  uint step = shift_factor(4 * GROUP);
  FOR_EACH(entry, 4 * 256) table[entry] = multiply(step, entry % 256 << entry / 256 * 8);
  if (ITEM == 0) chunk_sum = 0;
  LOCAL_BARRIER;

  global const uint *words = (global const uint *)(originals + blocks[number].lo);
  uint sum = 0, last = size;
  for (uint at = start + 4 * ITEM; at < end; last = at, at += 4 * GROUP) {
    uint word = words[at / 4];
    if (size - at < 4) word &= (1u << 8 * (size - at)) - 1;
    if (at == 0) word = ~word;
    sum = word ^ table[sum & 255] ^ table[256 + (sum >> 8 & 255)] ^ table[512 + (sum >> 16 & 255)] ^
          table[768 + (sum >> 24)];
  }
  atomic_xor(&chunk_sum, multiply(sum, shift_factor(size - last)));
  LOCAL_BARRIER;
  if (ITEM == 0) atomic_xor(crcs + number, chunk_sum);
}
