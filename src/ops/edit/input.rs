//! Opens the archives that an edit reads, and locks one that it replaces.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::api::setting::SPOOL_DATA;
use crate::api::{Control, CreateOptions, Error, IoContext, Result, Summary, Usage, escaped};
use crate::format::header::Header;
use crate::frames::reader::FrameReader;
use crate::reader::indexed::IndexedArchive;
use crate::reader::records::record::Member;
use crate::storage::input::{Opened, fill};
use crate::storage::{FileStorage, Input};
use crate::sys::file::known_file::KnownFile;

const LOCK_INTERVAL: Duration = Duration::from_millis(20);
const SPOOL_STEP: usize = 1 << 20;

/// An archive that is being edited, and all its entries.
pub(super) struct OldArchive {
    pub archive: Arc<IndexedArchive>,
    pub members: Vec<Member>,
    /// Whether each of them goes into the new archive.
    pub stays: Vec<bool>,
}

impl OldArchive {
    /// Opens the input. Unless it is a regular file, it is first copied to a temporary one.
    pub fn open(input: Input, options: &CreateOptions, control: &Control) -> Result<Self> {
        let (name, opened) = input.open()?;
        let opened = match opened {
            Opened::File(file) if FileStorage::suits(&file) => Opened::File(file),
            stream => Opened::Storage(Box::new(FileStorage::new(spool(stream, &name, options, control)?, &name)?)),
        };
        Self::of(FrameReader::of_opened(opened, &name, control)?, options)
    }

    /// Opens the archive at `path`, once no other edit of it is running. Its lock lasts as long as the result.
    pub fn lock(path: &Path, options: &CreateOptions, control: &Control) -> Result<Self> {
        if !path.metadata().or_cannot("read", path)?.is_file() {
            return Err(Error::Usage(format!(
                "{}: only a regular file can be replaced; name an output",
                escaped(path)
            )));
        }
        loop {
            // NFS locks only a file that is open for writing.
            let file = File::options().read(true).write(true).open(path).or_cannot("change", path)?;
            while let Err(failure) = file.try_lock() {
                let TryLockError::WouldBlock = failure else { return Err(failure).or_cannot("lock", path) };
                control.check()?;
                thread::sleep(LOCK_INTERVAL);
            }
            // The edit that had the lock has put a new file at the path.
            let [held, current] = [KnownFile::of(&file), KnownFile::at(path)];
            if held.or_cannot("read", path)?.is(&current.or_cannot("read", path)?) {
                return Self::of(FrameReader::of_opened(Opened::File(file), path, control)?, options);
            }
        }
    }

    pub fn staying(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().zip(&self.stays).filter_map(|(member, stays)| stays.then_some(member))
    }

    /// The summary of the archive as it is.
    pub fn summary(&self) -> Summary {
        let data_size = self.members.iter().fold(0, |sum: u64, member| sum.saturating_add(member.entry().size));
        let usage = Usage { threads: 1, devices: Vec::new(), busy: Vec::new() };
        Summary { entries: self.members.len() as u64, data_size, archive_size: self.archive.source.known_size(), usage }
    }

    fn of(source: FrameReader<'static>, options: &CreateOptions) -> Result<Self> {
        let (archive, mut members) = (IndexedArchive::open(source, &options.base_paths, options.engine)?, Vec::new());
        archive.members(|member| members.push(member))?;
        // Of the entries with one path, only the last counts.
        let mut names = archive.source.header.has(Header::NAMES_MAY_REPEAT).then(HashSet::new);
        let is_last = members
            .iter()
            .rev()
            .map(|member| names.as_mut().is_none_or(|names| names.insert(member.entry().name_bytes())));
        let mut stays = Vec::from_iter(is_last);
        stays.reverse();
        Ok(Self { archive: Arc::new(archive), members, stays })
    }
}

fn spool(stream: Opened, name: &Path, options: &CreateOptions, control: &Control) -> Result<File> {
    let directory = options.temp_dir.clone().unwrap_or_else(std::env::temp_dir);
    let mut file = tempfile::tempfile_in(&directory).or_cannot(SPOOL_DATA, &directory)?;
    let (mut reader, mut bytes) = (stream.into_reader(control), vec![0; SPOOL_STEP]);
    while let size @ 1.. = fill(&mut reader, &mut bytes).or_cannot("read", name)? {
        control.check()?;
        file.write_all(&bytes[..size]).or_cannot(SPOOL_DATA, &directory)?;
    }
    file.rewind().map(|()| file).or_cannot(SPOOL_DATA, &directory)
}
