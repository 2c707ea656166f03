// Finds each position's candidates, exactly as inserting the positions into a hash table one by one would.
// For a shallow search, a position's link is the entry of the latest earlier position in its slot. For a deep one,
// the entries are sorted by slot, and a link is a place in that list, with the number of candidates in its top byte.

#define BUCKET_SLOTS ((1u << MAX_SLOT_BITS) / BUCKETS)
// A row is one record for each work-item. This many rows are loaded at once.
#define ROWS (GROUP / 4)
#define FOR_ROWS(row) _Pragma("unroll") for (uint row = 0; row < ROWS; row++)
#define DIGIT_BITS 6
// With RELATIVE_TAGS, a link has the XOR of its candidate's tag and its position's own, which saves hashing again.
#ifdef RELATIVE_TAGS
#define OWN_TAG_MASK 255
#else
#define OWN_TAG_MASK 0
#endif
// Tests define SCRAMBLED, which makes the odd work-items' atomics take effect first.
#ifdef SCRAMBLED
#define TURNS 2
#else
#define TURNS 1
#endif

typedef struct {
  uint table[BUCKET_SLOTS];
  // For each of the current tiles: the number of the bucket's records up to the tile's end, and the offset that turns a
  // record's number into its place.
  uint2 stretches[GROUP];
  uint masks[2][1 << DIGIT_BITS], exchange[GROUP];
  Sum scan_room[SCAN_ROOM];
} Finder;

typedef struct {
  Block block;
  global uint *records;
  // The bounds of this bucket in the block's first tile.
  global const ushort *bounds;
  uint tile_size;
} Bucket;

typedef enum { LINK, COUNT, RANK } Pass;

uint slot_of(uint record) { return record_key(record) >> 8; }

// Returns a bit for each work-item that has a record in the same slot. A slot number is cut into two digits, and each
// value of a digit has a mask of the work-items with that value. Every work-item must call this function.
uint slot_peers(local Finder *finder, uint slot, bool has_record) {
  local uint *low = finder->masks[0] + low_bits(slot, DIGIT_BITS), *high = finder->masks[1] + (slot >> DIGIT_BITS);
  if (has_record) atomic_or(low, 1u << ITEM), atomic_or(high, 1u << ITEM);
  LOCAL_BARRIER;
  uint peers = *low & *high;
  LOCAL_BARRIER;
  if (has_record) atomic_xchg(low, 0), atomic_xchg(high, 0);
  LOCAL_BARRIER;
  return peers;
}

// Returns the link that a row's atomics would have given if they had taken effect in order. Every work-item must call
// this function.
uint reordered_link(local Finder *finder, uint slot, bool has_record, uint entry, uint link) {
  uint peers = slot_peers(finder, slot, has_record), earlier = low_bits(peers, ITEM);
  uint landed_first = peers & team_vote(link < max(team_read(entry, 0, finder->exchange), 1u), finder->exchange);
  uint before_row = team_read(link, trailing_zeros(landed_first), finder->exchange);
  uint in_row = team_read(entry, 31 - clz(earlier), finder->exchange);
  return earlier ? in_row : before_row;
}

// Inserts the rows into the table, and replaces each record with its link. An atomic maximum leaves the table right in
// any order. The links are right too unless one points forwards, which happens only if atomics take effect out of
// work-item order; the links are then recomputed.
void link_rows(local Finder *finder, Bucket bucket, const uint *places, const uint *records) {
  uint entries[ROWS], links[ROWS];
  bool disordered = false;
  FOR_ROWS(row) {
    entries[row] = entry_of((places[row] & -bucket.tile_size) + record_place(records[row]), record_key(records[row]));
    links[row] = 0;
    for (uint turn = TURNS; turn--;) {
      if (places[row] != NOWHERE && ITEM % TURNS == turn)
        links[row] = atomic_max(finder->table + slot_of(records[row]), entries[row]);
      LOCAL_BARRIER;
    }
  }
  FOR_ROWS(row) disordered |= links[row] > entries[row];
  if (team_vote(disordered, finder->exchange)) {
    FOR_ROWS(row)
      links[row] = reordered_link(finder, slot_of(records[row]), places[row] != NOWHERE, entries[row], links[row]);
  }
  FOR_ROWS(row)
    if (places[row] != NOWHERE) bucket.records[places[row]] = links[row] ^ (entries[row] & OWN_TAG_MASK);
}

// Gives each record of a row its place in the sorted list. The table holds the link of each slot's next position.
// Every work-item must call this function.
void rank_row(local Finder *finder, Bucket bucket, uint place, uint record) {
  uint link = finder->table[slot_of(record)], peers = slot_peers(finder, slot_of(record), place != NOWHERE);
  uint earlier = popcount(low_bits(peers, ITEM)), repeats = record_place(record);
  // A few records stand for several positions. Their repeats are added up one bit at a time.
  for (uint bit = 0; team_vote(repeats >> bit, finder->exchange); bit++)
    earlier += popcount(low_bits(peers & team_vote(repeats >> bit & 1, finder->exchange), ITEM)) << bit;
  if (place != NOWHERE) {
    bucket.records[place] = later_link(link, earlier, bucket.block);
    if (peers >> ITEM == 1) finder->table[slot_of(record)] = later_link(link, earlier + 1 + repeats, bucket.block);
  }
  LOCAL_BARRIER;
}

// Visits the bucket's records in order, GROUP tiles at a time. Ends with a barrier.
SPECIALISED void walk_bucket(local Finder *finder, Bucket bucket, Pass pass) {
  uint tiles = (bucket.block.size + bucket.tile_size - 1) / bucket.tile_size;
  for (uint first_tile = 0; first_tile < tiles; first_tile += GROUP) {
    uint tile = first_tile + ITEM, count;
    uint2 bounds = tile < tiles ? convert_uint2(vload2(0, bucket.bounds + tile * (BUCKETS + 1))) : (uint2)0;
    // A bucket has about the same place in every tile, and where it has not, its neighbours gain from this.
    uint upcoming = min(tile + 2 * GROUP, tiles - 1);
    fetch_ahead(bucket.bounds + upcoming * (BUCKETS + 1));
    fetch_ahead(bucket.records + upcoming * bucket.tile_size + bounds.lo);
    uint end = group_scan(bounds.hi - bounds.lo, finder->scan_room, &count) + bounds.hi - bounds.lo;
    finder->stretches[ITEM] = (uint2)(end, tile * bucket.tile_size + bounds.hi - end);
    LOCAL_BARRIER;
    local const uint2 *next = finder->stretches;
    uint2 stretch = 0;
    for (uint first = 0; first < count; first += ROWS * GROUP) {
      uint places[ROWS], records[ROWS];
      FOR_ROWS(row) {
        uint number = first + row * GROUP + ITEM;
        while (min(number, count - 1) >= stretch.lo) stretch = *next++;
        places[row] = number < count ? number + stretch.hi : NOWHERE;
      }
      FOR_ROWS(row) records[row] = places[row] != NOWHERE ? bucket.records[places[row]] : 0;
      if (pass == LINK) link_rows(finder, bucket, places, records);
      FOR_ROWS(row) {
        if (pass == COUNT && places[row] != NOWHERE)
          atomic_add(finder->table + slot_of(records[row]), 1 + record_place(records[row]));
        if (pass == RANK) rank_row(finder, bucket, places[row], records[row]);
      }
    }
    LOCAL_BARRIER;
  }
}

// A work-group owns one bucket of a block and takes its records in order, a row at a time; a work-item owns one record
// of each row, and replaces the record with its link.
// `sorted_counts` starts with a 0 for each block. Buckets claim their parts of the block's sorted list in any order.
GROUP_KERNEL lz_link(global const Block *blocks, global const ushort *bounds, global uint *records,
                     global uint *sorted_counts, uint tile_size) {
  local Finder finder;
  Block block = blocks[get_group_id(0) / BUCKETS];
  bounds += block.first_split * (SPLIT_SIZE / tile_size) * (BUCKETS + 1) + get_group_id(0) % BUCKETS;
  Bucket bucket = {block, records + block.start, bounds, tile_size};
  uint slots = (1u << block.slot_bits) / BUCKETS;
  FOR_EACH(slot, slots) finder.table[slot] = 0;
  FOR_EACH(digit, 1 << DIGIT_BITS) finder.masks[0][digit] = finder.masks[1][digit] = 0;
  if (!is_deep(block)) {
    walk_bucket(&finder, bucket, LINK);
    return;
  }
  // A deep block's entries are ordered by a counting sort.
  walk_bucket(&finder, bucket, COUNT);
  uint mine = 0, round;
  FOR_EACH(slot, slots) mine += finder.table[slot];
  group_scan(mine, finder.scan_room, &round);
  uint done = team_read(ITEM ? 0 : atomic_add(sorted_counts + get_group_id(0) / BUCKETS, round), 0, finder.exchange);
  for (uint first = 0; first < slots; first += GROUP, done += round) {
    uint slot = first + ITEM;
    LOCAL_BARRIER;
    finder.table[slot] = done + group_scan(slot < slots ? finder.table[slot] : 0, finder.scan_room, &round);
  }
  LOCAL_BARRIER;
  walk_bucket(&finder, bucket, RANK);
}
