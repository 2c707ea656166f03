//! Writes a set of volumes, which get their names only when all are whole.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Write};
use std::mem;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;

use super::read::VolumeSet;
use super::{volume_numbers, volume_path};
use crate::api::{Control, Error, IoContext, Result, VolumeSize, escaped};
use crate::storage::new_file::{Edited, FilePolicy, begin_file, naming_error, parent_and_leaf, sync_directory};
use crate::storage::output_files::{Exclusions, OldContent, OutputFile};
use crate::storage::parallel_write::SequentialWriter;
use crate::storage::regular_file::spare_descriptors;
use crate::storage::sink::{SharedBytes, Sink};
use crate::sys::file::known_file::KnownFile;
use crate::sys::file::status::Status;
use crate::sys::file::temporary::{self, HiddenName, Temporary};

/// A sink that cuts an archive into temporary files, and names them on commit. Dropping it before that removes them.
pub(in crate::storage) struct NewVolumes {
    /// The archive's path, without a number.
    name: PathBuf,
    parent: Arc<OwnedFd>,
    policy: FilePolicy,
    /// The status of the first file that is to be replaced.
    old: Option<Status>,
    /// The files that go when the new volumes get their names.
    doomed: BTreeSet<PathBuf>,
    volume_size: u64,
    /// The whole volumes, in order. The later ones stay open and need no name, so not even SIGKILL leaves them behind.
    closed: Vec<HiddenName>,
    open: VecDeque<Temporary>,
    current: (Temporary, SequentialWriter),
    /// How much more the current volume takes.
    room: u64,
    /// The threads and the memory that each volume's writer may use.
    allowance: (usize, usize),
    control: Control,
}

impl NewVolumes {
    pub fn create(name: &Path, size: VolumeSize, policy: FilePolicy, control: &Control) -> Result<(Self, Exclusions)> {
        let (parent, _) = parent_and_leaf(name).or_cannot("write", name)?;
        let (doomed, outputs) = old_files(name, policy)?;
        let old = outputs.first().map(|old| old.file.status).filter(|_| policy.overwrite);
        let mut volumes = Self {
            name: name.into(),
            current: begin_file(&parent, policy, old.as_ref(), control).or_cannot("write", name)?,
            parent,
            policy,
            old,
            doomed,
            volume_size: size.get(),
            closed: Vec::new(),
            open: VecDeque::new(),
            room: size.get(),
            allowance: (0, 0),
            control: control.clone(),
        };
        // A file under the archive's own name is in the way too, since readers would take that one.
        volumes.claim(name.into())?;
        volumes.claim(volume_path(name, 1))?;
        Ok((volumes, Exclusions { control: control.clone(), outputs: outputs.into() }))
    }

    fn count(&self) -> u64 {
        (self.closed.len() + self.open.len() + 1) as u64
    }

    fn end_volume(&mut self, sync: bool) -> io::Result<()> {
        self.current.1.commit(sync)?;
        // Without a sync, a crash soon after the renaming could lose both the old set and the new one.
        Ok(self.current.0.flush(sync || !self.doomed.is_empty())?)
    }

    /// Begins the next volume if the current one is full.
    fn make_room(&mut self) -> io::Result<()> {
        if self.room > 0 {
            return Ok(());
        }
        self.end_volume(self.policy.sync)?;
        self.claim(volume_path(&self.name, self.count() + 1))?;
        let next = begin_file(&self.parent, self.policy, self.old.as_ref(), &self.control)?;
        self.open.push_back(mem::replace(&mut self.current, next).0);
        self.current.1.prepare(self.allowance.0, self.allowance.1);
        self.room = self.volume_size;
        self.close_all_but(spare_descriptors() as usize)
    }

    fn close_all_but(&mut self, count: usize) -> io::Result<()> {
        while self.open.len() > count
            && let Some(volume) = self.open.pop_front()
        {
            self.closed.push(volume.into_hidden_name().map_err(|errno| naming_error(errno, &self.name))?);
        }
        Ok(())
    }

    /// Fails unless the new volumes may take the place of whatever is at `path`.
    fn claim(&mut self, path: PathBuf) -> Result<()> {
        match path.metadata() {
            _ if path.symlink_metadata().is_err() || self.doomed.contains(&path) => Ok(()),
            Ok(old) if old.is_dir() => Err(Errno::ISDIR).or_cannot("write", &path),
            Ok(old) if !old.is_file() => {
                Err(Error::Usage(format!("{}: only a file can be cut into volumes", escaped(&path))))
            }
            _ if !self.policy.overwrite || self.policy.edited.is_some() => Err(Error::Exists(path)),
            _ => Ok(_ = self.doomed.insert(path)),
        }
    }

    /// Moves the old files aside and the new ones in, the first volume last. A failure undoes all of that.
    fn give_names(&self) -> io::Result<()> {
        let parent = self.parent.as_fd();
        let _hold = self.control.temporaries().hold().map_err(|errno| naming_error(errno, &self.name))?;
        let old = Vec::from_iter(self.doomed.iter().filter(|path| path.symlink_metadata().is_ok()));
        let last = volume_path(&self.name, self.count());
        let mut renamed = Vec::new();
        let mut rename = |from: Vec<u8>, to: Vec<u8>| {
            temporary::rename_to_new(parent, &from, &to).map(|()| renamed.push((from, to)))
        };
        let mut steps = || {
            for path in &old {
                rename(leaf_of(path), temporary::random_name().into()).map_err(|errno| naming_error(errno, path))?;
            }
            self.current.0.take_name(&leaf_of(&last)).map_err(|errno| naming_error(errno, &last))?;
            for (number, hidden) in self.closed.iter().enumerate().rev() {
                let path = volume_path(&self.name, number as u64 + 1);
                rename(hidden.name.clone().into(), leaf_of(&path))
                    .inspect_err(|_| temporary::remove(parent, &leaf_of(&last)))
                    .map_err(|errno| naming_error(errno, &path))?;
            }
            Ok(())
        };
        let outcome = steps();
        match outcome {
            Ok(()) => renamed[..old.len()].iter().for_each(|(_, aside)| temporary::remove(parent, aside)),
            // The first failure is the one to report.
            Err(_) => renamed.iter().rev().for_each(|(from, to)| _ = temporary::rename_to_new(parent, to, from)),
        }
        outcome
    }
}

fn leaf_of(path: &Path) -> Vec<u8> {
    path.file_name().unwrap_or_default().as_bytes().into()
}

/// Returns the files of the archive that the new one replaces, and all the files that it may come to replace.
fn old_files(name: &Path, policy: FilePolicy) -> Result<(BTreeSet<PathBuf>, Vec<OutputFile>)> {
    // An edit has read either the file or the volumes, and replaces nothing else.
    let has_read_file = policy.edited == Some(Edited::File);
    let set = VolumeSet::named(name)?.filter(|set| set.is_archive() && policy.overwrite && !has_read_file);
    let doomed = BTreeSet::from_iter(set.iter().flat_map(VolumeSet::paths).chain(has_read_file.then(|| name.into())));
    let numbered = volume_numbers(name).into_iter().map(|number| volume_path(name, number));
    let describe = |path: PathBuf| {
        let mut output = OutputFile::new(KnownFile::at(&path).or_cannot("write", &path)?, &path, true);
        if doomed.contains(&path) {
            output.content = OldContent::Archive;
        }
        Ok(output)
    };
    let outputs = [name.into()].into_iter().chain(numbered).filter(|path: &PathBuf| path.exists()).map(describe);
    outputs.collect::<Result<_>>().map(|outputs| (doomed, outputs))
}

impl Write for NewVolumes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        self.make_room()?;
        let size = self.current.1.write(&bytes[..self.room.min(bytes.len() as u64) as usize])?;
        self.room -= size as u64;
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.current.1.flush()
    }
}

impl Sink for NewVolumes {
    fn prepare(&mut self, threads: usize, memory: usize) {
        self.allowance = (threads, memory);
        self.current.1.prepare(threads, memory);
    }

    fn write_shared(&mut self, bytes: SharedBytes) -> io::Result<()> {
        self.write_pending((*bytes).as_ref().len(), bytes)
    }

    fn write_pending(&mut self, size: usize, bytes: SharedBytes) -> io::Result<()> {
        let Some(room) = self.room.checked_sub(size as u64) else {
            return self.write_all((*bytes).as_ref());
        };
        self.room = room;
        self.current.1.write_pending(size, bytes)
    }

    fn commit(&mut self, sync: bool) -> io::Result<()> {
        self.end_volume(sync)?;
        self.close_all_but(0)?;
        self.control.check()?;
        self.give_names()?;
        Ok(if sync { sync_directory(self.parent.as_fd(), &self.current.0.file) } else { Ok(()) }?)
    }
}
