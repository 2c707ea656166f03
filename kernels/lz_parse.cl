// Chooses each split's matches. A shallow search ranks every position at once; a deep one ranks all the candidates
// of one position at once, and so spends nothing on positions inside matches.

typedef struct {
  uint rank, offset;
} Choice;

Choice best_link(const Split *split, global const uint *links, uint4 head, uint position, uint limit) {
  Choice best = {0, 0};
  uint link = limit >= HASHED_BYTES ? links[position] : 0, tag = hash_of(head.s0, head.s1, split->block) & 255;
  for (uint left = split->block.depth; left && link >> 8; left--) {
    uint candidate = link >> 8;
    bool same_tag = (link & 255) == tag;
    if (left > 1) link = links[candidate];
    if (!same_tag) continue;
    uint length = common_length(split->data, head, position, candidate, limit);
    uint rank = rank_of(length, 31 - clz(position - candidate));
    if (length >= HASHED_BYTES && rank > best.rank) best.rank = rank, best.offset = position - candidate;
  }
  return best;
}

// Gives each work-item the match that the parser takes if it arrives at its position, with the work-item where that
// match starts in the rank's low byte. The rank is 0 if the window does not tell. Every work-item must call it.
Choice settle(Choice mine, uint lazy_steps, local uint *room) {
  uint matching = group_vote(mine.rank != 0, room) >> ITEM;
  uint beaten = group_vote(is_beaten(mine.rank, group_read(mine.rank, ITEM + 1, room)), room);
  uint first = ITEM + trailing_zeros(matching);
  uint chosen = first + min(trailing_zeros(~(beaten >> first)), lazy_steps);
  Choice settled = {group_read(mine.rank, chosen, room) | chosen, group_read(mine.offset, chosen, room)};
  // A match can be put off only to a position that is still in the window.
  if (first + lazy_steps >= GROUP) settled.rank = 0;
  return settled;
}

// A work-group owns a split of a shallow block and slides a window over it; a work-item owns one position of the
// window. The choices are settled once for each window, and again only where the last offset repeats.
GROUP_KERNEL lz_parse_shallow(global const uchar *originals, global const Block *blocks, global const uint *links,
                              global Match *matches, global Sizes *split_sizes, uint block_count) {
  local uint room[GROUP], sums[3];
  Split split = split_of_group(originals, blocks, block_count, matches);
  if (is_deep(split.block)) return;
  uint deciders = GROUP - split.block.lazy_steps, window = max(split.start, 1u), last_offset = 1;
  while (window + MIN_MATCH <= split.end) {
    uint position = min(window + ITEM, split.end), limit = min(split.end - position, split.block.compared_bytes);
    uint4 head = load_sixteen(split.data, position);
    Choice fresh = best_link(&split, links + split.block.start, head, position, limit);
    Choice settled_fresh = settle(fresh, split.block.lazy_steps, room);
    uint passed = 0;
    while (passed < deciders) {
      bool repeats = ITEM >= passed && limit >= MIN_MATCH &&
                     !low_bits(load_word(split.data, position - last_offset) ^ head.s0, 8 * MIN_MATCH);
      uint rank = group_read(settled_fresh.rank, passed, room), offset = group_read(settled_fresh.offset, passed, room);
      // A repeat counts up to the position after the chosen one, which it might have beaten.
      if (group_vote(repeats && (!rank || ITEM <= (rank & 255) + 1), room)) {
        Choice mine = fresh;
        uint repeat_rank =
            repeats ? rank_of(common_length(split.data, head, position, position - last_offset, limit), 0) : 0;
        if (repeat_rank > mine.rank) mine.rank = repeat_rank, mine.offset = last_offset;
        Choice settled = settle(mine, split.block.lazy_steps, room);
        rank = group_read(settled.rank, passed, room), offset = group_read(settled.offset, passed, room);
      }
      if (rank) last_offset = offset;
      passed = rank ? take_match(&split, window + (rank & 255), ranked_length(rank), offset, room) - window : deciders;
    }
    window += passed;
  }
  finish_split(&split, sums, split_sizes);
}

// The best match at one position, for the whole group. Every work-item must call it.
Choice best_sorted(const Split *split, global const uint *links, global const uint *sorted, uint position,
                   uint last_offset, local uint *room) {
  uint limit = min(split->end - position, split->block.compared_bytes),
       link = limit >= HASHED_BYTES ? links[position] : 0;
  uint4 head = load_sixteen(split->data, position);
  uint tag = hash_of(head.s0, head.s1, split->block) & 255;
  Choice mine = {0, 0};
  FOR_EACH(age, link >> 24) {
    uint entry = sorted[low_bits(link, 24) - 1 - age], candidate = entry >> 8;
    if ((entry & 255) != tag || !candidate) continue;
    uint length = common_length(split->data, head, position, candidate, limit);
    uint rank = rank_of(length, 31 - clz(position - candidate)) | (255 - age);
    if (length >= HASHED_BYTES && rank > mine.rank) mine.rank = rank, mine.offset = position - candidate;
  }
  Choice best = {group_max(mine.rank, room), 0};
  best.offset = group_read(mine.offset, 255 - (best.rank & 255), room);
  if (limit >= MIN_MATCH && !low_bits(load_word(split->data, position - last_offset) ^ head.s0, 8 * MIN_MATCH)) {
    uint rank = rank_of(match_end(split->data, position, last_offset, position + limit, room) - position, 0);
    if (rank > best.rank) best.rank = rank, best.offset = last_offset;
  }
  return best;
}

// A work-group owns a split of a deep block, and a work-item some candidates of the position in hand.
GROUP_KERNEL lz_parse_deep(global const uchar *originals, global const Block *blocks, global const uint *links,
                           global const uint *sorted, global Match *matches, global Sizes *split_sizes,
                           uint block_count) {
  local uint room[GROUP], sums[3];
  Split split = split_of_group(originals, blocks, block_count, matches);
  if (!is_deep(split.block)) return;
  uint position = max(split.start, 1u), last_offset = 1;
  while (position + MIN_MATCH <= split.end) {
    Choice choice = {0, 0};
    uint first = position;
    for (uint at = first; at <= first + split.block.lazy_steps; at++) {
      Choice next = best_sorted(&split, links + split.block.start, sorted + split.block.start, at, last_offset, room);
      if (choice.rank ? !is_beaten(choice.rank, next.rank) : !next.rank) break;
      choice = next, position = at;
    }
    if (choice.rank) last_offset = choice.offset;
    position = choice.rank ? take_match(&split, position, ranked_length(choice.rank), last_offset, room) : position + 1;
  }
  finish_split(&split, sums, split_sizes);
}
