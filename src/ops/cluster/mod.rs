//! Divides a job into tasks for several machines, which share a file system or an object store.
//!
//! A plan is made and finished in one process. A scheduler of the caller's own takes each task to any worker, and may run
//! it again if that is lost.

mod create;
mod cut;
mod extract;
mod key;
mod part;
mod part_list;
mod share;
mod survey;
mod top;
mod verify;
mod window;

use crate::api::{Error, Result};
use crate::format::Flaw;
use crate::format::fields::{Fields, put_string};

pub use create::CreatePlan;
pub use extract::ExtractPlan;

/// Releases may code the same data differently, and tasks have no stable form.
const RELEASE: &str = concat!("warpack ", env!("CARGO_PKG_VERSION"));

/// One task of a job on a cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterTask {
    /// What the worker needs to know besides the options. It holds names and numbers, but no file data and no key.
    pub description: Vec<u8>,
    /// The size of the task's file data.
    pub size: u64,
}

fn begin_description() -> Vec<u8> {
    let mut description = Vec::new();
    put_string(&mut description, RELEASE.as_bytes());
    description
}

fn parse_description<'a, T>(
    description: &'a [u8],
    parse: impl FnOnce(&mut Fields<'a>) -> Result<T, Flaw>,
) -> Result<T> {
    let mut fields = Fields(description);
    let parsed = (fields.string() == Ok(RELEASE.as_bytes())).then(|| parse(&mut fields).ok()).flatten();
    let refusal = || Error::Usage(format!("this is no such task of {RELEASE}; all machines need the same release"));
    parsed.filter(|_| fields.finish().is_ok()).ok_or_else(refusal)
}
