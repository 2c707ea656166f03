// Shows whether a driver runs a long loop to its end. Mesa's llvmpipe silently ends every loop of a work-item once they
// have taken 65,535 turns in all, and the other kernels need many more for a large block.

// One work-group runs, and its first work-item scrambles a word, so that no compiler can shorten the loop.
GROUP_KERNEL probe(global uint *result, uint turns) {
  if (ITEM != 0) return;
  uint word = 0;
  for (uint turn = 0; turn < turns; turn++) word = (word ^ word >> 7) * 5 + turn;
  *result = word;
}
