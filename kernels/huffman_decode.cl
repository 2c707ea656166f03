// Decodes Huffman segments. The host has checked that each segment lies inside its buffers; the segment's own content
// is checked here.

// `plain_start` is a multiple of 32, and 1 <= coded_size <= plain_size.
typedef struct {
  uint coded_start, coded_size, plain_start, plain_size, split_log, block;
} CodedSegment;

// Each work-item keeps this many words of its split in local memory, in a bank of its own.
#define LANE_WORDS 16

typedef struct {
  global const uint8 *vectors;
  local uint *ring;
  uint8 upcoming;
  // The next bit to decode and the next word to stage, both counted from `vectors`.
  uint position, staged;
  uint last_vector;
} Lane;

// Copies eight more words into the lane's ring if they fit. The ring then holds enough bits for 16 symbols.
void top_up(Lane *lane) {
  if (lane->staged > lane->position / 32 + LANE_WORDS - 8) return;
  local uint *to = lane->ring + lane->staged % LANE_WORDS * GROUP;
  uint8 words = lane->upcoming;
  to[0 * GROUP] = swap_bytes(words.s0), to[1 * GROUP] = swap_bytes(words.s1);
  to[2 * GROUP] = swap_bytes(words.s2), to[3 * GROUP] = swap_bytes(words.s3);
  to[4 * GROUP] = swap_bytes(words.s4), to[5 * GROUP] = swap_bytes(words.s5);
  to[6 * GROUP] = swap_bytes(words.s6), to[7 * GROUP] = swap_bytes(words.s7);
  lane->staged += 8;
  lane->upcoming = lane->vectors[min(lane->staged / 8, lane->last_vector)];
}

// Decodes `count` symbols, at most 4, into a little-endian word. A table entry is `symbol << 8 | length`.
uint decode_word(Lane *lane, local const ushort *table, uint count) {
  uint word = lane->position / 32;
  uint middle = lane->ring[(word + 1) % LANE_WORDS * GROUP];
  uint high = funnel_left(lane->ring[word % LANE_WORDS * GROUP], middle, lane->position);
  uint low = funnel_left(middle, lane->ring[(word + 2) % LANE_WORDS * GROUP], lane->position);
  uint symbols = 0, used = 0;
#pragma unroll
  for (uint index = 0; index < count; index++) {
    uint entry = table[high >> (32 - MAX_CODE_BITS)];
    high = funnel_left(high, low, entry);
    low = funnel_left(low, 0, entry);
    used += entry;
    symbols |= entry >> 8 << 8 * index;
  }
  lane->position += used & 255;
  return symbols;
}

uint4 decode_sixteen(Lane *lane, local const ushort *table) {
  top_up(lane);
  uint4 words;
  words.s0 = decode_word(lane, table, 4);
  words.s1 = decode_word(lane, table, 4);
  words.s2 = decode_word(lane, table, 4);
  words.s3 = decode_word(lane, table, 4);
  return words;
}

// Each work-item passes this many vectors at a time through local memory, so that neighbouring work-items store to
// neighbouring addresses.
#define BURST 4

// The index is skewed, so that work-items do not share banks of local memory.
uint burst_index(uint item, uint vector) { return item * BURST + (vector + item * BURST / 8) % BURST; }

// Decodes the first GROUP splits of `size` bytes, each from its lane's position. Every work-item must call it.
void decode_splits(Lane *lane, local const ushort *table, local uint4 *bursts, global uchar *out, uint size,
                   uint split_log) {
  uint start = ITEM << split_log, count = min(1u << split_log, excess(size, start));
  lane->staged = lane->position / 256 * 8;
  lane->upcoming = lane->vectors[min(lane->staged / 8, lane->last_vector)];
  top_up(lane);
  for (uint done = 0; done < min(1u << split_log, size); done += 16 * BURST) {
#pragma unroll
    for (uint vector = 0; vector < BURST; vector++)
      if (done + 16 * vector + 16 <= count) bursts[burst_index(ITEM, vector)] = decode_sixteen(lane, table);
    LOCAL_BARRIER;
#pragma unroll
    for (uint first = 0; first < GROUP; first += GROUP / BURST) {
      uint item = first + ITEM / BURST, at = (item << split_log) + done + ITEM % BURST * 16;
      if (at + 16 <= size) *(global uint4 *)(out + at) = bursts[burst_index(item, ITEM % BURST)];
    }
    LOCAL_BARRIER;
  }
  for (uint index = count & ~15u; index < count; index++) {
    top_up(lane);
    out[start + index] = decode_word(lane, table, 1);
  }
}

// Fills the decoding table of a complete code. Ends with a barrier.
void fill_table(local const Code *code, local uchar *in_code_order, local ushort *table) {
  FOR_EACH(symbol, 256) {
    uint length = code->lengths[symbol];
    if (length) in_code_order[code->first_place[length] + members_below(code, length, symbol)] = symbol;
  }
  LOCAL_BARRIER;
  uint length = 1;
  FOR_EACH(slot, TABLE_SLOTS) {
    while (slot >= code->first_slot[length + 1]) length++;
    uint place = code->first_place[length] + ((slot - code->first_slot[length]) >> (MAX_CODE_BITS - length));
    table[slot] = in_code_order[place] << 8 | length;
  }
  LOCAL_BARRIER;
}

// A work-group owns a segment, and a work-item a split. Sets the fault flag of a block that breaks a rule.
GROUP_KERNEL huffman_decode(global const uchar *coded, global const CodedSegment *segments, global uchar *plain,
                            global uint *faults) {
  local Code code;
  local ushort table[TABLE_SLOTS];
  local uchar in_code_order[256];
  local uint rings[LANE_WORDS * GROUP], scan_room[SCAN_ROOM];
  local uint4 bursts[BURST * GROUP];
  CodedSegment segment = segments[get_group_id(0)];
  global const uchar *head = coded + segment.coded_start;
  global uchar *out = plain + segment.plain_start;
  if (segment.coded_size == segment.plain_size) {
    group_copy(plain, segment.plain_start, coded, segment.coded_start, segment.plain_size);
    return;
  }
  if (segment.coded_size == 1) {
    FOR_EACH(vector, segment.plain_size / 16) ((global uchar16 *)out)[vector] = (uchar16)head[0];
    FOR_EACH(byte, segment.plain_size % 16) out[segment.plain_size - 1 - byte] = head[0];
    return;
  }

  uint last_symbol = head[0], splits = ceil_shift(segment.plain_size, segment.split_log);
  uint head_size = stored_code_size(last_symbol) + 2 * splits;
  bool has_bits = head_size < segment.coded_size;
  FOR_EACH(symbol, 256)
    code.lengths[symbol] = has_bits && symbol <= (last_symbol | 1) ? head[1 + symbol / 2] >> (symbol % 2 * 4) & 15 : 0;
  index_code(&code);
  if (!is_complete(&code) || !code.lengths[last_symbol] || (last_symbol % 2 == 0 && code.lengths[last_symbol + 1])) {
    if (ITEM == 0) atomic_or(faults + segment.block, 1);
    return;
  }
  fill_table(&code, in_code_order, table);

  uint bits_start = segment.coded_start + head_size, bit_bytes = segment.coded_size - head_size;
  Lane lane;
  lane.vectors = (global const uint8 *)coded + bits_start / 32;
  lane.last_vector = (bits_start % 32 + bit_bytes - 1) / 32;
  lane.ring = rings + ITEM;
  uint bits = 0;
  for (uint first = 0; first < splits; first += GROUP) {
    uint split = first + ITEM, round_bits;
    uint my_bits = split < splits ? as_ushort(vload2(split, head + stored_code_size(last_symbol))) : 0;
    uint my_start = bits_start % 32 * 8 + bits + group_scan(my_bits, scan_room, &round_bits);
    bits += round_bits;
    uint done = first << segment.split_log;
    lane.position = my_start;
    decode_splits(&lane, table, bursts, out + done, segment.plain_size - done, segment.split_log);
    // The fault is recorded at once, because PoCL loses a flag that is kept until after the loop.
    if (lane.position != my_start + my_bits) atomic_or(faults + segment.block, 1);
    LOCAL_BARRIER;
  }
  uint padding = head[segment.coded_size - 1] & ((1u << (-bits & 7)) - 1);
  if (ceil_shift(bits, 3) != bit_bytes || padding) atomic_or(faults + segment.block, 1);
}
