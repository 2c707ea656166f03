// Reads and writes a block as an array of elements, for byte planes and bit-packing. An "eight" is a group of eight
// consecutive elements.

// `form` is the mapping for planes, and the bits of an index for bit-packing. Only bit-packing uses the last four
// fields.
typedef struct {
  uint start, size, width, padding, inner_start, form, first_value, values, first_exception, exceptions;
} Array;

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

// Returns the range of eights in this group's split. Every array has `splits` groups, whether it needs them or not.
uint2 split_eights(Array array, uint splits) {
  uint first = get_group_id(0) % splits * (SPLIT_ELEMENTS / 8);
  return (uint2)(first, min(first + SPLIT_ELEMENTS / 8, eights_of(array)));
}

// This function and the next are inlined dozens of times, so unrolling their loops would slow the build down.
ulong load_element(Array array, global const uchar *originals, uint number) {
  ulong value = 0;
#pragma unroll 1
  for (uint byte = 0, at = number * array.width - array.padding; byte < array.width; byte++, at++)
    if (at < array.size) value |= (ulong)originals[array.start + at] << 8 * byte;
  return value;
}

void store_element(Array array, global uchar *originals, uint number, ulong value) {
#pragma unroll 1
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
