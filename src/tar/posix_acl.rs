//! Converts POSIX ACLs from and to text, which is how tars hold them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::pax::decimal;
use super::until_nul;
use crate::sys::acl::{self, AclRule, MASK, NAMED_GROUP, NAMED_USER, OTHER, OWNER, OWNING_GROUP};
use crate::tree::accounts::Accounts;

/// Each word that can start a rule, with the rule's tag without a name and its tag with one.
const WORDS: [(&str, u16, Option<u16>); 4] = [
    ("user", OWNER, Some(NAMED_USER)),
    ("group", OWNING_GROUP, Some(NAMED_GROUP)),
    ("mask", MASK, None),
    ("other", OTHER, None),
];
const PERMISSIONS: [(u8, u16); 3] = [(b'r', 4), (b'w', 2), (b'x', 1)];
/// More rules do not fit in the 64 KiB of an attribute.
const MAX_RULES: usize = 8191;
const NO_ID: u32 = u32::MAX;

/// An ACL that was read from a tar. The default value stands for a malformed ACL.
#[derive(Default)]
pub(super) struct ParsedAcl {
    /// The ACL in the form that Linux gives it.
    pub value: Vec<u8>,
    /// A rule names an account that is unknown here, so `value` shows what the ACL denies but cannot be stored.
    pub has_unknown_name: bool,
}

/// The text of each rule, without comments.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = until_nul(text).split(|byte| b"\n,".contains(byte));
    lines
        .map(|line| line[..memchr::memchr(b'#', line).unwrap_or(line.len())].trim_ascii())
        .filter(|line| !line.is_empty())
}

/// Parses an ACL, and takes missing basic rules from `mode`. Returns `None` for a malformed line or too many rules.
pub(super) fn parse<'a>(
    lines: impl Iterator<Item = &'a [u8]>,
    mode: u32,
    accounts: &mut Accounts,
) -> Option<ParsedAcl> {
    let (mut rules, mut has_unknown_name) = (Vec::new(), false);
    for line in lines.take(MAX_RULES + 1) {
        let (mut rule, name) = parse_rule(line)?;
        // After one unknown name the ACL cannot be stored, so further lookups, which may be slow, are skipped.
        if let Some(name) = name.filter(|_| !has_unknown_name) {
            let id = if rule.tag == NAMED_USER { accounts.uid(&name) } else { accounts.gid(&name) };
            (rule.id, has_unknown_name) = (id.unwrap_or(NO_ID), id.is_none());
        }
        rules.push(rule);
    }
    let needs_mask = rules.iter().any(|rule| matches!(rule.tag, NAMED_USER | NAMED_GROUP));
    for (tag, shift) in [(OWNER, 6), (OWNING_GROUP, 3), (OTHER, 0)].into_iter().chain(needs_mask.then_some((MASK, 3))) {
        if !rules.iter().any(|rule| rule.tag == tag) {
            rules.push(AclRule { tag, id: NO_ID, permissions: (mode >> shift & 7) as u16 });
        }
    }
    rules.sort_unstable();
    (rules.len() <= MAX_RULES).then(|| ParsedAcl { value: acl::to_value(&rules), has_unknown_name })
}

/// Parses one rule. Also returns the name that must be looked up, if the line gives no number for it.
fn parse_rule(line: &[u8]) -> Option<(AclRule, Option<OsString>)> {
    let fields = Vec::from_iter(line.splitn(5, |&byte| byte == b':').map(<[u8]>::trim_ascii));
    let (word, name, letters, number) = match fields[..] {
        [word, letters] => (word, &[][..], letters, None),
        [word, name, letters] => (word, name, letters, None),
        [word, name, letters, number] => (word, name, letters, Some(number)),
        _ => return None,
    };
    let is_meant = |known: &str| known.as_bytes() == word || known.as_bytes()[..1] == *word;
    let &(_, plain_tag, naming_tag) = WORDS.iter().find(|known| is_meant(known.0))?;
    if !letters.iter().all(|letter| b"rwx-".contains(letter)) {
        return None;
    }
    let permissions = permissions_of(letters);
    if name.is_empty() {
        return Some((AclRule { tag: plain_tag, id: NO_ID, permissions }, None));
    }
    let id = decimal(number.unwrap_or(name)).and_then(|id| u32::try_from(id).ok());
    Some((AclRule { tag: naming_tag?, id: id.unwrap_or(NO_ID), permissions }, id.is_none().then(|| unescape(name))))
}

/// The bits for those of `r`, `w` and `x` that are among `letters`.
pub(super) fn permissions_of(letters: &[u8]) -> u16 {
    PERMISSIONS.iter().filter(|(letter, _)| letters.contains(letter)).map(|(_, bit)| bit).sum()
}

/// libacl, which GNU tar uses, writes a space or a separator in a name as `\ooo`, and doubles a backslash.
fn unescape(mut text: &[u8]) -> OsString {
    let mut name = Vec::new();
    loop {
        let byte;
        (byte, text) = match *text {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ref rest @ ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, rest)
            }
            [b'\\', b'\\', ref rest @ ..] => (b'\\', rest),
            [byte, ref rest @ ..] => (byte, rest),
            [] => return OsString::from_vec(name),
        };
        name.push(byte);
    }
}

pub(super) fn to_text(value: &[u8]) -> Option<String> {
    let line = |rule: &AclRule| {
        let &(word, plain_tag, _) = WORDS.iter().find(|known| known.1 == rule.tag || known.2 == Some(rule.tag))?;
        let name = if rule.tag == plain_tag { String::new() } else { rule.id.to_string() };
        let letters = PERMISSIONS.map(|(letter, bit)| if rule.permissions & bit != 0 { letter.into() } else { '-' });
        Some(format!("{word}:{name}:{}", String::from_iter(letters)))
    };
    acl::parse(value)?.iter().map(line).collect::<Option<Vec<_>>>().map(|lines| lines.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_unescaped() {
        let cases = [(r"domain\040users", "domain users"), (r"caf\303\251\072", "café:"), (r"AD\\040", r"AD\040")];
        for (text, name) in cases.into_iter().chain([r"AD\bob", r"\400", r"a\04"].map(|text| (text, text))) {
            assert_eq!(unescape(text.as_bytes()), name);
        }
    }
}
