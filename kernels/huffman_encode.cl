// Encodes Huffman segments with four kernels, which count symbols, build codes, place segments and pack bits.
// spec/huffman.md defines the bytes.

// A segment's bytes; `start` is a multiple of 32.
typedef struct {
  uint start, size, split_log;
} PlainSegment;
// The segments of one block. Their directory and then the segments are written at `start`, if they fit in `limit`
// bytes.
typedef struct {
  uint first_segment, segments, start, limit;
} Section;

#define SUB_HISTOGRAMS 8

void count_word(local uint *counts, uint word) {
#pragma unroll
  for (uint shift = 0; shift < 32; shift += 8) atomic_inc(counts + (word >> shift & 255) * SUB_HISTOGRAMS);
}

// A work-group owns a segment, and a work-item 32 bytes at a time.
// Neighbouring work-items count into different sub-histograms, which are then merged.
GROUP_KERNEL huffman_histogram(global const uchar *plain, global const PlainSegment *segments,
                               global uint *histograms) {
  local uint counts[256 * SUB_HISTOGRAMS];
  PlainSegment segment = segments[get_group_id(0)];
  FOR_EACH(bin, 256 * SUB_HISTOGRAMS) counts[bin] = 0;
  LOCAL_BARRIER;

  local uint *mine = counts + ITEM % SUB_HISTOGRAMS;
  global const uint8 *vectors = (global const uint8 *)(plain + segment.start);
  FOR_EACH(index, segment.size / 32) {
    uint8 words = vectors[index];
    count_word(mine, words.s0), count_word(mine, words.s1), count_word(mine, words.s2), count_word(mine, words.s3);
    count_word(mine, words.s4), count_word(mine, words.s5), count_word(mine, words.s6), count_word(mine, words.s7);
  }
  FOR_EACH(byte, segment.size % 32) atomic_inc(mine + plain[segment.start + segment.size - 1 - byte] * SUB_HISTOGRAMS);
  LOCAL_BARRIER;

  FOR_EACH(symbol, 256) {
    uint count = 0;
    for (uint sub = 0; sub < SUB_HISTOGRAMS; sub++)
      count += counts[symbol * SUB_HISTOGRAMS + (sub + symbol / 4) % SUB_HISTOGRAMS];
    histograms[get_group_id(0) * 256 + symbol] = count;
  }
}

// Defines a function that returns how many of `count` ascending values are below `bound`.
#define DEFINE_COUNT_BELOW(name, type)                                              \
  uint name(local const type *values, uint count, uint bound) {                     \
    uint below = 0;                                                                 \
    for (uint step = 256; step; step /= 2)                                          \
      if (below + step <= count && values[below + step - 1] < bound) below += step; \
    return below;                                                                   \
  }
DEFINE_COUNT_BELOW(weights_below, uint)
DEFINE_COUNT_BELOW(places_below, ushort)

// A work-group owns a segment, and a work-item some leaves and packages of each package-merge level.
// Gives the segment's code lengths and its coded size, which also says whether it is raw or constant.
GROUP_KERNEL huffman_code(global const PlainSegment *segments, global const uint *histograms, global uchar *lengths,
                          global uint *sizes) {
  local uint keys[256], leaves[256], packages[256], merged[512];
  local ushort leaf_places[MAX_CODE_BITS][256];
  local uchar leaf_symbols[256];
  local uint leaves_taken[MAX_CODE_BITS], symbol_count, last_symbol, bits;
  uint number = get_group_id(0);
  if (ITEM == 0) symbol_count = last_symbol = bits = 0;
  LOCAL_BARRIER;

  FOR_EACH(symbol, 256) {
    uint count = histograms[number * 256 + symbol];
    if (count) {
      keys[atomic_inc(&symbol_count)] = count << 8 | symbol;
      atomic_max(&last_symbol, symbol);
    } else {
      lengths[number * 256 + symbol] = 0;
    }
  }
  LOCAL_BARRIER;
  // The keys are distinct, so their ranks do not depend on the order in which they arrived.
  uint used = symbol_count;
  FOR_EACH(index, used) {
    uint key = keys[index], rank = 0;
    for (uint other = 0; other < used; other++) rank += keys[other] < key;
    leaves[rank] = key >> 8;
    leaf_symbols[rank] = key;
  }
  LOCAL_BARRIER;

  uint package_count = 0;
  for (uint level = 0; level < MAX_CODE_BITS; level++) {
    FOR_EACH(leaf, used) {
      uint place = leaf + weights_below(packages, package_count, leaves[leaf]);
      merged[place] = leaves[leaf];
      leaf_places[level][leaf] = place;
    }
    FOR_EACH(package, package_count)
      merged[package + weights_below(leaves, used, packages[package] + 1)] = packages[package];
    LOCAL_BARRIER;
    package_count = (used + package_count) / 2;
    FOR_EACH(package, package_count) packages[package] = merged[2 * package] + merged[2 * package + 1];
    LOCAL_BARRIER;
  }
  if (ITEM == 0) {
    uint taken = 2 * used - 2;
    for (uint level = MAX_CODE_BITS; level--;) {
      leaves_taken[level] = places_below(leaf_places[level], used, taken);
      taken = 2 * (taken - leaves_taken[level]);
    }
  }
  LOCAL_BARRIER;

  uint my_bits = 0;
  FOR_EACH(leaf, used) {
    uint length = 0;
    for (uint level = 0; level < MAX_CODE_BITS; level++) length += leaf < leaves_taken[level];
    lengths[number * 256 + leaf_symbols[leaf]] = length;
    my_bits += length * leaves[leaf];
  }
  atomic_add(&bits, my_bits);
  LOCAL_BARRIER;
  if (ITEM == 0) {
    PlainSegment segment = segments[number];
    uint size = stored_code_size(last_symbol) + 2 * ceil_shift(segment.size, segment.split_log) + ceil_shift(bits, 3);
    sizes[number] = used == 1 ? 1 : size + (segment.size >> RAW_MARGIN_LOG) < segment.size ? size : segment.size;
  }
}

// A work-group owns a block's section, and a work-item a run of its segments. A prefix sum of the sizes gives each
// segment its offset, so that huffman_pack can write the segments end to end. This kernel writes the directory.
GROUP_KERNEL huffman_place(global const Section *sections, global const uint *sizes, global uint *places,
                           global uint *section_sizes, global uchar *coded) {
  local uint scan_room[SCAN_ROOM];
  Section section = sections[get_group_id(0)];
  uint run = (section.segments + GROUP - 1) / GROUP;
  uint first = min(ITEM * run, section.segments), end = min(first + run, section.segments);
  sizes += section.first_segment;
  uint my_size = 0, total;
  for (uint index = first; index < end; index++) my_size += sizes[index];
  uint directory_size = section.segments * DIRECTORY_ENTRY;
  uint place = section.start + directory_size + group_scan(my_size, scan_room, &total);
  bool fits = directory_size + total <= section.limit;
  for (uint index = first; index < end; index++) {
    places[section.first_segment + index] = fits ? place : NOWHERE;
    if (fits) vstore4(as_uchar4(sizes[index]), index, coded + section.start);
    place += sizes[index];
  }
  if (ITEM == 0) section_sizes[get_group_id(0)] = directory_size + total;
}

#define TILE (GROUP * 32)
// The ring holds the words of one tile, at MAX_CODE_BITS a symbol, and the unfinished word before them.
#define RING_WORDS (GROUP * 16)

// An entry is `bits << 5 | count`, for one code word or for two in a row.
uint join_entries(uint first, uint second) { return ((first & ~31u) << (second & 31)) + second + (first & 31); }

// Stores those bytes of a big-endian word that lie in [start, end).
void store_part_of_word(global uchar *coded, uint word_index, uint word, uint start, uint end) {
  for (uint byte = max(word_index * 4, start); byte < min(word_index * 4 + 4, end); byte++)
    coded[byte] = word >> (24 - byte % 4 * 8);
}

// A work-group owns a segment and goes through it in tiles; a work-item owns 32 symbols of each tile. A prefix sum of
// the bit counts tells each work-item where to write in a ring buffer, which is flushed in whole words.
GROUP_KERNEL huffman_pack(global const uchar *plain, global const PlainSegment *segments, global const uchar *lengths,
                          global const uint *sizes, global const uint *places, global uchar *coded) {
  local Code code;
  local uint entries[256], ring[RING_WORDS], split_starts[GROUP], scan_room[SCAN_ROOM];
  uint number = get_group_id(0), size = sizes[number], place = places[number];
  PlainSegment segment = segments[number];
  if (place == NOWHERE) return;
  if (size == 1 || size == segment.size) {
    group_copy(coded, place, plain, segment.start, size);
    return;
  }

  FOR_EACH(symbol, 256) code.lengths[symbol] = lengths[number * 256 + symbol];
  FOR_EACH(word, RING_WORDS) ring[word] = 0;
  index_code(&code);
  FOR_EACH(symbol, 256) {
    uint length = code.lengths[symbol];
    entries[symbol] =
        length ? ((code.first_slot[length] >> (MAX_CODE_BITS - length)) + members_below(&code, length, symbol)) << 5 |
                     length
               : 0;
  }
  uint last_symbol = 255;
  while (!code.lengths[last_symbol]) last_symbol--;
  if (ITEM == 0) coded[place] = last_symbol;
  FOR_EACH(pair, last_symbol / 2 + 1)
    coded[place + 1 + pair] = code.lengths[2 * pair] | code.lengths[2 * pair + 1] << 4;
  LOCAL_BARRIER;

  uint split_sizes = place + stored_code_size(last_symbol);
  uint bits_start = split_sizes + 2 * ceil_shift(segment.size, segment.split_log), bits_end = place + size;
  uint first_word = bits_start / 4, split_mask = (1u << segment.split_log) - 1;
  // `tile_start` counts bits from the start of `first_word`.
  uint tile_start = bits_start % 4 * 8;
  global const uint8 *vectors = (global const uint8 *)(plain + segment.start);
  uint8 upcoming = ITEM * 32 < segment.size ? vectors[ITEM] : (uint8)0;
  for (uint tile = 0; tile < segment.size; tile += TILE) {
    uint first = tile + ITEM * 32, pairs[16], my_bits = 0, tile_bits;
    uint words[8] = {upcoming.s0, upcoming.s1, upcoming.s2, upcoming.s3,
                     upcoming.s4, upcoming.s5, upcoming.s6, upcoming.s7};
    if (first + TILE < segment.size) upcoming = vectors[(first + TILE) / 32];
    if (first + 32 <= segment.size) {
#pragma unroll
      for (uint pair = 0; pair < 16; pair++) {
        uint two = words[pair / 2] >> (pair % 2 * 16);
        pairs[pair] = join_entries(entries[two & 255], entries[two >> 8 & 255]);
      }
    } else {
#pragma unroll
      for (uint pair = 0; pair < 16; pair++) {
        uint two = words[pair / 2] >> (pair % 2 * 16), at = first + 2 * pair;
        pairs[pair] = join_entries(at < segment.size ? entries[two & 255] : 0,
                                   at + 1 < segment.size ? entries[two >> 8 & 255] : 0);
      }
    }
#pragma unroll
    for (uint pair = 0; pair < 16; pair++) my_bits += pairs[pair] & 31;
    uint my_start = tile_start + group_scan(my_bits, scan_room, &tile_bits);

    uint word = my_start / 32, filled = my_start % 32;
    ulong recent = 0;
#pragma unroll
    for (uint pair = 0; pair < 16; pair++) {
      recent = recent << (pairs[pair] & 31) | pairs[pair] >> 5;
      filled += pairs[pair] & 31;
      if (filled >= 32) {
        filled -= 32;
        atomic_or(ring + word++ % RING_WORDS, (uint)(recent >> filled));
      }
    }
    if (filled) atomic_or(ring + word % RING_WORDS, (uint)recent << (32 - filled));
    uint split = first >> segment.split_log;
    if ((first & split_mask) == 0) split_starts[split % GROUP] = my_start;
    LOCAL_BARRIER;

    if (first < segment.size && (((first + 32) & split_mask) == 0 || first + 32 >= segment.size))
      vstore2(as_uchar2((ushort)(my_start + my_bits - split_starts[split % GROUP])), split, coded + split_sizes);
    uint tile_end = tile_start + tile_bits;
    uint finished = tile + TILE < segment.size ? tile_end / 32 : ceil_shift(tile_end, 5);
    for (word = tile_start / 32 + ITEM; word < finished; word += GROUP) {
      uint value = ring[word % RING_WORDS];
      ring[word % RING_WORDS] = 0;
      if (word == 0 || first_word + word >= bits_end / 4)
        store_part_of_word(coded, first_word + word, value, bits_start, bits_end);
      else
        ((global uint *)coded)[first_word + word] = swap_bytes(value);
    }
    tile_start = tile_end;
  }
}
