// Defines what the bit-packing kernels share. spec/transforms.md defines the bytes.

// An element that is not in the dictionary: its number in the array, and the two halves of its value.
typedef struct {
  uint number, low, high;
} Exception;

// Copies the dictionary to local memory. Indexes past its end stand for 0. Ends with a barrier.
void load_dictionary(Array array, global const ulong *all_values, local ulong *dictionary) {
  FOR_EACH(index, 1u << array.form)
    dictionary[index] = index < array.values ? all_values[array.first_value + index] : 0;
  LOCAL_BARRIER;
}
