// Copies the parts of a transformed block that no stage codes.

// A work-group owns one copy, and a work-item a word at a time. A copy is a source offset, a target offset and a size.
GROUP_KERNEL copy_ranges(global const uchar *from, global const uint *copies, global uchar *to) {
  uint3 copy = vload3(get_group_id(0), copies);
  group_copy(to, copy.s1, from, copy.s0, copy.s2);
}
