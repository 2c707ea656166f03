// Turns how often each symbol occurs in a trial parse into what it costs.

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

bool is_literal(global const Match *matches, uint count, uint place) {
  uint begun = 0;
  for (uint step = count ? 1u << (31 - clz(count)) : 0; step; step /= 2)
    if (begun + step <= count && matches[begun + step - 1].start <= place) begun += step;
  return !begun || matches[begun - 1].end <= place;
}

void count_extension(local uint *counts, uint size, uint extension) {
  if (size >= 1) atomic_inc(counts + (extension & 255));
  if (size >= 2) atomic_inc(counts + (extension >> 8));
}

void count_split(local uint (*counts)[256], global const uchar *data, uint size, global const Match *matches,
                 uint count) {
  FOR_EACH(place, size)
    if (is_literal(matches, count, place)) atomic_inc(counts[LITERALS] + data[place]);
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

// There is a work-group for each split, and that of a region's first split owns the region. It counts one split in
// `stride`. Before any trial `stride` is 0, and every byte counts as a literal.
GROUP_KERNEL lz_price(global const uchar *originals, global const Block *blocks, global const Match *matches,
                      global const Sizes *split_sizes, global PricePart *all_prices, uint block_count, uint stride) {
  local uint counts[PRICE_PARTS][256], totals[PRICE_PARTS];
  Block block = blocks[block_of_split(blocks, block_count, get_group_id(0))];
  uint first = get_group_id(0) - block.first_split;
  if (first % REGION_SPLITS) return;
  FOR_EACH(symbol, PRICE_PARTS * 256) counts[symbol / 256][symbol % 256] = 0;
  FOR_EACH(part, PRICE_PARTS) totals[part] = 0;
  LOCAL_BARRIER;
  for (uint in_block = first; in_block < first + REGION_SPLITS && in_block * SPLIT_SIZE < block.size;
       in_block += max(stride, 1u)) {
    uint split = block.first_split + in_block, start = in_block * SPLIT_SIZE;
    count_split(counts, originals + block.start + start, min(block.size - start, SPLIT_SIZE),
                matches + (size_t)split * MAX_SPLIT_SEQUENCES, stride ? split_sizes[split].sequences : 0);
  }
  LOCAL_BARRIER;
  FOR_EACH(symbol, PRICE_PARTS * 256) atomic_add(totals + symbol / 256, counts[symbol / 256][symbol % 256]);
  LOCAL_BARRIER;
  global PricePart *prices = all_prices + prices_of_split(blocks, block_count, get_group_id(0));
  if (ITEM == 0) {
    uint sequences = totals[OFFSET_CODES], new_offsets = sequences - counts[OFFSET_CODES][0];
    prices[FIELDS][OFFSET_WEIGHT] =
        clamp(4 * FULL_WEIGHT * (new_offsets + 1) / (sequences + 1), LEAST_WEIGHT, FULL_WEIGHT);
  }
  FOR_EACH(symbol, FIELDS * 256 + LITERAL_FIELDS) {
    uint part = symbol / 256, guess = part == FIELDS ? 0 : FIRST_PRICE;
    uint information = logarithm_of(4 * totals[part] + 256) - logarithm_of(4 * counts[part][symbol % 256] + 1);
    prices[part][symbol % 256] = stride || part == LITERALS ? clamp(information, BIT, MAX_PRICE) : guess;
  }
}
