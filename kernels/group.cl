// What the work-items of one group do together, and the vendor instructions behind it.
// Build options give GROUP, the work-group size (a power of two), and define NVIDIA on its GPUs.

#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define ITEM ((uint)get_local_id(0))
// Shares the indexes below `count` among the group's work-items.
#define FOR_EACH(index, count) for (uint index = ITEM; index < (count); index += GROUP)
#define LOCAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE)

uint ceil_shift(uint value, uint shift) { return (value + (1u << shift) - 1) >> shift; }

uint swap_bytes(uint word) { return as_uint(as_uchar4(word).s3210); }

// The upper word of the pair (high, low) shifted left by `shift` modulo 32.
uint funnel_left(uint high, uint low, uint shift) {
#ifdef NVIDIA
  uint shifted;
  asm("shf.l.wrap.b32 %0, %1, %2, %3;" : "=r"(shifted) : "r"(low), "r"(high), "r"(shift));
  return shifted;
#else
  return (uint)(upsample(high, low) << (shift & 31) >> 32);
#endif
}

// Returns the sum of `value` over the earlier work-items, and sets `total` to the sum over all.
// Every work-item must call it. It is a barrier, and another must pass before `room` is used again.
#if defined(NVIDIA) && GROUP >= 32
#define SCAN_ROOM (GROUP / 32)
uint group_scan(uint value, local uint *room, uint *total) {
  uint sum = value;
#pragma unroll
  for (uint distance = 1; distance < 32; distance *= 2) {
    uint earlier;
    asm volatile("shfl.sync.up.b32 %0, %1, %2, 0, 0xffffffff;" : "=r"(earlier) : "r"(sum), "r"(distance));
    if (ITEM % 32 >= distance) sum += earlier;
  }
  if (ITEM % 32 == 31) room[ITEM / 32] = sum;
  LOCAL_BARRIER;
  uint all = 0;
#pragma unroll
  for (uint warp = 0; warp < GROUP / 32; warp++) {
    if (warp == ITEM / 32) sum += all;
    all += room[warp];
  }
  *total = all;
  return sum - value;
}
#else
#define SCAN_ROW (GROUP < 16 ? GROUP : 16)
#define SCAN_ROOM (GROUP + GROUP / SCAN_ROW)
uint group_scan(uint value, local uint *room, uint *total) {
  room[ITEM] = value;
  LOCAL_BARRIER;
  uint sum = 0;
  for (uint item = ITEM - ITEM % SCAN_ROW; item < ITEM; item++) sum += room[item];
  if (ITEM % SCAN_ROW == SCAN_ROW - 1) room[GROUP + ITEM / SCAN_ROW] = sum + value;
  LOCAL_BARRIER;
  uint all = 0;
  for (uint row = 0; row < GROUP / SCAN_ROW; row++) {
    if (row == ITEM / SCAN_ROW) sum += all;
    all += room[GROUP + row];
  }
  *total = all;
  return sum;
}
#endif

// Copies `size` bytes between any two places. Buffers are word-aligned, and `from` has a spare word at its end.
void group_copy(global uchar *to, uint to_start, global const uchar *from, uint from_start, uint size) {
  uint head = min(-to_start & 3, size), words = (size - head) / 4, tail = head + words * 4;
  FOR_EACH(byte, head) to[to_start + byte] = from[from_start + byte];
  global uint *to_words = (global uint *)to + (to_start + head) / 4;
  global const uint *from_words = (global const uint *)from + (from_start + head) / 4;
  uint skew = (from_start + head) % 4 * 8;
  FOR_EACH(word, words) to_words[word] = (uint)(upsample(from_words[word + 1], from_words[word]) >> skew);
  FOR_EACH(byte, size - tail) to[to_start + tail + byte] = from[from_start + tail + byte];
}
