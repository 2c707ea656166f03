//! Works out which warpack command a command line of tar or zstd stands for.

use std::collections::VecDeque;
use std::ffi::OsString;

use crate::cli::remedy::stem_of_foreign_name;

const TAR_MODES: &str = "cxtrud";
const TAR_LETTERS: &str = "cxtrudfCTXvzjJaphkO";
/// The words that stand for tar's letters. warpack's own verbs are among them, as in `warpack create -f a.wpk`.
const TAR_WORDS: [(&str, &str); 14] = [
    ("create", "c"),
    ("extract", "x"),
    ("list", "t"),
    ("--create", "c"),
    ("--extract", "x"),
    ("--list", "t"),
    ("--file", "f"),
    ("--directory", "C"),
    ("--verbose", "v"),
    ("--gzip", "z"),
    ("--bzip2", "z"),
    ("--xz", "z"),
    ("--zstd", "z"),
    ("--wildcards", ""),
];

/// The words of the command that was probably meant. The caller checks that they are valid.
pub fn meant(words: &[OsString]) -> Option<Vec<String>> {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
    let of_zstd = || words.first()?.starts_with('-').then(|| [&["compress".into()], &words[..]].concat());
    Some([vec!["warpack".into()], TarCommand::read(&words).and_then(TarCommand::translate).or_else(of_zstd)?].concat())
}

#[derive(Default)]
struct TarCommand {
    letters: String,
    archive: Option<String>,
    /// The operands, and the options that warpack has too.
    rest: Vec<String>,
}

impl TarCommand {
    fn read(words: &[String]) -> Option<Self> {
        let (mut command, mut left) = (Self::default(), VecDeque::from(words.to_vec()));
        let mut is_first = true;
        while let Some(word) = left.pop_front() {
            let (name, value) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
            let known = TAR_WORDS.iter().find(|known| known.0 == name && (is_first || name.starts_with('-')));
            let cluster = word.strip_prefix('-').or(is_first.then_some(&*word));
            let cluster =
                cluster.filter(|text| !text.is_empty() && text.chars().all(|letter| TAR_LETTERS.contains(letter)));
            match known.map(|known| known.1).or(cluster) {
                Some(letters) => {
                    value.into_iter().for_each(|value| left.push_front(value.into()));
                    letters.chars().try_for_each(|letter| command.take(letter, &mut left))?;
                }
                // Any other verb has its own options.
                None if is_first && !word.starts_with('-') => return None,
                None => command.rest.push(word.clone()),
            }
            is_first = false;
        }
        Some(command)
    }

    fn take(&mut self, letter: char, left: &mut VecDeque<String>) -> Option<()> {
        match letter {
            'f' => self.archive = Some(left.pop_front()?),
            'C' => self.rest.extend(["-C".into(), left.pop_front()?]),
            'T' => self.rest.extend(["--files-from".into(), left.pop_front()?]),
            'X' => self.rest.extend(["--exclude-from".into(), left.pop_front()?]),
            _ => self.letters.push(letter),
        }
        Some(())
    }

    fn translate(self) -> Option<Vec<String>> {
        let has = |letter| self.letters.contains(letter);
        let mut modes = self.letters.chars().filter(|&letter| TAR_MODES.contains(letter));
        let (verb, flag) = match modes.next().filter(|_| modes.next().is_none())? {
            // zstd has these letters too, and `tar -d` is rare.
            'd' => return None,
            'c' | 't' | 'r' if self.archive.is_none() && !self.rest.is_empty() && !has('z') => return None,
            'c' => ("create", has('h').then_some("--dereference")),
            'x' if has('O') => ("cat", None),
            'x' => ("extract", None),
            't' => ("list", has('v').then_some("-l")),
            _ => ("add", has('h').then_some("--dereference")),
        };
        let archive = self.archive.as_deref().unwrap_or("-");
        let renamed = stem_of_foreign_name(archive).filter(|_| verb == "create").map(|stem| format!("{stem}.wpk"));
        let head = [verb].into_iter().chain(flag).chain([renamed.as_deref().unwrap_or(archive)]);
        Some(head.map(String::from).chain(self.rest.iter().cloned()).collect())
    }
}
