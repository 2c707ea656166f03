//! Reads and writes trees of files.

pub(crate) mod accounts;
pub(crate) mod remove;
pub(crate) mod restore;
pub(crate) mod scan;
pub(crate) mod store;
