//! Decodes and checks an archive, and writes nothing.

use std::collections::HashSet;

use crate::api::path::NameHash;
use crate::api::{Damage, Notice, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::format::header::{HEADER_SIZE, Header};
use crate::reader::decode::{ReadJob, Rereads};
use crate::storage::Input;

/// Decodes every block, checks every checksum, and checks the index against the frames. With a selection, it checks
/// what the selected entries need.
///
/// Each place of damage goes to `notify`, and so does each file that is not whole.
pub fn verify(input: Input, options: &ReadOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    Engine::new(options.engine).verify(input, options, notify)
}

impl Engine {
    /// [`verify`], on this engine.
    pub fn verify(&self, input: Input, options: &ReadOptions, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
        let mut job = ReadJob::open(self, input, options)?;
        job.needs_originals = false;
        // Without a selection, the data of a hard link or a duplicate is checked with its origin.
        let rereads = job.selection.is_partial();
        if !rereads {
            job.rereads = Rereads::Nothing;
        }
        let mut names = (!job.source.header.has(Header::NAMES_MAY_REPEAT)).then(HashSet::new);
        let mut reread_data = HashSet::new();
        let checked = job.in_order(notify, |entries| {
            while let Some(member) = entries.advance()? {
                let name = NameHash::of(member.entry().name_bytes());
                let is_unchecked = rereads && member.row.origin.is_some() && reread_data.insert(member.data());
                if names.take_if(|names| !names.insert(name)).is_some() {
                    let reason = "a name is repeated, though the header says that none is";
                    entries.decoded.damage_log.damage(Damage { offset: HEADER_SIZE as u64, reason });
                }
                while is_unchecked && entries.chunk(u64::MAX)?.is_some() {}
            }
            Ok(())
        });
        checked.map(|((), summary)| summary)
    }
}
