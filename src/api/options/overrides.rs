//! Replaces what the sources say of their entries, as a release's archive needs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::api::path::{join, stored_name};
use crate::api::{Entry, Error, Result, Timestamp};

/// What every entry of a new archive gets in place of its own. This applies after
/// [`reproducible`](crate::CreateOptions::reproducible), and after the exclude patterns have been matched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntryOverrides {
    /// A directory that all paths are stored under. It gets no entry of its own.
    pub prefix: Option<PathBuf>,
    /// The time of the last modification.
    pub modified: Option<Timestamp>,
    /// The owning user's number, and the name, which may be empty. An entry without an owner also gets group 0.
    pub user: Option<(u32, OsString)>,
    /// The same for the owning group.
    pub group: Option<(u32, OsString)>,
}

impl EntryOverrides {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn stored_prefix(&self) -> Vec<u8> {
        self.prefix.as_deref().map(stored_name).unwrap_or_default()
    }

    pub(crate) fn apply(&self, entry: &mut Entry) {
        if self.prefix.is_some() {
            entry.name = OsString::from_vec(join(&self.stored_prefix(), entry.name_bytes()));
        }
        entry.modified = self.modified.unwrap_or(entry.modified);
        if let Some(user) = &self.user {
            let owner = Arc::make_mut(entry.owner.get_or_insert_default());
            (owner.uid, owner.user) = user.clone();
        }
        if let Some(group) = &self.group {
            let owner = Arc::make_mut(entry.owner.get_or_insert_default());
            (owner.gid, owner.group) = group.clone();
        }
    }
}

/// Reads `NAME`, `NUMBER` or `NAME:NUMBER` for [`EntryOverrides::user`]. A name alone must exist on this machine.
pub fn parse_user(text: &str) -> Result<(u32, OsString)> {
    parse_account(text, |name| Some(uzers::get_user_by_name(name)?.uid()))
}

/// Like [`parse_user`], for [`EntryOverrides::group`].
pub fn parse_group(text: &str) -> Result<(u32, OsString)> {
    parse_account(text, |name| Some(uzers::get_group_by_name(name)?.gid()))
}

/// A number alone gets no name, so that the archive is the same on every machine.
fn parse_account(text: &str, look_up: fn(&OsStr) -> Option<u32>) -> Result<(u32, OsString)> {
    let (name, number, problem) = match (text.split_once(':'), text.parse()) {
        (Some((name, number)), _) => (name, number.parse().ok(), "a number must follow the colon"),
        (None, Ok(number)) => return Ok((number, OsString::new())),
        (None, Err(_)) => (text, look_up(text.as_ref()), "this machine has no such name; write NAME:NUMBER"),
    };
    Ok((number.ok_or_else(|| Error::Usage(problem.into()))?, name.into()))
}
