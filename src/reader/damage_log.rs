//! Reports damage, and works out which files it affects.

use std::ops::Range;
use std::path::Path;

use super::records::record::{Member, Uncertainty};
use crate::api::{Damage, Error, FileState, Notice, NoticeKind, Result};
use crate::format::index::BlockPlace;
use crate::frames::reader::{CUT_SHORT, OVERWRITTEN};

/// The damage that one job has found, and the data that is lost to it.
pub(crate) struct DamageLog<'a> {
    archive: &'a Path,
    pub notify: &'a mut dyn FnMut(Notice),
    first: Option<Damage>,
    /// The reasons that concern the whole archive, and have been reported once.
    reported: Vec<&'static str>,
    /// The ranges of data offsets that are lost. They are in order, and none touches another.
    lost: Vec<Range<u64>>,
}

impl<'a> DamageLog<'a> {
    pub fn new(archive: &'a Path, notify: &'a mut dyn FnMut(Notice)) -> Self {
        Self { archive, notify, first: None, reported: Vec::new(), lost: Vec::new() }
    }

    pub fn damage(&mut self, damage: Damage) {
        if !self.reported.contains(&damage.reason) {
            // Every later frame would meet these two flaws again, so each is reported only once.
            self.reported.extend([CUT_SHORT.0, OVERWRITTEN.0].into_iter().filter(|&reason| reason == damage.reason));
            self.first.get_or_insert(damage);
            (self.notify)(Notice::new(self.archive, NoticeKind::Damaged(damage)));
        }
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

    pub fn has_lost(&self, place: BlockPlace) -> bool {
        self.next_loss(place.data_offset).is_some_and(|lost| lost.start < place.data().end)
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
        self.first.map_or(Ok(()), |damage| Err(Error::Damaged { path: self.archive.into(), damage }))
    }
}
