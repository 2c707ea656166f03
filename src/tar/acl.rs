//! POSIX ACLs as text, the form that tars hold them in.

use std::ffi::OsStr;

use crate::acl::{self, MASK, OWNING_GROUP, Rule};
use crate::fs::accounts::Accounts;

/// Each word, with its tags for a rule that names nobody and for one that names somebody.
const WORDS: [(&str, u16, Option<u16>); 4] =
    [("user", 1, Some(2)), ("group", OWNING_GROUP, Some(8)), ("mask", MASK, None), ("other", 32, None)];
const PERMISSIONS: [(char, u16); 3] = [('r', 4), ('w', 2), ('x', 1)];

/// `None` if it is malformed, or names somebody who has no number here.
pub(super) fn from_text(text: &[u8], accounts: &mut Accounts) -> Option<Vec<Rule>> {
    let lines =
        str::from_utf8(text).ok()?.split(['\n', ',']).map(|line| line.split('#').next().unwrap_or_default().trim());
    let mut rules =
        lines.filter(|line| !line.is_empty()).map(|line| parse_rule(line, accounts)).collect::<Option<Vec<_>>>()?;
    rules.sort_unstable();
    Some(rules)
}

fn parse_rule(line: &str, accounts: &mut Accounts) -> Option<Rule> {
    let (word, name, letters, number) = match line.split(':').collect::<Vec<_>>()[..] {
        [word, letters] => (word, "", letters, None),
        [word, name, letters] => (word, name, letters, None),
        [word, name, letters, number] => (word, name, letters, Some(number)),
        _ => return None,
    };
    let &(word, plain_tag, naming_tag) = WORDS.iter().find(|known| known.0 == word || known.0[..1] == *word)?;
    let permissions = PERMISSIONS.iter().filter(|(letter, _)| letters.contains(*letter)).map(|(_, bit)| bit).sum();
    if name.is_empty() {
        return Some(Rule { tag: plain_tag, id: u32::MAX, permissions });
    }
    let mut by_name = || if word == "user" { accounts.uid(OsStr::new(name)) } else { accounts.gid(OsStr::new(name)) };
    Some(Rule { tag: naming_tag?, id: number.unwrap_or(name).parse().ok().or_else(&mut by_name)?, permissions })
}

pub(super) fn to_text(value: &[u8]) -> Option<String> {
    let line = |rule: &Rule| {
        let &(word, plain_tag, _) = WORDS.iter().find(|known| known.1 == rule.tag || known.2 == Some(rule.tag))?;
        let name = if rule.tag == plain_tag { String::new() } else { rule.id.to_string() };
        let letters = PERMISSIONS.map(|(letter, bit)| if rule.permissions & bit != 0 { letter } else { '-' });
        Some(format!("{word}:{name}:{}", String::from_iter(letters)))
    };
    acl::parse(value)?.iter().map(line).collect::<Option<Vec<_>>>().map(|lines| lines.join(","))
}
