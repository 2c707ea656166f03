//! Reads archives: follow the frames or the index, get past damage, decode the blocks that are wanted.

pub(crate) mod block;
pub(crate) mod decoded;
pub(crate) mod entries;
mod file;
mod held_text;
mod identity;
pub(crate) mod index;
mod index_check;
mod index_walk;
pub(crate) mod job;
pub(crate) mod ledger;
mod opening;
mod produce;
pub(crate) mod reading;
pub(crate) mod recall;
pub(crate) mod record;
pub(crate) mod records;
mod scan;
mod scratch;
pub(crate) mod select;
pub(crate) mod source;
mod stream;
