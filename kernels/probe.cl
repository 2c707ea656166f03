// Shows whether a driver has the defects of Mesa's llvmpipe, on which the other kernels give wrong bytes or crash.

// One work-group runs, and its first work-item scrambles a word, so that no compiler can shorten the loop.
// llvmpipe silently ends a work-item's loops after 65,535 iterations in all.
GROUP_KERNEL probe_loops(global uint *result, uint turns) {
  if (ITEM != 0) return;
  uint word = 0;
  for (uint turn = 0; turn < turns; turn++) word = (word ^ word >> 7) * 5 + turn;
  *result = word;
}

// One work-group runs, and each work-item counts to its own number, with a fence after each step. llvmpipe takes a
// fence for a barrier, so there the first work-item reads the count before the others have finished.
GROUP_KERNEL probe_fences(global uint *result) {
  local uint count;
  if (ITEM == 0) count = 0;
  LOCAL_BARRIER;
  for (uint step = 0; step < ITEM; step++) {
    atomic_inc(&count);
    mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
  LOCAL_BARRIER;
  if (ITEM == 0) *result = count;
}
