//! Reads archives: follows the frames or the index, gets past damage, and decodes the blocks that are wanted.

pub(crate) mod archive;
pub(crate) mod base_search;
pub(crate) mod bases;
pub(crate) mod catalog;
pub(crate) mod content;
pub(crate) mod damage_log;
pub(crate) mod decode;
pub(crate) mod held_text;
pub(crate) mod indexed;
pub(crate) mod records;
pub(crate) mod select;
