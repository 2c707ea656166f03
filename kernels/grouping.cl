// Map, group, reduce within a work-group: work-items add (key, count) pairs, and each key gets one node with its total.
// A hash table is filled by compare-and-swap with nodes from a bump allocator, so no pairs are sorted. Which node a key
// gets depends on scheduling; the totals, and whether there are more than MOST_DISTINCT keys, do not.

// Each work-item may hold one node that is not yet in the table.
#define GROUPING_NODES (MOST_DISTINCT + GROUP)
#define GROUPING_SLOTS (2 * MOST_DISTINCT)

typedef struct { uint key_low, key_high, count; } Node;
typedef struct {
  // 1 plus a node's number, or 0.
  uint slots[GROUPING_SLOTS];
  Node nodes[GROUPING_NODES];
  uint allocated, distinct;
} Grouping;

// Ends with a barrier.
void begin_grouping(local Grouping *grouping) {
  FOR_EACH(slot, GROUPING_SLOTS) grouping->slots[slot] = 0;
  FOR_EACH(node, GROUPING_NODES) grouping->nodes[node].count = 0;
  if (ITEM == 0) grouping->allocated = grouping->distinct = 0;
  LOCAL_BARRIER;
}

// OpenCL 1.2 has no atomic load.
uint read_shared(local uint *word) { return atomic_or(word, 0); }

// `spare` starts as 0, and keeps a node that lost its race for the next call. Returns false once there are too many keys.
bool add_to_group(local Grouping *grouping, ulong key, uint count, uint *spare) {
  uint2 halves = as_uint2(key);
  for (uint slot = (halves.lo * 0x9e3779b1u + halves.hi * 0x85ebca77u) >> 16;; slot++) {
    uint found = read_shared(grouping->slots + slot % GROUPING_SLOTS);
    if (!found) {
      if (read_shared(&grouping->distinct) > MOST_DISTINCT) return false;
      if (!*spare) *spare = 1 + atomic_inc(&grouping->allocated);
      atomic_xchg(&grouping->nodes[*spare - 1].key_low, halves.lo);
      atomic_xchg(&grouping->nodes[*spare - 1].key_high, halves.hi);
      mem_fence(CLK_LOCAL_MEM_FENCE);
      found = atomic_cmpxchg(grouping->slots + slot % GROUPING_SLOTS, 0, *spare);
      if (!found) found = *spare, *spare = 0, atomic_inc(&grouping->distinct);
    }
    local Node *node = grouping->nodes + found - 1;
    if (read_shared(&node->key_low) == halves.lo && read_shared(&node->key_high) == halves.hi) {
      atomic_add(&node->count, count);
      return true;
    }
  }
}

// Begins with a barrier. Appends the nodes to `out`, whose length is `*out_size`, and returns where they start
// and how many there are, or NOWHERE for both if there were too many keys. Only work-item 0 gets the answer.
uint2 finish_grouping(local Grouping *grouping, global Node *out, global uint *out_size) {
  LOCAL_BARRIER;
  uint distinct = grouping->distinct, start = NOWHERE;
  bool fits = distinct <= MOST_DISTINCT;
  if (ITEM == 0 && fits) grouping->allocated = start = atomic_add(out_size, distinct);
  LOCAL_BARRIER;
  FOR_EACH(node, fits ? GROUPING_NODES : 0)
    if (grouping->nodes[node].count) out[atomic_inc(&grouping->allocated)] = grouping->nodes[node];
  return (uint2)(start, fits ? distinct : NOWHERE);
}
