//! Gathers a tar's small members, so that their content can be read and hashed on many threads.

use std::mem;

use blake3::Hash;

use crate::api::{CreateOptions, Notice, Result};
use crate::format::row;
use crate::pipeline::JobResources;
use crate::tar::read::content::TarBytes;
use crate::tar::read::seekable::MemberContent;
use crate::tar::read::{MemberBody, TarMember};
use crate::writer::entries::duplicate_key;

/// The members that wait take at most this much memory, and the last member's more.
const MAX_STAGED_BYTES: usize = 16 << 20;
/// The memory that a member takes besides its text and its content.
const MEMBER_COST: usize = 512;

/// A member's content, as far as it is known when the next member is reached.
pub(super) enum StagedContent<'a> {
    Read(Vec<u8>),
    Deferred(MemberContent<'a>, usize),
}

/// A member that waits for its turn, with the notices that come before it.
pub(super) struct StagedMember {
    pub notices: Vec<Notice>,
    pub member: TarMember,
}

/// The content of a small file, with its `duplicate_key`.
pub(super) type HashedContent = (Vec<u8>, Option<Hash>);

#[derive(Default)]
pub(super) struct Staging<'a> {
    members: Vec<StagedMember>,
    contents: Vec<StagedContent<'a>>,
    size: usize,
}

impl<'a> Staging<'a> {
    /// Takes a member whose `size` bytes come next in the tar.
    pub fn add(&mut self, staged: StagedMember, size: u64, bytes: &mut TarBytes<'a>) -> Result<()> {
        self.contents.push(match bytes.defer(size)? {
            Some(content) => StagedContent::Deferred(content, size as usize),
            None => StagedContent::Read(bytes.read_to_vec(size)?),
        });
        let target_size =
            if let MemberBody::HardLink(target) = &staged.member.body { target.as_os_str().len() } else { 0 };
        self.size += MEMBER_COST + row::text_size(&staged.member.entry) + target_size + size as usize;
        self.members.push(staged);
        Ok(())
    }

    pub fn is_full(&self, resources: &JobResources) -> bool {
        self.size >= MAX_STAGED_BYTES.min(resources.spare_bytes)
    }

    /// Returns all the members in order, each with its content.
    pub fn take(
        &mut self,
        resources: &JobResources,
        options: &CreateOptions,
    ) -> impl Iterator<Item = (StagedMember, Result<HashedContent>)> + use<'a> {
        let Self { members, contents, .. } = mem::take(self);
        let loaded = resources.map(&contents, |(), content| match content {
            StagedContent::Read(bytes) => Ok((Vec::new(), duplicate_key(bytes, options))),
            StagedContent::Deferred(MemberContent { tar, start }, size) => {
                let mut bytes = vec![0; *size];
                tar.read(*start, &mut bytes)?;
                let hash = duplicate_key(&bytes, options);
                Ok((bytes, hash))
            }
        });
        let with_bytes = |(content, loaded): (StagedContent, Result<HashedContent>)| match content {
            StagedContent::Read(bytes) => loaded.map(|(_, hash)| (bytes, hash)),
            StagedContent::Deferred(..) => loaded,
        };
        members.into_iter().zip(contents.into_iter().zip(loaded).map(with_bytes))
    }
}
