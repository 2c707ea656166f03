//! Goes through an archive's index, and divides its entries into shares of about equal size.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

use super::cut::ENTRY_WEIGHT;
use super::share::{Share, fingerprint};
use crate::api::path::{NameHash, check_relative};
use crate::api::{Error, FileState, IoContext, Notice, ReadOptions, Result, Summary};
use crate::format::header::{HEADER_SIZE, Header};
use crate::format::require;
use crate::frames::reader::FrameReader;
use crate::ops::verify::REPEATED_NAME;
use crate::reader::catalog::index::Index;
use crate::reader::content::span::stored_parts;
use crate::reader::held_text::HeldText;
use crate::reader::records::Records;
use crate::reader::records::record::{Member, Record};
use crate::reader::select::Selection;
use crate::storage::Input;

/// Windows start at multiples of this, so that two machines never write to one page of a file.
const WINDOW_ALIGNMENT: u64 = 64 << 10;
/// A large archive gets more shares than were asked for, since workers may join later.
const USUAL_MAX_SHARE: u64 = 4 << 30;
const MAX_ADDED_SHARES: u64 = 2048;

pub(super) struct IndexSurvey<'a> {
    pub source: Arc<FrameReader<'a>>,
    pub fingerprint: blake3::Hash,
    pub selection: Selection,
    pub summary: Summary,
    /// The entries whose paths later ones have taken.
    pub superseded: BTreeSet<u64>,
    index: Index,
    memory: Option<u64>,
    /// The entries that hard links or duplicates refer to.
    origins: HashSet<u64>,
    weight: u64,
}

/// What becomes of a selected entry.
pub(super) enum Handling {
    PassOver,
    Whole,
    /// Several workers take a window each.
    InWindows,
}

impl<'a> IndexSurvey<'a> {
    /// Shows each selected entry to `inspect`. Any damage to the index is an error.
    pub fn of(
        input: Input<'a>,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
        mut inspect: impl FnMut(&Member) -> Result<()>,
    ) -> Result<Self> {
        let (mut selection, source) = (Selection::new(options)?, Arc::new(FrameReader::open(input, options)?));
        if source.is_stream() {
            return Err(rustix::io::Errno::SPIPE).or_cannot("seek", &source.name);
        }
        let (index, memory) = (Index::open(&source)?, options.engine.memory);
        selection.find_literal_matches(&source, &index)?;
        let (mut names, mut superseded, mut origins) = (HashMap::new(), BTreeSet::new(), HashSet::new());
        let (mut summary, mut weight) = (Summary::of_copy(0, 0, source.known_size()), 0u64);
        for_each_member(&source, &index, memory, |member| {
            superseded.extend(names.insert(NameHash::of(member.entry().name_bytes()), member.number));
            origins.extend(member.row.origin.map(|origin| origin.number()));
            if !selection.takes(member.entry()) {
                return Ok(());
            }
            (summary.entries, summary.data_size) =
                (summary.entries + 1, summary.data_size.saturating_add(member.entry().size));
            weight = weight.saturating_add(weight_of(&index, member));
            inspect(member)
        })?;
        let is_allowed = superseded.is_empty() || source.header.has(Header::NAMES_MAY_REPEAT);
        source.check(HEADER_SIZE as u64, require(is_allowed, REPEATED_NAME))?;
        selection.unmatched().for_each(notify);
        Ok(Self {
            fingerprint: fingerprint(&source)?,
            source,
            selection,
            summary,
            superseded,
            index,
            memory,
            origins,
            weight,
        })
    }

    /// Returns about `count` shares, each with the size of its data. `decide` gets each selected entry, and whether it
    /// could be cut into windows.
    pub fn divide(
        &self,
        count: NonZeroUsize,
        mut decide: impl FnMut(&Member, bool) -> Handling,
    ) -> Result<Vec<(Share, u64)>> {
        let block_size = self.source.header.block_size as u64;
        let least_count = (self.weight / USUAL_MAX_SHARE).min(MAX_ADDED_SHARES);
        let share_weight = self.weight.div_ceil((count.get() as u64).max(least_count)).max(block_size);
        let (mut selection, mut windows) = (self.selection.clone(), Vec::new());
        let mut runs = vec![EntryRun::default()];
        for_each_member(&self.source, &self.index, self.memory, |member| {
            if !selection.takes(member.entry()) {
                return Ok(());
            }
            let (entry, weight) = (member.entry(), weight_of(&self.index, member));
            let is_lone = member.row.origin.is_none()
                && !self.origins.contains(&member.number)
                && !self.superseded.contains(&member.number);
            let can_be_cut = weight / 2 > share_weight
                && is_lone
                && entry.state == FileState::Whole
                && check_relative(entry.name_bytes()).is_ok();
            if runs.last().is_some_and(|last| last.weight >= share_weight) && member.file_number() == member.number {
                runs.push(EntryRun { first: member.number, ..EntryRun::default() });
            }
            let place = runs.partition_point(|run| run.first <= member.file_number()) - 1;
            let run = &mut runs[place];
            match decide(member, can_be_cut) {
                Handling::Whole => {
                    (run.weight, run.size) = (run.weight.saturating_add(weight), run.size.saturating_add(entry.size))
                }
                Handling::PassOver => run.passed_over.push(member.number),
                Handling::InWindows => {
                    run.passed_over.push(member.number);
                    let step = entry
                        .size
                        .div_ceil(weight / share_weight)
                        .next_multiple_of(block_size.next_multiple_of(WINDOW_ALIGNMENT));
                    let window = |range: Range<u64>| {
                        (
                            Share::Window { path: entry.name_bytes().into(), range: range.clone() },
                            range.end - range.start,
                        )
                    };
                    let ranges =
                        (0..entry.size).step_by(step as usize).map(|start| start..entry.size.min(start + step));
                    windows.extend(ranges.map(window));
                }
            }
            Ok(())
        })?;
        let ends = Vec::from_iter(runs.iter().skip(1).map(|next| next.first).chain([u64::MAX]));
        let share = |(run, end): (EntryRun, u64)| {
            (Share::Entries { numbers: run.first..end, passed_over: run.passed_over }, run.size)
        };
        Ok(runs.into_iter().zip(ends).filter(|(run, _)| run.weight > 0).map(share).chain(windows).collect())
    }
}

/// Consecutive entries, and the further names of their files.
#[derive(Default)]
struct EntryRun {
    first: u64,
    weight: u64,
    size: u64,
    passed_over: Vec<u64>,
}

fn weight_of(index: &Index, member: &Member) -> u64 {
    let parts = stored_parts(&index.blocks, member.data()).filter(|_| member.entry().hard_link().is_none());
    ENTRY_WEIGHT + parts.map(|(_, part)| part.end - part.start).sum::<u64>()
}

fn for_each_member(
    source: &FrameReader,
    index: &Index,
    memory: Option<u64>,
    mut visit: impl FnMut(&Member) -> Result<()>,
) -> Result<()> {
    let mut records = Records::new(source, &HeldText::within(memory), Some(index.clone()));
    while let Some(mut record) = records.next()? {
        if let Record::Damage(damage) = record {
            return Err(Error::Damaged { path: source.name.clone(), damage });
        }
        record.closed().iter().try_for_each(&mut visit)?;
    }
    Ok(())
}
