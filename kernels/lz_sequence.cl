// Defines what the lz kernels share: blocks, matches, and how a sequence is written. spec/lz.md defines the bytes.

// A block to encode, with its level's parameters. Splits are numbered through the whole batch.
typedef struct {
  uint start, size, first_split, slot_bits, depth, compared_bytes, lazy_steps;
} Block;
// `start` and `end` count from the start of the split.
typedef struct {
  ushort start, end;
  uint offset;
} __attribute__((aligned(8))) Match;
// The lengths of the parts of a body, or of one split's share of them.
typedef struct {
  uint literals, sequences, extensions, offset_bytes;
} Sizes;
// The offsets of a block's streams and of its body.
typedef struct {
  uint literals, tokens, extensions, offset_codes, split_counts, body;
} Places;

uint block_of_split(global const Block *blocks, uint block_count, uint split) {
  uint number = 0;
  for (uint step = 1u << (31 - clz(block_count)); step; step /= 2)
    if (number + step < block_count && blocks[number + step].first_split <= split) number += step;
  return number;
}

// A deep search reads its candidates from a list sorted by slot; a shallow one follows links.
bool is_deep(Block block) { return block.depth >= SHALLOWEST_SORTED; }

// Gives `slot << 8 | tag` from a position's first eight bytes. The tag is eight more bits of the hash.
uint hash_of(uint front, uint back, Block block) {
  return (front * HASH_FACTOR_0 + funnel_right(back, front, 16) * HASH_FACTOR_1) >> (24 - block.slot_bits);
}

uint entry_of(uint position, uint hash) { return position << 8 | (hash & 255); }
// Returns the link of the position that comes `count` entries later in the same slot of a deep block.
uint later_link(uint link, uint count, Block block) {
  return min((link >> 24) + count, block.depth) << 24 | ((link & 0xffffff) + count);
}

// The top bits of a hash are its bucket, and the rest its key. A record is a key and a place in a tile.
#define BUCKETS (1u << BUCKET_BITS)
uint key_bits(Block block) { return block.slot_bits + 8 - BUCKET_BITS; }
uint record_of(uint key, uint place) { return key << TILE_BITS | place; }
uint record_key(uint record) { return record >> TILE_BITS; }
uint record_place(uint record) { return record % (1u << TILE_BITS); }

// A token's field holds a length below `direct`, or says that one or two extension bytes follow.
uint field_value(uint length, uint direct) { return min(length, direct) + (length >= direct + 256); }
uint extension_size(uint value, uint direct) { return excess(value + 1, direct); }

uint token_of(uint literals, uint length) {
  return field_value(literals, DIRECT_LITERALS) | field_value(length - MIN_MATCH, DIRECT_LENGTHS) << LITERAL_FIELD_BITS;
}
uint literal_field(uint token) { return token % (1u << LITERAL_FIELD_BITS); }
uint match_field(uint token) { return token >> LITERAL_FIELD_BITS; }
uint literal_extension_size(uint token) { return extension_size(literal_field(token), DIRECT_LITERALS); }
uint extensions_size(uint token) {
  return literal_extension_size(token) + extension_size(match_field(token), DIRECT_LENGTHS);
}

// Code 0 repeats the last offset. Any other code holds the bit length of `offset + 7`, its second-highest bit and its
// two lowest bits.
uint offset_code(uint offset, uint last_offset) {
  uint biased = offset + 7, raw_bits = 28 - clz(biased);
  return offset == last_offset ? 0 : 1 + raw_bits * 8 + (biased >> raw_bits & 4) + (biased & 3);
}
uint raw_bit_count(uint code) { return excess(code, 1u) / 8; }
uint low_bits(uint word, uint count) { return word & ((1u << count) - 1); }
uint raw_bits_of(uint offset, uint code) { return low_bits((offset + 7) >> 2, raw_bit_count(code)); }
uint offset_of(uint code, uint raw) {
  return ((8 + ((code - 1) & 4)) << raw_bit_count(code)) + raw * 4 + ((code - 1) & 3) - 7;
}
