// Totals counts by key within a work-group: work-items add (key, count) pairs, and each key gets one node with its
// total. A hash table is filled by compare-and-swap with nodes from a bump allocator, so no pairs are sorted. Which
// node a key gets depends on scheduling; the totals, and whether there are more than MAX_KEYS keys, do not.
// A key is 64 bits and a tag. Build options give MAX_KEYS, and GROUPING_SPACE: local or global.

// Each work-item may hold one node that is not yet in the table.
#define GROUPING_NODES (MAX_KEYS + GROUP)
#define GROUPING_SLOTS (2 * MAX_KEYS)

typedef struct {
  uint key_low, key_high, tag, count;
} Node;
typedef struct {
  // Each slot holds a node's number plus 1, or 0 if it is empty.
  uint slots[GROUPING_SLOTS];
  Node nodes[GROUPING_NODES];
  uint allocated, distinct;
} Grouping;

// Empties the table. Ends with a barrier.
void begin_grouping(GROUPING_SPACE Grouping *grouping) {
  FOR_EACH(slot, GROUPING_SLOTS) grouping->slots[slot] = 0;
  FOR_EACH(node, GROUPING_NODES) grouping->nodes[node].count = 0;
  if (ITEM == 0) grouping->allocated = grouping->distinct = 0;
  FULL_BARRIER;
}

// Loads a word atomically. OpenCL 1.2 has no atomic load, but NVIDIA's volatile loads are atomic.
uint read_shared(GROUPING_SPACE uint *word) {
#ifdef NVIDIA
  return *(volatile GROUPING_SPACE uint *)word;
#else
  return atomic_or(word, 0);
#endif
}

// Adds `count` to the key's total, or returns false once there are too many keys. `spare` starts as 0. If another
// work-item fills a slot first, `spare` keeps the unused node for the next call.
bool add_to_group(GROUPING_SPACE Grouping *grouping, ulong key, uint tag, uint count, uint *spare) {
  uint2 halves = as_uint2(key);
  for (uint slot = (halves.lo * 0x9e3779b1u + halves.hi * 0x85ebca77u + tag * 0xc2b2ae3du) >> 16;; slot++) {
    uint found = read_shared(grouping->slots + slot % GROUPING_SLOTS);
    if (!found) {
      if (read_shared(&grouping->distinct) > MAX_KEYS) return false;
      if (!*spare) *spare = 1 + atomic_inc(&grouping->allocated);
      atomic_xchg(&grouping->nodes[*spare - 1].key_low, halves.lo);
      atomic_xchg(&grouping->nodes[*spare - 1].key_high, halves.hi);
      atomic_xchg(&grouping->nodes[*spare - 1].tag, tag);
      mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
      found = atomic_cmpxchg(grouping->slots + slot % GROUPING_SLOTS, 0, *spare);
      if (!found) found = *spare, *spare = 0, atomic_inc(&grouping->distinct);
    }
#ifndef NVIDIA
    // This fence pairs with the one above. NVIDIA needs none, since it keeps the order of loads whose addresses depend
    // on each other.
    read_mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
    GROUPING_SPACE Node *node = grouping->nodes + found - 1;
    if (read_shared(&node->key_low) == halves.lo && read_shared(&node->key_high) == halves.hi &&
        read_shared(&node->tag) == tag) {
      atomic_add(&node->count, count);
      return true;
    }
  }
}
