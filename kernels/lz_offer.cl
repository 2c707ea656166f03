// Finds each position's offers, which are the matches that lz_path.cl may choose from.

// A strip is so small that its offers and links stay in the cache while a work-group is busy with it.
#define STRIP_ROWS 8
#define STRIP (STRIP_ROWS * GROUP)

// Loads the eight bytes at any offset. `last` holds the aligned eight that they start in, and gets the next.
uint2 load_eight(global const uchar *data, uint at, uint2 *last) {
  uint2 front = *last, back = *last = ((global const uint2 *)data)[at / 8 + 1];
  uint a = at & 4 ? front.hi : front.lo, b = at & 4 ? back.lo : front.hi, c = at & 4 ? back.hi : back.lo;
  return (uint2)(funnel_right(b, a, at * 8), funnel_right(c, b, at * 8));
}

// Counts the bytes from `position` that equal those from `source`, up to `limit`.
uint match_length(global const uchar *data, uint position, uint source, uint limit) {
  uint2 here = ((global const uint2 *)data)[position / 8], there = ((global const uint2 *)data)[source / 8];
  uint length = 0;
  uint2 differences;
  do {
    differences = load_eight(data, position + length, &here) ^ load_eight(data, source + length, &there);
    length += 8;
  } while (!(differences.lo | differences.hi) && length < limit);
  length -= differences.lo ? 8 : 4;
  return min(length + trailing_zeros(differences.lo ? differences.lo : differences.hi) / 8, limit);
}

// Returns a position's offers with those that its links lead to. The low byte of a link is the difference between two
// tags, so the differences along the way cancel out if a candidate has the position's own tag.
uint4 with_offers(uint4 offers, global const uchar *data, global const uint *links, uint depth, uint position,
                  uint limit, uint hashed_bytes) {
  uint length = max(offer_length(offers.s0), hashed_bytes - 1), link = length < limit ? links[position] : 0;
  for (uint left = depth; left; left--) {
    uint candidate = link >> 8, offset = position - candidate, tag_difference = link & 255;
    link = (candidate && left > 1 ? links[candidate] : 0) ^ tag_difference;
    if (candidate && !tag_difference && offset > offer_offset(offers.s0) && length < limit) {
      uint found = match_length(data, position, candidate, limit);
      if (found > length) offers = (uint4)(found << 24 | offset, offers.s012), length = found;
    }
  }
  return offers;
}

// A work-group owns a split. A strip at a time, it lists the positions that ask this table, and then has a work-item
// for each. The kernel runs once for each table, and the first table has a `least_offer` of 0.
GROUP_KERNEL lz_offer(global const uchar *originals, global const Block *blocks, global const uint *links,
                      global SplitOffers *all_offers, uint block_count, uint hashed_bytes, uint least_offer,
                      uint ample_offer) {
  local ushort asking[STRIP];
  local uint count;
  Block block = blocks[block_of_split(blocks, block_count, get_group_id(0))];
  uint start = (get_group_id(0) - block.first_split) * SPLIT_SIZE, size = min(block.size - start, SPLIT_SIZE);
  global uint4 *offers = all_offers[get_group_id(0)];
  for (uint strip = 0; strip < size; strip += STRIP) {
    if (ITEM == 0) count = 0;
    LOCAL_BARRIER;
    uint lengths[STRIP_ROWS];
#pragma unroll
    for (uint row = 0; row < STRIP_ROWS; row++)
      lengths[row] = least_offer ? offer_length(offers[strip + row * GROUP + ITEM].s0) : 0;
#pragma unroll
    for (uint row = 0; row < STRIP_ROWS; row++) {
      uint place = strip + row * GROUP + ITEM;
      if (place < size && lengths[row] >= least_offer && lengths[row] < ample_offer) asking[atomic_inc(&count)] = place;
    }
    FULL_BARRIER;
    FOR_EACH(index, count) {
      uint place = asking[index], limit = min(size - place, block.compared_bytes);
      uint4 old = least_offer ? offers[place] : (uint4)0;
      uint4 all = with_offers(old, originals + block.start, links + block.start, block.depth, start + place, limit,
                              hashed_bytes);
      if (!least_offer || all.s0 != old.s0) offers[place] = all;
    }
    LOCAL_BARRIER;
  }
}
