//! Reports damage, and works out which files it affects.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::records::record::{Member, Uncertainty};
use crate::api::{Damage, Error, FileState, Notice, NoticeKind, Result};
use crate::format::index::BlockPlace;
use crate::frames::reader::{CUT_SHORT, OVERWRITTEN};

/// The damage that one job has found, and the data that is lost to it.
pub(crate) struct DamageLog<'a> {
    archive: &'a Path,
    pub notify: &'a mut dyn FnMut(Notice),
    /// The first damage, and the archive that has it.
    first: Option<(PathBuf, Damage)>,
    /// The damaged frames that have been reported. Each may be the source of many blocks.
    frames: HashSet<(PathBuf, u64)>,
    /// The reasons that concern the whole archive, and have been reported once.
    reported: Vec<&'static str>,
    /// The ranges of data offsets that are lost. They are in order, and none touches another.
    lost: Vec<Range<u64>>,
}

impl<'a> DamageLog<'a> {
    pub fn new(archive: &'a Path, notify: &'a mut dyn FnMut(Notice)) -> Self {
        Self { archive, notify, first: None, frames: HashSet::new(), reported: Vec::new(), lost: Vec::new() }
    }

    pub fn damage(&mut self, damage: Damage) {
        if !self.reported.contains(&damage.reason) {
            // Every later frame would meet these two flaws again, so each is reported only once.
            self.reported.extend([CUT_SHORT.0, OVERWRITTEN.0].into_iter().filter(|&reason| reason == damage.reason));
            self.announce(self.archive, damage);
        }
    }

    fn announce(&mut self, archive: &Path, damage: Damage) {
        self.frames.insert((archive.into(), damage.offset));
        self.first.get_or_insert_with(|| (archive.into(), damage));
        (self.notify)(Notice::new(archive, NoticeKind::Damaged(damage)));
    }

    /// Logs `data` as lost to the damage of a block that it needs, in this archive or in a base.
    pub fn lose_to(&mut self, data: Range<u64>, archive: &Path, damage: Damage) {
        if !self.frames.contains(&(archive.into(), damage.offset)) {
            self.announce(archive, damage);
        }
        self.lose(data);
    }

    pub fn lose_block(&mut self, place: BlockPlace, damage: Damage) {
        self.damage(damage);
        self.lose(place.data());
    }

    pub fn lose(&mut self, data: Range<u64>) {
        if data.is_empty() {
            return;
        }
        let first = self.lost.partition_point(|lost| lost.end < data.start);
        let touching = first..self.lost.partition_point(|lost| lost.start <= data.end);
        let merged =
            self.lost[touching.clone()].iter().fold(data, |all, lost| all.start.min(lost.start)..all.end.max(lost.end));
        self.lost.splice(touching, [merged]);
    }

    pub fn has_lost(&self, data: &Range<u64>) -> bool {
        self.next_loss(data.start).is_some_and(|lost| lost.start < data.end)
    }

    /// The first lost range that ends after `offset`.
    pub fn next_loss(&self, offset: u64) -> Option<Range<u64>> {
        self.lost.get(self.lost.partition_point(|lost| lost.end <= offset)).cloned()
    }

    /// The lost ranges of a closed member so far, as offsets in the file. An empty range at the end means that the
    /// file's size is uncertain.
    pub fn losses(&self, member: &Member) -> Vec<Range<u64>> {
        let (data, size) = (member.data(), member.entry().size);
        if member.uncertainty == Some(Uncertainty::All) {
            return std::iter::once(0..size).collect();
        }
        let all = std::iter::successors(self.next_loss(data.start), |lost| self.next_loss(lost.end));
        let own = all.take_while(|lost| lost.start < data.end && size > 0);
        let mut losses: Vec<_> =
            own.map(|lost| lost.start.max(data.start) - data.start..lost.end.min(data.end) - data.start).collect();
        if member.uncertainty == Some(Uncertainty::End) && losses.last().is_none_or(|last| last.end < size) {
            losses.push(size..size);
        }
        losses
    }

    /// Gives a notice if a closed member's content is lost, changed or incomplete.
    pub fn report(&mut self, member: &Member) {
        let losses = self.losses(member);
        let kind = match member.entry().state {
            _ if !losses.is_empty() => NoticeKind::Lost(losses),
            FileState::Whole => return,
            FileState::Changed => NoticeKind::Changed,
            FileState::Incomplete => NoticeKind::Incomplete,
        };
        (self.notify)(Notice::new(member.entry().path(), kind));
    }

    /// Fails if there was any damage.
    pub fn verdict(&self) -> Result<()> {
        self.first.clone().map_or(Ok(()), |(path, damage)| Err(Error::Damaged { path, damage }))
    }
}
