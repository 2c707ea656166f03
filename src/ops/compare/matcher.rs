//! Compares the content of a block with the disk, on a worker. Only a match counts: whatever differs or fails here is
//! compared again in order, and reported then.

use crate::reader::decode::preview::{FileMatch, FilePart};
use crate::reader::records::record::OriginEntry;
use crate::sys::file::status::Status;
use crate::tree::scan::item::{FolderOpener, Item};
use crate::tree::scan::source_file::{ReadOutcome, SourceFile};

/// A file is read in steps of this size, which stay in the processor's cache until they are compared.
const STEP: usize = 256 << 10;
/// A larger duplicate may be mostly holes, which only the comparison in order can pass over.
const MAX_DUPLICATE_SIZE: u64 = 16 << 20;

/// Gives, for each part, its file if that holds the same bytes. `find` gives the file of a stored path.
pub(crate) fn match_parts(
    parts: &[FilePart],
    find: impl FnMut(&[u8], &mut FolderOpener) -> Option<Item>,
) -> Vec<Option<FileMatch>> {
    let mut matcher = PartMatcher { find, opener: FolderOpener::default(), buffer: Vec::new() };
    parts.iter().map(|part| matcher.match_part(part)).collect()
}

struct PartMatcher<F> {
    find: F,
    opener: FolderOpener,
    buffer: Vec<u8>,
}

impl<F: FnMut(&[u8], &mut FolderOpener) -> Option<Item>> PartMatcher<F> {
    fn match_part(&mut self, &FilePart { member, offset, bytes }: &FilePart) -> Option<FileMatch> {
        let (item, file) = self.open(member.entry().name_bytes())?;
        let origin = match &member.holder {
            None if bytes.is_empty() => return None,
            None => self.holds(&file, offset, bytes).then_some(None)?,
            // The comparison in order reads a file with several names only once.
            Some(_) if item.has_other_names || item.is_followed => return None,
            Some(holder) => Some(self.match_origin(&file, holder)?),
        };
        let found = FileMatch {
            status: item.status,
            has_other_names: item.has_other_names,
            lacks_attributes: file.lacks_attributes(),
            origin,
        };
        (file.current_status() == Some(item.status)).then_some(found)
    }

    /// Returns the status of the origin's file, if that has the content of `file`.
    fn match_origin(&mut self, file: &SourceFile, origin: &OriginEntry) -> Option<Status> {
        let size = Some(file.expected.size).filter(|size| (1..=MAX_DUPLICATE_SIZE).contains(size))?;
        let (item, origin) =
            self.open(origin.path.as_os_str().as_encoded_bytes()).filter(|(item, _)| item.status.size == size)?;
        let mut bytes = vec![0; STEP.min(size as usize)];
        let is_same = (0..size).step_by(STEP).all(|offset| {
            let bytes = &mut bytes[..STEP.min((size - offset) as usize)];
            origin.read(offset, bytes).size == bytes.len() && self.holds(file, offset, bytes)
        });
        (is_same && origin.current_status() == Some(item.status)).then_some(item.status)
    }

    /// Only a regular file is opened, since opening a device may have effects.
    fn open(&mut self, name: &[u8]) -> Option<(Item, SourceFile)> {
        let item = (self.find)(name, &mut self.opener).filter(Item::is_file)?;
        SourceFile::open(&mut self.opener, &item, false).ok().map(|file| (item, file))
    }

    fn holds(&mut self, file: &SourceFile, offset: u64, bytes: &[u8]) -> bool {
        self.buffer.resize(self.buffer.len().max(bytes.len().min(STEP)), 0);
        let is_same = bytes.chunks(STEP).zip((offset..).step_by(STEP)).all(|(expected, offset)| {
            let found = &mut self.buffer[..expected.len()];
            file.read(offset, found).size == expected.len() && found == expected
        });
        // A file in `/proc` may go on beyond the size that it states.
        let end = offset + bytes.len() as u64;
        is_same
            && (end != file.expected.size || matches!(file.read(end, &mut [0]), ReadOutcome { size: 0, error: None }))
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::sync::Arc;

    use super::*;
    use crate::api::DifferenceKind;
    use crate::api::{BlockSize, CreateOptions, Entry, EntryKind, ReadOptions};
    use crate::engine::Engine;
    use crate::storage::{Input, Output};
    use crate::tree::scan::item::Folder;
    use crate::writer::sharer::Arrival;

    /// Only a crafted archive has such a block, and a walk of the index does not refuse it.
    #[test]
    fn bytes_that_a_block_has_beyond_its_file_do_not_match_a_longer_file() {
        let (directory, engine, mut archive) = (tempfile::tempdir().unwrap(), Engine::default(), Vec::new());
        std::fs::write(directory.path().join("f"), [7; 6000]).unwrap();
        let (folder, handle) =
            (Arc::new(Folder::new(directory.path().into(), Vec::new())), std::fs::File::open(&directory).unwrap());
        let item = Item::find(handle.as_fd(), &folder, b"f", false).unwrap();
        let source = Arc::new(SourceFile::open(&mut FolderOpener::default(), &item, false).unwrap());
        let mut options = CreateOptions::default();
        options.compression.block_size = BlockSize::new(4096).ok();
        let built = engine.build(Output::writer(&mut archive), &options, &mut |_| {}, |builder| {
            let planner = &mut builder.entries.planner;
            let pending = planner.new_pending(Entry { size: 5000, ..Entry::new("f", EntryKind::File) });
            planner.add_large(pending, (&source, Some(Arrival::Source(&item))), [0..4096, 4096..6000].into_iter())?;
            builder.add(&Entry::new("g", EntryKind::File), &[][..])
        });
        built.unwrap();

        let (options, mut found) = (ReadOptions { selectors: vec!["f".into()], ..ReadOptions::default() }, Vec::new());
        let compared =
            engine.compare(Input::storage(&archive), directory.path(), &options, &mut |_| {}, &mut |difference| {
                found.push(difference.kind)
            });
        assert!(
            compared.is_err()
                || matches!(&found[..], [DifferenceKind::Differs { parts }] if parts.contains(&"content")),
            "{found:?}"
        );
    }
}
