// Finds each position's candidates, exactly as inserting the positions into a hash table one by one would.
// An entry is `position << 8 | tag`. For a shallow search, a position's link is the entry of the latest earlier
// position in its slot. For a deep one, the entries are sorted by slot, and a link is a place in that list.

// A tile has one position for each work-item of a team. The group's teams take consecutive tiles, TILES_EACH times
// over.
#define TILE (GROUP < 64 ? GROUP : 64)
#define TILES_EACH 2
#define TEAMS (GROUP / TILE)
#define MEMBER (ITEM % TILE)
#define ROUND (GROUP * TILES_EACH)
#define MASK_WORDS ((TILE + 31) / 32)
#define DIGIT_BITS 6
#define DIGITS ((MOST_SLOT_BITS + DIGIT_BITS - 1) / DIGIT_BITS)
#define MASKS_SIZE (MASK_WORDS * DIGITS << DIGIT_BITS)
// Marks a count that starts from that of an earlier work-item, which is named in bits 16 to 30.
#define RELATIVE 0x80000000u

typedef struct {
  uint masks[TILES_EACH * TEAMS][MASKS_SIZE] __attribute__((aligned(16)));
  uint entries[ROUND];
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

// What a position does to the table. Only the first of a tile's positions in a slot touches it.
typedef struct {
  bool is_first;
  // For the first, what it adds or stores; for the others, their result.
  uint value;
} Visit;

// Each value of each digit of a slot number has a mask of the tile's positions with that value,
// so ANDing a position's masks gives all the others in its slot.
Visit plan_visit(local const uint *masks, local const uint *entries, uint slot, bool counts) {
  uint earlier = 0, end = 0, earlier_count = 0, count = 0, earlier_mask = 0, end_mask = 0;
#pragma unroll
  for (uint word = 0; word < MASK_WORDS; word++) {
    uint same = masks[mask_index(word, 0, slot)];
#pragma unroll
    for (uint digit = 1; digit < DIGITS; digit++) same &= masks[mask_index(word, digit, slot)];
    uint before = same & (word < MEMBER / 32 ? ~0u : word == MEMBER / 32 ? low_bits(~0u, MEMBER % 32) : 0);
    // Counting needs the first of the slot's positions, and linking the last.
    if (counts ? !end_mask : same != 0) end = word * 32, end_mask = same;
    if (before) earlier = word * 32, earlier_mask = before;
    count += popcount(same), earlier_count += popcount(before);
  }
  Visit visit = {!earlier_mask, count};
  if (!counts)
    visit.value = entries[(earlier_mask ? earlier + 31 - clz(earlier_mask) : end + 31 - clz(end_mask)) % TILE];
  else if (earlier_mask)
    visit.value = RELATIVE | (ITEM - MEMBER + end + trailing_zeros(end_mask)) << 16 | earlier_count;
  return visit;
}

void clear_masks(local Tiles *tiles) {
  FOR_EACH(index, TILES_EACH * TEAMS * MASKS_SIZE / 4) ((local uint4 *)tiles->masks)[index] = 0;
}

// Gives each position its link, or if `counts`, the number of earlier positions in its slot. Ends with a barrier.
void enter_block(local Tiles *tiles, global const uchar *data, Block block, global uint *table, global uint *links,
                 bool counts) {
  FOR_EACH(slot, 1u << block.slot_bits) table[slot] = 0;
  clear_masks(tiles);
  uint3 upcoming[TILES_EACH];
  uint found[TILES_EACH], position = ITEM;
#pragma unroll
  for (uint k = 0; k < TILES_EACH; k++) upcoming[k] = words_at(data, position + k * GROUP, block.size);
  FULL_BARRIER;
  for (uint first = 0; first < block.size; first += ROUND, position += ROUND) {
    uint slots[TILES_EACH];
#pragma unroll
    for (uint k = 0; k < TILES_EACH; k++) {
      uint mine = position + k * GROUP, hash = hash_of_words(upcoming[k], mine, block);
      slots[k] = hash >> 8;
      tiles->entries[k * GROUP + ITEM] = mine << 8 | (hash & 255);
#pragma unroll
      for (uint digit = 0; digit < DIGITS; digit++)
        atomic_or(tiles->masks[k * TEAMS + ITEM / TILE] + mask_index(MEMBER / 32, digit, slots[k]),
                  (uint)(mine < block.size) << MEMBER % 32);
    }
#pragma unroll
    for (uint k = 0; k < TILES_EACH; k++) upcoming[k] = words_at(data, position + k * GROUP + ROUND, block.size);
    LOCAL_BARRIER;

    Visit visits[TILES_EACH];
#pragma unroll
    for (uint k = 0; k < TILES_EACH; k++)
      visits[k] = plan_visit(tiles->masks[k * TEAMS + ITEM / TILE], tiles->entries + k * GROUP + ITEM - MEMBER,
                             slots[k], counts);
    // Storing a round late hides the table's latency.
#pragma unroll
    for (uint k = 0; k < TILES_EACH; k++) {
      if (first) store_streaming(links + (position + k * GROUP - ROUND), found[k]);
      found[k] = visits[k].value;
    }
    LOCAL_BARRIER;
    clear_masks(tiles);
#pragma unroll
    for (uint tile = 0; tile < TILES_EACH * TEAMS; tile++) {
      uint k = tile / TEAMS;
      if (ITEM / TILE == tile % TEAMS && visits[k].is_first && position + k * GROUP < block.size) {
        found[k] =
            counts ? atomic_add(table + slots[k], visits[k].value) : atomic_xchg(table + slots[k], visits[k].value);
      }
      FULL_BARRIER;
    }
  }
#pragma unroll
  for (uint k = 0; k < TILES_EACH; k++)
    if (position + k * GROUP - ROUND < block.size) links[position + k * GROUP - ROUND] = found[k];
}

// A work-group takes shallow blocks in turn; a work-item owns one position of each tile.
GROUP_KERNEL lz_link(global const uchar *originals, global const Block *blocks, global uint *tables, global uint *links,
                     uint block_count) {
  local Tiles tiles;
  for (uint number = get_group_id(0); number < block_count; number += get_num_groups(0)) {
    Block block = blocks[number];
    if (!is_deep(block))
      enter_block(&tiles, originals + block.start, block, tables + block.table_start, links + block.start, false);
  }
}

// The same for deep blocks, as the first half of a counting sort. It leaves each slot's place in the table.
GROUP_KERNEL lz_count(global const uchar *originals, global const Block *blocks, global uint *tables,
                      global uint *links, uint block_count) {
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
GROUP_KERNEL lz_sort(global const uchar *originals, global const Block *blocks, global const uint *tables,
                     global uint *all_links, global uint *sorted, uint block_count) {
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
