//! Holds the inputs of an edit until it has ended, and then reports on them.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use super::input::OldArchive;
use crate::api::{CreateOptions, Error, Notice, NoticeKind, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::frames::reader::FrameReader;
use crate::reader::indexed::IndexedArchive;
use crate::storage::Input;
use crate::storage::address::Address;

/// Keeps the archives of an edit open, and any lock held, until the result has been committed.
pub(super) struct EditInputs {
    /// Each archive, and whether the result supersedes it.
    archives: Vec<(Arc<IndexedArchive>, bool)>,
    _locks: Vec<Arc<File>>,
    engine: Engine,
    options: ReadOptions,
}

impl EditInputs {
    pub fn of(old: &[OldArchive], engine: &Engine, options: &CreateOptions) -> Self {
        Self {
            archives: old.iter().map(|old| (Arc::clone(&old.archive), old.is_superseded)).collect(),
            _locks: old.iter().filter_map(|old| old.lock.clone()).collect(),
            engine: engine.clone(),
            options: options.for_reading(),
        }
    }

    /// An edit stops at the first damage. The archives are then verified, so that all the lost files are named.
    pub fn release(self, outcome: Result<Summary>, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
        for (archive, is_superseded) in &self.archives {
            let IndexedArchive { source, blocks, .. } = &**archive;
            match outcome {
                Err(Error::Damaged { .. }) if let Some(name) = name_to_reopen(source) => {
                    // The edit's own error is the one to return.
                    let _ = self.engine.verify(Input::path(&name), &self.options, notify);
                }
                Err(_) => {}
                Ok(_) => {
                    let own = if *is_superseded { repair_notices(source) } else { source.notices() };
                    let own = own.into_iter().filter(|notice| !matches!(notice.kind, NoticeKind::Padded));
                    // A passphrase also proves who wrote an archive, which the result will claim for this input too.
                    let is_unproven = self.options.keys.likely.is_some() && !source.header.is_encrypted();
                    let unproven = is_unproven.then(|| Notice::new(&source.name, NoticeKind::WasNotEncrypted));
                    own.chain(blocks.bases.notices()).chain(unproven).for_each(&mut *notify);
                }
            }
        }
        outcome
    }
}

fn name_to_reopen(source: &FrameReader) -> Option<PathBuf> {
    match source.real_address() {
        Some(Address::Object(object)) => Some(object.url.expose().into()),
        _ => (source.name.is_file() || source.volumes.is_some()).then(|| source.name.clone()),
    }
}

/// What there is to say of an archive once a sound one has been made from it.
fn repair_notices(source: &FrameReader) -> Vec<Notice> {
    Vec::from_iter(source.mended().first().map(|&damage| Notice::new(&source.name, NoticeKind::Repaired(damage))))
}
