//! Finds a tar's members, and where the data of each ends.

pub(crate) mod content;
pub(crate) mod extensions;
pub(crate) mod fields;
pub(crate) mod seekable;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use ::tar::Header;

use super::sparse::{self, SparseMap};
use super::{BLOCK, attributes};
use crate::api::{Entry, Error, Notice, NoticeKind, Owner, Result};
use crate::format::signature;
use crate::sys::file::holes;
use crate::tree::accounts::Accounts;
use content::{CUT_SHORT, TarBytes};
use extensions::Extensions;
use fields::{HeaderFields, unsigned};

const BAD_NUMBER: &str = "a tar header has a malformed number";
const STRAY_DATA: NoticeKind = NoticeKind::Skipped("in part: data follows it, which its type cannot have");

/// One member of a tar, with its extended headers applied.
pub(crate) struct TarMember {
    pub entry: Entry,
    pub body: MemberBody,
    /// Why some of the member's attributes or ACLs are left out, if any are.
    pub attribute_loss: Option<io::Error>,
}

/// Where a member's content comes from.
pub(crate) enum MemberBody {
    /// The bytes of these extents come next in the tar.
    Extents(SparseMap),
    HardLink(PathBuf),
    /// The member cannot be stored, for this reason, and its data has been passed over.
    Unsupported(&'static str),
}

/// What was read last, which decides how the next block is understood.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TarPosition {
    Start,
    /// The last header was an extended one, so a member is due.
    BeforeMember,
    AfterMember,
    /// The last member's type has no data. Its header may still state a size, and that much data may or may not follow.
    AfterDataless {
        stated_size: u64,
        /// Whether a block of zeros is the start of that data, and not the end mark.
        expects_data: bool,
    },
    EndMark,
    EndOfInput,
}

/// Reads the members of a tar in order.
pub(crate) struct TarReader<'a> {
    pub bytes: TarBytes<'a>,
    /// Notices about earlier members, for the caller to take.
    pub notices: Vec<Notice>,
    position: TarPosition,
    /// The path of the last member, if it states a size that its type cannot have.
    oversized: Option<PathBuf>,
    extensions: Extensions,
    accounts: Accounts,
    last_owner: Arc<Owner>,
}

impl<'a> TarReader<'a> {
    pub fn new(bytes: TarBytes<'a>) -> Self {
        Self {
            bytes,
            notices: Vec::new(),
            position: TarPosition::Start,
            oversized: None,
            extensions: Extensions::default(),
            accounts: Accounts::default(),
            last_owner: Arc::default(),
        }
    }

    /// Returns the next member, or `None` at the tar's end. The last member's extents must have been read.
    pub fn next(&mut self) -> Result<Option<TarMember>> {
        while let Some(header) = self.read_header()? {
            let flag = header.as_old().linkflag[0];
            if Extensions::FLAGS.contains(&flag) {
                let size = unsigned(&header.as_old().size).ok_or_else(|| self.bytes.damaged(BAD_NUMBER))?;
                self.extensions.read(flag, size, &mut self.bytes)?;
                self.position = TarPosition::BeforeMember;
                continue;
            }
            let member = self.read_member(&header)?;
            self.extensions.end_member();
            // A volume label is not a file, so it is skipped.
            if flag != b'V' {
                return Ok(Some(member));
            }
        }
        if self.extensions.awaits_member() {
            return Err(self.bytes.damaged("an extended header has no member"));
        }
        Ok(None)
    }

    /// Reads what follows the last member, and returns a notice if the end mark is missing or data follows it.
    pub fn finish(&mut self) -> Result<Option<NoticeKind>> {
        match (self.position, self.bytes.has_trailing_data()?) {
            // The rest of the tar is in a compressed stream whose start is damaged or cut short.
            (TarPosition::EndOfInput, true) => Err(self.bytes.damaged(CUT_SHORT)),
            (TarPosition::EndOfInput, false) => Ok(Some(NoticeKind::NoEndMark)),
            (_, has_trailing_data) => Ok(has_trailing_data.then_some(NoticeKind::TrailingData)),
        }
    }

    fn read_header(&mut self) -> Result<Option<Header>> {
        self.bytes.skip_padding()?;
        let mut header = Header::new_old();
        let size = self.read_block(header.as_mut_bytes())?;
        let block = &header.as_bytes()[..size];
        if signature::has_tar_checksum(block) {
            return Ok(Some(with_usual_version(header)));
        }
        self.position = match (self.position, signature::recognise(block)) {
            _ if size == BLOCK && holes::is_zero(block) => TarPosition::EndMark,
            (TarPosition::AfterMember, _) if size == 0 => TarPosition::EndOfInput,
            (TarPosition::Start, found) if found != Some(signature::TAR) => {
                return Err(Error::NotAnArchive { path: self.bytes.name.into(), expected: "tar", found });
            }
            _ if size < BLOCK => return Err(self.bytes.damaged(CUT_SHORT)),
            _ => return Err(self.bytes.damaged("a tar header fails its checksum")),
        };
        Ok(None)
    }

    /// Reads the block where a header is due, and returns its size.
    ///
    /// Data after a member that should have none is reported and skipped. A header is never taken for such data.
    fn read_block(&mut self, block: &mut [u8; BLOCK]) -> Result<usize> {
        let mut size = self.bytes.read_some(block)?;
        let TarPosition::AfterDataless { stated_size, expects_data } = self.position else { return Ok(size) };
        self.position = TarPosition::AfterMember;
        if size == 0 || !expects_data && holes::is_zero(&block[..size]) {
            return Ok(size);
        }
        for _ in 0..stated_size.div_ceil(BLOCK as u64) {
            if size < BLOCK {
                return Err(self.bytes.damaged(CUT_SHORT));
            }
            if signature::recognise(block) == Some(signature::TAR) {
                break;
            }
            self.notices.extend(self.oversized.take().map(|path| Notice::new(path, STRAY_DATA)));
            size = self.bytes.read_some(block)?;
        }
        Ok(size)
    }

    fn read_member(&mut self, header: &Header) -> Result<TarMember> {
        let overrides = &self.extensions.overrides();
        let fields = HeaderFields { header, overrides };
        let described = fields.size().zip(fields.entry(&mut self.last_owner));
        let (size, mut entry) = described.ok_or_else(|| self.bytes.damaged(BAD_NUMBER))?;
        let attribute_loss = attributes::read(&mut entry, overrides, &mut self.accounts);

        let dataless = |expects_data| TarPosition::AfterDataless { stated_size: size, expects_data };
        let empty = || MemberBody::Extents(SparseMap::dense(0));
        let mut skipping = |body| self.bytes.skip(size).map(|()| body);
        let body;
        (body, self.position) = match fields.flag() {
            b'1' => (MemberBody::HardLink(fields.link_target()), dataless(overrides.size.is_some())),
            b'V' => (empty(), dataless(true)),
            // The data of a GNU dump directory only lists the names that it had.
            b'D' => (skipping(empty())?, TarPosition::AfterMember),
            b'M' => (
                skipping(MemberBody::Unsupported("it continues a file from another volume"))?,
                TarPosition::AfterMember,
            ),
            _ if !entry.is_file() => (empty(), dataless(false)),
            _ => match sparse::read(&mut self.bytes, &fields, size, self.extensions.pending_size())? {
                Some(map) => (MemberBody::Extents(map), TarPosition::AfterMember),
                None => {
                    self.bytes.skip(size)?;
                    (
                        MemberBody::Unsupported("it is a sparse file in a form that is not supported"),
                        TarPosition::AfterMember,
                    )
                }
            },
        };
        let is_oversized = size > 0 && self.position != TarPosition::AfterMember && fields.flag() != b'V';
        self.oversized = is_oversized.then(|| entry.path().into());
        Ok(TarMember { entry, body, attribute_loss })
    }
}

/// Sets the version of a ustar header to `00`. GNU tar recognises ustar by its magic alone, but with another version
/// the `tar` crate would drop the path's prefix.
fn with_usual_version(mut header: Header) -> Header {
    let (magic, version) = header.as_mut_bytes()[257..265].split_at_mut(6);
    if magic == b"ustar\0" {
        version.copy_from_slice(b"00");
    }
    header
}
