// Counts the values of arrays, from which the host chooses their dictionaries.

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
