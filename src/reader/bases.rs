//! Finds the bases of an archive, and knows each by its identity alone.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::api::{Base, Control, Damage, Error, Identity, IoContext, Notice, Result, catch_damage, escaped};
use crate::format::Flaw;
use crate::frames::reader::FrameReader;
use crate::storage::input::Opened;
use crate::storage::volumes::read::VolumeSet;
use crate::storage::volumes::volume_path;
use crate::sys::file::known_file::KnownFile;

const NOT_LISTED: Flaw = Flaw("a block refers to a base that is not listed");

/// The bases that an archive lists, and those of them that were found.
pub(crate) struct Bases {
    listed: Result<Vec<Base>, Damage>,
    found: HashMap<Identity, FrameReader<'static>>,
    /// For a base that is missing, what was met in its place.
    impostors: HashMap<Identity, String>,
    /// What each file that was tried has turned out to be, by its real path.
    tried: HashMap<PathBuf, Option<String>>,
}

impl Bases {
    /// Looks for the bases at the `given` paths, which are archives or directories, and beside `source`. One that is
    /// missing is an error only once it is asked for.
    pub fn find(source: &FrameReader, given: &[PathBuf]) -> Result<Self> {
        let mut bases = Self {
            listed: catch_damage(source.base_list())?,
            found: HashMap::new(),
            impostors: HashMap::new(),
            tried: HashMap::new(),
        };
        let listed = bases.listed().to_vec();
        if listed.is_empty() {
            return Ok(bases);
        }
        let wanted: HashSet<Identity> = listed.iter().map(|base| base.identity).collect();
        let real_path = source.real_path();
        let mut directories =
            Vec::from_iter(real_path.as_deref().into_iter().chain([&*source.name]).filter_map(Path::parent));
        let mut stranger = None;
        for path in given {
            if !VolumeSet::may_exist(path) && fs::metadata(path).or_cannot("read", path)?.is_dir() {
                directories.push(path);
                continue;
            }
            directories.extend(path.parent());
            stranger = stranger.or(bases.try_file(path, &wanted, source)?);
        }
        let mut seen = HashSet::new();
        directories.retain(|directory| seen.insert(*directory));

        for base in listed {
            // A file may have taken the name of a set of volumes.
            let first_volume = volume_path(&base.name, 1);
            let names = [Some(&*base.name), base.name.file_name().map(Path::new), Some(&first_volume)];
            let mut paths = directories.iter().flat_map(|at| names.into_iter().flatten().map(|name| at.join(name)));
            let mut impostor = stranger.clone();
            while !bases.found.contains_key(&base.identity)
                && let Some(path) = paths.find(|path| path.symlink_metadata().is_ok() || VolumeSet::may_exist(path))
            {
                impostor = impostor.or(bases.try_file(&path, &wanted, source)?);
            }
            bases.impostors.extend(impostor.map(|impostor| (base.identity, impostor)));
        }
        Ok(bases)
    }

    /// Keeps the file if it is a wanted archive. Otherwise it returns what the file is.
    fn try_file(&mut self, path: &Path, wanted: &HashSet<Identity>, source: &FrameReader) -> Result<Option<String>> {
        let real_path = path.canonicalize().ok();
        if let Some(known) = real_path.as_ref().and_then(|path| self.tried.get(path)) {
            return Ok(known.clone());
        }
        let opened = open_base(path, &source.control);
        source.control.check()?;
        let impostor = match opened {
            // Anyone can write a plain archive that claims an identity.
            Ok((_, base)) if source.header.is_encrypted() && !base.header.is_encrypted() => {
                Some(format!("{} is not encrypted", escaped(path)))
            }
            Ok((identity, _)) if self.found.contains_key(&identity) => None,
            Ok((identity, base)) if wanted.contains(&identity) => {
                let unlocked = base.unlocked(&source.keys).map(|base| self.found.insert(identity, base));
                unlocked.err().map(|error| error.to_string())
            }
            Ok((identity, _)) => Some(format!("{} has the identity {identity}", escaped(path))),
            Err(error) => Some(error.to_string()),
        };
        self.tried.extend(real_path.map(|path| (path, impostor.clone())));
        Ok(impostor)
    }

    pub fn listed(&self) -> &[Base] {
        self.listed.as_deref().unwrap_or_default()
    }

    /// The numbers of the listed bases.
    pub fn numbers(&self) -> std::ops::RangeInclusive<u32> {
        1..=self.listed().len() as u32
    }

    pub fn are_all_found(&self) -> bool {
        self.found.len() == self.listed().len()
    }

    pub fn found(&self) -> impl Iterator<Item = &FrameReader<'static>> {
        self.found.values()
    }

    /// The files of the bases that were found, which no job may replace or remove.
    pub fn files(&self) -> impl Iterator<Item = &KnownFile> {
        self.found().flat_map(|base| &base.files)
    }

    /// What reading has shown to be wrong with the bases' media.
    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        let in_order = self.listed().iter().filter_map(|base| self.found.get(&base.identity));
        in_order.flat_map(FrameReader::notices).filter(Notice::is_warning)
    }

    /// The entry of the list for a base's number, which the block at `offset` in `source` has used.
    pub fn entry(&self, source: &FrameReader, number: u32, offset: u64) -> Result<&Base> {
        let listed = self.listed.as_ref().map_err(|&damage| Error::Damaged { path: source.name.clone(), damage })?;
        source.check(offset, listed.get(number as usize - 1).ok_or(NOT_LISTED))
    }

    /// Like `entry`, but gives the base itself.
    pub fn get(&self, source: &FrameReader, number: u32, offset: u64) -> Result<&FrameReader<'static>> {
        let base = self.entry(source, number, offset)?;
        self.found.get(&base.identity).ok_or_else(|| Error::MissingBase {
            path: source.name.clone(),
            base: base.clone(),
            found: self.impostors.get(&base.identity).cloned(),
        })
    }
}

/// Opens an archive that is to serve as a base. Its name may come from another archive, so it must be in regular files.
/// It is not unlocked yet.
pub(crate) fn open_base(path: &Path, control: &Control) -> Result<(Identity, FrameReader<'static>)> {
    let mut base = FrameReader::locked(Opened::regular(path)?, path, control)?;
    base.identify().map(|identity| (identity, base))
}
