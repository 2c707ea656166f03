// Partitions positions into buckets as lz_deal.cl does, but for the optimal search. That hashes strings of any length,
// and its tables need too many buckets for each work-item to have a counter for each.

#define TILE (1u << TILE_BITS)
#define TEAMS (GROUP / TEAM)
// A work-item hashes a run of consecutive positions.
#define RUN 32u
// The place given to a position that has the same hash as the one before it, which is therefore its link.
#define REPEATED 0xffffu

typedef struct {
  Block block;
  uint start, size;
} Tile;

Tile tile_of_group(global const Block *blocks, uint block_count) {
  Tile tile;
  tile.block = blocks[block_of_split(blocks, block_count, get_group_id(0) / (SPLIT_SIZE / TILE))];
  tile.start = (get_group_id(0) - tile.block.first_split * (SPLIT_SIZE / TILE)) * TILE;
  tile.size = min(excess(tile.block.size, tile.start), TILE);
  return tile;
}

// A gap after each run lets work-items fill their runs without sharing banks.
uint spaced(uint position) { return position + position / RUN; }

uint rolled(uint hash, uint byte) { return (hash + byte) * ROLLING_FACTOR; }

// Stores `slot << 8 | tag` for each position of the run from `first`. Each hash follows from the one before it, by a
// byte that enters the string and one that leaves.
void hash_run(global const uchar *data, Tile tile, uint first, uint hashed_bytes, uint leaving_factor,
              local uint *hashes) {
  uint shift = 24 - tile.block.slot_bits, hash = 0, leaving, entering;
  for (uint byte = 0; byte < hashed_bytes; byte++, entering >>= 8) {
    if (byte % 4 == 0) entering = load_word(data, first + byte);
    hash = rolled(hash, entering & 255);
  }
#pragma unroll
  for (uint k = 0; k < RUN; k++, leaving >>= 8, entering >>= 8) {
    if (k % 4 == 0) leaving = load_word(data, first + k), entering = load_word(data, first + k + hashed_bytes);
    hashes[spaced(first) + k] = hash >> shift;
    hash = rolled(hash - (leaving & 255) * leaving_factor, entering & 255);
  }
}

// Turns each count into the sum of those before it, by bucket and then by team, and stores the buckets' bounds. Returns
// the sum of all. Begins and ends with a barrier.
uint sum_counters(local uint (*counters)[BUCKETS], local Sum *scan_room, global ushort *bounds) {
  LOCAL_BARRIER;
  uint first = ITEM * (BUCKETS / GROUP), mine = 0, total;
  for (uint k = 0; k < BUCKETS / GROUP * TEAMS; k++) mine += counters[k % TEAMS][first + k / TEAMS];
  uint before = group_scan(mine, scan_room, &total);
  for (uint k = 0; k < BUCKETS / GROUP * TEAMS; k++) {
    uint bucket = first + k / TEAMS, count = counters[k % TEAMS][bucket];
    if (k % TEAMS == 0) bounds[bucket] = before;
    counters[k % TEAMS][bucket] = before;
    before += count;
  }
  if (ITEM == 0) bounds[BUCKETS] = total;
  LOCAL_BARRIER;
  return total;
}

// Only the ends of a stretch of positions with one hash get records, so that equal bytes do not crowd one bucket.
bool has_record(local const uint *hashes, Tile tile, uint position) {
  if (position == 0 || position + 1 >= tile.size) return position < tile.size;
  uint hash = hashes[spaced(position)];
  return hash != hashes[spaced(position - 1)] || hash != hashes[spaced(position + 1)];
}

// A work-group owns a tile. Each team takes its share of the positions in order, with a member for each.
// `bounds` gets the start of each of the tile's buckets, and the end of the last. `places` gets the place of each
// position's record.
GROUP_KERNEL lz_deal_wide(global const uchar *originals, global const Block *blocks, global uint *records,
                          global ushort *bounds, global ushort *places, uint block_count, uint hashed_bytes,
                          uint leaving_factor) {
  local uint hashes[TILE + TILE / RUN], counters[TEAMS][BUCKETS], room[TEAM];
  local ushort sorted[TILE];
  local Sum scan_room[SCAN_ROOM];
  Tile tile = tile_of_group(blocks, block_count);
  uint start = tile.block.start + tile.start, bits = key_bits(tile.block);
  FOR_EACH(run, (tile.size + RUN - 1) / RUN)
    hash_run(originals + start, tile, run * RUN, hashed_bytes, leaving_factor, hashes);
  FOR_EACH(counter, TEAMS * BUCKETS) counters[counter / BUCKETS][counter % BUCKETS] = 0;
  LOCAL_BARRIER;
  places += get_group_id(0) * TILE;
  local uint *mine = counters[ITEM / TEAM];
  uint first = ITEM / TEAM * (TILE / TEAMS), end = min(first + TILE / TEAMS, tile.size);
  for (uint position = first + MEMBER; position < end; position += TEAM)
    if (has_record(hashes, tile, position)) atomic_inc(mine + (hashes[spaced(position)] >> bits));
  uint record_count = sum_counters(counters, scan_room, bounds + get_group_id(0) * (BUCKETS + 1));
  for (uint row = first; row < end; row += TEAM) {
    uint position = row + MEMBER, hash = position < end ? hashes[spaced(position)] : 0;
    bool is_dealt = has_record(hashes, tile, position);
    uint peers = team_peers(hash >> bits, BUCKET_BITS, is_dealt, room);
    uint place = mine[hash >> bits] + popcount(low_bits(peers, MEMBER));
    TEAM_BARRIER;
    if (is_dealt) sorted[place] = position;
    if (is_dealt && peers >> MEMBER == 1) mine[hash >> bits] = place + 1;
    if (position < end) places[position] = position && hash == hashes[spaced(position - 1)] ? REPEATED : place;
    TEAM_BARRIER;
  }
  LOCAL_BARRIER;
  FOR_EACH(place, record_count)
    records[start + place] = record_of(low_bits(hashes[spaced(sorted[place])], bits), sorted[place]);
}

// A work-group owns a tile, and puts its links in the order of their positions.
GROUP_KERNEL lz_collect_wide(global const Block *blocks, global const ushort *places, global uint *links,
                             uint block_count) {
  local uint4 dealt[TILE / 4];
  Tile tile = tile_of_group(blocks, block_count);
  uint start = tile.block.start + tile.start, vectors = ceil_shift(tile.size, 2);
  global uint4 *tile_links = (global uint4 *)(links + start);
#pragma unroll 8
  FOR_EACH(vector, vectors) dealt[vector] = tile_links[vector];
  FULL_BARRIER;
#pragma unroll 8
  FOR_EACH(vector, vectors) {
    uint4 at = convert_uint4(((global const ushort4 *)(places + get_group_id(0) * TILE))[vector]);
    local const uint *all = (local const uint *)dealt;
    uint4 found = (uint4)(all[at.s0 % TILE], all[at.s1 % TILE], all[at.s2 % TILE], all[at.s3 % TILE]);
    uint4 before = tile.start + 4 * vector - 1 + (uint4)(0, 1, 2, 3);
    tile_links[vector] = select(found, before << 8, at == REPEATED);
  }
}
