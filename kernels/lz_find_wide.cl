// Links each position to the latest earlier one in its slot, for the optimal search, whose tables lie in global memory.

SPECIALISED void visit_rows(local Finder *finder, Bucket bucket, Pass pass, const uint *places, const uint *records) {
  uint shift = tag_bits(bucket.block);
  FOR_ROWS(row) fetch_ahead(bucket.table + (record_key(records[row]) >> shift));
  FOR_ROWS(row) {
    bool has_record = places[row] != NOWHERE;
    uint slot = record_key(records[row]) >> shift, entry = entry_of_record(bucket, places[row], records[row]);
    // These slots have three digits.
    uint peers = slot_peers(finder, low_bits(slot, 2 * DIGIT_BITS), has_record);
    peers &= slot_peers(finder, slot >> DIGIT_BITS, has_record);
    uint earlier = low_bits(peers, ITEM), link = team_read(entry, 31 - clz(earlier), finder->exchange);
    uint latest = team_read(entry, 31 - clz(peers), finder->exchange);
    // The row's first record in a slot exchanges the slot's entry for that of the last.
    if (has_record && !earlier) link = bucket.table[slot], bucket.table[slot] = latest;
    if (has_record) bucket.records[places[row]] = link;
    FULL_BARRIER;
  }
}

// A work-group owns one bucket of a block and takes its records in order, a row at a time; a work-item owns one record
// of each row, and replaces the record with its link. `tables` has `bucket_slots` words for each bucket.
GROUP_KERNEL lz_link_wide(global const Block *blocks, global const ushort *bounds, global uint *records,
                          global uint *tables, uint tile_size, uint bucket_slots) {
  local Finder finder;
  Bucket bucket = begin_bucket(&finder, blocks, bounds, records, tile_size);
  bucket.table = tables + get_group_id(0) * bucket_slots;
  FOR_EACH(slot, (1u << bucket.block.slot_bits) / BUCKETS) bucket.table[slot] = 0;
  FULL_BARRIER;
  walk_bucket(&finder, bucket, LINK);
}
