// Joins byte planes into arrays. spec/transforms.md defines the bytes.

SPECIALISED void gather_planes(uint width, Array array, global const uchar *inner, uint eight, ulong *values) {
#pragma unroll
  for (uint plane = 0; plane < width; plane++) {
    ulong bytes = ((global const ulong *)(inner + array.inner_start))[plane * eights_of(array) + eight];
    FOR_EIGHT(k) values[k] |= (bytes >> 8 * k & 255) << 8 * plane;
  }
}

SPECIALISED void join_planes(uint width, Array array, global const uchar *inner, global uchar *originals,
                             uint2 eights) {
  for (uint eight = eights.lo + ITEM; eight < eights.hi; eight += GROUP) {
    ulong values[8] = {0};
    gather_planes(width, array, inner, eight, values);
    if (array.form == ROTATED)
      FOR_EIGHT(k) values[k] = values[k] >> 1 | values[k] << (8 * width - 1);
    store_eight(width, array, originals, eight, values);
  }
}

// A work-group owns a split of an array, and a work-item eight elements at a time.
// For deltas, a prefix sum gives each work-item the element that precedes its eight.
GROUP_KERNEL planes_join(global const uchar *inner, global const Array *arrays, global uchar *originals, uint splits) {
  local Sum scan_room[SCAN_ROOM];
  Array array = arrays[get_group_id(0) / splits];
  uint2 eights = split_eights(array, splits);
  if (array.form != DELTA) {
    BY_WIDTH(join_planes(width, array, inner, originals, eights));
    return;
  }
  Sum carried = 0, round;
  for (uint first = eights.lo; first < eights.hi; first += GROUP, carried += round) {
    ulong values[8] = {0}, sum = 0;
    if (first + ITEM < eights.hi) {
      BY_WIDTH(gather_planes(width, array, inner, first + ITEM, values));
    }
    FOR_EIGHT(k) values[k] = sum += values[k] >> 1 ^ -(values[k] & 1);
    sum = carried + group_scan(sum, scan_room, &round);
    FOR_EIGHT(k) values[k] += sum;
    if (first + ITEM < eights.hi) {
      BY_WIDTH(store_eight(width, array, originals, first + ITEM, values));
    }
    LOCAL_BARRIER;
  }
}
