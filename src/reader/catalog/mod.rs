//! Looks entries up in the index.

pub(crate) mod index;
