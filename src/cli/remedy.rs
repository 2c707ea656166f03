//! Adds the flags that would help to the library's messages, which know nothing of the command line.

use std::path::{Path, PathBuf};

use warpack::{Error, Notice, NoticeKind, Setting, escaped};

const FOREIGN_ENDINGS: [&str; 12] =
    [".gz", ".zst", ".xz", ".bz2", ".lz4", ".tar", ".tgz", ".tzst", ".txz", ".tbz2", ".zip", ".7z"];

/// The advice to append to a message about `setting`.
fn remedy(setting: Option<Setting>) -> &'static str {
    match setting {
        Some(Setting::Device) => "; see `warpack devices`, or use --device cpu, which needs no OpenCL",
        Some(Setting::Threads) => "; see --threads",
        Some(Setting::Memory) => "; raise --memory",
        Some(Setting::DeviceMemory) => "; raise --device-memory",
        Some(Setting::StdinName) => "; see --stdin-name",
        Some(Setting::TempDir) => "; see --temp-dir",
        Some(Setting::BasePaths) => "; see --base",
        Some(Setting::Existing) => "; use --overwrite or --skip-existing",
        Some(Setting::MaxSize) => "; see --max-size",
        Some(Setting::PreserveAll) => "; use --preserve-all",
        Some(Setting::Passphrase) => "; use --passphrase-file, or a terminal",
        Some(Setting::Identity) => "; use --identity",
        Some(Setting::Dereference) => "; --dereference follows links",
        _ => "",
    }
}

/// The advice to append to a notice. `destination` is the directory of an extraction.
pub fn advice_on(notice: &Notice, destination: Option<&Path>) -> String {
    let is_link_to_directory = |path: PathBuf| path.is_symlink() && path.is_dir();
    match notice.kind {
        NoticeKind::Exists if destination.is_some_and(|root| is_link_to_directory(root.join(&notice.path))) => {
            "; it links to a directory, which --keep-directory-symlink follows and --overwrite replaces".into()
        }
        NoticeKind::NeedsRepair(_) | NoticeKind::Repairable(Some(_)) => "; see `warpack repair`".into(),
        NoticeKind::OnlyFramesChecked | NoticeKind::StillDamaged => "; use --passphrase-file or --identity".into(),
        NoticeKind::NoMatch if is_glob_of_a_name(&notice.path) => {
            format!("; a glob matches from the top level, so for any depth write '**/{}'", escaped(&notice.path))
        }
        _ => remedy(notice.setting()).into(),
    }
}

fn is_glob_of_a_name(selector: &Path) -> bool {
    let text = selector.to_string_lossy();
    text.contains(['*', '?']) && !text.contains('/')
}

/// The advice to append to an error.
pub fn advice_after(error: &Error) -> String {
    let Error::NotAnArchive { path, expected, found, .. } = error else { return remedy(error.setting()).into() };
    // The library names a format in words, such as "a gzip file".
    let verb = match found.and_then(|found| found.split(' ').nth(1)) {
        Some("warpack") => return "; the archive to write is named last".into(),
        Some("zip") => "from-zip",
        Some("tar" | "gzip" | "zstd" | "xz" | "bzip2" | "lz4") if *expected != "tar" => "from-tar",
        _ if is_later_volume(path) => return "; if it is a volume, give the first one".into(),
        _ => return String::new(),
    };
    let name = if *path == *"standard input" { "-".into() } else { path.to_string_lossy() };
    let leaf = name.rsplit('/').next().unwrap_or_default();
    let converted = format!("{}.wpk", stem_of_foreign_name(leaf).unwrap_or("new"));
    let words = shlex::try_join([&*name, &converted]).unwrap_or_default();
    format!("; convert it with `warpack {verb} {}`", escaped(words.as_ref()))
}

fn is_later_volume(path: &Path) -> bool {
    let number = path.extension().and_then(|ending| ending.to_str()?.parse::<u64>().ok());
    number.is_some_and(|number| number > 1) && path.with_extension("001").is_file()
}

/// If a name ends as that of another format does, returns it without that ending.
pub fn stem_of_foreign_name(name: &str) -> Option<&str> {
    let stem = FOREIGN_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?;
    Some(stem.strip_suffix(".tar").unwrap_or(stem))
}

/// A warning for an archive that is about to get the name of a tar or a zip.
pub fn on_misleading_name(archive: &Path) -> Option<String> {
    let stem = stem_of_foreign_name(archive.to_str()?)?;
    Some(format!(
        "{}: despite its name this is a warpack archive, which tar and unzip cannot read; call it {}.wpk, and use `warpack to-tar` for a tar",
        escaped(archive),
        escaped(stem.as_ref())
    ))
}
