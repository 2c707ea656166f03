// Rebuilds an array from its indexes, its dictionary and its exceptions.

SPECIALISED void unpack_indexes(uint width, Array array, global const uchar *inner, local const ulong *dictionary,
                                global uchar *originals, uint2 eights) {
  for (uint eight = eights.lo + ITEM; eight < eights.hi; eight += GROUP) {
    uint at = eight * array.form;
    ulong values[8], packed = ((global const ulong *)(inner + array.inner_start))[at / 8] >> at % 8 * 8;
    FOR_EIGHT(k) values[k] = dictionary[packed >> k * array.form & ((1u << array.form) - 1)];
    store_eight(width, array, originals, eight, values);
  }
}

// A work-group owns a split of an array, and a work-item eight elements at a time.
// The host has checked that the exceptions are in order and inside the array.
GROUP_KERNEL bitpack_unpack(global const uchar *inner, global const Array *arrays, global const ulong *values,
                            global const Exception *exceptions, global uchar *originals, uint splits) {
  local ulong dictionary[256];
  Array array = arrays[get_group_id(0) / splits];
  uint2 eights = split_eights(array, splits);
  load_dictionary(array, values, dictionary);
  BY_WIDTH(unpack_indexes(width, array, inner, dictionary, originals, eights));
  FULL_BARRIER;
  exceptions += array.first_exception;
  uint first = 0;
  for (uint step = 0x80000000u >> clz(array.exceptions | 1); step; step /= 2)
    if (first + step <= array.exceptions && exceptions[first + step - 1].number / 8 < eights.lo) first += step;
  for (uint index = first + ITEM; index < array.exceptions && exceptions[index].number / 8 < eights.hi; index += GROUP)
    store_element(array, originals, exceptions[index].number, upsample(exceptions[index].high, exceptions[index].low));
}
