//! The ignore files of git that apply in one directory.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use super::{DIRECTORY_HANDLE, join, open_directory, stat_in};
use crate::patterns::Patterns;

const GIT_DIRECTORY: &[u8] = b".git";
/// Git reads no larger ignore file.
const LARGEST_FILE: u64 = 100 << 20;

#[derive(Clone, Default)]
pub(super) struct Rules {
    /// The directory's path from the top of its work tree.
    path: Vec<u8>,
    /// Outermost first, each with the length of its own directory's path.
    files: Vec<(usize, Arc<Patterns>)>,
}

impl Rules {
    /// What a directory inherits from those above it in its repository, if it is in one.
    pub fn above(directory: &Path) -> Self {
        let directory = Path::new(".").join(directory).canonicalize().unwrap_or_default();
        let Some(top) = directory.ancestors().find(|path| path.join(".git").exists()) else { return Self::default() };
        let (mut rules, mut reached) = (Self::default(), top.to_owned());
        for step in directory.components().skip(top.components().count()) {
            if let Ok(handle) = open_directory(reached.as_os_str().as_bytes(), DIRECTORY_HANDLE) {
                rules.read_own(handle.as_fd());
            }
            rules = rules.below(step.as_os_str().as_bytes());
            reached.push(step);
        }
        rules
    }

    pub fn below(&self, leaf: &[u8]) -> Self {
        Self { path: join(&self.path, leaf), files: self.files.clone() }
    }

    pub fn read_own(&mut self, directory: BorrowedFd) {
        if stat_in(directory, GIT_DIRECTORY).is_ok() {
            *self = Self::default();
            self.read_file(directory, ".git/info/exclude");
        }
        self.read_file(directory, ".gitignore");
    }

    /// Without its rules more is stored, never less, so a file that cannot be read is passed over.
    fn read_file(&mut self, directory: BorrowedFd, name: &str) {
        let flags = OFlags::RDONLY | super::WARY;
        let Ok(file) = rustix::fs::openat(directory, name, flags, Mode::empty()) else { return };
        let mut content = Vec::new();
        if File::from(file).take(LARGEST_FILE).read_to_end(&mut content).is_ok() {
            self.files.extend(Patterns::of_file(&content).map(|patterns| (self.path.len(), Arc::new(patterns))));
        }
    }

    pub fn ignore(&self, leaf: &[u8], is_directory: bool) -> bool {
        let path = join(&self.path, leaf);
        let verdict = |(depth, patterns): &(usize, Arc<Patterns>)| {
            patterns.verdict(&path[depth + usize::from(*depth > 0)..], is_directory)
        };
        leaf == GIT_DIRECTORY || self.files.iter().rev().find_map(verdict).unwrap_or(false)
    }
}
