// Parses each split as a shortest path, whose nodes are the places between its bytes and whose steps are literals and
// matches. An arrival at a node is `cost << COST_SHIFT | way << 8 | length`, so that the best is the least.

enum { BY_LITERAL, BY_REPEAT, BY_OFFER };
// A path starts with this cost, since the price of a run may fall as the run grows.
#define START (MAX_PRICE << COST_SHIFT)
// No step reaches this far, apart from a match that is taken at once.
#define REACH 256u

// Two rings of nodes: those ahead, and those behind.
typedef struct {
  uint arrivals[REACH], last_offsets[REACH];
} Rings;

// The end of the best path to the current node.
typedef struct {
  uint position, cost, run, offset;
} Tip;

// The last step to each node is kept in the word of the byte before it, as `number << 8 | length`. A literal has length
// 0, and the number is its run. A match has its offset; if its length is TAKEN, the word before has the real one.
#define TAKEN 255

uint run_price(global const PricePart *prices, uint run) {
  uint field = field_value(run, DIRECT_LITERALS);
  return prices[FIELDS][field] + extension_size(field, DIRECT_LITERALS) * RUN_EXTENSION_PRICE;
}

// The rest of a match's token, its extension, and the empty run after it.
uint length_price(global const PricePart *prices, uint run, uint length) {
  uint token = token_of(run, length), extension = length - MIN_MATCH - DIRECT_LENGTHS;
  return prices[TOKENS][token] - prices[FIELDS][literal_field(token)] +
         (match_field(token) < DIRECT_LENGTHS ? 0 : prices[EXTENSIONS][extension]) + MATCH_PENALTY + prices[FIELDS][0];
}

uint offset_price(global const PricePart *prices, uint code) {
  uint weight = code ? prices[FIELDS][OFFSET_WEIGHT] : FULL_WEIGHT;
  return (prices[OFFSET_CODES][code] + raw_bit_count(code) * BIT) * weight / FULL_WEIGHT;
}

// Updates each node that a match from the tip reaches, with a member for each length. `repeated` is the length at the
// last offset.
void step_by_matches(local Rings *rings, global const PricePart *prices, Tip tip, uint repeated, uint4 offers) {
  uint each[MAX_OFFERS] = {offers.s0, offers.s1, offers.s2, offers.s3};
  for (uint length = MIN_MATCH + MEMBER; length <= max(repeated, offer_length(offers.s0)); length += TEAM) {
    uint best = length <= repeated ? offset_price(prices, 0) << COST_SHIFT | BY_REPEAT << 8 : UNREACHED;
#pragma unroll
    for (uint rank = 0; rank < MAX_OFFERS; rank++)
      if (length <= offer_length(each[rank]))
        best = min(best, offset_price(prices, offset_code(offer_offset(each[rank]), 0)) << COST_SHIFT |
                             (BY_OFFER + rank) << 8);
    local uint *arrival = rings->arrivals + (tip.position + length) % REACH;
    *arrival = min(*arrival, tip.cost + best + (length_price(prices, tip.run, length) << COST_SHIFT | length));
  }
}

// Moves the tip to the next node, whose best arrival is known by now. Returns the step that leads there.
uint advance(Tip *tip, local Rings *rings, global const PricePart *prices, uint byte, global const uint4 *offers) {
  uint literal = prices[LITERALS][byte] + run_price(prices, tip->run + 1) - run_price(prices, tip->run);
  uint arrival = min(rings->arrivals[++tip->position % REACH], tip->cost + (literal << COST_SHIFT));
  uint way = low_bits(arrival, COST_SHIFT) >> 8, length = arrival & 255, source = tip->position - length;
  tip->cost = arrival >> COST_SHIFT << COST_SHIFT;
  tip->run = way == BY_LITERAL ? tip->run + 1 : 0;
  if (way == BY_REPEAT) tip->offset = rings->last_offsets[source % REACH];
  if (way >= BY_OFFER) tip->offset = offer_offset(((global const uint *)(offers + source))[way - BY_OFFER]);
  return (way == BY_LITERAL ? tip->run : tip->offset) << 8 | length;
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
GROUP_KERNEL lz_path(global const uchar *originals, global const Block *blocks, global const uint4 *all_offers,
                     global const PricePart *all_prices, global uint *all_steps, global Match *matches,
                     global Sizes *split_sizes, uint block_count, uint stride) {
  local uint room[TEAM];
  local Rings all_rings[GROUP / TEAM];
  Split split = split_of_team(originals, blocks, block_count, matches);
  if (split.start >= split.end || split.start / SPLIT_SIZE % stride) return;
  local Rings *rings = all_rings + ITEM / TEAM;
  global const PricePart *prices = all_prices + prices_of_split(blocks, block_count, TEAM_NUMBER);
  global const uint4 *offers = all_offers + split.block.start;
  global uint *steps = all_steps + split.block.start;
  uint limit = split.block.compared_bytes;
  Tip tip = {split.start, START, 0, 1};
  for (uint node = MEMBER; node < REACH; node += TEAM) rings->arrivals[node] = UNREACHED;
  while (tip.position < split.end) {
    TEAM_BARRIER;
    uint position = tip.position, step;
    uint4 here = offers[position];
    if (position % TEAM == 0) fetch_ahead(offers + min(position + TEAM + MEMBER, split.end - 1));
    // The block's first byte has nothing before it, and is compared for no bytes.
    uint repeated = match_end(split.data, position, min(tip.offset, position),
                              position ? min(position + limit, split.end) : 0, room) -
                    position;
    if (max(repeated, offer_length(here.s0)) == limit) {
      tip.offset = repeated == limit ? tip.offset : offer_offset(here.s0);
      tip.position = match_end(split.data, position + limit, tip.offset, split.end, room);
      tip.cost = START, tip.run = 0, step = tip.offset << 8 | TAKEN;
      if (MEMBER == 0) steps[tip.position - 2] = tip.position - position;
      for (uint node = MEMBER; node < REACH; node += TEAM) rings->arrivals[node] = UNREACHED;
    } else {
      if (MEMBER == 0)
        rings->arrivals[position % REACH] = UNREACHED, rings->last_offsets[position % REACH] = tip.offset;
      step_by_matches(rings, prices, tip, repeated, here);
      step = advance(&tip, rings, prices, split.data[position], offers);
    }
    if (MEMBER == 0) steps[tip.position - 1] = step;
  }
  split.count = trace_back(&split, steps, room);
  finish_split(&split, room, split_sizes);
}
