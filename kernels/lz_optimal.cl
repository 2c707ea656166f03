// Defines what the kernels of the optimal search share: offers and prices.

// An offer is a match as `length << 24 | offset`, or 0 for none. A position has four, the longest first.
#if MAX_OFFERS != 4
#error "a position's offers are a uint4"
#endif
typedef uint4 SplitOffers[SPLIT_SIZE];
uint offer_length(uint offer) { return offer >> 24; }
uint offer_offset(uint offer) { return offer & 0xffffff; }

// An arrival at a node of a path is `cost << COST_SHIFT | way << 8 | length`, so that the best is the least.
enum { BY_LITERAL, BY_REPEAT, BY_OFFER };

#define MAX_PRICE (MAX_CODE_BITS * BIT)
#define LITERAL_FIELDS (1u << LITERAL_FIELD_BITS)
// The price of a run of literals stays the same from this length on.
#define LONG_RUN (DIRECT_LITERALS + 256)

// A region's prices, as the parts that arrivals are added up from.
typedef struct {
  uint literals[256], offsets[256];
  // For each literal field, the price of each length, and that length.
  uint lengths[LITERAL_FIELDS * 256];
  // For a run of each length: by how much one more literal changes its price, and where its part of `lengths` starts.
  uint2 runs[LONG_RUN + 1];
} StepPrices;

// Returns the number of a split's region. Adding the block's number keeps the regions of two blocks apart.
uint region_of_split(global const Block *blocks, uint block_count, uint split) {
  uint number = block_of_split(blocks, block_count, split), first_split = blocks[number].first_split;
  return number + first_split / REGION_SPLITS + (split - first_split) / REGION_SPLITS;
}
