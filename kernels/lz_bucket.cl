// Takes a work-group through the records of one bucket, in the order of their positions.

#define BUCKET_SLOTS ((1u << MAX_SLOT_BITS) / BUCKETS)
// A row is one record for each work-item. This many rows are loaded at once.
#define ROWS (GROUP / 4)
#define FOR_ROWS(row) _Pragma("unroll") for (uint row = 0; row < ROWS; row++)
#define DIGIT_BITS 6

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
  // The bucket's part of a hash table that is too large for local memory.
  global uint *table;
} Bucket;

typedef enum { LINK, COUNT, RANK } Pass;

// Returns this group's bucket. A barrier must pass before `finder` is used.
Bucket begin_bucket(local Finder *finder, global const Block *blocks, global const ushort *bounds, global uint *records,
                    uint tile_size) {
  Block block = blocks[get_group_id(0) / BUCKETS];
  bounds += block.first_split * (SPLIT_SIZE / tile_size) * (BUCKETS + 1) + get_group_id(0) % BUCKETS;
  Bucket bucket = {block, records + block.start, bounds, tile_size, 0};
  FOR_EACH(digit, 1 << DIGIT_BITS) finder->masks[0][digit] = finder->masks[1][digit] = 0;
  return bucket;
}

uint entry_of_record(Bucket bucket, uint place, uint record) {
  return entry_of((place & -bucket.tile_size) + record_place(record), record_key(record));
}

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

// Each program defines what is done with ROWS rows. A work-item without a record in a row has NOWHERE as its place.
SPECIALISED void visit_rows(local Finder *finder, Bucket bucket, Pass pass, const uint *places, const uint *records);

// Visits the bucket's records in order, GROUP tiles at a time. Ends with a barrier.
SPECIALISED void walk_bucket(local Finder *finder, Bucket bucket, Pass pass) {
  uint tiles = (bucket.block.size + bucket.tile_size - 1) / bucket.tile_size;
  for (uint first_tile = 0; first_tile < tiles; first_tile += GROUP) {
    uint tile = first_tile + ITEM, count;
    uint2 bounds = tile < tiles ? convert_uint2(vload2(0, bucket.bounds + tile * (BUCKETS + 1))) : (uint2)0;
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
      visit_rows(finder, bucket, pass, places, records);
    }
    LOCAL_BARRIER;
  }
}
