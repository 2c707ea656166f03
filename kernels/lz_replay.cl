// Rebuilds blocks from their streams. The host has checked that the streams lie inside their buffers;
// every length and offset is checked here before it is used.

typedef struct {
  uint start, size;
  Places places;
  Sizes sizes;
} CodedBlock;

// Sequences that the group expands at once, two to a work-item.
#define ROUND (2 * GROUP)
// A cell holds a finished byte, or this plus the place in the split of an equal, earlier byte. Before the split's cells
// comes one for each byte value, which holds that value; so any cell can be followed.
#define POINTER 256u
// Cells that the group finishes at once, eight to a work-item.
#define STRIPE (8 * GROUP)

// 32 bytes of the split: a bit where a sequence starts, and the sequence of the byte before them.
typedef struct {
  uint starts, before;
} __attribute__((aligned(8))) Stretch;

typedef struct {
  ushort cells[POINTER + SPLIT_SIZE] __attribute__((aligned(16)));
  Stretch stretches[SPLIT_SIZE / 32 + 1];
  // For each sequence of the round: where its match starts and the matched bytes before it, 16 bits each; and its
  // offset.
  uint2 sequences[ROUND];
  // The round's new offsets, after the last one of the rounds before.
  uint offsets[ROUND + 1];
  Sum scan_rooms[2][SCAN_ROOM];
  uint faulty, last_unfinished_pass;
} Room;

// How much of each stream has been used, and of the split.
typedef struct {
  uint literals, sequences, extensions, offset_bits, bytes, matched, last_offset;
} Progress;

uint field_length(uint value, uint direct, uint extension) {
  return min(value, direct) + low_bits(extension, 8 * extension_size(value, direct));
}

// Asks for the next bytes of a stream, a cache line to each work-item that calls it.
void fetch_stream_ahead(global const uchar *stream, uint used, uint size) {
  if (used + 128 * ITEM < size) fetch_ahead(stream + used + 128 * ITEM);
}

void fetch_streams_ahead(global const uchar *streams, global const uchar *bodies, const CodedBlock *block,
                         const Progress *progress) {
  fetch_stream_ahead(streams + block->places.literals, progress->literals, block->sizes.literals);
  fetch_stream_ahead(streams + block->places.tokens, progress->sequences, block->sizes.sequences);
  fetch_stream_ahead(streams + block->places.offset_codes, progress->sequences, block->sizes.sequences);
  fetch_stream_ahead(streams + block->places.extensions, progress->extensions, block->sizes.extensions);
  fetch_stream_ahead(bodies + block->places.body + LZ_HEADER_SIZE, progress->offset_bits / 8,
                     block->sizes.offset_bytes);
}

// Expands the split's sequences from `first` on, and sets `room->faulty` if any breaks a rule.
// The literals after the last match count as one more sequence. Ends with a barrier.
void expand_round(local Room *room, global const uchar *streams, global const uchar *bodies, const CodedBlock *block,
                  global const uchar *split, uint split_start, uint split_size, uint first, uint count,
                  Progress *progress) {
  uint index = first + 2 * ITEM, tokens[2], codes[2];
  bool faulty = false;
  Sum mine = 0, all;
  for (uint k = 0; k < 2; k++) {
    tokens[k] = index + k < count ? streams[block->places.tokens + progress->sequences + index + k] : 0;
    codes[k] = index + k < count ? streams[block->places.offset_codes + progress->sequences + index + k] : 0;
    faulty |= codes[k] > LAST_OFFSET_CODE;
    mine += extensions_size(tokens[k]) | raw_bit_count(codes[k]) << 16 | (Sum)(codes[k] != 0) << 32;
  }
  ushort4 before = as_ushort4(group_scan(mine, room->scan_rooms[0], &all));
  uint extension_at = progress->extensions + before.s0, bit_at = progress->offset_bits + before.s1, fresh = before.s2;
  progress->extensions += as_ushort4(all).s0, progress->offset_bits += as_ushort4(all).s1;
  uint fresh_count = as_ushort4(all).s2;
  faulty |= progress->extensions > block->sizes.extensions || progress->offset_bits > block->sizes.offset_bytes * 8;

  uint runs[2] = {0, 0}, lengths[2] = {0, 0}, offset_numbers[2];
  if (ITEM == 0) room->offsets[0] = progress->last_offset;
  for (uint k = 0; k < 2; k++) {
    if (index + k < count && !faulty) {
      uint size = extensions_size(tokens[k]);
      uint extension = size ? load_word(streams, block->places.extensions + extension_at) : 0;
      runs[k] = field_length(literal_field(tokens[k]), DIRECT_LITERALS, extension);
      extension >>= 8 * literal_extension_size(tokens[k]);
      lengths[k] = field_length(match_field(tokens[k]), DIRECT_LENGTHS, extension) + MIN_MATCH;
      extension_at += size;
      uint raw = load_word(bodies, block->places.body + LZ_HEADER_SIZE + bit_at / 8) >> bit_at % 8;
      if (codes[k]) room->offsets[++fresh] = offset_of(codes[k], low_bits(raw, raw_bit_count(codes[k])));
      bit_at += raw_bit_count(codes[k]);
    }
    offset_numbers[k] = fresh;
  }
  mine = upsample(lengths[0] + lengths[1], runs[0] + runs[1] + lengths[0] + lengths[1]);
  uint2 place = as_uint2(group_scan(mine, room->scan_rooms[1], &all)) + (uint2)(progress->bytes, progress->matched);
  progress->bytes += as_uint2(all).lo, progress->matched += as_uint2(all).hi;
  progress->last_offset = room->offsets[fresh_count];
  faulty |= progress->bytes > split_size;
  if (first + ROUND > count) progress->bytes = split_size;
  faulty |= progress->literals + progress->bytes - progress->matched > block->sizes.literals;

  for (uint k = 0; k < 2 && index + k <= count && !faulty; k++) {
    uint match_start = index + k < count ? place.lo + runs[k] : split_size, next = match_start + lengths[k];
    uint offset = room->offsets[offset_numbers[k]];
    faulty |= index + k < count && offset > split_start + match_start;
    if (offset > match_start && !faulty && index + k < count) fetch_ahead(split - (offset - match_start));
    room->sequences[2 * ITEM + k] = (uint2)(match_start | place.hi << 16, offset);
    if (place.lo < next) atomic_or(&room->stretches[place.lo / 32].starts, 1u << place.lo % 32);
#pragma unroll 1
    for (uint word = place.lo / 32 + 1; word <= next / 32; word++) room->stretches[word].before = index + k;
    place = (uint2)(next, place.hi + lengths[k]);
  }
  if (faulty) atomic_or(&room->faulty, 1);
  LOCAL_BARRIER;
}

#define LOADS_IN_FLIGHT 4

// Literals and bytes of earlier splits are finished at once, and the rest point to their source.
uint cell_at(local const Room *room, global const uchar *literals, global const uchar *split, uint at) {
  uint2 stretch = ((local const uint2 *)room->stretches)[at / 32];
  uint2 sequence = room->sequences[(stretch.hi + popcount(stretch.lo << (31 - at % 32))) % ROUND];
  int into_match = at - (sequence.lo & 0xffff), source = at - sequence.hi;
  // A match that overlaps itself points at its first period, so that runs make no long chains.
  if (into_match >= (int)sequence.hi) source -= into_match / sequence.hi * sequence.hi;
  int index = into_match < 0 ? at - (sequence.lo >> 16) : source;
  return (into_match | source) < 0 ? (into_match < 0 ? literals : split)[index] : source + POINTER;
}

void fill_cells(local Room *room, global const uchar *literals, global const uchar *split, uint from, uint to) {
  uint at = from + ITEM;
  for (; at + (LOADS_IN_FLIGHT - 1) * GROUP < to; at += LOADS_IN_FLIGHT * GROUP) {
    uint cells[LOADS_IN_FLIGHT];
#pragma unroll
    for (uint k = 0; k < LOADS_IN_FLIGHT; k++) cells[k] = cell_at(room, literals, split, at + k * GROUP);
#pragma unroll
    for (uint k = 0; k < LOADS_IN_FLIGHT; k++) room->cells[POINTER + at + k * GROUP] = cells[k];
  }
  for (; at < to; at += GROUP) room->cells[POINTER + at] = cell_at(room, literals, split, at);
}

uint follow_pair(local const Room *room, uint pair) {
  return upsample(room->cells[pair >> 16], room->cells[pair & 0xffff]);
}
bool has_pointer(uint4 pairs) { return (pairs.s0 | pairs.s1 | pairs.s2 | pairs.s3) & 0xff00ff00; }

// Follows the pointers and writes the split. A pass over a stripe takes a hop and writes back where it led,
// so each pass goes twice as far as the one before. Ends with a barrier.
void finish_cells(local Room *room, global uchar *split, uint size, uint *pass) {
  // A block's room is rounded up, so the rest of its last eight bytes is its own.
  if (ITEM < -size % 8) room->cells[POINTER + size + ITEM] = 0;
  LOCAL_BARRIER;
  for (uint stripe = 0; stripe < size; stripe += STRIPE) {
    uint at = stripe + 8 * ITEM;
    uint4 pairs = at < size ? *(local uint4 *)(room->cells + POINTER + at) : (uint4)0;
    do {
      bool hops = has_pointer(pairs);
      if (hops)
        pairs = (uint4)(follow_pair(room, pairs.s0), follow_pair(room, pairs.s1), follow_pair(room, pairs.s2),
                        follow_pair(room, pairs.s3));
      LOCAL_BARRIER;
      ++*pass;
      if (has_pointer(pairs)) atomic_max(&room->last_unfinished_pass, *pass);
      if (hops) *(local uint4 *)(room->cells + POINTER + at) = pairs;
      LOCAL_BARRIER;
    } while (room->last_unfinished_pass == *pass);
    if (at < size) *(global uint2 *)(split + at) = as_uint2(as_uchar16(pairs).even);
  }
  FULL_BARRIER;
}

// A work-group owns a block and takes its splits in order. Work-items own sequences while those are expanded,
// and then bytes. Sets the fault flag of a block that breaks a rule, and skips one whose flag is already set.
GROUP_KERNEL lz_replay(global const uchar *streams, global const uchar *bodies, global const CodedBlock *blocks,
                       global uchar *originals, global uint *faults) {
  local Room room;
  CodedBlock block = blocks[get_group_id(0)];
  Progress progress = {0, 0, 0, 0, 0, 0, 0};
  uint pass = 0;
  bool faulty = faults[get_group_id(0)];
  if (ITEM == 0) room.faulty = room.last_unfinished_pass = 0, room.stretches[0].before = -1;
  FOR_EACH(byte, POINTER) room.cells[byte] = byte;
  FULL_BARRIER;

  for (uint start = 0; start < block.size && !faulty; start += SPLIT_SIZE) {
    uint size = min(block.size - start, SPLIT_SIZE);
    uint count = ((global const ushort *)(streams + block.places.split_counts))[start / SPLIT_SIZE];
    global uchar *split = originals + block.start + start;
    faulty = count > min(block.sizes.sequences - progress.sequences, MAX_SPLIT_SEQUENCES);
    if (ITEM < TEAM) fetch_streams_ahead(streams, bodies, &block, &progress);
    FOR_EACH(word, SPLIT_SIZE / 32) room.stretches[word].starts = 0;
    progress.bytes = progress.matched = 0, progress.last_offset = 1;
    for (uint first = 0; first <= count && !faulty; first += ROUND) {
      uint from = progress.bytes;
      expand_round(&room, streams, bodies, &block, split, start, size, first, count, &progress);
      faulty = room.faulty;
      fill_cells(&room, streams + block.places.literals + progress.literals, split, from,
                 faulty ? from : progress.bytes);
    }
    finish_cells(&room, split, faulty ? 0 : size, &pass);

    uint used_bits = progress.offset_bits % 8;
    faulty =
        faulty || (used_bits && bodies[block.places.body + LZ_HEADER_SIZE + progress.offset_bits / 8] >> used_bits);
    progress.offset_bits = ceil_shift(progress.offset_bits, 3) * 8;
    progress.sequences += count, progress.literals += size - progress.matched;
  }
  bool all_used = progress.literals == block.sizes.literals && progress.sequences == block.sizes.sequences &&
                  progress.extensions == block.sizes.extensions && progress.offset_bits == block.sizes.offset_bytes * 8;
  if (ITEM == 0 && (faulty || !all_used)) faults[get_group_id(0)] = 1;
}
