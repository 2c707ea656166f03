//! Allocates buffers, maps files, and reads the limits on memory.

pub(crate) mod address_space;
pub(crate) mod buffer;
pub(crate) mod cgroup;
pub(crate) mod huge_pages;
pub(crate) mod mapping;
mod sigbus;
pub(crate) mod slab;
pub(crate) mod table;
