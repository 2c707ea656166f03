// Trains a symbol table for each block, and encodes the block with that table. spec/symbols.md defines the bytes.

typedef struct {
  uint start, size, body, room;
} Block;

#define SINGLES 256
#define PIECES_PER_SPLIT (SYMBOLS_SPLIT_SIZE / PIECE_SIZE)

// Symbols are in code order: by bucket, then longest first. Their bytes past their length are 0.
typedef struct {
  ulong symbols[256];
  uchar lengths[256], bucket_starts[SINGLES + 1], single_codes[256];
  uint count;
} Table;

// The symbols that a round keeps, in the order in which they arrive.
typedef struct {
  ulong symbols[256];
  uint ranks[256], count;
} Kept;

ulong first_bytes(ulong word, uint length) { return word & (~0ul >> (64 - 8 * length)); }
uint bucket_of(ulong word) { return ((uint)word & 0xffff) * BUCKET_FACTOR >> 24; }
ulong word_at(global const uchar *data, uint at) { return upsample(load_word(data, at + 4), load_word(data, at)); }

// Returns the code and the length of the longest symbol that starts `word` and has at most `room` bytes. An escape has
// length 1.
uint2 longest(local const Table *table, ulong word, uint room) {
  uint bucket = bucket_of(word);
  for (uint code = table->bucket_starts[bucket], end = table->bucket_starts[bucket + 1]; code < end; code++) {
    uint length = table->lengths[code];
    if (length <= room && table->symbols[code] == first_bytes(word, length)) return (uint2)(code, length);
  }
  return (uint2)(table->single_codes[word & 255], 1);
}

// Puts the kept symbols in code order. A rank is `bucket << 4 | 8 - length`. Ends with a barrier.
void arrange_table(local Table *table, local const Kept *kept) {
  FOR_EACH(byte, 256) table->single_codes[byte] = ESCAPE;
  LOCAL_BARRIER;
  FOR_EACH(index, kept->count) {
    uint rank = kept->ranks[index], code = 0;
    ulong symbol = kept->symbols[index];
    for (uint other = 0; other < kept->count; other++)
      code += kept->ranks[other] < rank || (kept->ranks[other] == rank && kept->symbols[other] < symbol);
    table->symbols[code] = symbol, table->lengths[code] = 8 - (rank & 15);
    if (rank >> 4 == SINGLES) table->single_codes[symbol] = code;
  }
  FOR_EACH(bucket, SINGLES + 1) {
    uint start = 0;
    for (uint other = 0; other < kept->count; other++) start += kept->ranks[other] >> 4 < bucket;
    table->bucket_starts[bucket] = start;
  }
  if (ITEM == 0) table->count = kept->count;
  LOCAL_BARRIER;
}

// Encodes each window of the sample, and counts the symbols that it uses and the pairs of neighbouring symbols.
void count_candidates(local const Table *table, global Grouping *grouping, global const uchar *data, uint size,
                      uint round) {
  uint windows = min((size + SAMPLE_WINDOW - 1) / SAMPLE_WINDOW, SAMPLE_WINDOWS),
       stride = max(size / windows, SAMPLE_WINDOW), spare = 0;
  FOR_EACH(window, windows) {
    uint position = window * stride + (round + window) * SAMPLE_WINDOW % (stride - SAMPLE_WINDOW + 1), previous = 8;
    for (uint end = min(size, position + SAMPLE_WINDOW); position < end; position += previous) {
      ulong word = word_at(data, position);
      uint length = longest(table, word, size - position).hi;
      add_to_group(grouping, first_bytes(word, length), length, 1, &spare);
      if (previous + length <= 8 && round + 1 < ROUNDS)
        add_to_group(grouping, first_bytes(word_at(data, position - previous), previous + length), previous + length, 1,
                     &spare);
      previous = length;
    }
  }
}

uint score(Node node) {
  uint gain = node.count * (node.tag == 1 ? SINGLE_BYTE_WEIGHT : node.count > 1 ? node.tag : 0);
  return gain ? gain << 12 | (node.key_low ^ node.key_high) * BUCKET_FACTOR >> 20 : 0;
}

// Keeps the nodes that score above the 256th best, which is found a bit at a time. Begins and ends with a barrier.
void keep_best(global Grouping *grouping, local Kept *kept, local Sum *scan_room) {
  FULL_BARRIER;
  uint nodes = grouping->allocated, best_dropped = 0;
  FOR_EACH(node, nodes)
    if (grouping->nodes[node].count) grouping->nodes[node].count = score(grouping->nodes[node]);
  if (ITEM == 0) kept->count = 0;
  for (uint bit = 1u << 29; bit; bit /= 2) {
    Sum mine = 0, reaching;
    FOR_EACH(node, nodes) mine += grouping->nodes[node].count >= (best_dropped | bit);
    group_scan(mine, scan_room, &reaching);
    if (reaching > ESCAPE) best_dropped |= bit;
    LOCAL_BARRIER;
  }
  FOR_EACH(number, nodes) {
    if (grouping->nodes[number].count <= best_dropped) continue;
    Node node = grouping->nodes[number];
    uint index = atomic_inc(&kept->count);
    kept->symbols[index] = upsample(node.key_high, node.key_low);
    kept->ranks[index] = (node.tag == 1 ? SINGLES : bucket_of(node.key_low)) << 4 | (8 - node.tag);
  }
  FULL_BARRIER;
}

// Holds a piece's codes and escaped bytes until their offsets in the body are known.
typedef struct {
  uint codes[PIECE_SIZE / 4];
  uchar escaped[PIECE_SIZE];
} Piece;

// Encodes a piece, and returns its counts of codes and of escapes. The work-items' pieces are far apart in memory, so
// each work-item reads its input only once, eight bytes at a time, and writes its codes four at a time.
uint2 code_piece(local const Table *table, global const uchar *data, uint position, uint end, global Piece *piece) {
  global const uint2 *pairs = (global const uint2 *)data;
  uint2 counts = 0, front = pairs[position / 8], back = pairs[position / 8 + 1], upcoming = pairs[position / 8 + 2];
  uint last_codes = 0;
  while (position < end) {
    uint3 words = position & 4 ? (uint3)(front.hi, back) : (uint3)(front, back.lo);
    ulong word = upsample(funnel_right(words.z, words.y, position * 8), funnel_right(words.y, words.x, position * 8));
    uint2 found = longest(table, word, end - position);
    last_codes = funnel_right(found.lo, last_codes, 8);
    if (++counts.lo % 4 == 0) piece->codes[counts.lo / 4 - 1] = last_codes;
    if (found.lo == ESCAPE) piece->escaped[counts.hi++] = word;
    if (position % 8 + found.hi >= 8) front = back, back = upcoming, upcoming = pairs[position / 8 + 3];
    position += found.hi;
  }
  if (counts.lo % 4) piece->codes[counts.lo / 4] = last_codes >> (32 - counts.lo % 4 * 8);
  return counts;
}

// Copies a piece's codes and escaped bytes to their offsets in `body`, which is word-aligned.
void place_piece(global const Piece *piece, uint2 counts, global uchar *body, uint2 places) {
  global const uchar *codes = (global const uchar *)piece->codes;
  uint code = 0;
  for (; code < min(-places.lo & 3, counts.lo); code++) body[places.lo + code] = codes[code];
  for (; code + 4 <= counts.lo; code += 4) *(global uint *)(body + places.lo + code) = load_word(codes, code);
  for (; code < counts.lo; code++) body[places.lo + code] = codes[code];
  for (uint escape = 0; escape < counts.hi; escape++) body[places.hi + escape] = piece->escaped[escape];
}

// Encodes the pieces, finds their offsets with a prefix sum, and copies them into the body. Returns the body's size.
// Once that size exceeds `block.room`, nothing more is written.
uint code_block(local const Table *table, global const uchar *data, Block block, global Piece *piece,
                global uchar *body, local uint2 *before, local Sum *scan_room) {
  uint directory = 1 + 9 * table->count,
       end = directory + 4 * ((block.size + SYMBOLS_SPLIT_SIZE - 1) / SYMBOLS_SPLIT_SIZE);
  FOR_EACH(byte, end <= block.room ? directory : 0) {
    uint at = byte - 1 - table->count;
    body[byte] = !byte                  ? table->count
                 : byte <= table->count ? table->lengths[byte - 1]
                                        : table->symbols[at / 8] >> at % 8 * 8;
  }
  for (uint first = 0; first < block.size && end <= block.room; first += GROUP * PIECE_SIZE) {
    uint start = min(first + ITEM * PIECE_SIZE, block.size), stop = min(start + PIECE_SIZE, block.size);
    uint2 counts = code_piece(table, data, start, stop, piece);
    Sum all;
    uint2 mine = as_uint2(group_scan(as_ulong(counts), scan_room, &all));
    before[ITEM + 1] = mine + counts;
    if (ITEM == 0) before[0] = 0;
    LOCAL_BARRIER;
    uint leader = ITEM - ITEM % PIECES_PER_SPLIT, round_end = end + as_uint2(all).lo + as_uint2(all).hi;
    uint2 split_start = before[leader], split_end = before[leader + PIECES_PER_SPLIT];
    if (round_end <= block.room && start < stop) {
      if (ITEM == leader)
        vstore4(as_uchar4(convert_ushort2(split_end - split_start)), start / SYMBOLS_SPLIT_SIZE, body + directory);
      place_piece(piece, counts, body, end + mine + (uint2)(split_start.hi, split_end.lo));
    }
    end = round_end;
  }
  return end;
}

// A work-group owns one block at a time. A work-item owns windows of the sample while training, and then pieces.
GROUP_KERNEL symbols_encode(global const uchar *originals, global const Block *blocks, global Grouping *groupings,
                            global uchar *bodies, global uint *sizes, uint block_count) {
  local Table table;
  local Kept kept;
  local uint2 before[GROUP + 1];
  local Sum scan_room[SCAN_ROOM];
  global Grouping *grouping = groupings + get_group_id(0);
  // Encoding reuses the memory that training has finished with.
  global Piece *pieces = (global Piece *)grouping;
  for (uint number = get_group_id(0); number < block_count; number += get_num_groups(0)) {
    Block block = blocks[number];
    if (ITEM == 0) kept.count = 0;
    arrange_table(&table, &kept);
    for (uint round = 0; round < ROUNDS; round++) {
      begin_grouping(grouping);
      count_candidates(&table, grouping, originals + block.start, block.size, round);
      keep_best(grouping, &kept, scan_room);
      arrange_table(&table, &kept);
    }
    uint size =
        code_block(&table, originals + block.start, block, pieces + ITEM, bodies + block.body, before, scan_room);
    if (ITEM == 0) sizes[number] = size;
    FULL_BARRIER;
  }
}
