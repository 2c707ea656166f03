// Finds each position's offers, which are the matches that lz_path.cl may choose from.

// Loads the eight bytes at any offset. These loads are scattered, so it pays to make them few and wide.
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

// Adds the offers that a position's links lead to. `offers` points to the position's longest offer.
void add_offers(Block block, global const uchar *data, global const uint *links, uint position, uint limit,
                uint hashed_bytes, global uint *offers) {
  uint longest = *offers, length = max(offer_length(longest), hashed_bytes - 1), candidate = links[position];
  for (uint left = block.depth; left && candidate && length < limit; left--) {
    uint next = left > 1 ? load_streaming(links + candidate) : 0, offset = position - candidate;
    // One byte rules out most of the candidates that are no longer than the longest offer.
    if (offset > offer_offset(longest) && data[candidate + length] == data[position + length]) {
      uint found = match_length(data, position, candidate, limit);
      if (found > length) {
#pragma unroll
        for (uint rank = MAX_OFFERS - 1; rank > 1; rank--) offers[rank * SPLIT_SIZE] = offers[(rank - 1) * SPLIT_SIZE];
        offers[SPLIT_SIZE] = longest;
        *offers = longest = found << 24 | offset, length = found;
      }
    }
    candidate = next;
  }
}

// A work-group owns a split. It lists the positions that ask this table, and then has a work-item for each. The kernel
// runs once for each table, and the first table has a `least_offer` of 0.
GROUP_KERNEL lz_offer(global const uchar *originals, global const Block *blocks, global const uint *links,
                      global SplitOffers *all_offers, uint block_count, uint hashed_bytes, uint least_offer,
                      uint ample_offer) {
  local ushort asking[SPLIT_SIZE];
  local uint count;
  Block block = blocks[block_of_split(blocks, block_count, get_group_id(0))];
  uint start = (get_group_id(0) - block.first_split) * SPLIT_SIZE, size = min(block.size - start, SPLIT_SIZE);
  global uint *offers = all_offers[get_group_id(0)][0];
  if (ITEM == 0) count = 0;
  if (!least_offer) {
    FOR_EACH(place, size)
      for (uint rank = 0; rank < MAX_OFFERS; rank++) offers[rank * SPLIT_SIZE + place] = 0;
  }
  FULL_BARRIER;
#pragma unroll 4
  FOR_EACH(place, size) {
    uint length = offer_length(offers[place]);
    if (length >= least_offer && length < ample_offer) asking[atomic_inc(&count)] = place;
  }
  FULL_BARRIER;
  FOR_EACH(index, count) {
    uint place = asking[index], limit = min(size - place, block.compared_bytes);
    add_offers(block, originals + block.start, links + block.start, start + place, limit, hashed_bytes, offers + place);
  }
}
