// Splits arrays into byte planes. spec/transforms.md defines the bytes.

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
