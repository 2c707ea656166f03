// Byte planes and bit-packing. spec/transforms.md defines the bytes.
// Unless a kernel says otherwise, a work-group owns a split of an array, and a work-item eight elements at a time.

// `form` is the mapping for planes, and the bits of an index for bit-packing. The last four fields are bit-packing's.
typedef struct {
  uint start, size, width, padding, inner_start, form, first_value, values, first_exception, exceptions;
} Array;
// The number of an element and its value.
typedef struct {
  uint number, low, high;
} Exception;

#define ROTATED 1
#define DELTA 2

// A constant width lets the compiler narrow and unroll a function.
#define AT_WIDTH(constant, statement) \
  case constant: {                    \
    const uint width = constant;      \
    statement;                        \
  } break;
#define BY_WIDTH(statement) \
  switch (array.width) { AT_WIDTH(1, statement) AT_WIDTH(2, statement) AT_WIDTH(4, statement) AT_WIDTH(8, statement) }
#define FOR_EIGHT(k) _Pragma("unroll") for (uint k = 0; k < 8; k++)

uint element_count(Array array) { return (array.padding + array.size + array.width - 1) / array.width; }
uint eights_of(Array array) { return ceil_shift(element_count(array), 3); }
SPECIALISED ulong low_bytes(ulong value, uint width) { return value & (~0ul >> (64 - 8 * width)); }

// The eights of this group's split. Every array has `splits` groups, whether it needs them or not.
uint2 split_eights(Array array, uint splits) {
  uint first = get_group_id(0) % splits * (SPLIT_ELEMENTS / 8);
  return (uint2)(first, min(first + SPLIT_ELEMENTS / 8, eights_of(array)));
}

ulong load_element(Array array, global const uchar *originals, uint number) {
  ulong value = 0;
  for (uint byte = 0, at = number * array.width - array.padding; byte < array.width; byte++, at++)
    if (at < array.size) value |= (ulong)originals[array.start + at] << 8 * byte;
  return value;
}

void store_element(Array array, global uchar *originals, uint number, ulong value) {
  for (uint byte = 0, at = number * array.width - array.padding; byte < array.width; byte++, at++)
    if (at < array.size) originals[array.start + at] = value >> 8 * byte;
}

bool is_aligned_inside(Array array, uint eight) {
  return !array.padding && (eight + 1) * 8 * array.width <= array.size;
}

SPECIALISED void load_eight(uint width, Array array, global const uchar *originals, uint eight, ulong *values) {
  global const uchar *at = originals + array.start + eight * 8 * width;
  if (!is_aligned_inside(array, eight)) {
    FOR_EIGHT(k) values[k] = load_element(array, originals, eight * 8 + k);
    return;
  }
  ulong8 all = width == 1   ? convert_ulong8(*(global const uchar8 *)at)
               : width == 2 ? convert_ulong8(*(global const ushort8 *)at)
               : width == 4 ? convert_ulong8(*(global const uint8 *)at)
                            : *(global const ulong8 *)at;
  values[0] = all.s0, values[1] = all.s1, values[2] = all.s2, values[3] = all.s3;
  values[4] = all.s4, values[5] = all.s5, values[6] = all.s6, values[7] = all.s7;
}

SPECIALISED void store_eight(uint width, Array array, global uchar *originals, uint eight, const ulong *values) {
  global uchar *at = originals + array.start + eight * 8 * width;
  ulong8 all = (ulong8)(values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7]);
  if (!is_aligned_inside(array, eight)) {
    FOR_EIGHT(k) store_element(array, originals, eight * 8 + k, values[k]);
  } else if (width == 1)
    *(global uchar8 *)at = convert_uchar8(all);
  else if (width == 2)
    *(global ushort8 *)at = convert_ushort8(all);
  else if (width == 4)
    *(global uint8 *)at = convert_uint8(all);
  else
    *(global ulong8 *)at = all;
}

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

// A work-item counts its two latest values by itself, which spares the table most visits.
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

// Begins with a barrier. Appends the nodes to `out`, whose length is `*out_size`, and returns where they start
// and how many there are, or NOWHERE for both if there were too many keys. Only work-item 0 gets the answer.
uint2 finish_grouping(local Grouping *grouping, global Node *out, global uint *out_size) {
  LOCAL_BARRIER;
  uint distinct = grouping->distinct, start = NOWHERE;
  bool fits = distinct <= MOST_KEYS;
  if (ITEM == 0 && fits) grouping->allocated = start = atomic_add(out_size, distinct);
  LOCAL_BARRIER;
  FOR_EACH(node, fits ? GROUPING_NODES : 0)
    if (grouping->nodes[node].count) out[atomic_inc(&grouping->allocated)] = grouping->nodes[node];
  return (uint2)(start, fits ? distinct : NOWHERE);
}

// A work-group owns a whole array. `results` has the length of `nodes`, and then each array's start and count in it.
GROUP_KERNEL bitpack_census(global const uchar *originals, global const Array *arrays, global Node *nodes,
                            global uint *results) {
  local Grouping grouping;
  Array array = arrays[get_group_id(0)];
  begin_grouping(&grouping);
  BY_WIDTH(count_values(width, array, originals, &grouping));
  uint2 place = finish_grouping(&grouping, nodes, results);
  if (ITEM == 0) vstore2(place, get_group_id(0), results + 1);
}

// Indexes past the dictionary's end stand for 0. Ends with a barrier.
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

// A work-group owns one copy: where from, where to, and how many bytes.
GROUP_KERNEL copy_ranges(global const uchar *from, global const uint *copies, global uchar *to) {
  uint3 copy = vload3(get_group_id(0), copies);
  group_copy(to, copy.s1, from, copy.s0, copy.s2);
}
