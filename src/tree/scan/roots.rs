//! Decides under which name each given path is stored, and stores what several of them cover only once.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;

use super::gitignore::InheritedRules;
use super::item::{Folder, FolderOpener, Item};
use super::same_file;
use super::walk::{OnFound, Tree, Visit, Walker};
use crate::api::IoContext;
use crate::api::path::{NameHash, as_path, join, means_directory, parents_of, split, stored_name};
use crate::api::{Error, Notice, NoticeKind, Result, escaped};
use crate::patterns::PathTrie;
use crate::sys::file::DIRECTORY_HANDLE;
use crate::sys::file::status::FileId;

/// At most this many paths get a caution, since a list may hold thousands that are links or are excluded on purpose.
const MAX_CAUTIONS: usize = 100;
/// The lower limit for each cause keeps a pattern that excludes many paths from hiding one that excludes a few.
const MAX_CAUTIONS_PER_CAUSE: usize = 20;

/// One of the given paths, with all that is stored for it.
struct Root {
    source: PathBuf,
    /// The stored path, which is empty for a directory of which only the contents are stored.
    name: Vec<u8>,
    tree: Tree,
    /// The identity of the directory to enter, if any.
    directory: Option<FileId>,
    caution: Option<Caution>,
}

/// Why less of a given path is stored than was probably meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Caution {
    LinkToDirectory,
    /// The exclude pattern with this number matches the path, or a directory above it.
    Excluded(usize),
    /// Only the directory's contents would be stored, and they are all excluded.
    ContentsExcluded,
}

/// The items so far by their stored paths, each as the index of its root and its index in that root's tree.
type RootNames = HashMap<NameHash, (u32, u32)>;

/// Finds everything to store, in order. A missing path is an error, and so is a name that two sources would share.
pub(crate) fn gather(walker: &Walker, paths: &[&Path], on_found: OnFound) -> Result<Tree> {
    let mut paths = paths.to_vec();
    if walker.options.sort {
        // Two spellings of one path must come in a fixed order too.
        paths.sort_by_cached_key(|path| (as_path(&stored_name(path)).to_owned(), path.as_os_str()));
    }
    let mut tree = gather_some(walker, &paths, on_found)?;
    tree.notices.extend(walker.excludes.unused());
    Ok(tree)
}

/// Like `gather`, but more paths may follow, so no exclude pattern is called unused yet.
pub(crate) fn gather_some(walker: &Walker, paths: &[&Path], on_found: OnFound) -> Result<Tree> {
    if let Some(directory) = &walker.options.directory {
        rustix::fs::stat(directory.join(".")).or_cannot("enter", directory)?;
    }
    let mut recent = RecentFolder::default();
    let mut roots: Vec<Root> = paths.iter().map(|path| find_root(walker, path, &mut recent)).collect::<Result<_>>()?;
    on_found(&mut roots.iter().flat_map(|root| &root.tree.items));

    // Outer roots go first, so that those inside them need no walk of their own.
    let depth = |root: &Root| parents_of(&root.name).count() + usize::from(!root.name.is_empty());
    let mut order: Vec<(usize, usize)> = roots.iter().map(depth).zip(0..).collect();
    order.sort_unstable();
    let overlaps = overlaps(&roots);
    let (mut names, mut entered) = (RootNames::new(), HashMap::<NameHash, Vec<FileId>>::new());
    let mut inherited_rules = walker.options.gitignore.then(InheritedRules::default);
    for wave in order.chunk_by(|a, b| a.0 == b.0) {
        let (mut walked, mut visits) = (Vec::new(), Vec::<Visit>::new());
        for &(_, number) in wave {
            if overlaps[number] {
                register(&mut roots, number, 0, &mut names)?;
            }
            let Root { source, name, tree, directory: Some(id), .. } = &mut roots[number] else { continue };
            let ids = entered.entry(NameHash::of(name)).or_default();
            if !ids.contains(id) {
                ids.push(*id);
                let rules = inherited_rules.as_mut().map(|rules| rules.of(source, &mut tree.notices));
                visits.push(walker.visit_root(Folder::new(source.clone(), name.clone()), *id, rules));
                walked.push(number);
            }
        }
        for (number, contents) in walked.into_iter().zip(walker.walk(visits, on_found)?) {
            let first = roots[number].tree.items.len();
            if roots[number].name.is_empty() && contents.items.is_empty() && contents.has_exclusions {
                roots[number].caution = Some(Caution::ContentsExcluded);
            }
            if overlaps[number] {
                for folder in
                    contents.items.chunk_by(|a, b| Arc::ptr_eq(&a.folder, &b.folder)).map(|run| &run[0].folder)
                {
                    entered.entry(NameHash::of(&folder.name)).or_insert_with(|| Vec::from_iter(folder.id));
                }
            }
            append(&mut roots[number].tree, contents);
            if overlaps[number] {
                register(&mut roots, number, first, &mut names)?;
            }
        }
    }
    let mut all = Tree { notices: cautions(&roots), ..Tree::default() };
    roots.into_iter().for_each(|root| append(&mut all, root.tree));
    Ok(all)
}

/// For each root, whether another is stored at, above or below its name. Only then can their items share a name.
fn overlaps(roots: &[Root]) -> Vec<bool> {
    // With a slash after each name, a root sorts directly before all those at or below it.
    let mut prefixes: Vec<_> = roots.iter().map(|root| join(&root.name, b"")).zip(0..).collect();
    prefixes.sort_unstable();
    let (mut overlaps, mut outermost) = (vec![false; roots.len()], None::<(Vec<u8>, usize)>);
    for (prefix, number) in prefixes {
        match &outermost {
            Some((outer, other)) if prefix.starts_with(outer) => (overlaps[number], overlaps[*other]) = (true, true),
            _ => outermost = Some((prefix, number)),
        }
    }
    overlaps
}

/// Gives notices for the first roots that have a caution, but for none that lies in an excluded root before it.
fn cautions(roots: &[Root]) -> Vec<Notice> {
    let (mut notices, mut counts, mut named) = (Vec::new(), HashMap::new(), PathTrie::default());
    let mut first_unnamed = None;
    for Root { source, name, caution, .. } in roots {
        let Some(caution) = *caution else { continue };
        let count = counts.entry(caution).or_insert(0);
        if named.along(name).any(|&is_named| is_named) {
            continue;
        }
        if *count == MAX_CAUTIONS_PER_CAUSE || notices.len() == MAX_CAUTIONS {
            first_unnamed.get_or_insert(source);
        } else {
            let is_link = caution == Caution::LinkToDirectory;
            notices.push(Notice::new(source, if is_link { NoticeKind::LinkNotFollowed } else { NoticeKind::Excluded }));
            *named.entry(name) = true;
            *count += 1;
        }
    }
    notices.extend(first_unnamed.map(|source| Notice::new(source, NoticeKind::MoreNotNamed)));
    notices
}

/// Whether any path, such as `.`, has an empty stored form, so that its contents become the archive's top level.
pub(crate) fn has_nameless(paths: &[&Path]) -> bool {
    paths.iter().any(|path| stored_name(path).is_empty())
}

fn append(tree: &mut Tree, mut more: Tree) {
    if tree.items.len() < more.items.len() {
        // The larger allocation is reused.
        more.items.splice(..0, tree.items.drain(..));
        tree.items = more.items;
    } else {
        tree.items.extend(more.items);
    }
    tree.notices.extend(more.notices);
}

/// The directory of the last root, which the next root often shares.
#[derive(Default)]
struct RecentFolder {
    folder: Option<Arc<Folder>>,
    opener: FolderOpener,
}

fn find_root(walker: &Walker, path: &Path, recent: &mut RecentFolder) -> Result<Root> {
    walker.resources.control.check()?;
    if path.as_os_str().is_empty() {
        return Err(Error::Usage("a path is empty".into()));
    }
    let source = walker.options.source_of(path);
    let (name, mut tree, recurses) = (stored_name(path), Tree::default(), !walker.options.no_recursion);
    if name.is_empty() {
        let handle = Folder::new(source.clone(), Vec::new()).open(DIRECTORY_HANDLE);
        let id = handle.and_then(|handle| Ok(FileId::of_open(handle)?)).or_cannot("read", &source)?;
        return Ok(Root { source, name, tree, directory: recurses.then_some(id), caution: None });
    }

    let ((folder_name, leaf), folder_source) = (split(&name), source.parent().unwrap_or(&source));
    let kept = recent.folder.take().filter(|folder| folder.source == folder_source && folder.name == folder_name);
    let folder = kept.unwrap_or_else(|| Arc::new(Folder::new(folder_source.into(), folder_name.into())));
    let folder = &*recent.folder.insert(folder);
    let means_directory = means_directory(path);
    let follow = means_directory || walker.options.dereference;
    let found = recent.opener.enter(folder).and_then(|parent| Ok((Item::find(parent, folder, leaf, follow)?, parent)));
    let (item, parent) = match found {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            tree.notices.push(Notice::new(&source, NoticeKind::Unreadable(error)));
            return Ok(Root { source, name, tree, directory: None, caution: None });
        }
        found => found.or_cannot("read", &source)?,
    };
    if means_directory && !item.is_directory() {
        return Err(Errno::NOTDIR).or_cannot("read", &source);
    }
    if let Some(pattern) = walker.excludes.excluding(&name, item.is_directory()) {
        return Ok(Root { source, name, tree, directory: None, caution: Some(Caution::Excluded(pattern)) });
    }
    let admitted = walker.admit(item, &mut tree);
    let caution = admitted.filter(|item| is_link_to_directory(item, parent)).map(|_| Caution::LinkToDirectory);
    let directory = admitted.filter(|item| recurses && item.is_directory()).map(|item| item.status.id);
    walker.resources.control.count_entries(tree.items.len());
    Ok(Root { source, name, tree, directory, caution })
}

fn is_link_to_directory(item: &Item, parent: BorrowedFd) -> bool {
    item.status.file_type().is_symlink()
        && rustix::fs::statat(parent, &*item.leaf, AtFlags::empty())
            .is_ok_and(|target| FileType::from_raw_mode(target.st_mode).is_dir())
}

/// Enters a root's items from index `first` on in `names`, and drops those that another root has stored already.
fn register(roots: &mut [Root], number: usize, first: usize, names: &mut RootNames) -> Result<()> {
    for (place, item) in roots[number].tree.items.split_off(first).into_iter().enumerate() {
        let name = item.name();
        let holder = |name: &[u8]| {
            names.get(&NameHash::of(name)).map(|&(root, place)| &roots[root as usize].tree.items[place as usize])
        };
        // Only the first item's parents are checked, since within one walk all parents are directories.
        let mut parents = parents_of(&name).take_while(|_| place == 0).filter_map(holder);
        match parents.find(|parent| !parent.is_directory()).or_else(|| holder(&name)) {
            Some(rival) if rival.name() == name && same_file::is_same_source(rival, &item) => {}
            Some(rival) => return Err(clash(rival, &item.source())),
            None => {
                names.insert(NameHash::of(&name), (number as u32, roots[number].tree.items.len() as u32));
                roots[number].tree.items.push(item);
            }
        }
    }
    Ok(())
}

pub(crate) fn clash(first: &Item, second: &Path) -> Error {
    let (source, name) = (first.source(), first.name());
    let (first, second, name) = (escaped(&source), escaped(second), escaped(as_path(&name)));
    Error::Usage(format!(
        "{first} and {second} would both be stored under the name {name}; archive them apart, or from a common parent"
    ))
}
