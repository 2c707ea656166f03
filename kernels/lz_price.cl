// Turns how often each symbol occurs in a trial parse into what it costs.

// The symbols that are counted. The last part is the literal fields of the tokens.
enum { LITERALS, TOKENS, EXTENSIONS, OFFSET_CODES, FIELDS, PARTS };

// Returns `BIT * log2(number)`, rounded down. Each squaring of the mantissa yields a bit.
uint logarithm_of(uint number) {
  uint logarithm = 31 - clz(number), mantissa = number << clz(number) >> 16;
  for (uint unit = 1; unit < BIT; unit *= 2) {
    mantissa = mantissa * mantissa >> 15;
    logarithm = 2 * logarithm + (mantissa >> 16);
    mantissa >>= mantissa >> 16;
  }
  return logarithm;
}

// Returns how many of the matches end at or before `place`.
uint matches_before(global const Match *matches, uint count, uint place) {
  uint ended = 0;
  for (uint step = count ? 1u << (31 - clz(count)) : 0; step; step /= 2)
    if (ended + step <= count && matches[ended + step - 1].end <= place) ended += step;
  return ended;
}

// Counts the literals from `place` to `end`.
void count_literals(local uint *counts, global const uchar *data, uint place, uint end, global const Match *matches,
                    uint count) {
  for (uint index = matches_before(matches, count, place); place < end; index++) {
    Match next = index < count ? matches[index] : (Match){end, end, 0};
    for (; place < min((uint)next.start, end); place++) atomic_inc(counts + data[place]);
    place = next.end;
  }
}

void count_extension(local uint *counts, uint size, uint extension) {
  if (size >= 1) atomic_inc(counts + (extension & 255));
  if (size >= 2) atomic_inc(counts + (extension >> 8));
}

void count_split(local uint (*counts)[256], global const uchar *data, uint size, global const Match *matches,
                 uint count) {
  count_literals(counts[LITERALS], data, ITEM * (SPLIT_SIZE / GROUP), min((ITEM + 1) * (SPLIT_SIZE / GROUP), size),
                 matches, count);
  FOR_EACH(index, count) {
    Match match = matches[index], previous = index ? matches[index - 1] : (Match){0, 0, 1};
    uint run = match.start - previous.end, length = match.end - match.start, token = token_of(run, length);
    atomic_inc(counts[TOKENS] + token);
    atomic_inc(counts[FIELDS] + literal_field(token));
    atomic_inc(counts[OFFSET_CODES] + offset_code(match.offset, previous.offset));
    count_extension(counts[EXTENSIONS], literal_extension_size(token), run - DIRECT_LITERALS);
    count_extension(counts[EXTENSIONS], extension_size(match_field(token), DIRECT_LENGTHS),
                    length - MIN_MATCH - DIRECT_LENGTHS);
  }
}

// What a run of literals will add to the next sequence.
uint run_price(local uint (*prices)[256], uint run) {
  uint field = field_value(run, DIRECT_LITERALS);
  return prices[FIELDS][field] + extension_size(field, DIRECT_LITERALS) * RUN_EXTENSION_PRICE;
}

// The rest of a match's token, its extension, and the empty run after it.
uint length_price(local uint (*prices)[256], uint field, uint length) {
  uint token = token_of(0, length) | field, extension = length - MIN_MATCH - DIRECT_LENGTHS;
  return prices[TOKENS][token] - prices[FIELDS][field] +
         (match_field(token) < DIRECT_LENGTHS ? 0 : prices[EXTENSIONS][extension]) + MATCH_PENALTY + prices[FIELDS][0];
}

void store_step_prices(global StepPrices *steps, local uint (*prices)[256], uint offset_weight) {
  FOR_EACH(symbol, 256) {
    uint offset_price = prices[OFFSET_CODES][symbol] + raw_bit_count(symbol) * BIT;
    steps->literals[symbol] = prices[LITERALS][symbol] << COST_SHIFT;
    steps->offsets[symbol] = (symbol ? offset_price * offset_weight / FULL_WEIGHT : offset_price) << COST_SHIFT;
  }
  FOR_EACH(index, LITERAL_FIELDS * 256)
    steps->lengths[index] = length_price(prices, index / 256, max(index % 256, MIN_MATCH)) << COST_SHIFT | index % 256;
  FOR_EACH(run, LONG_RUN + 1)
    steps->runs[run] = (uint2)((run_price(prices, run + 1) - run_price(prices, run)) << COST_SHIFT,
                               field_value(run, DIRECT_LITERALS) * 256);
}

// There is a work-group for each split, and that of a region's first split owns the region. It counts one split in
// `stride`. Before any trial `stride` is 0, and every byte counts as a literal.
GROUP_KERNEL lz_price(global const uchar *originals, global const Block *blocks, global const Match *matches,
                      global const Sizes *split_sizes, global StepPrices *all_prices, uint block_count, uint stride) {
  local uint counts[PARTS][256], prices[PARTS][256], totals[PARTS];
  Block block = blocks[block_of_split(blocks, block_count, get_group_id(0))];
  uint first = get_group_id(0) - block.first_split;
  if (first % REGION_SPLITS) return;
  FOR_EACH(symbol, PARTS * 256) counts[symbol / 256][symbol % 256] = 0;
  FOR_EACH(part, PARTS) totals[part] = 0;
  LOCAL_BARRIER;
  for (uint in_block = first; in_block < first + REGION_SPLITS && in_block * SPLIT_SIZE < block.size;
       in_block += max(stride, 1u)) {
    uint split = block.first_split + in_block, start = in_block * SPLIT_SIZE;
    count_split(counts, originals + block.start + start, min(block.size - start, SPLIT_SIZE),
                matches + (size_t)split * MAX_SPLIT_SEQUENCES, stride ? split_sizes[split].sequences : 0);
  }
  LOCAL_BARRIER;
  FOR_EACH(symbol, PARTS * 256) atomic_add(totals + symbol / 256, counts[symbol / 256][symbol % 256]);
  LOCAL_BARRIER;
  FOR_EACH(symbol, PARTS * 256) {
    uint part = symbol / 256, guess = part == FIELDS ? 0 : FIRST_PRICE;
    uint information = logarithm_of(4 * totals[part] + 256) - logarithm_of(4 * counts[part][symbol % 256] + 1);
    prices[part][symbol % 256] = stride || part == LITERALS ? clamp(information, BIT, MAX_PRICE) : guess;
  }
  LOCAL_BARRIER;
  uint sequences = totals[OFFSET_CODES], new_offsets = sequences - counts[OFFSET_CODES][0];
  store_step_prices(all_prices + region_of_split(blocks, block_count, get_group_id(0)), prices,
                    clamp(4 * FULL_WEIGHT * (new_offsets + 1) / (sequences + 1), LEAST_WEIGHT, FULL_WEIGHT));
}
