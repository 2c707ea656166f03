//! Looks entries up in the index. Where a path occurs more than once, the last entry is the one that counts.

pub(crate) mod index;
mod kept_pages;
pub(crate) mod latest;
pub(crate) mod link_counts;
pub(crate) mod lookup;
pub(crate) mod pass;
#[cfg(test)]
mod tests;
