//! Compares an archive with the disk: the check before the originals are deleted.

mod disk;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use disk::Disk;

use crate::entry::{NameHash, as_path};
use crate::error::IoContext;
use crate::format::header::Header;
use crate::fs::item::Item;
use crate::fs::navigate::check_relative;
use crate::read::reading::Reading;
use crate::read::select::Selection;
use crate::{Entry, Input, Notice, ReadOptions, Result, Summary, escaped};

/// A path at which the archive and the disk disagree.
#[derive(Debug)]
#[non_exhaustive]
pub struct Difference {
    /// The stored path.
    pub path: PathBuf,
    /// How they disagree.
    pub kind: DifferenceKind,
}

/// How an archive and the disk disagree.
#[derive(Debug)]
#[non_exhaustive]
pub enum DifferenceKind {
    /// Only the archive has it.
    Missing,
    /// Only the disk has it, in a directory that the archive has.
    NotArchived,
    /// Both have it, but not alike.
    #[non_exhaustive]
    Differs {
        /// Some of `type`, `content`, `target`, `hard link`, `mode`, `owner`, `time` and `attributes`. Later releases
        /// may compare more.
        parts: Vec<&'static str>,
    },
    /// It cannot be read from the disk.
    #[non_exhaustive]
    Unreadable {
        /// The system's reason.
        source: io::Error,
    },
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", escaped(&self.path))?;
        match &self.kind {
            DifferenceKind::Missing => out.write_str("missing from the disk"),
            DifferenceKind::NotArchived => out.write_str("not in the archive"),
            DifferenceKind::Differs { parts } => write!(out, "differs in {}", parts.join(", ")),
            DifferenceKind::Unreadable { source } => write!(out, "cannot compare: {source}"),
        }
    }
}

/// Passes to `differs` each entry that is not the same under `directory`, and then each file there that
/// an archived directory lacks. The times of directories are not compared.
///
/// What `options` excludes is passed over on both sides.
pub fn compare(
    input: Input,
    directory: &Path,
    options: &ReadOptions,
    notify: &mut dyn FnMut(Notice),
    differs: &mut dyn FnMut(Difference),
) -> Result<Summary> {
    let reading = Reading::open(input, options, Selection::new(options)?)?;
    rustix::fs::stat(directory.join(".")).or_cannot("enter", directory)?;
    let (header, archive) = (reading.source.header, reading.source.id());
    let mut disk = Disk::new(directory, header);
    let compared = reading.in_order(notify, |entries| {
        let (mut names, mut directories) =
            (HashSet::new(), Vec::from_iter(header.has(Header::HOLDS_ITS_ROOT).then(Vec::new)));
        // Held back, since a later entry of the same name decides.
        let mut differences = BTreeMap::new();
        while let Some(entry) = entries.next_entry()? {
            let name = entry.name_bytes();
            if let Err(refusal) = check_relative(name) {
                (entries.decoded.ledger.notify)(Notice::new(entry.path(), refusal));
                continue;
            }
            if !names.insert(NameHash::of(name)) {
                differences.remove(name);
            }
            match disk.compare(entries, &entry, &names)? {
                Some(kind) if header.has(Header::NAMES_MAY_REPEAT) => drop(differences.insert(name.to_vec(), kind)),
                Some(kind) => differs(Difference { path: entry.path().into(), kind }),
                None => {}
            }
            directories.extend(entry.is_directory().then(|| name.to_vec()));
        }
        differences.into_iter().for_each(|(name, kind)| differs(Difference { path: as_path(&name).into(), kind }));
        directories.sort_unstable();
        directories.dedup();
        let mut selection = Selection::new(options)?;
        for name in directories {
            options.control.check()?;
            let is_left_out = |item: &Item| {
                item.is_socket()
                    || Some(item.status.id) == archive
                    || !selection.takes(&Entry::new(as_path(&item.name()), item.kind()))
            };
            disk.find_extra(name, &names, is_left_out, differs);
        }
        Ok(())
    });
    compared.map(|((), summary)| summary)
}
