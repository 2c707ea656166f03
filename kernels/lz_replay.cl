// Rebuilds blocks from their streams. The host has checked that the streams lie inside their buffers;
// every length and offset is checked here before it is used.

typedef struct {
  uint start, size;
  Places places;
  Sizes sizes;
} CodedBlock;

// The group expands this many sequences at once, two in each work-item.
#define ROUND (2 * GROUP)
// Each byte of a split has a cell. A cell holds the finished byte, or POINTER plus the offset in the split of an equal,
// earlier byte. The first 256 cells hold their own indexes, so following a finished cell leaves it unchanged.
#define POINTER 256u
// The group finishes this many cells at once, eight in each work-item.
#define STRIPE (8 * GROUP)

// Describes 32 bytes of the split. `starts` has a bit where a sequence starts, and `before` is the number of the
// sequence that holds the preceding byte.
typedef struct {
  uint starts, before;
} __attribute__((aligned(8))) Stretch;

typedef struct {
  ushort cells[POINTER + SPLIT_SIZE] __attribute__((aligned(16)));
  Stretch stretches[SPLIT_SIZE / 32 + 1];
  // Each sequence of the round has two words. The first packs the start of its match and the matched bytes before it,
  // in 16 bits each. The second is its offset.
  uint2 sequences[ROUND];
  // The last offset of the earlier rounds, followed by this round's new offsets.
  uint offsets[ROUND + 1];
  Sum scan_rooms[2][SCAN_ROOM];
  uint faulty, last_unfinished_pass;
} Room;

// Records how much of each stream has been read, and how much of the split has been expanded.
typedef struct {
  uint literals, sequences, extensions, offset_bits, bytes, matched, last_offset;
} Progress;

uint field_length(uint value, uint direct, uint extension) {
  return min(value, direct) + low_bits(extension, 8 * extension_size(value, direct));
}

// Prefetches the next bytes of a stream. Each work-item that calls this function fetches one cache line.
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

// Returns the cell for the byte at `at`. A literal or a copy from an earlier split is finished at once, and any other
// byte points to its source.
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

// Resolves the cells by pointer jumping, and writes the split. Each pass over a stripe follows one pointer and stores
// the result, so each pass reaches twice as far as the one before. Ends with a barrier.
void finish_cells(local Room *room, global uchar *split, uint size, uint *pass) {
  // A block's space in the buffer is rounded up, so its last eight bytes can be written whole.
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

// A work-group owns a block and takes its splits in order. A work-item owns sequences while they are expanded, and
// bytes afterwards. The kernel sets the fault flag of an invalid block, and skips a block whose flag is already set.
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
