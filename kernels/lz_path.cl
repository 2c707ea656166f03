// Parses each split as a shortest path, whose nodes are the places between its bytes and whose steps are literals and
// matches. The nodes must be taken in order, so all that does not depend on the path is worked out beforehand, for a
// row of TEAM nodes at once.

// A path starts with this cost, since the price of a run may fall as the run grows.
#define START (MAX_PRICE << COST_SHIFT)
// No step from a row reaches this far past the row's start, apart from a match that is taken at once.
#define REACH 256u

typedef struct {
  // For each node of the row and each offer, `length << 24` and the least `cost << COST_SHIFT | way << 8` of the
  // offers that are at least so long.
  uint4 ways[TEAM];
  uint offsets[TEAM][MAX_OFFERS];
  // A ring of the nodes ahead, each with its best arrival by a match so far, and that match's offset.
  uint2 arrivals[REACH];
} Frontier;

// The end of the best path to the current node.
typedef struct {
  uint position, cost, run, offset;
} Tip;

// The last step to each node is kept in the word of the byte before it, as `number << 8 | length`. A literal has length
// 0, and the number is its run. A match has its offset; if its length is TAKEN, the word before has the real one.
#define TAKEN 255

// Prepares the row that starts at `position`. Returns the price of a literal at this member's node.
uint begin_row(local Frontier *frontier, const Split *split, global const StepPrices *prices,
               global const uint4 *offers, uint position) {
  uint mine = min(position + MEMBER, split->end - 1), best = UNREACHED, ways[MAX_OFFERS];
  vstore4(offers[mine - split->start], 0, ways);
#pragma unroll
  for (uint rank = 0; rank < MAX_OFFERS; rank++) {
    uint offer = ways[rank];
    best = min(best, prices->offsets[offset_code(max(offer_offset(offer), 1u), 0)] | (BY_OFFER + rank) << 8);
    ways[rank] = offer_length(offer) << 24 | best;
    frontier->offsets[MEMBER][rank] = offer_offset(offer);
  }
  frontier->ways[MEMBER] = vload4(0, ways);
  frontier->arrivals[(position - MEMBER) % REACH].lo = UNREACHED;
  return prices->literals[split->data[mine]];
}

// Returns the length of the match at the tip's offset, up to `limit`. Every member must call this function.
uint repeated_length(const Split *split, Tip tip, uint limit, local uint *room) {
  // The block's first byte has nothing before it.
  uint mine = tip.position + MEMBER;
  bool is_equal = mine - 1 < split->end - 1 && split->data[mine] == split->data[mine - tip.offset];
  uint stops = team_vote(!is_equal, room);
  if (stops) return trailing_zeros(stops);
  return match_end(split->data, tip.position + TEAM, tip.offset, min(tip.position + limit, split->end), room) -
         tip.position;
}

// Updates each node that a match from the tip reaches, with a member for each length. `lengths` has the prices of the
// lengths after the tip's run.
void step_by_matches(local Frontier *frontier, uint node, uint4 ways, Tip tip, uint repeated, uint repeat_way,
                     global const uint *lengths) {
  uint offered = offer_length(ways.s0), longest = max(offered, repeated);
#pragma unroll 1
  for (uint length = MIN_MATCH + MEMBER; length <= longest; length += TEAM) {
    // The offers that are too short wrap around, so the least is the shortest of the others.
    uint4 beyond = ways - (length << 24);
    uint best = length <= offered ? min(min(beyond.s0, beyond.s1), min(beyond.s2, beyond.s3)) & 0xffffff : UNREACHED;
    uint offset = frontier->offsets[node][((best >> 8) - BY_OFFER) % MAX_OFFERS];
    if (length <= repeated && repeat_way < best) best = repeat_way, offset = tip.offset;
    uint arrival = tip.cost + best + lengths[length];
    local uint2 *known = frontier->arrivals + (tip.position + length) % REACH;
    if (arrival < known->lo) *known = (uint2)(arrival, offset);
  }
}

// Moves the tip to the next node, whose best arrival by a match is known by now. Returns the step that leads there.
uint advance(Tip *tip, local const Frontier *frontier, uint literal_price) {
  uint2 by_match = frontier->arrivals[++tip->position % REACH];
  uint by_literal = tip->cost + literal_price;
  bool is_match = by_match.lo < by_literal;
  tip->cost = min(by_match.lo, by_literal) >> COST_SHIFT << COST_SHIFT;
  tip->run = is_match ? 0 : tip->run + 1;
  tip->offset = is_match ? by_match.hi : tip->offset;
  return is_match ? by_match.hi << 8 | (by_match.lo & 255) : tip->run << 8;
}

// Stores the matches of the path to the split's end, in order, and returns their count. Every member must call this
// function.
uint trace_back(const Split *split, global const uint *steps, local uint *room) {
  uint count = 0;
  for (uint end = split->end; MEMBER == 0 && end > split->start;) {
    uint step = steps[end - 1], length = (step & 255) == TAKEN ? steps[end - 2] : step & 255;
    if (length) put_match(split, count++, end - length, end, step >> 8);
    end -= length ? length : step >> 8;
  }
  count = team_read(count, 0, room);
  TEAM_BARRIER;
  global uint2 *matches = (global uint2 *)split->matches;
  for (uint index = MEMBER; index < count / 2; index += TEAM) {
    uint2 last = matches[index];
    matches[index] = matches[count - 1 - index];
    matches[count - 1 - index] = last;
  }
  return count;
}

// A team owns a split and takes its nodes in order; a member owns one length of the matches from the current node. Only
// one split in `stride` is parsed.
GROUP_KERNEL lz_path(global const uchar *originals, global const Block *blocks, global const SplitOffers *all_offers,
                     global const StepPrices *all_prices, global uint *all_steps, global Match *matches,
                     global Sizes *split_sizes, uint block_count, uint stride) {
  local uint room[TEAM];
  local Frontier frontiers[GROUP / TEAM];
  Split split = split_of_team(originals, blocks, block_count, matches, stride);
  if (split.start >= split.end) return;
  local Frontier *frontier = frontiers + ITEM / TEAM;
  global const StepPrices *prices = all_prices + region_of_split(blocks, block_count, split.number);
  global uint *steps = all_steps + split.block.start;
  uint limit = split.block.compared_bytes, repeat_way = prices->offsets[0] | BY_REPEAT << 8;
  uint node = TEAM, literal_prices = 0;
  Tip tip = {split.start, START, 0, 1};
  for (uint ahead = MEMBER; ahead < REACH; ahead += TEAM) frontier->arrivals[ahead].lo = UNREACHED;
  while (tip.position < split.end) {
    TEAM_BARRIER;
    if (node == TEAM) {
      literal_prices = begin_row(frontier, &split, prices, all_offers[split.number], tip.position), node = 0;
      TEAM_BARRIER;
    }
    uint4 ways = frontier->ways[node];
    uint repeated = repeated_length(&split, tip, limit, room), step;
    uint literal_price = team_read(literal_prices, node, room);
    if (max(repeated, offer_length(ways.s0)) == limit) {
      uint position = tip.position;
      tip.offset = repeated == limit ? tip.offset : frontier->offsets[node][0];
      tip.position = match_end(split.data, position + limit, tip.offset, split.end, room);
      tip.cost = START, tip.run = 0, step = tip.offset << 8 | TAKEN, node = TEAM;
      if (MEMBER == 0) steps[tip.position - 2] = tip.position - position;
      for (uint ahead = MEMBER; ahead < REACH; ahead += TEAM) frontier->arrivals[ahead].lo = UNREACHED;
    } else {
      uint2 run = prices->runs[min(tip.run, LONG_RUN)];
      step_by_matches(frontier, node++, ways, tip, repeated, repeat_way, prices->lengths + run.hi);
      step = advance(&tip, frontier, literal_price + run.lo);
    }
    if (MEMBER == 0) steps[tip.position - 1] = step;
  }
  split.count = trace_back(&split, steps, room);
  finish_split(&split, room, split_sizes);
}
