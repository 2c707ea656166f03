// Writes the chosen matches and the literals between them into the streams.

// A work-group owns a block, and a work-item a run of its splits. Prefix sums give each split its place in each stream.
GROUP_KERNEL lz_place(global const Block *blocks, global const Sizes *split_sizes, global Sizes *split_starts,
                      global Sizes *block_sizes) {
  local Sum scan_rooms[2][SCAN_ROOM];
  Block block = blocks[get_group_id(0)];
  uint splits = (block.size + SPLIT_SIZE - 1) / SPLIT_SIZE, run = (splits + GROUP - 1) / GROUP;
  uint first = block.first_split + min(ITEM * run, splits), end = min(first + run, block.first_split + splits);
  uint4 mine = 0;
  for (uint split = first; split < end; split++) mine += ((global const uint4 *)split_sizes)[split];
  Sum totals[2];
  uint4 next;
  next.lo = as_uint2(group_scan(as_ulong(mine.lo), scan_rooms[0], &totals[0]));
  next.hi = as_uint2(group_scan(as_ulong(mine.hi), scan_rooms[1], &totals[1]));
  for (uint split = first; split < end; split++) {
    ((global uint4 *)split_starts)[split] = next;
    next += ((global const uint4 *)split_sizes)[split];
  }
  if (ITEM == 0) ((global ulong2 *)block_sizes)[get_group_id(0)] = (ulong2)(totals[0], totals[1]);
}

// A work-item copies a run of up to this many literals by itself. A whole team copies each longer run.
#define SHORT_RUN 12
// Only a match at a new offset has raw bits, and a build option gives the least length of one.
#define RAW_WORDS ((SPLIT_SIZE / SHORTEST_NEW_MATCH * ((LAST_OFFSET_CODE - 1) / 8) + 31) / 32 + 1)

void put_extension(global uchar *extensions, uint size, uint extension) {
  if (size >= 1) extensions[0] = extension;
  if (size >= 2) extensions[1] = extension >> 8;
}

// A work-group owns a split, and a work-item one sequence of each round. The literals after the last match count as one
// more sequence.
GROUP_KERNEL lz_emit(global const uchar *originals, global const Block *blocks, global const Match *all_matches,
                     global const Sizes *split_sizes, global const Sizes *split_starts, global const Sizes *block_sizes,
                     global const Places *all_places, global uchar *streams, global uchar *bodies, uint block_count) {
  local Sum scan_room[SCAN_ROOM];
  local uint raw_words[RAW_WORDS], long_run_count;
  // Each long run of literals has a source offset, a target offset and a size.
  local ushort4 long_runs[SPLIT_SIZE / SHORT_RUN];
  uint split = get_group_id(0), number = block_of_split(blocks, block_count, split);
  Places places = all_places[number];
  if (places.body == NOWHERE) return;
  Block block = blocks[number];
  Sizes sizes = split_sizes[split], starts = split_starts[split];
  uint in_block = split - block.first_split, split_size = min(block.size - in_block * SPLIT_SIZE, SPLIT_SIZE);
  global const uchar *data = originals + block.start + in_block * SPLIT_SIZE;
  global const Match *matches = all_matches + (size_t)split * MAX_SPLIT_SEQUENCES;
  global uchar *literals = streams + places.literals + starts.literals;
  if (ITEM == 0) {
    long_run_count = 0;
    ((global ushort *)(streams + places.split_counts))[in_block] = sizes.sequences;
    if (in_block == 0) *(global Sizes *)(bodies + places.body) = block_sizes[number];
  }
  FOR_EACH(word, sizes.offset_bytes / 4 + 1) raw_words[word] = 0;

  // `done` packs the counts of literals, extension bytes and raw bits so far, in 16 bits each.
  Sum done = 0;
  for (uint first = 0; first <= sizes.sequences; first += GROUP) {
    uint index = first + ITEM;
    Match match = {split_size, split_size, 1}, previous = match;
    if (index < sizes.sequences) match = matches[index];
    if (index <= sizes.sequences) previous = index ? matches[index - 1] : (Match){0, 0, 1};
    uint run = match.start - previous.end, length = match.end - match.start;
    uint token = length ? token_of(run, length) : 0, code = length ? offset_code(match.offset, previous.offset) : 0;
    Sum round;
    ushort4 before = as_ushort4(done + group_scan(as_ulong((ushort4)((ushort)run, (ushort)extensions_size(token),
                                                                     (ushort)raw_bit_count(code), (ushort)0)),
                                                  scan_room, &round));
    done += round;

    if (run > SHORT_RUN)
      long_runs[atomic_inc(&long_run_count)] = (ushort4)(previous.end, before.s0, (ushort)run, (ushort)0);
    else
      for (uint byte = 0; byte < run; byte++) literals[before.s0 + byte] = data[previous.end + byte];
    if (length) {
      streams[places.tokens + starts.sequences + index] = token;
      streams[places.offset_codes + starts.sequences + index] = code;
      global uchar *extensions = streams + places.extensions + starts.extensions + before.s1;
      uint first_size = literal_extension_size(token);
      put_extension(extensions, first_size, run - DIRECT_LITERALS);
      put_extension(extensions + first_size, extensions_size(token) - first_size, length - MIN_MATCH - DIRECT_LENGTHS);
      uint2 raw = as_uint2((ulong)raw_bits_of(match.offset, code) << before.s2 % 32);
      if (raw.lo) atomic_or(raw_words + before.s2 / 32, raw.lo);
      if (raw.hi) atomic_or(raw_words + before.s2 / 32 + 1, raw.hi);
    }
    LOCAL_BARRIER;
  }

  for (uint index = ITEM / TEAM; index < long_run_count; index += GROUP / TEAM) {
    ushort4 run = long_runs[index];
    for (uint byte = MEMBER; byte < run.s2; byte += TEAM) literals[run.s1 + byte] = data[run.s0 + byte];
  }
  FOR_EACH(byte, sizes.offset_bytes)
    bodies[places.body + LZ_HEADER_SIZE + starts.offset_bytes + byte] = ((local uchar *)raw_words)[byte];
}
