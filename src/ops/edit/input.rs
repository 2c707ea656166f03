//! Opens the archives that an edit reads, and locks one that it replaces.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::api::{Control, CreateOptions, Error, IoContext, Result, Summary, escaped};
use crate::format::header::Header;
use crate::frames::reader::FrameReader;
use crate::reader::indexed::IndexedArchive;
use crate::reader::records::record::Member;
use crate::storage::Input;
use crate::storage::address::Address;
use crate::storage::input::Opened;
use crate::storage::temp_file::TempSpace;
use crate::storage::volumes::read::VolumeSet;
use crate::sys::file::known_file::KnownFile;

const LOCK_INTERVAL: Duration = Duration::from_millis(20);

/// An archive that is being edited, and all its entries.
pub(super) struct OldArchive {
    pub archive: Arc<IndexedArchive>,
    pub members: Vec<Member>,
    /// Whether each of them goes into the new archive.
    pub stays: Vec<bool>,
    /// Whether the new archive is to take its place, so that its own flaws no longer matter.
    pub is_superseded: bool,
    pub lock: Option<Arc<File>>,
}

/// Opens an input, which is first copied to a temporary file unless it is in regular ones or in objects.
pub(super) fn open_locked(input: Input, options: &CreateOptions, control: &Control) -> Result<FrameReader<'static>> {
    let ((name, opened), is_secret) = (input.open_archive(&options.remote, control)?, options.encryption.is_some());
    let temp = TempSpace::new(options.temp_dir.as_deref(), is_secret);
    FrameReader::locked(opened.into_files(&name, &temp, control)?, &name, control)
}

/// Waits until no other edit has the file. Returns `None` if one has put another file in its place meanwhile.
fn lock_file(path: &Path, control: &Control) -> Result<Option<File>> {
    if !path.metadata().or_cannot("read", path)?.is_file() {
        return Err(Error::Usage(format!("{}: only a regular file can be replaced; name an output", escaped(path))));
    }
    // NFS locks only a file that is open for writing.
    let file = File::options().read(true).write(true).open(path).or_cannot("change", path)?;
    while let Err(failure) = file.try_lock() {
        let TryLockError::WouldBlock = failure else { return Err(failure).or_cannot("lock", path) };
        control.check()?;
        thread::sleep(LOCK_INTERVAL);
    }
    let held = KnownFile::of(&file).or_cannot("read", path)?;
    Ok(KnownFile::at(path).is_ok_and(|current| held.is(&current)).then_some(file))
}

impl OldArchive {
    pub fn open(input: Input, options: &CreateOptions, control: &Control) -> Result<Self> {
        Self::of(open_locked(input, options, control)?, options)
    }

    /// Opens the archive at `path`, once no other edit of it is running.
    pub fn lock(path: &Path, options: &CreateOptions, control: &Control) -> Result<Self> {
        loop {
            let first_volume = VolumeSet::find(path)?.map(|volumes| volumes.first_path());
            let Some(file) = lock_file(first_volume.as_deref().unwrap_or(path), control)? else { continue };
            let opened = match first_volume {
                Some(_) => Opened::archive_at(&Address::File(path.into()), control)?,
                None => Opened::File(file.try_clone().or_cannot("read", path)?),
            };
            let old = Self::of(FrameReader::locked(opened, path, control)?, options)?;
            return Ok(Self { is_superseded: true, lock: Some(Arc::new(file)), ..old });
        }
    }

    pub fn staying(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().zip(&self.stays).filter_map(|(member, stays)| stays.then_some(member))
    }

    /// The summary of the archive as it is.
    pub fn summary(&self) -> Summary {
        let data_size = self.members.iter().fold(0, |sum: u64, member| sum.saturating_add(member.entry().size));
        Summary::of_copy(self.members.len() as u64, data_size, self.archive.source.known_size())
    }

    fn of(source: FrameReader<'static>, options: &CreateOptions) -> Result<Self> {
        let reading = options.for_reading();
        let (archive, mut members) = (IndexedArchive::open(source.unlocked(&reading.keys)?, &reading)?, Vec::new());
        archive.members(|member| members.push(member))?;
        let names_may_repeat = archive.source.header.has(Header::NAMES_MAY_REPEAT);
        Ok(Self::with_members(archive, members, names_may_repeat))
    }

    /// Of the entries with one path, only the last stays.
    pub fn with_members(archive: IndexedArchive, members: Vec<Member>, names_may_repeat: bool) -> Self {
        let mut names = names_may_repeat.then(HashSet::new);
        let is_last = members
            .iter()
            .rev()
            .map(|member| names.as_mut().is_none_or(|names| names.insert(member.entry().name_bytes())));
        let mut stays = Vec::from_iter(is_last);
        stays.reverse();
        Self { archive: Arc::new(archive), members, stays, is_superseded: false, lock: None }
    }
}
