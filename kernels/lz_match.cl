// Measures and ranks matches and finishes splits, for the parsers in lz_parse.cl and lz_path.cl.

// One split, as its team sees it. Positions count from the start of the block.
typedef struct {
  Block block;
  global const uchar *data;
  global Match *matches;
  uint number, start, end, count;
} Split;

// Returns this team's split. A block's first teams take one of its splits in `stride`, and a spare team gets a split
// that starts past its end.
Split split_of_team(global const uchar *originals, global const Block *blocks, uint block_count, global Match *matches,
                    uint stride) {
  Split split;
  split.block = blocks[block_of_split(blocks, block_count, TEAM_NUMBER)];
  split.data = originals + split.block.start;
  uint in_block = (TEAM_NUMBER - split.block.first_split) * stride;
  split.number = split.block.first_split + in_block;
  split.matches = matches + split.number * MAX_SPLIT_SEQUENCES;
  split.start = in_block * SPLIT_SIZE;
  split.end = min(split.start + SPLIT_SIZE, split.block.size);
  split.count = 0;
  return split;
}

// A rank is `gain << 20 | length << 8`, or 0 for no match. The caller may use the low byte to break ties.
uint rank_of(uint length, uint offset_cost) { return length * (GAIN_PER_BYTE << 20 | 1 << 8) - (offset_cost << 20); }
uint ranked_length(uint rank) { return rank >> 8 & 0xfff; }
bool is_beaten(uint rank, uint next_rank) { return next_rank >> 20 > (rank >> 20) + LAZY_MARGIN; }

// Loads the 16 bytes at any offset.
uint4 load_sixteen(global const uchar *data, uint at) {
  global const uint *words = (global const uint *)data + at / 4;
  uint a = words[0], b = words[1], c = words[2], d = words[3], e = words[4];
  return (uint4)(funnel_right(b, a, at * 8), funnel_right(c, b, at * 8), funnel_right(d, c, at * 8),
                 funnel_right(e, d, at * 8));
}

uint equal_bytes(uint4 a, uint4 b) {
  uint4 differences = a ^ b;
  bool in_front = differences.s0 | differences.s1;
  uint2 half_with_it = in_front ? differences.lo : differences.hi;
  return (in_front ? 0 : 8) + (half_with_it.lo ? 0 : 4) +
         trailing_zeros(half_with_it.lo ? half_with_it.lo : half_with_it.hi) / 8;
}

// Counts the bytes from `position` that equal those from `source`, up to `limit`. `head` holds the first 16 bytes from
// `position`.
uint common_length(global const uchar *data, uint4 head, uint position, uint source, uint limit) {
  uint length = equal_bytes(head, load_sixteen(data, source));
  for (uint compared = 16; length == compared && compared < limit; compared += 16)
    length += equal_bytes(load_sixteen(data, position + compared), load_sixteen(data, source + compared));
  return min(length, limit);
}

// Follows a match from `position`, and returns where it ends, which is at most `end`. Every member must call this
// function.
uint match_end(global const uchar *data, uint position, uint offset, uint end, local uint *room) {
  uint stops, length;
  do {
    uint mine = min(position + MEMBER * 4, end);
    length = min(trailing_zeros(load_word(data, mine) ^ load_word(data, mine - offset)) / 8, end - mine);
    stops = team_vote(length < 4, room);
    position += min(trailing_zeros(stops), TEAM) * 4;
  } while (!stops);
  return position + team_read(length, trailing_zeros(stops), room);
}

// Stores a match at index `split->count + later`.
void put_match(const Split *split, uint later, uint start, uint end, uint offset) {
  ((global uint2 *)split->matches)[split->count + later] =
      (uint2)((start - split->start) | (end - split->start) << 16, offset);
}

// Extends the matches backwards, with one member for each match, and adds up their sizes in the streams.
void finish_split(const Split *split, local uint *room, global Sizes *split_sizes) {
  TEAM_BARRIER;
  global Match *matches = split->matches;
  global const uchar *data = split->data;
  uint matched = 0, extensions = 0, raw_bits = 0;
  for (uint index = MEMBER; index < split->count; index += TEAM) {
    uint anchor = index ? matches[index - 1].end : 0, last_offset = index ? matches[index - 1].offset : 1;
    Match match = matches[index];
    uint first = split->start + match.start;
    while (first > max(split->start + anchor, match.offset) && data[first - 1] == data[first - 1 - match.offset])
      first--;
    first -= split->start;
    matches[index].start = first;
    matched += match.end - first;
    extensions += extensions_size(token_of(first - anchor, match.end - first));
    raw_bits += raw_bit_count(offset_code(match.offset, last_offset));
  }
  Sizes sizes = {split->end - split->start - team_sum(matched, room), split->count, team_sum(extensions, room),
                 ceil_shift(team_sum(raw_bits, room), 3)};
  if (MEMBER == 0) split_sizes[split->number] = sizes;
}
