// Chooses each split's matches. A shallow search ranks a window of positions at once. A deep search ranks all the
// candidates of one position at once, and so spends nothing on positions inside matches.

typedef struct {
  uint rank, offset;
} Choice;

Choice best_link(const Split *split, global const uint *links, uint4 head, uint position, uint limit) {
  Choice best = {0, 0};
  uint link = limit >= HASHED_BYTES ? links[position] : 0, tag = hash_of(head.s0, head.s1, split->block) & 255;
  for (uint left = split->block.depth; left && link >> 8; left--) {
    uint candidate = link >> 8;
    bool same_tag = (link & 255) == tag;
    if (left > 1) link = load_streaming(links + candidate);
    if (!same_tag) continue;
    uint length = common_length(split->data, head, position, candidate, limit);
    uint rank = rank_of(length, 31 - clz(position - candidate));
    if (length >= HASHED_BYTES && rank > best.rank) best.rank = rank, best.offset = position - candidate;
  }
  return best;
}

// A step is what the parser does if it arrives at a position. `start` and `end` count from the start of the window. If
// the step finds no match in the window, `offset` is 0 and `end` is the first position that the window cannot decide.
typedef struct {
  uint start, end, offset;
  // A bit for each position up to the last whose match could change the step.
  uint considered;
} Step;

// Computes, for each member, the step from its position. Every member must call this function.
Step settle(Choice mine, uint lazy_steps, local uint *room) {
  uint matching = team_vote(mine.rank != 0, room) >> MEMBER;
  uint beaten = team_vote(is_beaten(mine.rank, team_read(mine.rank, MEMBER + 1, room)), room);
  uint first = MEMBER + trailing_zeros(matching);
  uint chosen = first + min(trailing_zeros(~(beaten >> first)), lazy_steps);
  Step step = {chosen, chosen + ranked_length(team_read(mine.rank, chosen, room)), team_read(mine.offset, chosen, room),
               (4u << chosen) - 1};
  // A match can be put off only to a position that is still in the window.
  if (first + lazy_steps >= TEAM) step.end = TEAM - lazy_steps, step.offset = 0, step.considered = ~0u;
  return step;
}

// Returns the better of `fresh`, a match at a new offset, and a match at the last offset. `differing` has a bit for
// each position of the window whose byte differs from the byte `last_offset` before it. Every member must call this
// function.
Choice with_repeat(const Split *split, Choice fresh, uint window, uint limit, uint last_offset, uint differing,
                   local uint *room) {
  uint end = window + TEAM;
  if (!(differing >> (TEAM - 1)))
    end = match_end(split->data, end, last_offset, min(end + split->block.compared_bytes, split->end), room);
  uint length = min(differing >> MEMBER ? trailing_zeros(differing >> MEMBER) : end - window - MEMBER, limit);
  Choice best = fresh;
  if (length >= MIN_MATCH && rank_of(length, 0) > best.rank) best.rank = rank_of(length, 0), best.offset = last_offset;
  return best;
}

// A team owns a split of a shallow block and slides a window over it; a member owns one position of the window. The
// steps are computed once for each window, and again only where there is a match at the last offset.
GROUP_KERNEL lz_parse_shallow(global const uchar *originals, global const Block *blocks, global const uint *links,
                              global Match *matches, global Sizes *split_sizes, uint block_count) {
  local uint room[TEAM];
  Split split = split_of_team(originals, blocks, block_count, matches, 1);
  if (is_deep(split.block) || split.start >= split.end) return;
  uint deciders = TEAM - split.block.lazy_steps, window = max(split.start, 1u), last_offset = 1;
  while (window + MIN_MATCH <= split.end) {
    uint position = min(window + MEMBER, split.end), limit = min(split.end - position, split.block.compared_bytes);
    uint4 head = load_sixteen(split.data, position);
    Choice fresh = best_link(&split, links + split.block.start, head, position, limit);
    Step step = settle(fresh, split.block.lazy_steps, room);
    // Past the split's end, `byte` is 256, which equals no real byte.
    uint byte = limit ? head.s0 & 255 : 256, passed = 0, arrival;
    bool arrived = false;
    do {
      arrival = passed;
      uint differing = team_vote(MEMBER < arrival || split.data[position - last_offset] != byte, room);
      if (~(differing | differing >> 1 | differing >> 2) & team_read(step.considered, arrival, room)) {
        Step again = settle(with_repeat(&split, fresh, window, limit, last_offset, differing, room),
                            split.block.lazy_steps, room);
        if (MEMBER == arrival) step = again;
      }
      arrived |= MEMBER == arrival;
      uint offset = team_read(step.offset, arrival, room);
      if (offset) last_offset = offset;
      passed = team_read(step.end, arrival, room);
    } while (passed < deciders);

    // A match that reached `compared_bytes` must be followed to its end. It is at least as long as a window, so it is
    // the window's last match.
    if (passed >= split.block.compared_bytes) {
      passed = match_end(split.data, window + passed, last_offset, split.end, room) - window;
      if (MEMBER == arrival) step.end = passed;
    }
    uint taken = team_vote(arrived && step.offset, room);
    if (arrived && step.offset)
      put_match(&split, popcount(low_bits(taken, MEMBER)), window + step.start, window + step.end, step.offset);
    split.count += popcount(taken);
    window += passed;
  }
  finish_split(&split, room, split_sizes);
}

// Returns the best match at one position to the whole team. Every member must call this function.
Choice best_sorted(const Split *split, global const uint *links, global const uint *sorted, uint position,
                   uint last_offset, local uint *room) {
  uint limit = min(split->end - position, split->block.compared_bytes),
       link = limit >= HASHED_BYTES ? links[position] : 0;
  uint4 head = load_sixteen(split->data, position);
  uint tag = hash_of(head.s0, head.s1, split->block) & 255;
  Choice mine = {0, 0};
  for (uint age = MEMBER; age < link >> 24; age += TEAM) {
    uint entry = load_streaming(sorted + (low_bits(link, 24) - 1 - age)), candidate = entry >> 8;
    if ((entry & 255) != tag || !candidate) continue;
    uint length = common_length(split->data, head, position, candidate, limit);
    uint rank = rank_of(length, 31 - clz(position - candidate)) | (255 - age);
    if (length >= HASHED_BYTES && rank > mine.rank) mine.rank = rank, mine.offset = position - candidate;
  }
  Choice best = {team_max(mine.rank, room), 0};
  best.offset = team_read(mine.offset, 255 - (best.rank & 255), room);
  if (limit >= MIN_MATCH && !low_bits(load_word(split->data, position - last_offset) ^ head.s0, 8 * MIN_MATCH)) {
    uint rank = rank_of(match_end(split->data, position, last_offset, position + limit, room) - position, 0);
    if (rank > best.rank) best.rank = rank, best.offset = last_offset;
  }
  return best;
}

// A team owns a split of a deep block, and a member some of the current position's candidates.
GROUP_KERNEL lz_parse_deep(global const uchar *originals, global const Block *blocks, global const uint *links,
                           global const uint *sorted, global Match *matches, global Sizes *split_sizes,
                           uint block_count) {
  local uint room[TEAM];
  Split split = split_of_team(originals, blocks, block_count, matches, 1);
  if (!is_deep(split.block) || split.start >= split.end) return;
  uint position = max(split.start, 1u), last_offset = 1;
  while (position + MIN_MATCH <= split.end) {
    Choice choice = {0, 0};
    uint first = position;
    for (uint at = first; at <= first + split.block.lazy_steps; at++) {
      Choice next = best_sorted(&split, links + split.block.start, sorted + split.block.start, at, last_offset, room);
      if (choice.rank ? !is_beaten(choice.rank, next.rank) : !next.rank) break;
      choice = next, position = at;
    }
    uint end = position + ranked_length(choice.rank);
    if (end == position + split.block.compared_bytes) end = match_end(split.data, end, choice.offset, split.end, room);
    if (choice.rank) {
      if (MEMBER == 0) put_match(&split, 0, position, end, choice.offset);
      split.count++, last_offset = choice.offset;
    }
    position = max(end, position + 1);
  }
  finish_split(&split, room, split_sizes);
}
