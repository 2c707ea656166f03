//! Opens the archive that a new one builds on, and gives its data as runs of the new one.

mod inherit;
pub(crate) mod names;
mod seed;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::block_names::BlockNames;
use super::sharing::partners::MIN_PAIRED_SIZE;
use crate::api::{
    Base, Control, CreateOptions, Damage, Error, FileState, Notice, NoticeKind, Result, Timestamp, catch_damage,
    escaped,
};
use crate::format::bases::MAX_BASES;
use crate::format::header::HEADER_SIZE;
use crate::format::recipe::Recipe;
use crate::format::run::Run;
use crate::frames::encryption::inherit::check_base;
use crate::frames::reader::FrameReader;
use crate::reader::base_search::open_base;
use crate::reader::indexed::IndexedArchive;
use crate::reader::records::record::Member;
use crate::storage::Sink;
use crate::storage::address::Address;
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
    fn of(member: &Member) -> Option<Self> {
        let entry = Some(member.entry()).filter(|entry| entry.size > 0 && entry.state == FileState::Whole)?;
        Some(Self { name: entry.name_bytes().into(), modified: entry.modified, data: member.data() })
    }

    /// The member as a file that is large enough to be a partner.
    pub fn partner_of(member: &Member) -> Option<Self> {
        (member.entry().size >= MIN_PAIRED_SIZE).then(|| Self::of(member))?
    }

    pub fn size(&self) -> u64 {
        self.data.end - self.data.start
    }
}

/// An archive whose blocks new ones may refer to: a base, or the archive that files are being added to.
pub(crate) struct BaseArchive {
    archive: Arc<IndexedArchive>,
    /// The files in order, including any that a later entry has replaced.
    pub files: Vec<BaseFile>,
    names: BlockNames,
    /// The first damage that reading has met.
    damage: OnceLock<(PathBuf, Damage)>,
}

impl BaseArchive {
    pub fn new(archive: Arc<IndexedArchive>, files: Vec<BaseFile>, names: BlockNames) -> Self {
        Self { archive, files, names, damage: OnceLock::new() }
    }

    /// Also returns the new archive's bases, the oldest first and this one last.
    ///
    /// Fails if `target` would replace one of the new archive's bases, or if one is missing.
    pub fn open(
        path: &Path,
        target: &Target<impl Sink>,
        options: &CreateOptions,
        control: &Control,
    ) -> Result<(Self, Vec<Base>)> {
        let (identity, source) = open_base(&Address::of(path, &options.remote)?, control)?;
        let reading = options.for_reading();
        check_base(options.encryption.as_ref(), &source)?;
        let archive = IndexedArchive::open(source.unlocked(&reading.keys)?, &reading)?;
        let IndexedArchive { source, blocks, .. } = &archive;

        let (mut listed, mut numbers) = (Vec::new(), HashMap::new());
        for number in bases_to_keep(&archive, target)?.into_iter().chain([0]) {
            let (identity, base) = match number {
                0 => (identity, source),
                _ => (blocks.bases.entry(source, number, 0)?.identity, blocks.bases.get(source, number, 0)?),
            };
            target.refuse_inputs(&base.places)?;
            listed.push(names::listed_as(identity, &names::real_address(base), target.directory.as_ref())?);
            numbers.insert(number, listed.len() as u32);
        }
        if listed.len() > MAX_BASES {
            let path = escaped(&source.name);
            return Err(Error::Usage(format!("{path}: an archive has at most {MAX_BASES} bases; make a full one")));
        }

        let mut files = Vec::new();
        archive.members(|member| files.extend(BaseFile::of(&member)))?;
        Ok((Self::new(Arc::new(archive), files, BlockNames { archives: numbers, ..BlockNames::default() }), listed))
    }

    pub fn source(&self) -> &FrameReader<'static> {
        &self.archive.source
    }

    /// Turns runs of the base into runs of the new archive, if that has all their blocks.
    fn adopt(&self, runs: &Recipe, is_checked: bool) -> Option<Recipe> {
        runs.runs().iter().map(|run| Some(Run { is_checked, ..self.names.rename(run)? })).collect()
    }

    /// Fills `out` from a data offset, and returns the runs that give those bytes, unless they are lost to damage.
    pub fn read(&self, start: u64, out: &mut [u8]) -> Result<Option<Recipe>> {
        let Some(runs) = self.unless_damaged(self.archive.runs(start..start + out.len() as u64))? else {
            return Ok(None);
        };
        let Some(adopted) = self.adopt(&runs, true) else { return Ok(None) };
        Ok(self.unless_damaged(self.archive.read(&runs, out))?.map(|()| adopted))
    }

    /// What a base cannot give is only stored again.
    fn unless_damaged<T>(&self, result: Result<T>) -> Result<Option<T>> {
        if let Err(Error::MissingBase { .. }) = result {
            return Ok(None);
        }
        let Err(Error::Damaged { path, damage }) = result else { return result.map(Some) };
        self.damage.get_or_init(|| (path, damage));
        Ok(None)
    }

    /// Notices of the first damage that has been met in any base, and of what else is wrong with them.
    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        let damage = self.damage.get().map(|(path, damage)| Notice::new(path, NoticeKind::Damaged(*damage)));
        let own = self.source().notices().into_iter().filter(Notice::is_warning);
        own.chain(self.archive.blocks.bases.notices()).chain(damage)
    }
}

/// The numbers of those of the archive's bases that it uses, and of the latest others that will still be there.
fn bases_to_keep(
    IndexedArchive { source, index, blocks, .. }: &IndexedArchive,
    target: &Target<impl Sink>,
) -> Result<BTreeSet<u32>> {
    let mut kept = BTreeSet::new();
    for &place in index.blocks.iter().filter(|_| source.header.shares_data()) {
        source.control.check()?;
        // A file that needs a damaged recipe is read and stored again.
        let Ok(recipe) = catch_damage(blocks.recipe(source, place))? else { continue };
        kept.extend(recipe.blocks().map(|block| block.archive).filter(|&number| number > 0));
    }
    let is_spare = |number: &u32| {
        !kept.contains(number)
            && blocks
                .bases
                .get(source, *number, HEADER_SIZE as u64)
                .is_ok_and(|base| target.refuse_inputs(&base.places).is_ok())
    };
    let spare = Vec::from_iter(blocks.bases.numbers().rev().filter(is_spare).take(MAX_UNUSED_BASES));
    kept.extend(spare);
    Ok(kept)
}
