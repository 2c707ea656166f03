//! Converts from and to other archive formats.

mod from_tar;
#[cfg(feature = "zip")]
mod from_zip;
mod relative_names;
mod to_tar;

pub use from_tar::from_tar;
#[cfg(feature = "zip")]
pub use from_zip::from_zip;
pub use to_tar::{ToTarOptions, to_tar};
