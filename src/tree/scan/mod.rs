//! Walks the sources, and reads them.

mod anchor;
mod attributes;
mod cache_tag;
mod exclusions;
mod gitignore;
pub(crate) mod item;
pub(crate) mod lister;
pub(crate) mod outward_links;
pub(crate) mod roots;
pub(crate) mod same_file;
pub(crate) mod source_file;
pub(crate) mod walk;
