// Finds each position's offers, which are the matches that lz_path.cl may choose from.

// A team owns a split, and a member one position at a time. The kernel runs once for each table, whose links it
// follows. The first table has a `least_offer` of 0.
GROUP_KERNEL lz_offer(global const uchar *originals, global const Block *blocks, global const uint *all_links,
                      global uint4 *all_offers, global Match *matches, uint block_count, uint least_offer,
                      uint ample_offer) {
  Split split = split_of_team(originals, blocks, block_count, matches);
  global const uint *links = all_links + split.block.start;
  for (uint position = split.start + MEMBER; position < split.end; position += TEAM) {
    global uint4 *stored = all_offers + split.block.start + position;
    uint4 offers = least_offer ? *stored : (uint4)0;
    uint longest = offers.s0, limit = min(split.end - position, split.block.compared_bytes);
    if (offer_length(longest) >= least_offer && offer_length(longest) < ample_offer &&
        limit >= split.block.hashed_bytes) {
      uint4 head = load_sixteen(split.data, position);
      uint tag = slot_and_tag(string_hash(split.data + position, split.block), split.block) & 255,
           link = links[position];
      for (uint left = split.block.depth; left && link >> 8 && offer_length(offers.s0) < limit; left--) {
        uint candidate = link >> 8, offset = position - candidate;
        bool is_new = (link & 255) == tag && offset > offer_offset(longest);
        if (left > 1) link = load_streaming(links + candidate);
        uint length = is_new ? common_length(split.data, head, position, candidate, limit) : 0;
        if (length >= split.block.hashed_bytes && length > offer_length(offers.s0))
          offers = (uint4)(length << 24 | offset, offers.s0, offers.s1, offers.s2);
      }
    }
    if (!least_offer || offers.s0 != longest) *stored = offers;
  }
}
