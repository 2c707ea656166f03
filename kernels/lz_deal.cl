// Partitions ("deals") positions into buckets by their hash slots, so that a bucket's part of the hash table fits in
// local memory. A tile is the part of a block that one work-group partitions, and a record stands for a position in a
// bucket. Once lz_find.cl has turned each record into a link, lz_collect puts the links back in position order.

#define RUN DEALT_RUN
#define TILE (RUN * GROUP)
#define FOR_RUN(k) _Pragma("unroll") for (uint k = 0; k < RUN; k++)

typedef struct {
  Block block;
  // `size` is rounded up to whole runs. The extra positions come last, so they are never candidates for a real
  // position.
  uint start, size;
} Tile;

Tile tile_of_group(global const Block *blocks, uint block_count) {
  Tile tile;
  tile.block = blocks[block_of_split(blocks, block_count, get_group_id(0) / (SPLIT_SIZE / TILE))];
  tile.start = (get_group_id(0) - tile.block.first_split * (SPLIT_SIZE / TILE)) * TILE;
  tile.size = min((excess(tile.block.size, tile.start) + RUN - 1) / RUN * RUN, TILE);
  return tile;
}

void hash_run(global const uchar *originals, Tile tile, uint *hashes) {
  global const uint *run = (global const uint *)(originals + tile.block.start + tile.start) + ITEM * RUN / 4;
  uint words[RUN / 4 + 2];
#pragma unroll
  for (uint word = 0; word < RUN / 4 + 2; word += 2) vstore2(*(global const uint2 *)(run + word), 0, words + word);
  FOR_RUN(k)
    hashes[k] = hash_of(funnel_right(words[k / 4 + 1], words[k / 4], k * 8),
                        funnel_right(words[k / 4 + 2], words[k / 4 + 1], k * 8), tile.block);
}

// Permutes the vectors within each row of 32 words, so that work-items can each read a row without sharing banks.
uint skewed(uint word) { return word ^ word / 32 % 8 * 4; }

// Each work-item has a counter for each bucket. Two buckets share a word, so one scan serves both.
local ushort *counter(local uint *room, uint bucket, uint item) {
  return (local ushort *)(room + bucket % (BUCKETS / 2) * GROUP + skewed(item)) + bucket / (BUCKETS / 2);
}

// Turns each count into the sum of those before it, by bucket and then by work-item. Returns the sum of all.
// Begins and ends with a barrier.
uint sum_counters(local uint *room, local Sum *scan_room) {
  LOCAL_BARRIER;
  local uint4 *mine = (local uint4 *)room + ITEM * RUN / 4;
  uint skew = ITEM * RUN % GROUP / 32 % 8, total;
  uint4 sums = 0;
#pragma unroll
  for (uint k = 0; k < RUN / 4; k++) sums += mine[k ^ skew];
  uint before = group_scan(sums.s0 + sums.s1 + sums.s2 + sums.s3, scan_room, &total);
  before += total << 16;
#pragma unroll
  for (uint k = 0; k < RUN / 4; k++) {
    uint4 counts = mine[k ^ skew];
    mine[k ^ skew] = before + (uint4)(0, counts.s0, counts.s0 + counts.s1, counts.s0 + counts.s1 + counts.s2);
    before += counts.s0 + counts.s1 + counts.s2 + counts.s3;
  }
  LOCAL_BARRIER;
  return (total >> 16) + (total & 0xffff);
}

typedef struct {
  // The key and the record's place for each of the work-item's positions, packed like a record.
  uint dealt[RUN];
  // A bit for each position that has the same hash as the position before it. Such positions share a record, so that a
  // stretch of equal bytes does not crowd one bucket.
  uint repeats;
  // The number of records in the whole tile.
  uint record_count;
} Hand;

// Fills `hand` with the work-item's share of the tile. Afterwards, each of its counters in `room` holds the place of
// its first record in that bucket. Every work-item must call this function.
void deal_tile(global const uchar *originals, Tile tile, local uint *room, local Sum *scan_room, Hand *hand) {
  FOR_EACH(vector, TILE / 4) ((local uint4 *)room)[vector] = 0;
  LOCAL_BARRIER;
  uint bits = key_bits(tile.block), hashes[RUN];
  hand->repeats = 0;
  if (ITEM * RUN < tile.size) {
    hash_run(originals, tile, hashes);
    FOR_RUN(k) {
      bool is_last = k == RUN - 1 || hashes[k] != hashes[(k + 1) % RUN];
      local ushort *count = counter(room, hashes[k] >> bits, ITEM);
      // The count so far is packed beside the hash, which saves registers.
      hashes[k] = hashes[k] * RUN + *count;
      if (is_last)
        ++*count;
      else
        hand->repeats |= 2u << k;
    }
  }
  hand->record_count = sum_counters(room, scan_room);
  if (ITEM * RUN < tile.size) {
    FOR_RUN(k) {
      uint hash = hashes[k] / RUN;
      hand->dealt[k] = record_of(low_bits(hash, bits), *counter(room, hash >> bits, ITEM) + hashes[k] % RUN);
    }
  }
}

// A work-group owns a tile, and a work-item RUN consecutive positions.
// Besides its key, a record holds the last of its positions in a shallow block, and the number of repeats in a deep
// one.
// `bounds` gets the start of each of the tile's buckets, and the end of the last.
GROUP_KERNEL lz_deal(global const uchar *originals, global const Block *blocks, global uint *records,
                     global ushort *bounds, uint block_count) {
  local uint room[TILE] __attribute__((aligned(16)));
  local Sum scan_room[SCAN_ROOM];
  Tile tile = tile_of_group(blocks, block_count);
  Hand hand;
  deal_tile(originals, tile, room, scan_room, &hand);
  FOR_EACH(bucket, BUCKETS + 1)
    bounds[get_group_id(0) * (BUCKETS + 1) + bucket] = bucket < BUCKETS ? *counter(room, bucket, 0) : hand.record_count;
  LOCAL_BARRIER;
  if (ITEM * RUN < tile.size) {
    uint counting_on = is_deep(tile.block) ? hand.repeats : ~0u, number = is_deep(tile.block) ? 0 : ITEM * RUN - 1;
    FOR_RUN(k) {
      number = counting_on >> k & 1 ? number + 1 : 0;
      room[record_place(hand.dealt[k])] = record_of(record_key(hand.dealt[k]), number);
    }
  }
  LOCAL_BARRIER;
  FOR_EACH(vector, ceil_shift(hand.record_count, 2))
    ((global uint4 *)(records + tile.block.start + tile.start))[vector] = ((local uint4 *)room)[vector];
}

// A work-group owns a tile, and a work-item RUN consecutive positions.
// The tile is partitioned again, which costs less than storing where each position went. This kernel also fills the
// sorted list of a deep block.
GROUP_KERNEL lz_collect(global const uchar *originals, global const Block *blocks, global uint *all_links,
                        global uint *sorted, uint block_count) {
  local uint room[TILE] __attribute__((aligned(16)));
  local Sum scan_room[SCAN_ROOM];
  Tile tile = tile_of_group(blocks, block_count);
  global uint4 *links = (global uint4 *)(all_links + tile.block.start + tile.start);
  if (ITEM * RUN < tile.size) fetch_ahead(links + ITEM * RUN / 4);
  Hand hand;
  deal_tile(originals, tile, room, scan_room, &hand);
  LOCAL_BARRIER;
#pragma unroll
  for (uint vector = 0; vector < TILE / 4; vector += GROUP)
    if (4 * (vector + ITEM) < hand.record_count) ((local uint4 *)room)[vector + ITEM] = links[vector + ITEM];
  LOCAL_BARRIER;
  uint mine[RUN], link = 0, first = tile.start + ITEM * RUN;
  if (ITEM * RUN < tile.size && is_deep(tile.block)) {
    FOR_RUN(k) {
      mine[k] = link = hand.repeats >> k & 1 ? later_link(link, 1, tile.block) : room[record_place(hand.dealt[k])];
      sorted[tile.block.start + low_bits(link, 24)] = entry_of(first + k, record_key(hand.dealt[k]));
    }
  } else if (ITEM * RUN < tile.size) {
    FOR_RUN(k)
      mine[k] = hand.repeats >> k & 1 ? entry_of(first + k - 1, record_key(hand.dealt[k]))
                                      : room[record_place(hand.dealt[k])];
  }
  LOCAL_BARRIER;
#pragma unroll
  for (uint k = 0; k < RUN; k += 4) *(local uint4 *)(room + skewed(ITEM * RUN + k)) = vload4(0, mine + k);
  LOCAL_BARRIER;
  FOR_EACH(vector, tile.size / 4) links[vector] = *(local uint4 *)(room + skewed(4 * vector));
}
