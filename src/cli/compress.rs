//! Runs `compress`, which treats single files as zstd does.

use std::collections::HashSet;
use std::fs::{self, File, FileTimes, Metadata};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::process::umask;
use warpack::{
    CreateOptions, Engine, Error, Existing, ExtractOptions, Notice, NoticeKind, Output, ReadOptions, Result, Url,
    escaped,
};

use super::arguments::compress::CompressArguments;
use super::arguments::protection::KeyRole;
use super::in_the_way::Product;
use super::output::{data_output, unless_reader_left};
use super::report::Reporter;
use super::{input, is_dash, output};

const ENDING: &str = "wpk";
/// The stored path of what comes from standard input.
const STREAM_NAME: &str = "stdin";

pub fn run(
    arguments: CompressArguments,
    (mut creating, mut reading): (CreateOptions, ReadOptions),
    reporter: &mut Reporter,
) -> Result<()> {
    let CompressArguments { mut files, decompress, test, stdout, output, force, rm, write, protection, .. } = arguments;
    if files.is_empty() {
        files.push("-".into());
    }
    let output = output.or(stdout.then(|| "-".into()));
    let to_stdout = output.as_deref().is_some_and(is_dash);
    if files.len() > 1 && output.is_some() && !to_stdout {
        return Err(Error::Usage("--output takes one FILE; for several, use `warpack create`".into()));
    }
    let standard_inputs = files.iter().filter(|file| is_dash(file)).count();
    write.apply(&mut creating)?;
    creating.overwrite |= force;
    reporter.product = Product::Single;
    let engine = &Engine::new(creating.engine);

    if decompress || test {
        reading.keys = protection.keys.read(standard_inputs)?;
        let mut options = ExtractOptions::default();
        options.existing = if creating.overwrite { Existing::Overwrite } else { Existing::Report };
        (options.read, options.sync) = (reading, creating.sync || rm);
        return reporter.each(&files, |reporter, file| match test {
            true => reporter.job("verified", |notify| engine.verify(input(file), &options.read, notify)),
            false => decompress_file(engine, (file, output.as_deref()), rm, &options, reporter),
        });
    }
    protection.apply(KeyRole::Output, standard_inputs, output.as_deref().unwrap_or("-".as_ref()), &mut creating)?;
    creating.remove_sources = rm;
    protection.spare_secrets(&files, &creating)?;
    if to_stdout && files.len() > 1 {
        return compress_together(engine, files, creating, reporter);
    }
    reporter.each(&files, |reporter, file| compress_file(engine, (file, output.as_deref()), creating.clone(), reporter))
}

fn source_status(file: &Path) -> Result<Metadata> {
    let status = file.metadata().map_err(|source| Error::io(file, "read", source))?;
    if status.is_dir() {
        return Err(Error::Usage(format!("{}: is a directory; use `warpack create`", escaped(file))));
    }
    Ok(status)
}

/// Archives cannot follow each other in a stream, so these files share one. It decompresses to all of them, in order.
fn compress_together(
    engine: &Engine,
    files: Vec<PathBuf>,
    mut options: CreateOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    let mut stored = HashSet::new();
    for file in &files {
        if is_dash(file) || !source_status(file)?.is_file() || !stored.insert(file.canonicalize()?) {
            let reason = "only different regular files can go to standard output together; pipe them in with `cat`";
            return Err(Error::Usage(format!("{}: {reason}", escaped(file))));
        }
    }
    options.walk.dereference = true;
    reporter.job("compressed", |notify| engine.create(Output::StandardOutput, &files, &options, notify))
}

fn compress_file(
    engine: &Engine,
    (file, named): (&Path, Option<&Path>),
    mut options: CreateOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    let status = (!is_dash(file)).then(|| source_status(file)).transpose()?;
    let usual = if is_dash(file) { file.into() } else { file.with_added_extension(ENDING) };
    if named.is_none() && options.overwrite {
        remove_if_link(&usual)?;
    }
    let (archive, leaf) = (named.unwrap_or(&usual), Path::new(file.file_name().unwrap_or_default()));
    let Some(status) = status.filter(Metadata::is_file) else {
        if !is_dash(file) {
            // A pipe or a device is read as a stream, which the library takes only from standard input.
            let opened = File::open(file).and_then(|opened| Ok(rustix::stdio::dup2_stdin(opened)?));
            opened.map_err(|source| Error::io(file, "read", source))?;
        }
        options.stdin_name = Some(if is_dash(file) { STREAM_NAME.into() } else { leaf.into() });
        return reporter.job("compressed", |notify| engine.create(output(archive), &[] as &[&Path], &options, notify));
    };
    options.walk.directory = file.parent().filter(|parent| *parent != "").map(Into::into);
    options.walk.dereference = file.is_symlink();
    // Nobody who cannot read the file may read its archive.
    let usual_mask = umask(Mode::RWXG | Mode::RWXO);
    umask(usual_mask | Mode::from_raw_mode(!status.mode() & 0o077));
    let created = reporter.job("compressed", |notify| engine.create(output(archive), &[leaf], &options, notify));
    umask(usual_mask);
    created.inspect(|()| copy_status(&status, archive))
}

/// A name that the user has not typed must not lead a write to some other file.
fn remove_if_link(result: &Path) -> Result<()> {
    let removed = if !is_dash(result) && result.is_symlink() { fs::remove_file(result) } else { Ok(()) };
    removed.map_err(|source| Error::io(result, "replace", source))
}

fn open_result(path: &Path) -> Option<File> {
    let is_plain_file = !is_dash(path) && path.symlink_metadata().is_ok_and(|found| found.is_file());
    is_plain_file.then(|| File::open(path).ok()).flatten()
}

/// Returns whether the result has the original's group. Only root can also give it the user.
fn copy_owner(original: &Metadata, result: &File) -> bool {
    let _ = fchown(result, Some(original.uid()), None);
    fchown(result, None, Some(original.gid())).is_ok()
}

/// Gives the archive its file's owner, mode and time, as far as its file system and this user's rights allow.
fn copy_status(status: &Metadata, archive: &Path) {
    let Some(archive) = open_result(archive) else { return };
    let has_group = copy_owner(status, &archive);
    let _ = rustix::fs::fchmod(&archive, Mode::from_raw_mode(status.mode() & if has_group { 0o777 } else { 0o707 }));
    let _ = status.modified().and_then(|time| archive.set_times(FileTimes::new().set_modified(time)));
}

fn decompress_file(
    engine: &Engine,
    (archive, named): (&Path, Option<&Path>),
    removes: bool,
    options: &ExtractOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    let (is_local, status) = (Url::parse(archive).is_none(), archive.metadata().ok().filter(Metadata::is_file));
    let status = status.filter(|_| is_local && !is_dash(archive));
    let is_volume = archive.extension().is_some_and(|ending| ending == "001");
    if removes && !is_dash(archive) && (is_volume || status.is_none()) {
        return Err(Error::Usage(format!("{}: --rm takes only an archive in one regular file", escaped(archive))));
    }
    let file = match named {
        Some(named) => named.into(),
        None if is_dash(archive) => archive.into(),
        None if is_local && archive.extension().is_some_and(|ending| ending == ENDING) => archive.with_extension(""),
        None => {
            let reason = "it is no file whose name ends in .wpk, so give the result's name with -o, or use -c";
            return Err(Error::Usage(format!("{}: {reason}", escaped(archive))));
        }
    };
    if named.is_none() && options.existing == Existing::Overwrite {
        remove_if_link(&file)?;
    }
    let output = if is_dash(&file) { data_output() } else { Output::path(&file) };
    let warnings = reporter.warning_count();
    let written = reporter.job("decompressed", |notify| {
        // The owner is the archive's, as with zstd.
        let notify = &mut |notice: Notice| {
            if !matches!(notice.kind, NoticeKind::NotPreserved) {
                notify(notice);
            }
        };
        engine.decompress(input(archive), output, options, notify)
    });
    if is_dash(&file) {
        return unless_reader_left(written);
    }
    written?;
    status.zip(open_result(&file)).inspect(|(status, result)| _ = copy_owner(status, result));
    if !removes || is_dash(archive) {
        Ok(())
    } else if reporter.warning_count() == warnings && file.is_file() {
        fs::remove_file(archive).map_err(|source| Error::io(archive, "remove", source))
    } else {
        reporter.warn(format_args!("{}: not removed, as no file holds exactly what it does", escaped(archive)));
        Ok(())
    }
}
