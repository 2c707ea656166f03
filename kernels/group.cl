// Provides the operations that the work-items of a group do together, with NVIDIA's instructions where they are faster.
// Build options give GROUP, the work-group size (a power of two), and define NVIDIA on that vendor's GPUs.
//
// All kernels assume two things that OpenCL C leaves to the compiler: `as_type` between vectors of different lengths
// keeps the bytes in memory order, and memory may be used as another type once a barrier has passed.
// No function changes a struct that it takes by value, because Mesa 22.3 would change the caller's too.

#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define ITEM ((uint)get_local_id(0))
// Shares the indexes below `count` among the group's work-items.
#define FOR_EACH(index, count) for (uint index = ITEM; index < (count); index += GROUP)
#define LOCAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define FULL_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
// Forces inlining, so that the compiler specialises a function for its constant arguments.
#define SPECIALISED static inline __attribute__((always_inline))
// The offset given to something that is not to be written.
#define NOWHERE 0xffffffffu

uint ceil_shift(uint value, uint shift) { return (value + (1u << shift) - 1) >> shift; }

// Subtracts with saturation, like sub_sat, for which NVIDIA's compiler takes eight instructions.
uint excess(uint value, uint limit) { return max(value, limit) - limit; }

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

// The lower word of the pair (high, low) shifted right by `shift` modulo 32.
uint funnel_right(uint high, uint low, uint shift) {
#ifdef NVIDIA
  uint shifted;
  asm("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(shifted) : "r"(low), "r"(high), "r"(shift));
  return shifted;
#else
  return (uint)(upsample(high, low) >> (shift & 31));
#endif
}

uint trailing_zeros(uint word) {
#ifdef NVIDIA
  uint reversed;
  asm("brev.b32 %0, %1;" : "=r"(reversed) : "r"(word));
  return clz(reversed);
#else
  return popcount(~word & (word - 1));
#endif
}

// Prefetches memory that will be read soon.
void fetch_ahead(global const void *place) {
#ifdef NVIDIA
  asm volatile("prefetch.global.L1 [%0];" ::"l"(place));
#endif
}

// Loads a word that will not be read again soon, without pushing other data out of the cache.
uint load_streaming(global const uint *place) {
#ifdef NVIDIA
  uint word;
  asm("ld.global.cs.u32 %0, [%1];" : "=r"(word) : "l"(place));
  return word;
#else
  return *place;
#endif
}

// Loads the four bytes at any offset of a word-aligned buffer that has a spare word at its end.
uint load_word(global const uchar *buffer, uint at) {
  global const uint *words = (global const uint *)buffer + at / 4;
  return funnel_right(words[1], words[0], at * 8);
}

// With WIDE_SUMS, a sum has 64 bits, so that one scan can add up several packed fields.
#ifdef WIDE_SUMS
typedef ulong Sum;
#else
typedef uint Sum;
#endif

// group_scan returns the sum of `value` over the earlier work-items, and sets `total` to the sum over all.
// Every work-item must call it. `room` is scratch memory of SCAN_ROOM sums. The scan is a barrier, and another barrier
// must pass before `room` is used again.
#if defined(NVIDIA) && GROUP >= 32
#define SCAN_ROOM (GROUP / 32)
uint read_earlier(uint value, uint distance) {
  uint earlier;
  asm volatile("shfl.sync.up.b32 %0, %1, %2, 0, 0xffffffff;" : "=r"(earlier) : "r"(value), "r"(distance));
  return earlier;
}

Sum group_scan(Sum value, local Sum *room, Sum *total) {
  Sum sum = value;
#pragma unroll
  for (uint distance = 1; distance < 32; distance *= 2) {
    Sum earlier = read_earlier((uint)sum, distance);
    if (sizeof(Sum) == 8) earlier |= (ulong)read_earlier((ulong)sum >> 32, distance) << 32;
    if (ITEM % 32 >= distance) sum += earlier;
  }
  if (ITEM % 32 == 31) room[ITEM / 32] = sum;
  LOCAL_BARRIER;
  Sum all = 0;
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
Sum group_scan(Sum value, local Sum *room, Sum *total) {
  room[ITEM] = value;
  LOCAL_BARRIER;
  Sum sum = 0;
  for (uint item = ITEM - ITEM % SCAN_ROW; item < ITEM; item++) sum += room[item];
  if (ITEM % SCAN_ROW == SCAN_ROW - 1) room[GROUP + ITEM / SCAN_ROW] = sum + value;
  LOCAL_BARRIER;
  Sum all = 0;
  for (uint row = 0; row < GROUP / SCAN_ROW; row++) {
    if (row == ITEM / SCAN_ROW) sum += all;
    all += room[GROUP + row];
  }
  *total = all;
  return sum;
}
#endif

// A team is up to 32 work-items that work in step, and a member is one of them. The team functions need a team that can
// synchronise independently: a whole group, or a warp on NVIDIA.
#define TEAM (GROUP < 32 ? GROUP : 32)
#define MEMBER (ITEM % TEAM)
#define TEAM_NUMBER ((uint)get_group_id(0) * (GROUP / TEAM) + ITEM / TEAM)

// team_vote returns a bit for each member whose `holds` is true. team_read returns the `value` of the member numbered
// `member` modulo TEAM. team_peers returns a bit for each member that `takes_part` and has the same `key` of so many
// `bits`. Every member must call them. `room` is scratch memory of TEAM words.
#if defined(NVIDIA) && GROUP >= 32
#define TEAM_BARRIER asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")
uint team_vote(bool holds, local uint *room) {
  uint votes;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
               : "=r"(votes)
               : "r"((uint)holds));
  return votes;
}

uint team_read(uint value, uint member, local uint *room) {
  uint read;
  asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(read) : "r"(value), "r"(member));
  return read;
}

SPECIALISED uint team_peers(uint key, uint bits, bool takes_part, local uint *room) {
  uint peers = team_vote(takes_part, room);
#pragma unroll
  for (uint bit = 0; bit < bits; bit++) {
    bool is_set = key & 1u << bit;
    peers &= team_vote(is_set, room) ^ (is_set ? 0 : ~0u);
  }
  return peers;
}
#elif GROUP <= 32
#define TEAM_BARRIER FULL_BARRIER
uint team_vote(bool holds, local uint *room) {
  room[ITEM] = (uint)holds << ITEM;
  LOCAL_BARRIER;
  uint votes = 0;
  for (uint item = 0; item < GROUP; item++) votes |= room[item];
  LOCAL_BARRIER;
  return votes;
}

uint team_read(uint value, uint member, local uint *room) {
  room[ITEM] = value;
  LOCAL_BARRIER;
  uint read = room[member % GROUP];
  LOCAL_BARRIER;
  return read;
}

uint team_peers(uint key, uint bits, bool takes_part, local uint *room) {
  room[ITEM] = takes_part ? key : ~0u;
  LOCAL_BARRIER;
  uint peers = 0;
  for (uint item = 0; item < GROUP; item++) peers |= (uint)(room[item] == key) << item;
  LOCAL_BARRIER;
  return peers;
}
#endif

#ifdef TEAM_BARRIER
uint team_max(uint value, local uint *room) {
#pragma unroll
  for (uint distance = 1; distance < TEAM; distance *= 2) value = max(value, team_read(value, MEMBER ^ distance, room));
  return value;
}

uint team_sum(uint value, local uint *room) {
  for (uint distance = 1; distance < TEAM; distance *= 2) value += team_read(value, MEMBER ^ distance, room);
  return value;
}
#endif

// Copies `size` bytes between any two offsets. Buffers are word-aligned, and `from` has a spare word at its end.
void group_copy(global uchar *to, uint to_start, global const uchar *from, uint from_start, uint size) {
  uint head = min(-to_start & 3, size), words = (size - head) / 4, tail = head + words * 4;
  FOR_EACH(byte, head) to[to_start + byte] = from[from_start + byte];
  global uint *to_words = (global uint *)to + (to_start + head) / 4;
  FOR_EACH(word, words) to_words[word] = load_word(from, from_start + head + 4 * word);
  FOR_EACH(byte, size - tail) to[to_start + tail + byte] = from[from_start + tail + byte];
}
