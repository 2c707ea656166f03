//! The jobs, one file or folder each. They join the layers below, and hold little logic of their own.

mod analyze;
mod bench;
mod cat;
mod cluster;
mod compare;
mod create;
mod edit;
mod extract;
#[cfg(feature = "tar")]
mod from_tar;
mod info;
mod list;
mod load;
mod read;
mod remove;
#[cfg(feature = "tar")]
mod to_tar;
mod verify;

pub use analyze::{Analysis, analyze};
pub use bench::{Measurement, Speeds, bench};
pub use cat::cat;
pub use cluster::{ClusterTask, CreatePlan, ExtractPlan};
pub use compare::{Difference, DifferenceKind, compare};
pub use create::{Builder, Finished, Writer, build, create};
pub use edit::{add, delete, join, repair};
pub use extract::extract;
#[cfg(feature = "tar")]
pub use from_tar::from_tar;
pub use info::{ArchiveInfo, BlockInfo, info};
pub use list::list;

pub use read::read;
#[cfg(feature = "tar")]
pub use to_tar::{ToTarOptions, to_tar};
pub use verify::verify;
