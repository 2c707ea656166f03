//! Opens deep directories one after another without resolving each whole path again.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;

use crate::sys::file::{DIRECTORY_HANDLE, open_directory, open_directory_in};

/// An anchor ends at the last slash before a multiple of this many bytes, so paths that start alike share it.
pub(super) const ANCHOR_STEP: usize = 256;

/// An open directory near the end of the last long path, with its path. The next path may be resolved from there.
#[derive(Default)]
pub(super) struct Anchor(Option<(Vec<u8>, OwnedFd)>);

impl Anchor {
    /// Opens a directory as `open_directory` does.
    pub fn open(&mut self, path: &[u8], flags: OFlags) -> Result<OwnedFd, Errno> {
        let slash = memchr::memrchr(b'/', &path[..path.len() / ANCHOR_STEP * ANCHOR_STEP]);
        let Some((start, rest)) = slash.map(|slash| path.split_at(slash + 1)) else {
            return open_directory(path, flags);
        };
        let handle = match self.0.take() {
            Some((reached, handle)) if reached == start => handle,
            Some((reached, handle)) if start.starts_with(&reached) => {
                open_directory_in(handle.as_fd(), relative(&start[reached.len()..]), DIRECTORY_HANDLE)?
            }
            _ => open_directory_in(CWD, start, DIRECTORY_HANDLE)?,
        };
        open_directory_in(self.0.insert((start.into(), handle)).1.as_fd(), relative(rest), flags)
    }
}

/// Drops leading slashes, since a cut between two slashes would otherwise make the rest absolute.
fn relative(rest: &[u8]) -> &[u8] {
    &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::file::status::FileId;
    use crate::testing::Random;

    #[test]
    fn it_opens_what_the_whole_path_would_in_any_order() {
        let (root, mut anchor, mut random) = (tempfile::tempdir().unwrap(), Anchor::default(), Random::new(1));
        let path_of = |branch: &str, depth, slashes| {
            format!("{}/{}", root.path().display(), [branch, slashes].concat().repeat(depth))
        };
        ["ab", "abc"].into_iter().for_each(|branch| std::fs::create_dir_all(path_of(branch, 300, "/")).unwrap());
        for _ in 0..2000 {
            let (branch, depth) = (["ab", "abc"][random.below(2)], random.below(303));
            let path = path_of(branch, depth, ["/", "//"][random.below(2)]);
            let [anchored, whole] =
                [anchor.open(path.as_bytes(), DIRECTORY_HANDLE), open_directory(path.as_bytes(), DIRECTORY_HANDLE)];
            assert_eq!(whole.is_ok(), depth <= 300, "{path}");
            assert_eq!(anchored.and_then(FileId::of_open), whole.and_then(FileId::of_open), "{path}");
        }
    }
}
