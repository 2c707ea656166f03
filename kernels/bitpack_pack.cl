// Replaces an array's elements with their indexes in its dictionary.

SPECIALISED void pack_indexes(uint width, Array array, global const uchar *originals, local const ulong *dictionary,
                              global uchar *inner, global Exception *exceptions, global uint *exception_count,
                              uint2 eights) {
  uint count = element_count(array);
  for (uint eight = eights.lo + ITEM; eight < eights.hi; eight += GROUP) {
    ulong values[8], packed = 0;
    uint indexes[8] = {0};
    load_eight(width, array, originals, eight, values);
    for (uint step = 1u << array.form >> 1; step; step /= 2)
      FOR_EIGHT(k)
        if (indexes[k] + step < array.values && low_bytes(dictionary[indexes[k] + step], width) <= values[k])
          indexes[k] += step;
    FOR_EIGHT(k) {
      if (eight * 8 + k >= count) break;
      if (low_bytes(dictionary[indexes[k]], width) == values[k]) {
        packed |= (ulong)indexes[k] << k * array.form;
      } else {
        uint place = atomic_inc(exception_count);
        if (place < array.exceptions) exceptions[place] = (Exception){eight * 8 + k, values[k], values[k] >> 32};
      }
    }
    for (uint byte = 0; byte < array.form; byte++)
      inner[array.inner_start + eight * array.form + byte] = packed >> 8 * byte;
  }
}

// A work-group owns a split of an array, and a work-item eight elements at a time.
// The dictionary is in rising order. Exceptions arrive in any order, and the host sorts them.
GROUP_KERNEL bitpack_pack(global const uchar *originals, global const Array *arrays, global const ulong *values,
                          global uchar *inner, global Exception *exceptions, global uint *exception_counts,
                          uint splits) {
  local ulong dictionary[256];
  uint number = get_group_id(0) / splits;
  Array array = arrays[number];
  load_dictionary(array, values, dictionary);
  BY_WIDTH(pack_indexes(width, array, originals, dictionary, inner, exceptions + array.first_exception,
                        exception_counts + number, split_eights(array, splits)));
}
