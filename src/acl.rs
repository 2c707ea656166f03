//! POSIX ACLs in the form that Linux gives them as extended attributes.

const VERSION: [u8; 4] = 2u32.to_le_bytes();

pub(crate) const OWNING_GROUP: u16 = 4;
#[cfg(feature = "tar")]
pub(crate) const MASK: u16 = 16;

/// The order is the one that the kernel demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub tag: u16,
    /// The user or group that the rule names, or all ones.
    pub id: u32,
    pub permissions: u16,
}

pub(crate) fn parse(value: &[u8]) -> Option<Vec<Rule>> {
    let (rules, []) = value.strip_prefix(&VERSION)?.as_chunks() else { return None };
    let rule = |&[tag0, tag1, bits0, bits1, id @ ..]: &[u8; 8]| Rule {
        tag: u16::from_le_bytes([tag0, tag1]),
        id: u32::from_le_bytes(id),
        permissions: u16::from_le_bytes([bits0, bits1]),
    };
    Some(rules.iter().map(rule).collect())
}

#[cfg(feature = "tar")]
pub(crate) fn to_value(rules: &[Rule]) -> Vec<u8> {
    let bytes =
        |rule: &Rule| [&rule.tag.to_le_bytes()[..], &rule.permissions.to_le_bytes(), &rule.id.to_le_bytes()].concat();
    VERSION.into_iter().chain(rules.iter().flat_map(bytes)).collect()
}
