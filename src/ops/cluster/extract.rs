//! Extracts an archive on a cluster.
//!
//! The plan makes the directories first and gives them their metadata last, as one machine does. All the names of a file
//! go to one worker. A huge file is a hidden one that several workers fill.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use super::ClusterTask;
use super::share::{Share, ShareTask};
use super::survey::{Handling, IndexSurvey};
use super::window::fill_window;
use crate::api::path::{NameHash, as_path};
use crate::api::{Entry, Existing, ExtractOptions, IoContext, Notice, NoticeKind, Result, Summary};
use crate::engine::Engine;
use crate::ops::extract::names::strip;
use crate::ops::extract::quota::Quota;
use crate::ops::extract::{open_destination, restore, restore_and_finish};
use crate::reader::decode::ReadJob;
use crate::reader::records::record::Member;
use crate::storage::Input;
use crate::sys::file::temporary;
use crate::tree::restore::destination::Destination;
use crate::tree::restore::finish::finish;
use crate::tree::restore::open_parent::{COLLISION, EntryPath};
use crate::tree::restore::own_archive::OwnArchive;
use crate::tree::restore::{LargeFile, Restorer};

/// The extraction of an archive on a cluster, whose directories have been made.
pub struct ExtractPlan {
    destination: Destination,
    directory: PathBuf,
    /// Each task, and the name of its hidden file.
    tasks: Vec<(ClusterTask, Vec<u8>)>,
    /// Empty files, one for each share of entries, to which a worker adds when it begins that.
    markers: Vec<PathBuf>,
    huge_files: Vec<HugeFile>,
    summary: Summary,
}

struct HugeFile {
    file: LargeFile,
    path: Vec<u8>,
    entry: Entry,
}

impl Engine {
    /// Begins what [`extract`](crate::extract) does, and divides the rest into about `count` tasks. The archive's index
    /// must be sound. An archive beyond `max_size` is refused before anything is written.
    pub fn plan_extract(
        &self,
        input: Input,
        directory: &Path,
        count: NonZeroUsize,
        options: &ExtractOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<ExtractPlan> {
        let (own_archive, mut quota) = (OwnArchive::of(&input), Quota::new(options.max_size));
        let count_size =
            |member: &Member| path_of(member, options).map_or(Ok(()), |path| quota.add(member.entry(), path));
        let survey = IndexSurvey::of(input, &options.read, notify, count_size)?;
        let may_be_in_the_way = options.existing != Existing::Overwrite
            && directory.read_dir().is_ok_and(|mut children| children.next().is_some());

        let mut job = ReadJob::of(&self.on_cpu(), Arc::clone(&survey.source), &options.read, survey.selection.clone())?;
        job.use_index()?;
        job.selection.pass_over(survey.superseded.iter().copied().collect());
        job.selection.narrow(|member| member.entry().is_directory());
        let destination = open_destination(&job, own_archive, directory, options)?;
        let mut plan = ExtractPlan {
            destination,
            directory: directory.into(),
            tasks: Vec::new(),
            markers: Vec::new(),
            huge_files: Vec::new(),
            summary: survey.summary.clone(),
        };
        match restore(job, (&plan.destination, None), options, notify)
            .and_then(|_| plan.divide((&survey, count), may_be_in_the_way, options, notify))
        {
            Ok(()) => Ok(plan),
            Err(error) => plan.finish(&[], notify).and(Err(error)),
        }
    }

    /// Runs a task of an [`ExtractPlan`], with the same archive, directory and options.
    pub fn extract_share(
        &self,
        input: Input,
        directory: &Path,
        description: &[u8],
        options: &ExtractOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let (task, own_archive) = (ShareTask::decode(description)?, OwnArchive::of(&input));
        let job = task.open(self, input, &options.read, false)?;
        // On a machine that does not share the file system, the files would otherwise go astray.
        directory.metadata().or_cannot("enter", directory)?;
        if let Share::Window { .. } = task.share {
            return fill_window(job, (directory, &task.file_name), options, notify);
        }
        let marker = directory.join(as_path(&task.file_name));
        let mut marker_file = File::options().append(true).open(&marker).or_cannot("write", &marker)?;
        let is_repeated = marker_file.metadata().or_cannot("read", &marker)?.len() > 0;
        io::Write::write_all(&mut marker_file, b"begun\n")
            .and_then(|()| Ok(temporary::close(marker_file)?))
            .or_cannot("write", &marker)?;
        // The plan has passed over the files that were there before, so any other is what a lost worker has left.
        let existing = if is_repeated { Existing::Overwrite } else { options.existing };
        restore_and_finish(
            job,
            own_archive,
            (directory, None),
            &ExtractOptions { existing, max_size: None, ..options.clone() },
            notify,
        )
    }
}

fn path_of<'a>(member: &'a Member, options: &ExtractOptions) -> Option<&'a [u8]> {
    strip(member.entry().name_bytes(), options.strip_components)
}

impl ExtractPlan {
    fn divide(
        &mut self,
        (survey, count): (&IndexSurvey, NonZeroUsize),
        may_be_in_the_way: bool,
        options: &ExtractOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<()> {
        let (mut restorer, mut taken) = (Restorer::new(&self.destination), HashSet::new());
        let shares = survey.divide(count, |member, can_be_cut| {
            let path = path_of(member, options).filter(|_| !member.entry().is_directory());
            let Some(path) = path else { return Handling::Whole };
            if survey.superseded.contains(&member.number) {
                return Handling::PassOver;
            }
            // Two workers would race for a name that stripping has made equal.
            if options.strip_components > 0 && !taken.insert(NameHash::of(path)) {
                notify(Notice::new(member.entry().path(), COLLISION));
                return Handling::PassOver;
            }
            if may_be_in_the_way && restorer.has_file_at(path) {
                let exists = Notice::new(member.entry().path(), NoticeKind::Exists);
                (options.existing != Existing::Skip).then_some(exists).into_iter().for_each(&mut *notify);
                return Handling::PassOver;
            }
            // If the file cannot be begun here, a worker will say why.
            let begun =
                (can_be_cut && !options.keep_damaged).then(|| restorer.begin_shared_file(EntryPath::unused(path)));
            let Some(Ok(file)) = begun else { return Handling::Whole };
            self.huge_files.push(HugeFile { file, path: path.into(), entry: member.entry().clone() });
            Handling::InWindows
        })?;
        let hidden_names: HashMap<_, _> =
            self.huge_files.iter().map(|huge| (huge.entry.name_bytes(), huge.file.hidden_name())).collect();
        for (share, size) in shares {
            let file_name = match &share {
                Share::Window { path, .. } => hidden_names[&path[..]].to_vec(),
                _ => {
                    let name = temporary::random_name();
                    File::create_new(self.directory.join(&name)).or_cannot("write", &self.directory)?;
                    self.markers.push(self.directory.join(&name));
                    name.into()
                }
            };
            let task = ShareTask { archive: survey.fingerprint, share, file_name };
            self.tasks.push((task.encode(size), task.file_name));
        }
        Ok(())
    }

    /// The tasks for [`Engine::extract_share`], which may run in any order.
    pub fn tasks(&self) -> impl Iterator<Item = ClusterTask> {
        self.tasks.iter().map(|(task, _)| task.clone())
    }

    /// Names the huge files that are whole, and finishes the directories. Call this even after a failure, once no task is
    /// running. `succeeded` has the places in [`tasks`](Self::tasks) of those that have ended without an error.
    pub fn finish(mut self, succeeded: &[usize], notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
        let succeeded = HashSet::<_>::from_iter(succeeded);
        let failed = self.tasks.iter().enumerate().filter(|(place, _)| !succeeded.contains(place));
        let unfinished = HashSet::<_>::from_iter(failed.map(|(_, (_, name))| &name[..]));
        let mut restorer = Restorer::new(&self.destination);
        for HugeFile { file, path, entry } in self.huge_files.drain(..) {
            if !succeeded.is_empty() && !unfinished.contains(file.hidden_name()) {
                let finished = restorer.finish_large_file(&file, EntryPath::unused(&path), &entry);
                restorer.notices.extend(finished.err().map(|failure| Notice::new(entry.path(), failure)));
            }
        }
        restorer.notices.into_iter().for_each(&mut *notify);
        self.remove_markers();
        finish(&self.destination, notify).or_cannot("sync", &self.directory).map(|()| self.summary.clone())
    }

    /// A marker that stays does no harm.
    fn remove_markers(&mut self) {
        self.markers.drain(..).for_each(|marker| _ = fs::remove_file(marker));
    }
}

impl Drop for ExtractPlan {
    fn drop(&mut self) {
        self.remove_markers();
    }
}

impl fmt::Debug for ExtractPlan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("ExtractPlan").field("directory", &self.directory).finish_non_exhaustive()
    }
}
