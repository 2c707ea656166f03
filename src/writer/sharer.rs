//! The planner's side of sharing: it gives each block its turn, and each file its partner.

use std::sync::Arc;

use super::base::{BaseArchive, BaseFile};
use super::content::{ContentSource, OpenContent};
use super::plan::BlockPlanner;
use super::sharing::FileShare;
use super::sharing::keyed_hash::KeyedHasher;
use super::sharing::partner::{FileRecord, OwnBytes, Partner, PartnerContent, Recorder};
use super::sharing::partners::{MIN_PAIRED_SIZE, Newcomer, Partners};
use super::sharing::turn::Turns;
use crate::api::{CreateOptions, Notice, NoticeKind, Result};
use crate::pipeline::JobResources;
use crate::storage::temp_file::TempSpace;

/// How a file's bytes reach the planner.
pub(crate) enum Arrival<'a, S> {
    /// From a source that can be read again, anywhere.
    Source(&'a S),
    /// From a tar that can be read again. Only its first bytes are looked at, so that a pipe gives the same archive.
    #[cfg(feature = "tar")]
    InTar(&'a S, u64),
    /// As a stream, whose first bytes are here.
    Stream(&'a [u8]),
}

/// A file that is being added, and that later files may be paired with.
pub(super) struct FuturePartner<S> {
    name: Vec<u8>,
    bytes: OwnBytes<S>,
    record: FileRecord,
}

pub(crate) struct Sharer<S> {
    pub(super) turns: Turns,
    pub(super) hasher: KeyedHasher,
    partners: Partners<S>,
    /// Whether no file will follow the next one, so that it need not be kept.
    pub is_at_last_file: bool,
}

impl<S: ContentSource> Sharer<S> {
    pub(super) fn new(hasher: KeyedHasher, options: &CreateOptions) -> Self {
        let partners = Partners::new(TempSpace::new(options.temp_dir.as_deref(), options.encryption.is_some()));
        Self { turns: Turns::new(), hasher, partners, is_at_last_file: false }
    }

    /// Offers the base's files as partners. The latest member of a series is the one that was written last.
    fn add_base(&mut self, base: &Arc<BaseArchive>) {
        let mut files = Vec::from_iter(base.files.iter().filter(|file| file.size() >= MIN_PAIRED_SIZE));
        files.sort_by_key(|file| file.modified);
        for file in files {
            let content = PartnerContent::InBase(Arc::clone(base), file.data.start);
            self.partners.add(&file.name, Partner { size: file.size(), content });
        }
    }

    /// Looks for the partner of a file of at least `MIN_PAIRED_SIZE` bytes, and prepares it to be one itself.
    fn meet(
        &mut self,
        name: &[u8],
        size: Option<u64>,
        arrival: Arrival<S>,
    ) -> (FileShare<S>, Option<FuturePartner<S>>) {
        let (source, head, reach) = match arrival {
            Arrival::Source(source) => (Some(source), &[][..], size.unwrap_or(0)),
            #[cfg(feature = "tar")]
            Arrival::InTar(source, reach) => (Some(source), &[][..], reach),
            Arrival::Stream(head) => (None, head, head.len() as u64),
        };
        let mut open = None;
        let peek = &mut |offset: u64, out: &mut [u8]| match source {
            Some(source) => {
                let open = open.get_or_insert_with(|| source.open(&mut S::Opener::default(), false));
                open.as_ref().is_ok_and(|open| open.read_at(offset, out).0 == out.len())
            }
            None => {
                head.get(offset as usize..offset as usize + out.len()).map(|bytes| out.copy_from_slice(bytes)).is_some()
            }
        };
        let mut file = Newcomer { name, size, reach, peek };
        let pairing = self.partners.find(&mut file).map(Arc::new);

        // Keeping a stream takes room on a disk, which only arrays are likely to repay.
        let is_kept = !self.is_at_last_file && (matches!(arrival, Arrival::Source(_)) || file.is_array());
        let bytes = match source {
            _ if !is_kept => None,
            Some(source) => Some(OwnBytes::Source(source.clone())),
            None => self.partners.begin_spooling(size.unwrap_or(reach)).map(OwnBytes::Spooled),
        };
        let (recorder, future) = bytes
            .map(|bytes| (bytes, Recorder::new()))
            .map(|(bytes, (recorder, record))| (recorder, FuturePartner { name: name.into(), bytes, record }))
            .unzip();
        (FileShare::Read { pairing, recorder }, future)
    }
}

impl<S: ContentSource> BlockPlanner<S> {
    /// Lets new files share data with the base. `outdated` are its files that are likely to have something in common
    /// with `new_size` bytes of new data. Call this before any file is added.
    pub fn build_on(
        &mut self,
        base: &Arc<BaseArchive>,
        outdated: &[&BaseFile],
        new_size: u64,
        resources: &JobResources,
    ) -> Result<()> {
        let Some(sharer) = self.sharer.as_mut().filter(|_| new_size > 0) else { return Ok(()) };
        sharer.add_base(base);
        sharer.turns.next().take(|table| base.seed(table, (outdated, new_size), (&sharer.hasher, resources)))?
    }

    pub(super) fn meet(
        &mut self,
        name: &[u8],
        size: Option<u64>,
        arrival: Option<Arrival<S>>,
    ) -> (Option<Box<FileShare<S>>>, Option<FuturePartner<S>>) {
        let sharer = self.sharer.as_mut().filter(|_| size.is_none_or(|size| size >= MIN_PAIRED_SIZE));
        let Some((sharer, arrival)) = sharer.zip(arrival) else { return (None, None) };
        let (share, future) = sharer.meet(name, size, arrival);
        (Some(Box::new(share)), future)
    }

    /// Keeps bytes of a file that comes as a stream.
    pub(super) fn keep(&mut self, file: &Option<FuturePartner<S>>, offset: u64, bytes: &[u8]) {
        if let (Some(sharer), Some(FuturePartner { bytes: OwnBytes::Spooled(place), .. })) = (&mut self.sharer, file) {
            sharer.partners.spool.write(place, offset, bytes);
        }
    }

    /// Offers a file as a partner, once its last block is the next one or an earlier one.
    pub(super) fn finish_partner(&mut self, file: Option<FuturePartner<S>>, size: u64) {
        let Some(Sharer { partners, .. }) = &mut self.sharer else { return };
        let failure = partners
            .spool
            .failure
            .take()
            .map(|error| Notice::new(&partners.spool.temp.directory, NoticeKind::ArraysNotKept(error)));
        if let Some(FuturePartner { name, bytes, record }) = file {
            partners
                .add(&name, Partner { size, content: PartnerContent::Own { bytes, record, label: self.next_block } });
        }
        self.group.notices.extend(failure);
    }
}

impl<S> FileShare<S> {
    /// Whether the file's partner is in the block with this label. It must be in an earlier block than the file.
    pub(super) fn has_partner_in(&self, block: u64) -> bool {
        let Self::Read { pairing: Some(pairing), .. } = self else { return false };
        matches!(pairing.partner.content, PartnerContent::Own { label, .. } if label == block)
    }
}
