//! Looks for the bases of an archive, by their recorded names and at the places that a caller gives.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::api::{Base, Control, Error, Identity, IoContext, ReadOptions, Result, escaped};
use crate::frames::reader::FrameReader;
use crate::storage::address::Address;
use crate::storage::input::Opened;
use crate::storage::object::{is_denied, is_missing};
use crate::storage::volumes::read::VolumeSet;
use crate::storage::volumes::volume_path;
use crate::sys::threads::{CALLS_AT_ONCE, side_by_side};

type OpenBase = (Identity, FrameReader<'static>);
type FoundBases = HashMap<Identity, FrameReader<'static>>;

pub(super) struct BaseSearch<'a> {
    source: &'a FrameReader<'a>,
    wanted: HashSet<Identity>,
    found: FoundBases,
    /// What each candidate that was tried has turned out to be, by its real path or its URL.
    tried: HashMap<PathBuf, Option<String>>,
}

impl<'a> BaseSearch<'a> {
    /// Returns the bases that were found, and for each of the others what was met in its place, if anything.
    pub fn run(
        source: &'a FrameReader,
        listed: &[Base],
        options: &ReadOptions,
    ) -> Result<(FoundBases, HashMap<Identity, String>)> {
        let wanted = listed.iter().map(|base| base.identity).collect();
        let mut search = Self { source, wanted, found: HashMap::new(), tried: HashMap::new() };
        let (directories, stranger) = search.try_given(options)?;
        let mut impostors = HashMap::new();
        for batch in listed.chunks(CALLS_AT_ONCE) {
            let likeliest = directories.first().filter(|directory| directory.is_remote());
            let missing = batch.iter().filter(|base| !search.found.contains_key(&base.identity));
            let likeliest = Vec::from_iter(missing.filter_map(|base| Some(likeliest?.join(&base.name))));
            for (address, opened) in likeliest.iter().zip(side_by_side(&likeliest, |at| open_base(at, &source.control)))
            {
                search.try_at(address, || opened)?;
            }
            for base in batch {
                let impostor = search.try_names(base, &directories)?;
                impostors.extend(stranger.clone().or(impostor).map(|impostor| (base.identity, impostor)));
            }
        }
        Ok((search.found, impostors))
    }

    /// Tries the archives among the `base_paths`. Returns all the directories to look in, and what the first archive is
    /// that is no base.
    fn try_given(&mut self, options: &ReadOptions) -> Result<(Vec<Address>, Option<String>)> {
        let source = self.source;
        let as_named = source.places.objects.is_empty().then(|| Address::File(source.name.clone()));
        let mut directories = Vec::from_iter(source.real_address().iter().chain(&as_named).filter_map(Address::parent));
        let mut stranger = None;
        for path in &options.base_paths {
            let address = Address::of(path, &options.remote)?;
            let is_directory = match &address {
                Address::File(_) => !VolumeSet::may_exist(path) && fs::metadata(path).or_cannot("read", path)?.is_dir(),
                Address::Object(object) => object.url.is_directory(),
            };
            if !is_directory {
                directories.extend(address.parent());
                stranger = stranger.or(self.try_at(&address, || open_base(&address, &source.control))?);
            }
            // A store has no directories, so a URL that names no object may be the start of many.
            if is_directory || address.is_remote() {
                directories.push(address);
            }
        }
        let mut seen = HashSet::new();
        directories.retain(|directory| seen.insert(directory.name()));
        Ok((directories, stranger))
    }

    fn try_names(&mut self, base: &Base, directories: &[Address]) -> Result<Option<String>> {
        // A file may have taken the name of a set of volumes.
        let first_volume = volume_path(&base.name, 1);
        let names = [Some(&*base.name), base.name.file_name().map(Path::new), Some(&first_volume)];
        let mut candidates = directories.iter().flat_map(|at| names.into_iter().flatten().map(|name| at.join(name)));
        let (mut impostor, control) = (None, &self.source.control);
        while !self.found.contains_key(&base.identity)
            && let Some(address) = candidates.find(Address::may_exist)
        {
            impostor = impostor.or(self.try_at(&address, || open_base(&address, control))?);
        }
        Ok(impostor)
    }

    /// Keeps what `open` gives if it is a wanted archive. Otherwise it returns what that is.
    fn try_at(&mut self, address: &Address, open: impl FnOnce() -> Result<OpenBase>) -> Result<Option<String>> {
        let (source, name) = (self.source, address.name());
        let key = if address.is_remote() { Some(name.clone()) } else { name.canonicalize().ok() };
        if let Some(known) = key.as_ref().and_then(|key| self.tried.get(key)) {
            return Ok(known.clone());
        }
        let opened = open();
        source.control.check()?;
        let impostor = match opened {
            // Anyone can write a plain archive that claims an identity.
            Ok((_, base)) if source.header.is_encrypted() && !base.header.is_encrypted() => {
                Some(format!("{} is not encrypted", escaped(&name)))
            }
            Ok((identity, _)) if self.found.contains_key(&identity) => None,
            Ok((identity, base)) if self.wanted.contains(&identity) => {
                let unlocked = base.unlocked(&source.keys).map(|base| self.found.insert(identity, base));
                unlocked.err().map(|error| error.to_string())
            }
            Ok((identity, _)) => Some(format!("{} has the identity {identity}", escaped(&name))),
            Err(error) if address.is_remote() && is_missing(&error) => None,
            // A server that is down would otherwise be waited for again for each name.
            Err(error @ Error::Io { action: "read", .. }) if address.is_remote() && !is_denied(&error) => {
                return Err(error);
            }
            Err(error) => Some(error.to_string()),
        };
        self.tried.extend(key.map(|key| (key, impostor.clone())));
        Ok(impostor)
    }
}

/// Opens an archive that is to serve as a base. Its name may come from another archive, so it must be in regular files
/// or in objects. It is not unlocked yet.
pub(crate) fn open_base(address: &Address, control: &Control) -> Result<OpenBase> {
    let mut base = FrameReader::locked(Opened::regular(address, control)?, &address.name(), control)?;
    base.identify().map(|identity| (identity, base))
}
