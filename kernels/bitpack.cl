// Counts an array's values, and packs and unpacks its dictionary indexes. spec/transforms.md defines the bytes.

// An element that is not in the dictionary: its number in the array, and the two halves of its value.
typedef struct {
  uint number, low, high;
} Exception;

// Counts the array's values. Each work-item counts its two latest values privately, which avoids most accesses to the
// shared table.
SPECIALISED void count_values(uint width, Array array, global const uchar *originals, local Grouping *grouping) {
  ulong newer = 0, older = 0;
  uint newer_count = 0, older_count = 0, spare = 0, count = element_count(array);
  FOR_EACH(eight, eights_of(array)) {
    ulong values[8];
    load_eight(width, array, originals, eight, values);
    FOR_EIGHT(k) {
      if (eight * 8 + k >= count) break;
      if (values[k] != newer && values[k] != older) {
        if (older_count && !add_to_group(grouping, older, 0, older_count, &spare)) return;
        older = newer, older_count = newer_count, newer = values[k], newer_count = 0;
      }
      newer_count += values[k] == newer, older_count += values[k] != newer;
    }
  }
  if (older_count) add_to_group(grouping, older, 0, older_count, &spare);
  if (newer_count) add_to_group(grouping, newer, 0, newer_count, &spare);
}

// Appends the nodes to `out`, whose length is `*out_size`, and returns where they start and how many there are, or
// NOWHERE for both if there were too many keys. Only work-item 0 gets the result. Begins with a barrier.
uint2 finish_grouping(local Grouping *grouping, global Node *out, global uint *out_size) {
  LOCAL_BARRIER;
  uint distinct = grouping->distinct, start = NOWHERE;
  bool fits = distinct <= MAX_KEYS;
  if (ITEM == 0 && fits) grouping->allocated = start = atomic_add(out_size, distinct);
  LOCAL_BARRIER;
  FOR_EACH(node, fits ? GROUPING_NODES : 0)
    if (grouping->nodes[node].count) out[atomic_inc(&grouping->allocated)] = grouping->nodes[node];
  return (uint2)(start, fits ? distinct : NOWHERE);
}

// A work-group owns a whole array, and a work-item eight elements at a time.
// `results` gets the total number of `nodes`, and then the start and the count of each array's nodes.
GROUP_KERNEL bitpack_census(global const uchar *originals, global const Array *arrays, global Node *nodes,
                            global uint *results) {
  local Grouping grouping;
  Array array = arrays[get_group_id(0)];
  begin_grouping(&grouping);
  BY_WIDTH(count_values(width, array, originals, &grouping));
  uint2 place = finish_grouping(&grouping, nodes, results);
  if (ITEM == 0) vstore2(place, get_group_id(0), results + 1);
}

// Copies the dictionary to local memory. Indexes past its end stand for 0. Ends with a barrier.
void load_dictionary(Array array, global const ulong *all_values, local ulong *dictionary) {
  FOR_EACH(index, 1u << array.form)
    dictionary[index] = index < array.values ? all_values[array.first_value + index] : 0;
  LOCAL_BARRIER;
}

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
