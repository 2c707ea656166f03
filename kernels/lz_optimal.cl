// Defines what the kernels of the optimal search share: offers and prices.

// An offer is a match as `length << 24 | offset`, or 0 for none. A position has four, the longest first.
#if MAX_OFFERS != 4
#error "a position's offers are a uint4"
#endif
uint offer_length(uint offer) { return offer >> 24; }
uint offer_offset(uint offer) { return offer & 0xffffff; }

#define MAX_PRICE (MAX_CODE_BITS * BIT)
#define LITERAL_FIELDS (1u << LITERAL_FIELD_BITS)
// A region has a table of prices, a byte for each symbol. The last part gives the share of a token's price that is due
// to its literal field, and after those the weight of a new offset's price.
enum { LITERALS, TOKENS, EXTENSIONS, OFFSET_CODES, FIELDS, PRICE_PARTS };
typedef uchar PricePart[256];
#define OFFSET_WEIGHT LITERAL_FIELDS

// Returns the first part of the prices of a split's region. Adding the block's number keeps the regions of two blocks
// apart.
uint prices_of_split(global const Block *blocks, uint block_count, uint split) {
  uint number = block_of_split(blocks, block_count, split), first_split = blocks[number].first_split;
  return (number + first_split / REGION_SPLITS + (split - first_split) / REGION_SPLITS) * PRICE_PARTS;
}
