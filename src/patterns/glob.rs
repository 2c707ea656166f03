//! Parses one glob into tokens.

use std::borrow::Cow;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

/// This bounds the time and memory that parsing one glob takes. No path is nearly as long.
const MAX_GLOB_SIZE: usize = 256 << 10;
/// Braces are parsed and compiled by recursion, which must not overflow the stack.
const MAX_BRACE_DEPTH: usize = 100;
/// A byte that is not UTF-8 is matched as the code point at this offset plus the byte, in the last private use area.
const STRAY_BYTE_OFFSET: u32 = 0x10_ff00;

/// What is wrong with a glob, as a clause that can follow its text.
pub(crate) type GlobError = &'static str;

const UNCLOSED_CLASS: GlobError = "it has a [ that is never closed";

/// The ways in which globs are read. They share `*`, `**`, `?`, `[...]` and `\`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// An ignore file is read exactly as git reads it, so `?` and `[...]` match one byte.
    Git,
    /// An exclude pattern matches characters, and a `[` that is never closed stands for itself.
    Exclude,
    /// A selector matches characters, and has `{a,b}`.
    Selector,
}

impl Syntax {
    /// Turns a glob or a path into text that has one character for each thing that `?` matches.
    pub(super) fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        let stray = |&byte: &u8| char::from_u32(STRAY_BYTE_OFFSET + u32::from(byte));
        match str::from_utf8(bytes) {
            Ok(text) if self != Self::Git || text.is_ascii() => text.into(),
            _ if self == Self::Git => bytes.iter().copied().map(char::from).collect(),
            _ => bytes
                .utf8_chunks()
                .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().filter_map(stray)))
                .collect(),
        }
    }
}

/// One element of a parsed glob.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Token {
    Literal(char),
    /// `?` and `[...]` match one character from these inclusive ranges, which never hold `/`.
    Class(Vec<(char, char)>),
    /// `*` matches any text without a `/`.
    Star,
    /// `**/` matches any number of directories.
    Directories,
    /// `**` at the end matches any text.
    Anything,
    Alternatives(Vec<Vec<Token>>),
}

pub(super) fn parse(glob: &[u8], syntax: Syntax) -> Result<Vec<Token>, GlobError> {
    if glob.len() > MAX_GLOB_SIZE {
        return Err("it is longer than 256 KiB");
    }
    Parser { rest: &syntax.decode(glob), syntax, has_unclosed_class: false }.sequence(0)
}

struct Parser<'a> {
    rest: &'a str,
    syntax: Syntax,
    /// Once one `[` is unclosed, every later one is too, and searching again for each would take quadratic time.
    has_unclosed_class: bool,
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Whether the glob ends here or, inside `depth` pairs of braces, the alternative does.
    fn is_at_end(&self, depth: usize) -> bool {
        self.rest.is_empty() || depth > 0 && self.rest.starts_with([',', '}'])
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Token>, GlobError> {
        let (mut tokens, mut has_wildcards) = (Vec::new(), false);
        while !self.is_at_end(depth)
            && let Some(character) = self.next()
        {
            tokens.push(match character {
                '\\' => Token::Literal(self.next().ok_or("it ends in a backslash")?),
                '?' => class_token(ClassUnicode::empty(), true),
                '*' => {
                    // Git compares a glob's literal prefix separately, and matches the rest as if it were a whole glob.
                    let starts_name = matches!(tokens.last(), None | Some(Token::Literal('/') | Token::Directories))
                        || self.syntax == Syntax::Git && !has_wildcards;
                    self.stars(starts_name, depth)
                }
                '[' if !self.has_unclosed_class => self.class()?,
                '{' if self.syntax == Syntax::Selector => self.alternatives(depth + 1)?,
                '}' if self.syntax == Syntax::Selector => return Err("it has a } that was never opened"),
                _ => Token::Literal(character),
            });
            has_wildcards |= matches!(character, '\\' | '?' | '*' | '[');
        }
        Ok(tokens)
    }

    /// Reads what follows a `*`. Several stars cross a `/` only where they stand for a whole name.
    fn stars(&mut self, starts_name: bool, depth: usize) -> Token {
        let are_several = self.rest.starts_with('*');
        self.rest = self.rest.trim_start_matches('*');
        if !(are_several && starts_name) {
            Token::Star
        } else if self.skip("/") {
            Token::Directories
        } else if self.is_at_end(depth) || self.rest.starts_with("\\/") {
            Token::Anything
        } else {
            Token::Star
        }
    }

    /// Reads what follows a `{`.
    fn alternatives(&mut self, depth: usize) -> Result<Token, GlobError> {
        if depth > MAX_BRACE_DEPTH {
            return Err("its braces are nested more than 100 deep");
        }
        let mut alternatives = vec![self.sequence(depth)?];
        while self.skip(",") {
            alternatives.push(self.sequence(depth)?);
        }
        if self.skip("}") { Ok(Token::Alternatives(alternatives)) } else { Err("it has a { that is never closed") }
    }

    /// Reads what follows a `[`.
    fn class(&mut self) -> Result<Token, GlobError> {
        let start = self.rest;
        let mut class = self.class_members(true);
        if class == Err(UNCLOSED_CLASS) && self.syntax != Syntax::Git {
            // `[\]` is a common way to type a backslash.
            self.rest = start;
            class = self.class_members(false);
        }
        if class == Err(UNCLOSED_CLASS) && self.syntax == Syntax::Exclude {
            (self.rest, self.has_unclosed_class) = (start, true);
            return Ok(Token::Literal('['));
        }
        class
    }

    fn class_members(&mut self, has_escapes: bool) -> Result<Token, GlobError> {
        let is_negated = self.skip("!") || self.skip("^");
        let (mut ranges, mut range_start) = (Vec::new(), None);
        // A `]` that comes first is a member.
        while ranges.is_empty() || !self.skip("]") {
            if let Some(named) = self.named_class()? {
                ranges.extend((0..128).filter(named).map(|byte| ClassUnicodeRange::new(byte.into(), byte.into())));
                range_start = None;
            } else if let Some(first) = range_start.take()
                && !self.rest.starts_with("-]")
                && self.skip("-")
            {
                let last = self.class_member(has_escapes)?;
                if last < first && self.syntax != Syntax::Git {
                    return Err("it has a range that ends before it starts");
                }
                ranges.push(ClassUnicodeRange::new(first, last.max(first)));
            } else {
                let member = *range_start.insert(self.class_member(has_escapes)?);
                ranges.push(ClassUnicodeRange::new(member, member));
            }
        }
        Ok(class_token(ClassUnicode::new(ranges), is_negated))
    }

    fn class_member(&mut self, has_escapes: bool) -> Result<char, GlobError> {
        let _ = has_escapes && self.skip("\\");
        self.next().ok_or(UNCLOSED_CLASS)
    }

    /// Reads a class such as `[:alpha:]`, if one comes next, and returns its test for ASCII characters.
    fn named_class(&mut self) -> Result<Option<impl Fn(&u8) -> bool + use<>>, GlobError> {
        let found = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(']'));
        let Some((name, rest)) = found.and_then(|(name, rest)| Some((name.strip_suffix(':')?, rest))) else {
            return Ok(None);
        };
        self.rest = rest;
        let is_member: fn(&u8) -> bool = match name {
            "alnum" => u8::is_ascii_alphanumeric,
            "alpha" => u8::is_ascii_alphabetic,
            "blank" => |byte| b" \t".contains(byte),
            "cntrl" => u8::is_ascii_control,
            "digit" => u8::is_ascii_digit,
            "graph" => u8::is_ascii_graphic,
            "lower" => u8::is_ascii_lowercase,
            "print" => |byte| !byte.is_ascii_control(),
            "punct" => u8::is_ascii_punctuation,
            "space" if self.syntax == Syntax::Git => |byte| b" \t\n\r".contains(byte),
            "space" => |byte| b" \t\n\r\x0b\x0c".contains(byte),
            "upper" => u8::is_ascii_uppercase,
            "xdigit" => u8::is_ascii_hexdigit,
            _ => return Err("it names a class of characters that does not exist"),
        };
        Ok(Some(is_member))
    }
}

fn class_token(mut members: ClassUnicode, is_negated: bool) -> Token {
    if is_negated {
        members.negate();
    }
    members.difference(&ClassUnicode::new([ClassUnicodeRange::new('/', '/')]));
    Token::Class(members.iter().map(|range| (range.start(), range.end())).collect())
}
