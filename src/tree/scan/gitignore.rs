//! Finds and applies git's ignore files.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::api::path::{as_path, join};
use crate::api::{Notice, NoticeKind};
use crate::patterns::{Rule, RuleList, RuleListBuilder, Syntax};
use crate::sys::file::{DIRECTORY_HANDLE, SAFE_OPEN_FLAGS, open_directory, stat_in};

const GIT_DIRECTORY: &str = ".git";
const IGNORE_FILE: &str = ".gitignore";
/// The path of the ignore file that lies in the repository, outside the work tree.
const EXCLUDE_FILE: &str = "info/exclude";
/// Git reads no larger ignore file.
const MAX_FILE_SIZE: u64 = 100 << 20;
/// The flags for a repository's own files. Git follows a symbolic link to those, but not one called `.gitignore`.
const FOLLOWING: OFlags = SAFE_OPEN_FLAGS.difference(OFlags::NOFOLLOW);

/// The ignore rules that apply in one directory.
#[derive(Clone, Default)]
pub(super) struct Rules {
    /// The directory's path from the top of its work tree.
    path: Vec<u8>,
    /// The rules of each ignore file, outermost first, with the length of the path of the directory that has the file.
    files: Vec<(usize, Arc<RuleList>)>,
}

impl Rules {
    pub fn below(&self, leaf: &[u8]) -> Self {
        Self { path: join(&self.path, leaf), files: self.files.clone() }
    }

    /// Adds the rules of the open directory, whose path is `source`, and reports the files that cannot be used.
    pub fn read_own(&mut self, directory: BorrowedFd, source: &Path, notices: &mut Vec<Notice>) {
        // Nothing in a directory that cannot be searched is stored, and its ignore files may not even exist.
        if stat_in(directory, b".").is_err() {
            return;
        }
        let mut report = |name: &Path, error| notices.push(unusable(&source.join(name), error));
        match Repository::find(directory) {
            Ok(None) => {}
            Ok(Some(Repository { handle, path })) => {
                *self = Self::default();
                self.add_file(handle.as_fd(), EXCLUDE_FILE, FOLLOWING)
                    .unwrap_or_else(|error| report(&path.join(EXCLUDE_FILE), error));
            }
            Err(error) => {
                *self = Self::default();
                report(GIT_DIRECTORY.as_ref(), error);
            }
        }
        self.add_file(directory, IGNORE_FILE, SAFE_OPEN_FLAGS)
            .unwrap_or_else(|error| report(IGNORE_FILE.as_ref(), error));
    }

    /// Adds the usable lines of an ignore file. The error is about the first unusable line, or about the whole file.
    fn add_file(&mut self, directory: BorrowedFd, name: &str, flags: OFlags) -> io::Result<()> {
        let Some(content) = read_file(directory, name, flags)? else { return Ok(()) };
        let (mut rules, mut first_flaw) = (RuleListBuilder::new(Syntax::Git), None);
        let lines = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content).split(|&byte| byte == b'\n');
        for (line, number) in lines.zip(1u32..) {
            let added = if line.contains(&0) {
                Err("it holds a 0 byte, as UTF-16 does; save the file as UTF-8")
            } else {
                Rule::parse(line.strip_suffix(b"\r").unwrap_or(line)).map_or(Ok(()), |rule| rules.add(rule))
            };
            first_flaw = first_flaw.or(added.err().map(|flaw| (number, flaw)));
        }
        self.files.push((self.path.len(), Arc::new(rules.build().map_err(io::Error::other)?)));
        first_flaw.map_or(Ok(()), |(number, flaw)| Err(io::Error::other(format!("line {number}: {flaw}"))))
    }

    pub fn ignore(&self, leaf: &[u8], is_directory: bool) -> bool {
        let path = join(&self.path, leaf);
        let verdict = |(start, rules): &(usize, Arc<RuleList>)| {
            rules.verdict(&path[start + usize::from(*start > 0)..], is_directory, |_| {})
        };
        leaf == GIT_DIRECTORY.as_bytes() || self.files.iter().rev().find_map(verdict).unwrap_or(false)
    }
}

/// Finds the rules that given paths inherit, and caches them by directory so that each file is read and reported once.
#[derive(Default)]
pub(super) struct InheritedRules(HashMap<PathBuf, Rules>);

impl InheritedRules {
    /// The rules that a directory inherits from those above it in its work tree, if it is in one.
    pub fn of(&mut self, directory: &Path, notices: &mut Vec<Notice>) -> Rules {
        self.find(directory, notices).unwrap_or_else(|error| {
            let cause = format!("the directories above it cannot be searched for ignore files: {error}");
            notices.push(unusable(directory, io::Error::new(error.kind(), cause)));
            Rules::default()
        })
    }

    fn find(&mut self, directory: &Path, notices: &mut Vec<Notice>) -> io::Result<Rules> {
        let directory = Path::new(".").join(directory).canonicalize()?;
        let Some(top) = top_of_work_tree(&directory) else { return Ok(Rules::default()) };
        let (mut rules, mut reached) = (Rules::default(), top.to_owned());
        for step in directory.components().skip(top.components().count()) {
            if !self.0.contains_key(&reached) {
                rules.read_own(open_path(&reached)?.as_fd(), &reached, notices);
                self.0.insert(reached.clone(), rules);
            }
            rules = self.0[&reached].below(step.as_os_str().as_bytes());
            reached.push(step);
        }
        Ok(rules)
    }
}

/// The nearest directory at or above this one that has a repository or, failing that, anything called `.git`.
fn top_of_work_tree(directory: &Path) -> Option<&Path> {
    let mut candidates = directory.ancestors().filter(|path| path.join(GIT_DIRECTORY).exists()).peekable();
    let nearest = candidates.peek().copied();
    let is_stray = |path| open_path(path).is_ok_and(|handle| matches!(Repository::find(handle.as_fd()), Ok(None)));
    candidates.find(|path| !is_stray(path)).or(nearest)
}

/// The directory that holds a work tree's `info/exclude`.
struct Repository {
    handle: OwnedFd,
    /// The path is relative to the top of the work tree, unless it is absolute.
    path: PathBuf,
}

impl Repository {
    /// Returns `None` unless the directory is the top of a work tree. A stray `.git` does not make it one.
    fn find(directory: BorrowedFd) -> io::Result<Option<Self>> {
        let own = match Self::open(directory, GIT_DIRECTORY.as_ref()) {
            Err(Errno::NOENT) => return Ok(None),
            // A submodule or a linked work tree has a file here, which says where its repository is.
            Err(Errno::NOTDIR) => {
                let content = read_file(directory, GIT_DIRECTORY, FOLLOWING)?.unwrap_or_default();
                let Some(path) = content.strip_prefix(b"gitdir: ") else { return Ok(None) };
                Self::open(directory, path_in(path)).map_err(|error| {
                    io::Error::new(error.kind(), format!("the repository that it names cannot be opened: {error}"))
                })?
            }
            opened => opened?,
        };
        let lacks = |name: &str| stat_in(own.handle.as_fd(), name.as_bytes()).is_err_and(|error| error == Errno::NOENT);
        if lacks("HEAD") && lacks(EXCLUDE_FILE) {
            return Ok(None);
        }
        // Linked work trees share the rules of the main one.
        let Some(common) = read_file(own.handle.as_fd(), "commondir", FOLLOWING)? else { return Ok(Some(own)) };
        let common = Self::open(own.handle.as_fd(), path_in(&common))?;
        Ok(Some(Self { path: own.path.join(common.path), ..common }))
    }

    fn open(parent: BorrowedFd, path: &Path) -> Result<Self, Errno> {
        Ok(Self { handle: rustix::fs::openat(parent, path, DIRECTORY_HANDLE, Mode::empty())?, path: path.into() })
    }
}

/// Reads the path from one of git's files that hold a single line, such as `commondir`.
fn path_in(content: &[u8]) -> &Path {
    as_path(&content[..content.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1)])
}

fn open_path(directory: &Path) -> Result<OwnedFd, Errno> {
    open_directory(directory.as_os_str().as_bytes(), DIRECTORY_HANDLE)
}

/// Reads a regular file of rules or of a repository. Returns `None` if nothing has that name.
fn read_file(directory: BorrowedFd, name: &str, flags: OFlags) -> io::Result<Option<Vec<u8>>> {
    let refuse = |reason: &str| Err(io::Error::other(reason));
    let follows = !flags.contains(OFlags::NOFOLLOW);
    // The type is checked before opening, because opening a FIFO or a device has effects of its own.
    let stat = match stat_in(directory, name.as_bytes()) {
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
        Ok(_) if follows => rustix::fs::statat(directory, name, AtFlags::empty())?,
        stat => stat?,
    };
    match FileType::from_raw_mode(stat.st_mode) {
        kind if kind.is_symlink() => refuse("it is a symbolic link, which git does not follow either"),
        kind if !kind.is_file() => refuse("it is not a regular file"),
        _ if stat.st_size as u64 > MAX_FILE_SIZE => refuse("it is larger than the 100 MiB that git reads"),
        _ => {
            let file = File::from(rustix::fs::openat(directory, name, OFlags::RDONLY | flags, Mode::empty())?);
            let mut content = Vec::new();
            file.take(MAX_FILE_SIZE).read_to_end(&mut content).map(|_| Some(content))
        }
    }
}

fn unusable(path: &Path, cause: io::Error) -> Notice {
    Notice::new(path, NoticeKind::RulesUnusable(cause))
}
