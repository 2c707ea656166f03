// Finds each position's candidates, exactly as inserting the positions into a hash table one by one would.
// An entry is `position << 8 | tag`. For a shallow search, a position's link is the entry of the latest earlier
// position in its slot. For a deep one, the entries are sorted by slot, and a link is a place in that list.

#define MASK_WORDS ((GROUP + 31) / 32)
#define DIGIT_BITS 6
#define DIGITS ((MOST_SLOT_BITS + DIGIT_BITS - 1) / DIGIT_BITS)
#define MASKS_SIZE (MASK_WORDS * DIGITS << DIGIT_BITS)
// One set of masks is written while the one before it is read, and the third is cleared.
#define MASK_SETS 3
// Tiles whose loads are in flight at once, since one tile takes less time than a load.
#ifndef TILES_AHEAD
#define TILES_AHEAD 4
#endif
// Marks a count that starts from that of an earlier work-item of the tile, which is named in bits 16 to 30.
#define RELATIVE 0x80000000u

typedef struct {
  uint masks[MASK_SETS][MASKS_SIZE] __attribute__((aligned(16)));
  uint entries[MASK_SETS][GROUP];
} Tiles;

uint mask_index(uint word, uint digit, uint slot) {
  return (word * DIGITS + digit) << DIGIT_BITS | low_bits(slot >> digit * DIGIT_BITS, DIGIT_BITS);
}

uint3 words_at(global const uchar *data, uint position, uint size) {
  return position < size ? vload3(0, (global const uint *)data + position / 4) : (uint3)0;
}

uint hash_of_words(uint3 words, uint position, Block block) {
  return hash_of(funnel_right(words.y, words.x, position * 8), funnel_right(words.z, words.y, position * 8), block);
}

// Enters one tile into the table. Each value of each digit of a slot number has a mask of the work-items with that
// value, so ANDing a work-item's masks gives all the others in its slot. Only the first of them touches the table.
// Returns the link, or if `counts`, the number of earlier positions in the slot.
uint enter_tile(local Tiles *tiles, uint set, global uint *table, uint position, bool in_block, uint hash, bool counts) {
  local uint *masks = tiles->masks[set], *entries = tiles->entries[set];
  uint slot = hash >> 8;
  entries[ITEM] = position << 8 | (hash & 255);
#pragma unroll
  for (uint digit = 0; digit < DIGITS; digit++) atomic_or(masks + mask_index(ITEM / 32, digit, slot), (uint)in_block << ITEM % 32);
  FULL_BARRIER;
  FOR_EACH(index, MASKS_SIZE / 4)((local uint4 *)tiles->masks[set ? set - 1 : MASK_SETS - 1])[index] = 0;

  uint earlier_word = 0, earlier_mask = 0, end_word = 0, end_mask = 0, earlier_count = 0, count = 0;
#pragma unroll
  for (uint word = 0; word < MASK_WORDS; word++) {
    uint same = masks[mask_index(word, 0, slot)];
#pragma unroll
    for (uint digit = 1; digit < DIGITS; digit++) same &= masks[mask_index(word, digit, slot)];
    uint earlier = same & (word < ITEM / 32 ? ~0u : word == ITEM / 32 ? low_bits(~0u, ITEM % 32) : 0);
    // Counting needs the first of the slot's work-items, and linking the last.
    if (counts ? !end_mask : same != 0) end_word = word, end_mask = same;
    if (earlier) earlier_word = word, earlier_mask = earlier;
    count += popcount(same), earlier_count += popcount(earlier);
  }
  if (!in_block) return 0;
  if (counts) return earlier_count ? RELATIVE | (end_word * 32 + trailing_zeros(end_mask)) << 16 | earlier_count : atomic_add(table + slot, count);
  if (earlier_mask) return entries[earlier_word * 32 + 31 - clz(earlier_mask)];
  uint link = table[slot];
  table[slot] = entries[end_word * 32 + 31 - clz(end_mask)];
  return link;
}

// Ends with a barrier.
void enter_block(local Tiles *tiles, global const uchar *data, Block block, global uint *table, global uint *links, bool counts) {
  FOR_EACH(slot, 1u << block.slot_bits) table[slot] = 0;
  FOR_EACH(index, MASK_SETS * MASKS_SIZE) tiles->masks[index / MASKS_SIZE][index % MASKS_SIZE] = 0;
  uint3 upcoming[TILES_AHEAD];
  uint found[TILES_AHEAD], set = 0, position = ITEM;
#pragma unroll
  for (uint k = 0; k < TILES_AHEAD; k++) upcoming[k] = words_at(data, k * GROUP + ITEM, block.size);
  FULL_BARRIER;
  for (uint first = 0; first < block.size; first += TILES_AHEAD * GROUP) {
#pragma unroll
    for (uint k = 0; k < TILES_AHEAD; k++, position += GROUP) {
      uint hash = hash_of_words(upcoming[k], position, block);
      upcoming[k] = words_at(data, position + TILES_AHEAD * GROUP, block.size);
      if (first) store_streaming(links + (position - TILES_AHEAD * GROUP), found[k]);
      found[k] = enter_tile(tiles, set, table, position, position < block.size, hash, counts);
      set = set + 1 == MASK_SETS ? 0 : set + 1;
    }
  }
#pragma unroll
  for (uint k = 0; k < TILES_AHEAD; k++, position += GROUP)
    if (position - TILES_AHEAD * GROUP < block.size) links[position - TILES_AHEAD * GROUP] = found[k];
  FULL_BARRIER;
}

// A work-group takes shallow blocks in turn; a work-item owns one position of each tile.
GROUP_KERNEL lz_link(global const uchar *originals, global const Block *blocks, global uint *tables, global uint *links, uint block_count) {
  local Tiles tiles;
  for (uint number = get_group_id(0); number < block_count; number += get_num_groups(0)) {
    Block block = blocks[number];
    if (!is_deep(block)) enter_block(&tiles, originals + block.start, block, tables + block.table_start, links + block.start, false);
  }
}

// The same for deep blocks, as the first half of a counting sort. It leaves each slot's place in the table.
GROUP_KERNEL lz_count(global const uchar *originals, global const Block *blocks, global uint *tables, global uint *links, uint block_count) {
  local Tiles tiles;
  local Sum scan_room[SCAN_ROOM];
  for (uint number = get_group_id(0); number < block_count; number += get_num_groups(0)) {
    Block block = blocks[number];
    if (!is_deep(block)) continue;
    enter_block(&tiles, originals + block.start, block, tables + block.table_start, links + block.start, true);
    global uint4 *table = (global uint4 *)(tables + block.table_start);
    uint vectors = 1u << (block.slot_bits - 2);
    for (uint first = 0, done = 0, round; first < vectors; first += GROUP, done += round) {
      uint4 counts = first + ITEM < vectors ? table[first + ITEM] : (uint4)0;
      uint4 places = (uint4)(0, counts.s0, counts.s0 + counts.s1, counts.s0 + counts.s1 + counts.s2);
      places += done + group_scan(places.s3 + counts.s3, scan_room, &round);
      if (first + ITEM < vectors) table[first + ITEM] = places;
      LOCAL_BARRIER;
    }
  }
}

// A work-group owns a split of a deep block, and a work-item one position of each tile. Puts each entry in its place,
// and makes its link that place, with the number of its candidates in the top byte.
GROUP_KERNEL lz_sort(global const uchar *originals, global const Block *blocks, global const uint *tables, global uint *all_links,
                     global uint *sorted, uint block_count) {
  local uint counts[2][GROUP];
  Block block = blocks[block_of_split(blocks, block_count, get_group_id(0))];
  if (!is_deep(block)) return;
  global uint *links = all_links + block.start;
  uint start = (get_group_id(0) - block.first_split) * SPLIT_SIZE;
  for (uint tile = start; tile < min(start + SPLIT_SIZE, block.size); tile += GROUP) {
    uint position = tile + ITEM, count = position < block.size ? links[position] : 0;
    uint hash = hash_of_words(words_at(originals + block.start, position, block.size), position, block);
    uint slot_start = tables[block.table_start + (hash >> 8)];
    counts[tile / GROUP % 2][ITEM] = count;
    LOCAL_BARRIER;
    if (count & RELATIVE) count = counts[tile / GROUP % 2][(count ^ RELATIVE) >> 16] + (count & 0xffff);
    if (position < block.size) {
      sorted[block.start + slot_start + count] = position << 8 | (hash & 255);
      store_streaming(links + position, min(count, block.depth) << 24 | (slot_start + count));
    }
  }
}
