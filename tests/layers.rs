//! Holds the source to the layers and the naming rules of `docs/architecture.md`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A layer may use only those before it. `testing` and `fuzzing` exist only in test builds, and `remote` and `cli` are a
/// crate of their own.
const LAYERS: [&str; 21] = [
    "api",
    "testing",
    "sys",
    "codec",
    "format",
    "patterns",
    "storage",
    "frames",
    "opencl",
    "engine",
    "pipeline",
    "reader",
    "writer",
    "tree",
    "compressed",
    "tar",
    "zip",
    "ops",
    "fuzzing",
    "remote",
    "cli",
];

/// Each file under `src/`, by its path from there, without its comment lines.
fn sources() -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new("src").into_iter().map(|found| found.unwrap().into_path());
    let read = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        (path.strip_prefix("src").unwrap().to_owned(), code)
    };
    let sources = Vec::from_iter(paths.filter(|path| path.is_file()).map(read));
    assert!(sources.len() > 200);
    sources
}

fn leading_word(text: &str) -> &str {
    text.split(|character: char| !character.is_alphanumeric() && character != '_').next().unwrap()
}

/// The paths in one file that lead to a later layer or through the crate's root.
fn wrong_imports(path: &Path, code: &str) -> Vec<String> {
    let rank = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let Some(own) = rank(path.iter().next().unwrap().to_str().unwrap()) else { return vec!["no layer".into()] };
    let targets = code.split("crate::").skip(1).map(leading_word);
    let mut wrong = Vec::from_iter(targets.filter(|&name| rank(name).is_none_or(|rank| rank > own)).map(String::from));

    let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
    let (outside_tests, tests) = code.split_once("mod tests {").unwrap_or((code, ""));
    for (code, depth) in [(outside_tests, depth), (tests, depth + 1)] {
        wrong.extend(code.contains(&"super::".repeat(depth)).then(|| "the root".into()));
    }
    wrong
}

#[test]
fn each_layer_imports_only_those_below_it() {
    let in_layers = sources().into_iter().filter(|(path, _)| path != "lib.rs" && path != "main.rs");
    let found = in_layers.map(|(path, code)| (wrong_imports(&path, &code), path));
    assert_eq!(Vec::from_iter(found.filter(|(wrong, _)| !wrong.is_empty())), []);
}

#[test]
fn each_way_around_the_layers_is_noticed() {
    let wrong = |path: &str, code| wrong_imports(path.as_ref(), code);
    assert_eq!(wrong("frames/a.rs", "use crate::storage::A; use crate::reader::B;"), ["reader"]);
    assert_eq!(wrong("frames/a.rs", "use crate::Error; use crate::{api, ops};"), ["Error", ""]);
    assert_eq!(wrong("frames/a.rs", "use super::super::ops;"), ["the root"]);
    assert_eq!(wrong("frames/mod.rs", "use super::ops;"), ["the root"]);
    assert_eq!(wrong("loose.rs", ""), ["no layer"]);
    assert!(wrong("frames/mod.rs", "mod tests { use super::*; }").is_empty());
}

#[test]
fn the_picture_shows_the_same_layers() {
    let page = fs::read_to_string("docs/architecture.md").unwrap();
    let picture = page.split("```").nth(1).unwrap();
    let mut shown = Vec::from_iter(picture.split_whitespace().filter_map(|word| word.strip_suffix('/')));
    shown.reverse();
    assert_eq!(shown, Vec::from_iter(LAYERS.into_iter().filter(|layer| !["testing", "fuzzing"].contains(layer))));
}

#[test]
fn no_two_types_have_one_name() {
    let mut files = BTreeMap::<String, Vec<PathBuf>>::new();
    for (path, code) in sources() {
        for line in code.lines() {
            let item = line.strip_prefix("pub").and_then(|rest| rest.split_once(' ')).map_or(line, |(_, item)| item);
            if let Some(("struct" | "enum" | "trait" | "type", rest)) = item.split_once(' ') {
                files.entry(leading_word(rest).into()).or_default().push(path.clone());
            }
        }
    }
    assert!(files.contains_key("Archive") && files.contains_key("FrameReader"));
    files.retain(|_, files| files.len() > 1);
    assert_eq!(files, BTreeMap::new());
}

#[test]
fn only_the_command_names_its_flags() {
    let manual = fs::read_to_string("docs/usage.md").unwrap();
    let flag_at =
        |rest: &str| format!("--{}", rest.split(|c: char| !c.is_ascii_lowercase() && c != '-').next().unwrap());
    let mut flags = Vec::from_iter(manual.split("`--").skip(1).map(flag_at));
    // This is bsdtar's flag, in advice on how to make a zip file.
    flags.retain(|flag| flag.len() > 3 && !flag.starts_with("---") && flag != "--format");
    assert!(flags.contains(&"--overwrite".into()));
    for (path, code) in sources().into_iter().filter(|(path, _)| !path.starts_with("cli")) {
        assert_eq!(flags.iter().find(|flag| code.contains(*flag)), None, "{path:?}");
    }
}
