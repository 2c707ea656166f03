// Links each position to the latest earlier one in its hash slot, exactly as inserting them one by one would.
// A link is `position << 8 | tag`, where the tag is eight more bits of that position's hash.

#define MASK_WORDS ((GROUP + 31) / 32)
#define DIGIT_BITS 6
#define DIGITS ((MOST_SLOT_BITS + DIGIT_BITS - 1) / DIGIT_BITS)
#define MASKS_SIZE (MASK_WORDS * DIGITS << DIGIT_BITS)
// One set of masks is written while the one before it is read, and the third is cleared.
#define MASK_SETS 3

uint mask_index(uint word, uint digit, uint slot) {
  return (word * DIGITS + digit) << DIGIT_BITS | low_bits(slot >> digit * DIGIT_BITS, DIGIT_BITS);
}

uint3 words_at(global const uchar *block, uint position, uint size) {
  return position < size ? vload3(0, (global const uint *)block + position / 4) : (uint3)0;
}

// A work-group owns a table and takes blocks in turn; a work-item owns one position of each tile.
// Each value of each digit of a slot number has a mask of the work-items with that value, so ANDing a work-item's
// masks gives all the others in its slot. Only the first of them touches the table, and no atomics are needed there.
GROUP_KERNEL lz_find(global const uchar *originals, global const Block *blocks, global uint *tables, global uint *links,
                     uint block_count, uint table_size) {
  local uint all_masks[MASK_SETS][MASKS_SIZE] __attribute__((aligned(16))), all_entries[MASK_SETS][GROUP];
  global uint *table = tables + get_group_id(0) * table_size;
  for (uint number = get_group_id(0); number < block_count; number += get_num_groups(0)) {
    Block block = blocks[number];
    global const uchar *data = originals + block.start;
    global uint *block_links = links + block.start;
    FOR_EACH(slot, 1u << block.slot_bits) table[slot] = 0;
    FOR_EACH(index, MASK_SETS * MASKS_SIZE) all_masks[index / MASKS_SIZE][index % MASKS_SIZE] = 0;
    FULL_BARRIER;

    uint3 upcoming = words_at(data, ITEM, block.size);
    uint set = 0, link = 0, position = ITEM;
    for (uint tile = 0; tile < block.size; tile += GROUP, position += GROUP) {
      uint front = funnel_right(upcoming.y, upcoming.x, position * 8);
      uint back = funnel_right(funnel_right(upcoming.z, upcoming.y, position * 8), front, 16);
      uint hash = (front * HASH_FACTOR_0 + back * HASH_FACTOR_1) >> (24 - block.slot_bits), slot = hash >> 8;
      upcoming = words_at(data, position + GROUP, block.size);
      local uint *masks = all_masks[set], *entries = all_entries[set];
      entries[ITEM] = position << 8 | (hash & 255);
#pragma unroll
      for (uint digit = 0; digit < DIGITS; digit++) atomic_or(masks + mask_index(ITEM / 32, digit, slot), 1u << ITEM % 32);
      FULL_BARRIER;

      uint earlier_word = 0, earlier_mask = 0, last_word = 0, last_mask = 0;
#pragma unroll
      for (uint word = 0; word < MASK_WORDS; word++) {
        uint same = masks[mask_index(word, 0, slot)];
#pragma unroll
        for (uint digit = 1; digit < DIGITS; digit++) same &= masks[mask_index(word, digit, slot)];
        if (same) last_word = word, last_mask = same;
        same &= word < ITEM / 32 ? ~0u : word == ITEM / 32 ? low_bits(~0u, ITEM % 32) : 0;
        if (same) earlier_word = word, earlier_mask = same;
      }
      // Storing a tile late hides the table's latency.
      if (tile) block_links[position - GROUP] = link;
      if (earlier_mask) {
        link = entries[earlier_word * 32 + 31 - clz(earlier_mask)];
      } else {
        link = table[slot];
        table[slot] = entries[last_word * 32 + 31 - clz(last_mask)];
      }
      set = (set + 1) % MASK_SETS;
      FOR_EACH(index, MASKS_SIZE / 4)((local uint4 *)all_masks[(set + 1) % MASK_SETS])[index] = 0;
    }
    if (position - GROUP < block.size) block_links[position - GROUP] = link;
    FULL_BARRIER;
  }
}
