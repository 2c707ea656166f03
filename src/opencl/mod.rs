//! Codes blocks on OpenCL devices. This is the only module that names the `ocl` crate.

mod lane;
mod limits;
mod place;
mod runtime;
mod stages;

#[cfg(test)]
mod tests;

pub(crate) use lane::Lane;
pub(crate) use limits::{BlockDemand, Coder, DeviceLimits};
pub(crate) use place::{Place, Side};
pub(crate) use runtime::device::Device;
pub use runtime::discover::{DeviceInfo, DeviceKind, devices};
pub(crate) use runtime::discover::{choose, gpus, sharing_memory_with};
pub(crate) use runtime::program_set::ProgramSet;

use crate::api::{Error, Result};
use crate::codec::Coding;

/// A body's coding and size, or `None` if coding gains nothing or the body would not fit in its place.
type EncodedBody = Option<(Coding, usize)>;

/// A compiler's log can be very long, so a message keeps only this many words, which hold its first error.
const MAX_REASON_WORDS: usize = 40;

fn failure(action: &str, reason: &str) -> Error {
    Error::Device(format!("the OpenCL device failed to {action}: {reason}"))
}

/// Names the action behind an OpenCL error, on one line.
trait DeviceContext<T> {
    fn or_failed(self, action: &str) -> Result<T>;
}

impl<T> DeviceContext<T> for ocl::core::Result<T> {
    fn or_failed(self, action: &str) -> Result<T> {
        self.map_err(|error| {
            let reason = match error.api_status() {
                Some(status) => format!("{status:?}"),
                None => error
                    .to_string()
                    .split_whitespace()
                    .filter(|word| !word.starts_with("###"))
                    .take(MAX_REASON_WORDS)
                    .collect::<Vec<_>>()
                    .join(" "),
            };
            failure(action, &reason)
        })
    }
}
