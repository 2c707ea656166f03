//! Opens the archive that a new one builds on, and gives its data as runs of the new one.

mod inherit;
pub(crate) mod names;
mod seed;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::api::{
    Base, Control, CreateOptions, Damage, Error, FileState, Notice, NoticeKind, Result, Timestamp, catch_damage,
    escaped,
};
use crate::format::bases::MAX_BASES;
use crate::format::header::{HEADER_SIZE, Header};
use crate::format::recipe::Recipe;
use crate::format::run::{BlockId, Run};
use crate::frames::reader::{FrameReader, OVERWRITTEN};
use crate::reader::bases::open_base;
use crate::reader::indexed::IndexedArchive;
use crate::storage::Sink;
use crate::storage::output::Target;

/// This many of the base's own bases stay listed although it takes nothing from them, since a file may come back.
const MAX_UNUSED_BASES: usize = 8;

/// A whole file of the base, with content.
pub(crate) struct BaseFile {
    pub name: Box<[u8]>,
    pub modified: Timestamp,
    pub data: Range<u64>,
}

impl BaseFile {
    pub fn size(&self) -> u64 {
        self.data.end - self.data.start
    }
}

pub(crate) struct BaseArchive {
    archive: IndexedArchive,
    /// The files in order, including any that a later entry has replaced.
    pub files: Vec<BaseFile>,
    /// The new archive's bases, the oldest first. The last is this one.
    pub listed: Vec<Base>,
    /// The number of each of those in the new archive, by its number in this one, where this one is 0.
    numbers: HashMap<u32, u32>,
    /// The first damage that reading has met.
    damage: OnceLock<(PathBuf, Damage)>,
}

impl BaseArchive {
    /// Fails if `target` would replace one of the new archive's bases, or if one is missing.
    pub fn open(path: &Path, target: &Target<impl Sink>, options: &CreateOptions, control: &Control) -> Result<Self> {
        let (identity, source) = open_base(path, true, control)?;
        let archive = IndexedArchive::open(source, &options.base_paths, options.engine)?;
        let IndexedArchive { source, blocks, .. } = &archive;
        source.known_file.iter().chain(blocks.bases.files()).try_for_each(|file| target.refuse_input(Some(file)))?;

        let (mut listed, mut numbers) = (Vec::new(), HashMap::new());
        for number in bases_to_keep(&archive)?.into_iter().chain([0]) {
            let (identity, base) = match number {
                0 => (identity, source),
                _ => (blocks.bases.entry(source, number, 0)?.identity, blocks.bases.get(source, number, 0)?),
            };
            listed.push(names::listed_as(identity, &names::real_path(base), target.directory.as_deref())?);
            numbers.insert(number, listed.len() as u32);
        }
        if listed.len() > MAX_BASES {
            let path = escaped(path);
            return Err(Error::Usage(format!("{path}: an archive has at most {MAX_BASES} bases; make a full one")));
        }

        let mut files = Vec::new();
        archive.members(|member| {
            let entry = member.entry();
            if entry.size > 0 && entry.state == FileState::Whole {
                files.push(BaseFile { name: entry.name_bytes().into(), modified: entry.modified, data: member.data() });
            }
        })?;
        Ok(Self { archive, files, listed, numbers, damage: OnceLock::new() })
    }

    pub fn source(&self) -> &FrameReader<'static> {
        &self.archive.source
    }

    pub fn header(&self) -> Header {
        self.source().header
    }

    fn rename(&self, block: BlockId) -> Option<BlockId> {
        Some(BlockId { archive: *self.numbers.get(&block.archive)?, ..block })
    }

    /// Turns runs of the base into runs of the new archive.
    fn adopt(&self, runs: &Recipe, is_checked: bool) -> Result<Recipe> {
        let adopt = |run: &Run| Some(Run { is_checked, ..run.renamed(|block| self.rename(block))? });
        let adopted = runs.runs().iter().map(adopt).collect::<Option<_>>();
        self.source().check(0, adopted.ok_or(OVERWRITTEN))
    }

    /// Fills `out` from a data offset, and returns the runs that give those bytes, unless they are lost to damage.
    pub fn read(&self, start: u64, out: &mut [u8]) -> Result<Option<Recipe>> {
        let runs = self.archive.runs(start..start + out.len() as u64);
        self.unless_damaged(runs.and_then(|runs| self.archive.read(&runs, out).and_then(|()| self.adopt(&runs, true))))
    }

    /// What is damaged in a base is only stored again.
    fn unless_damaged<T>(&self, result: Result<T>) -> Result<Option<T>> {
        let Err(Error::Damaged { path, damage }) = result else { return result.map(Some) };
        self.damage.get_or_init(|| (path, damage));
        Ok(None)
    }

    /// A notice of the first damage that has been met in any base.
    pub fn damage_notice(&self) -> Option<Notice> {
        self.damage.get().map(|(path, damage)| Notice::new(path, NoticeKind::Damaged(*damage)))
    }
}

/// The numbers of those of the archive's bases that it uses, and of the latest others that were found.
fn bases_to_keep(IndexedArchive { source, index, blocks, .. }: &IndexedArchive) -> Result<BTreeSet<u32>> {
    let mut kept = BTreeSet::new();
    for &place in index.blocks.iter().filter(|_| source.header.shares_data()) {
        source.control.check()?;
        // A file that needs a damaged recipe is read and stored again.
        let Ok(recipe) = catch_damage(blocks.recipe(source, place))? else { continue };
        kept.extend(recipe.blocks().map(|block| block.archive).filter(|&number| number > 0));
    }
    let is_spare =
        |number: &u32| !kept.contains(number) && blocks.bases.get(source, *number, HEADER_SIZE as u64).is_ok();
    let spare = Vec::from_iter(blocks.bases.numbers().rev().filter(is_spare).take(MAX_UNUSED_BASES));
    kept.extend(spare);
    Ok(kept)
}
