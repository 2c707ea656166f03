//! The jobs, one file or folder each. They join the layers below, and hold little logic of their own.

mod analyze;
mod bench;
mod cat;
mod cluster;
mod compare;
#[cfg(feature = "tar")]
mod convert;
mod create;
mod decompress;
mod diff;
mod edit;
mod extract;
mod info;
mod list;
mod load;
mod read;
mod remove;
mod verify;

pub use analyze::{Analysis, analyze};
pub use bench::{Measurement, Speeds, bench};
pub use cat::{CatOptions, cat};
pub use cluster::{ClusterTask, CreatePlan, ExtractPlan};
pub use compare::compare;
#[cfg(feature = "zip")]
pub use convert::from_zip;
#[cfg(feature = "tar")]
pub use convert::{ToTarOptions, from_tar, to_tar};
pub use create::{Builder, Finished, Writer, build, create};
pub use edit::{add, delete, join, repair};
pub use extract::extract;
pub use info::{ArchiveInfo, BlockInfo, info};
pub use list::list;
pub use read::read;
pub use verify::verify;
