// Chooses each split's matches, and measures what they will take in the streams.

// `rank` is `gain << 16 | length`, or 0 for no match.
typedef struct { uint rank, offset; } Choice;

uint rank_of(uint length, uint offset_cost) { return (length * GAIN_PER_BYTE - offset_cost) << 16 | length; }

// How many bytes from `position` equal those from `source`, up to `limit`.
uint common_length(global const uchar *data, uint position, uint source, uint limit) {
  global const uint *here = (global const uint *)data + position / 4, *there = (global const uint *)data + source / 4;
  uint here_0 = here[0], there_0 = there[0], length = 0;
  for (; length < limit; length += 8, here += 2, there += 2) {
    uint here_1 = here[1], here_2 = here[2], there_1 = there[1], there_2 = there[2];
    uint front = funnel_right(here_1, here_0, position * 8) ^ funnel_right(there_1, there_0, source * 8);
    uint back = funnel_right(here_2, here_1, position * 8) ^ funnel_right(there_2, there_1, source * 8);
    if (front | back) {
      length += (front ? 0 : 4) + trailing_zeros(front ? front : back) / 8;
      break;
    }
    here_0 = here_2, there_0 = there_2;
  }
  return min(length, limit);
}

Choice best_candidate(global const uchar *data, global const uint *links, Block block, uint position, uint limit) {
  Choice best = {0, 0};
  if (limit < HASHED_BYTES) return best;
  uint link = links[position], longest = HASHED_BYTES - 1;
  uint hash = load_word(data, position) * HASH_FACTOR_0 + load_word(data, position + 2) * HASH_FACTOR_1;
  uint tag = hash >> (24 - block.slot_bits) & 255;
  for (uint left = block.depth; left && link >> 8 && longest < limit; left--) {
    uint candidate = link >> 8;
    bool same_tag = (link & 255) == tag;
    if (left > 1) link = links[candidate];
    // Candidates only get farther, so one must be longer to be better.
    if (!same_tag || (best.rank && data[candidate + longest] != data[position + longest])) continue;
    uint length = common_length(data, position, candidate, limit);
    if (length <= longest) continue;
    longest = length;
    uint rank = rank_of(length, 31 - clz(position - candidate));
    if (rank > best.rank) best.rank = rank, best.offset = position - candidate;
  }
  return best;
}

// Where a match that reaches `position` ends. Every work-item must call it.
uint match_end(global const uchar *data, uint position, uint offset, uint end, local uint *room) {
  uint stops, length;
  do {
    uint mine = min(position + ITEM * 8, end);
    length = common_length(data, mine, mine - offset, min(end - mine, 8u));
    stops = group_vote(length < 8, room);
    position += min(trailing_zeros(stops), GROUP) * 8;
  } while (!stops);
  return position + group_read(length, trailing_zeros(stops), room);
}

// Extends the matches backwards, a work-item to each, and adds up their sizes.
void measure(global const uchar *data, uint start, global Match *matches, uint count, local uint *sums) {
  uint matched = 0, extensions = 0, raw_bits = 0;
  FOR_EACH(index, count) {
    uint anchor = index ? matches[index - 1].end : 0, last_offset = index ? matches[index - 1].offset : 1;
    Match match = matches[index];
    uint first = start + match.start;
    while (first > max(start + anchor, match.offset) && data[first - 1] == data[first - 1 - match.offset]) first--;
    first -= start;
    matches[index].start = first;
    matched += match.end - first;
    extensions += extensions_size(token_of(first - anchor, match.end - first));
    raw_bits += raw_bit_count(offset_code(match.offset, last_offset));
  }
  atomic_add(sums, matched), atomic_add(sums + 1, extensions), atomic_add(sums + 2, raw_bits);
}

// A work-group owns a split and slides a window over it; a work-item owns one position of the window.
// All rank their candidates at once. Votes then pick the matches one by one, trying the last offset anew each time.
GROUP_KERNEL lz_parse(global const uchar *originals, global const Block *blocks, global const uint *links,
                      global Match *all_matches, global Sizes *split_sizes, uint block_count) {
  local uint room[GROUP], sums[3];
  uint split = get_group_id(0);
  Block block = blocks[block_of_split(blocks, block_count, split)];
  global const uchar *data = originals + block.start;
  global Match *matches = all_matches + (size_t)split * MOST_SPLIT_SEQUENCES;
  uint start = (split - block.first_split) * SPLIT_SIZE, end = min(start + SPLIT_SIZE, block.size);
  FOR_EACH(index, 3) sums[index] = 0;

  // A match can be put off only to a position that is still in the window.
  uint deciders = GROUP - block.lazy_steps;
  uint window = max(start, 1u), last_offset = 1, count = 0;
  while (window + MIN_MATCH <= end) {
    uint position = window + ITEM, limit = min(sub_sat(end, position), block.compared_bytes), passed = 0;
    Choice fresh = best_candidate(data, links + block.start, block, position, limit);
    while (passed < deciders) {
      Choice mine = fresh;
      if (ITEM < passed) {
        mine.rank = 0;
      } else if (limit >= MIN_MATCH) {
        uint length = common_length(data, position, position - last_offset, limit);
        if (length >= MIN_MATCH && rank_of(length, 0) > mine.rank) mine.rank = rank_of(length, 0), mine.offset = last_offset;
      }
      uint chosen = trailing_zeros(group_vote(mine.rank != 0, room));
      if (chosen >= deciders) {
        passed = min(chosen, GROUP);
        break;
      }
      uint beaten = group_vote(group_read(mine.rank, ITEM + 1, room) >> 16 > (mine.rank >> 16) + LAZY_MARGIN, room);
      chosen += min(trailing_zeros(~(beaten >> chosen)), block.lazy_steps);
      uint length = group_read(mine.rank, chosen, room) & 0xffff;
      last_offset = group_read(mine.offset, chosen, room);
      passed = chosen + length;
      if (length == block.compared_bytes) passed = match_end(data, window + passed, last_offset, end, room) - window;
      if (ITEM == 0) matches[count] = (Match){window + chosen - start, window + passed - start, last_offset};
      count++;
    }
    window += passed;
  }
  FULL_BARRIER;
  measure(data, start, matches, count, sums);
  LOCAL_BARRIER;
  if (ITEM == 0) split_sizes[split] = (Sizes){end - start - sums[0], count, sums[1], ceil_shift(sums[2], 3)};
}
