//! Writes an archive of a tar's members.

use std::collections::HashMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::content::{FileContent, TarBytes};
use super::reader::{Body, Member, TarReader};
use crate::entry::NameHash;
use crate::format::header::Header;
use crate::format::{Flaw, require, row};
use crate::fs::roots::stored_name;
use crate::write::Writing;
use crate::write::builder::storable;
use crate::write::sources::HOLLOW;
use crate::{Builder, CreateOptions, Entry, Input, Notice, NoticeKind, Output, Result, Summary};

/// Converts a tar, plain or compressed with gzip or zstd, without unpacking it.
///
/// A member that cannot be stored is passed to `notify`. A tar that is damaged or cut short gives no archive.
/// Of duplicates, only those that fit in a block are found.
pub fn from_tar(
    input: Input,
    output: Output,
    options: &CreateOptions,
    notify: &mut dyn FnMut(Notice),
) -> Result<Summary> {
    let (control, (name, opened)) = (options.control.begin_job(), input.open()?);
    let writing = Writing::open(output, options, &control)?;
    let mut reader = TarReader::new(TarBytes::new(opened.into_reader(&control), name)?);
    let mut next = reader.next()?;
    let holds_its_root = next.as_ref().is_some_and(is_root);
    let traits = Header::NAMES_MAY_REPEAT | if holds_its_root { Header::HOLDS_ITS_ROOT } else { 0 };
    writing.run(traits, notify, |builder| {
        let mut prefixes = Prefixes::new();
        while let Some(member) = next {
            if !is_root(&member) {
                add(builder, member, &mut reader.bytes, &mut prefixes)?;
            }
            next = reader.next()?;
        }
        if reader.bytes.has_trailing_data()? {
            builder.notify(Notice::new(name, NoticeKind::TrailingData))
        } else {
            Ok(())
        }
    })
}

/// The `./` that an archive has no entry for.
fn is_root(member: &Member) -> bool {
    member.entry.is_directory() && stored_name(member.entry.path()).is_empty()
}

/// What was dropped from the front of a path to make it relative, for the stored paths where anything was.
type Prefixes = HashMap<NameHash, NameHash>;

/// `../a` and `a` are different files, so the second must not replace the first.
fn check_prefix(path: &Path, entry: Entry, builder: &Builder, prefixes: &mut Prefixes) -> Result<Entry, Flaw> {
    let kept = entry.path().components().count();
    let dropped =
        path.ancestors().nth(kept).into_iter().flat_map(Path::components).filter(|part| *part != Component::CurDir);
    let (dropped, name) = (PathBuf::from_iter(dropped), NameHash::of(entry.name_bytes()));
    let prefix = Some(dropped.as_os_str().as_encoded_bytes()).filter(|dropped| !dropped.is_empty()).map(NameHash::of);
    require(
        !builder.has_file(name) || prefixes.get(&name) == prefix.as_ref(),
        "made relative, its path is that of another member",
    )?;
    match prefix {
        Some(prefix) => prefixes.insert(name, prefix),
        None => prefixes.remove(&name),
    };
    Ok(entry)
}

fn add(
    builder: &mut Builder,
    Member { mut entry, body, mut lacks_attributes }: Member,
    bytes: &mut TarBytes,
    prefixes: &mut Prefixes,
) -> Result<()> {
    let path = entry.path().to_owned();
    if row::check_attributes(&entry.attributes).is_err() {
        (entry.attributes, lacks_attributes) = (Vec::new(), true);
    }
    let entry = storable(entry).and_then(|entry| check_prefix(&path, entry, builder, prefixes));
    let skipped = match (entry, body) {
        (_, Body::Unsupported) => "it is a kind of tar member that is not supported",
        (Ok(entry), Body::HardLink(target)) => match builder.add_link(entry, &target)? {
            true => return Ok(()),
            false => "it is a hard link to no earlier file",
        },
        (Ok(entry), Body::Extents(map)) => {
            let mut content = FileContent { bytes, extents: &map.extents, size: map.size, offset: 0 };
            builder.add_stream(entry, &mut content, Some(map.size), map.size - map.stored_size() >= HOLLOW)?;
            let cause = || io::Error::other("some are malformed, too large, or name an unknown user");
            return lacks_attributes
                .then(cause)
                .map_or(Ok(()), |cause| builder.notify(Notice::new(path, NoticeKind::AttributesLeftOut(cause))));
        }
        (Err(Flaw(reason)), Body::Extents(map)) => bytes.skip(map.stored_size()).map(|()| reason)?,
        (Err(Flaw(reason)), Body::HardLink(_)) => reason,
    };
    builder.notify(Notice::new(path, NoticeKind::Skipped(skipped)))
}
