// Splits arrays into byte planes, and joins them again. spec/transforms.md defines the bytes.

SPECIALISED void split_planes(uint width, Array array, global const uchar *originals, global uchar *inner,
                              uint2 eights) {
  uint top_bit = 8 * width - 1, plane_eights = eights_of(array);
  for (uint eight = eights.lo + ITEM; eight < eights.hi; eight += GROUP) {
    ulong values[8],
        previous = array.form == DELTA && eight != eights.lo ? load_element(array, originals, eight * 8 - 1) : 0;
    load_eight(width, array, originals, eight, values);
    FOR_EIGHT(k) {
      ulong value = values[k], difference = value - previous;
      values[k] = array.form == DELTA     ? difference << 1 ^ -(difference >> top_bit & 1)
                  : array.form == ROTATED ? value << 1 | value >> top_bit
                                          : value;
      previous = value;
    }
#pragma unroll
    for (uint plane = 0; plane < width; plane++) {
      ulong bytes = 0;
      FOR_EIGHT(k) bytes |= (values[k] >> 8 * plane & 255) << 8 * k;
      ((global ulong *)(inner + array.inner_start))[plane * plane_eights + eight] = bytes;
    }
  }
}

// A work-group owns a split of an array, and a work-item eight elements at a time.
GROUP_KERNEL planes_split(global const uchar *originals, global const Array *arrays, global uchar *inner, uint splits) {
  Array array = arrays[get_group_id(0) / splits];
  BY_WIDTH(split_planes(width, array, originals, inner, split_eights(array, splits)));
}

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
