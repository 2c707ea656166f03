//! Gathers what a job's paths and its standard input stand for.

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::builder::Builder;
use crate::api::path::parents_of;
use crate::api::{CreateOptions, Entry, EntryKind, Error, Result, Setting, Timestamp};
use crate::format::Flaw;
use crate::format::header::Header;
use crate::storage::Sink;
use crate::storage::input::{self, Opened, STANDARD_INPUT};
use crate::tree::accounts::Accounts;
use crate::tree::scan::item::Item;
use crate::tree::scan::roots;
use crate::tree::scan::walk::OnFound;
use crate::tree::store::SourceSet;
use crate::tree::store::forecast::Forecast;
use crate::tree::store::increment::{Increment, MIN_PIPED_SIZE};
use crate::writer::base::BaseArchive;
use crate::writer::content::ReaderContent;
use crate::writer::entries::storable;
use crate::writer::job::{WriteJob, traits_for};

pub(crate) struct PathSources {
    pub set: SourceSet,
    piped: Option<(Entry, Opened<'static>)>,
    /// The traits of an archive that holds just these.
    pub traits: u32,
}

impl PathSources {
    /// Walks the paths, and tells the job how much there is to do.
    pub fn find(job: &WriteJob<impl Sink>, paths: &[&Path], base: Option<Arc<BaseArchive>>) -> Result<Self> {
        let WriteJob { target, resources, options, .. } = job;
        let standard_input =
            options.stdin_name.as_ref().map(|_| input::standard_input().map(Opened::File)).transpose()?;
        target.refuse_inputs(&standard_input.as_ref().map(Opened::places).unwrap_or_default())?;
        // With a base, the files that the walk finds say nothing of the work.
        let mut forecast = base.is_none().then(|| Forecast::new(options.compression, resources));
        let on_found: OnFound = &mut |items| forecast.iter_mut().for_each(|forecast| forecast.add(items));
        let set = SourceSet::of(paths, options, &target.exclusions, resources, on_found, base.map(Increment::new))?;
        let piped = options.stdin_name.as_deref().map(|name| piped_entry(name, &set)).transpose()?.zip(standard_input);
        if piped.is_none() {
            resources.control.set_total_bytes(set.data_size());
        }
        resources.starter.set_expected_bytes(if piped.is_none() { set.size_to_encode() } else { 0 });
        Ok(Self { traits: traits_of_paths(paths, &set.tree.items, options), set, piped })
    }

    pub fn items(&self) -> &[Item] {
        &self.set.tree.items
    }

    /// Each stored path, and whether it is a directory.
    pub fn names(&self) -> impl Iterator<Item = (Vec<u8>, bool)> {
        let piped = self.piped.iter().map(|(entry, _)| (entry.name_bytes().into(), false));
        self.items().iter().map(|item| (item.name(), item.is_directory())).chain(piped)
    }

    /// About how many bytes must be encoded.
    pub fn new_size(&self) -> u64 {
        self.set.size_to_encode().saturating_add(if self.piped.is_some() { MIN_PIPED_SIZE } else { 0 })
    }

    pub fn add_to(self, builder: &mut Builder) -> Result<()> {
        builder.add_sources(self.set)?;
        let Some((entry, input)) = self.piped else { return Ok(()) };
        let input = input.into_reader(STANDARD_INPUT.as_ref(), &builder.entries.resources.control)?;
        let planner = &mut builder.entries.planner;
        planner.sharer.iter_mut().for_each(|sharer| sharer.is_at_last_file = true);
        let (pending, stream) = (planner.new_pending(entry), &mut ReaderContent(input, STANDARD_INPUT.as_ref()));
        planner.add_stream(pending, (stream, None), |_| {}, |_| None)
    }
}

/// The traits of an archive that holds just the `items` that were found under `paths`.
pub(crate) fn traits_of_paths(paths: &[&Path], items: &[Item], options: &CreateOptions) -> u32 {
    // A reproducible archive must not show how its sources were reached.
    let has_real_directories = options.reproducible.is_none() && !items.iter().any(|item| item.is_followed);
    traits_for(options)
        | if roots::has_nameless(paths) { Header::HOLDS_ITS_ROOT } else { 0 }
        | if has_real_directories { Header::REAL_DIRECTORIES } else { 0 }
}

fn piped_entry(name: &Path, sources: &SourceSet) -> Result<Entry> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let entry = Entry {
        modified: Timestamp { seconds: now.as_secs() as i64, nanoseconds: now.subsec_nanos() },
        owner: Some(
            Accounts::default().owner(rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
        ),
        ..Entry::new(name, EntryKind::File)
    };
    let entry = storable(entry)
        .map_err(|Flaw(reason)| Error::bad_setting(Setting::StdinName, format_args!("cannot be stored: {reason}")))?;
    let is_at_or_above = |upper: &[u8], lower: &[u8]| upper == lower || parents_of(lower).any(|parent| parent == upper);
    let rival = sources.tree.items.iter().find(|item| {
        let (name, own) = (item.name(), entry.name_bytes());
        is_at_or_above(own, &name) || !item.is_directory() && is_at_or_above(&name, own)
    });
    rival.map_or(Ok(entry), |rival| Err(roots::clash(rival, STANDARD_INPUT.as_ref())))
}
