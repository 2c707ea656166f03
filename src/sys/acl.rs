//! Reads and writes POSIX ACLs in the form that Linux gives them as extended attributes.

const VERSION: [u8; 4] = 2u32.to_le_bytes();

// The tags of rules, as Linux numbers them.
pub(crate) const OWNER: u16 = 1;
pub(crate) const NAMED_USER: u16 = 2;
pub(crate) const OWNING_GROUP: u16 = 4;
pub(crate) const NAMED_GROUP: u16 = 8;
pub(crate) const MASK: u16 = 16;
pub(crate) const OTHER: u16 = 32;

/// One rule of an ACL. Rules sort in the order that the kernel demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AclRule {
    pub tag: u16,
    /// The user or group that the rule names, or all ones.
    pub id: u32,
    pub permissions: u16,
}

/// Parses an attribute's value. Returns `None` if it is not an ACL that Linux would accept.
pub(crate) fn parse(value: &[u8]) -> Option<Vec<AclRule>> {
    let (rules, []) = value.strip_prefix(&VERSION)?.as_chunks() else { return None };
    let rule = |&[tag0, tag1, bits0, bits1, id @ ..]: &[u8; 8]| AclRule {
        tag: u16::from_le_bytes([tag0, tag1]),
        id: u32::from_le_bytes(id),
        permissions: u16::from_le_bytes([bits0, bits1]),
    };
    Some(Vec::from_iter(rules.iter().map(rule))).filter(|rules| is_valid(rules))
}

fn is_valid(rules: &[AclRule]) -> bool {
    let count = |tag| rules.iter().filter(|rule| rule.tag == tag).count();
    let (named, masks) = (count(NAMED_USER) + count(NAMED_GROUP), count(MASK));
    [OWNER, OWNING_GROUP, OTHER].map(count) == [1; 3]
        && (masks == 1 || masks + named == 0)
        && rules.len() == 3 + named + masks
        && rules.is_sorted_by_key(|rule| rule.tag)
        && rules.iter().all(|rule| rule.permissions <= 7)
}

/// The mode that is safe without the access ACL `value`: it gives nobody a right that the ACL withheld.
///
/// An ACL that cannot be parsed may have shut out anybody, so then only the owner keeps any rights.
pub(crate) fn mode_without(mode: u32, value: &[u8]) -> u32 {
    let Some(rules) = parse(value) else { return mode & !0o077 };
    let common_to =
        |tag| rules.iter().filter(|rule| rule.tag == tag).fold(7, |common, rule| common & u32::from(rule.permissions));
    // When a file has an ACL, the mode's group bits are the ACL's mask, which may allow more than the group has.
    let mask = common_to(MASK) & mode >> 3;
    let effective = |tag| if rules.iter().any(|rule| rule.tag == tag) { common_to(tag) & mask } else { 7 };
    // Without the ACL, a named user gets the bits of the group or of the others. A named group's member gets those of
    // the others, unless it is also in the owning group, whose rights it had already.
    let group = effective(OWNING_GROUP) & effective(NAMED_USER);
    let other = common_to(OTHER) & effective(NAMED_USER) & effective(NAMED_GROUP);
    mode & (!0o077 | group << 3 | other)
}

/// The mode that a file has once it is given the access ACL `rules`, which must be in order.
#[cfg(feature = "tar")]
pub(crate) fn mode_with(mode: u32, rules: &[AclRule]) -> u32 {
    rules.iter().fold(mode, |mode, rule| {
        let shift = match rule.tag {
            OWNER => 6,
            OWNING_GROUP | MASK => 3,
            OTHER => 0,
            _ => return mode,
        };
        mode & !(7 << shift) | u32::from(rule.permissions) << shift
    })
}

#[cfg(any(feature = "tar", test))]
pub(crate) fn to_value(rules: &[AclRule]) -> Vec<u8> {
    let bytes = |rule: &AclRule| {
        [&rule.tag.to_le_bytes()[..], &rule.permissions.to_le_bytes(), &rule.id.to_le_bytes()].concat()
    };
    VERSION.into_iter().chain(rules.iter().flat_map(bytes)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of(rules: &[(u16, u16)]) -> Vec<u8> {
        to_value(&Vec::from_iter(rules.iter().map(|&(tag, permissions)| AclRule { tag, id: 5, permissions })))
    }

    #[test]
    fn the_mode_without_an_acl_keeps_exactly_the_rights_that_everybody_in_a_class_had() {
        for digits in 0..1 << 15 {
            let [user, group, named_group, mask, other] = [0, 3, 6, 9, 12].map(|shift| digits >> shift & 7);
            let value = value_of(&[
                (OWNER, 6),
                (NAMED_USER, user),
                (OWNING_GROUP, group),
                (NAMED_GROUP, named_group),
                (MASK, mask),
                (OTHER, other),
            ]);
            let inside_group = [user & mask, group & mask, (group | named_group) & mask];
            let outside_group = [user & mask, named_group & mask, other];
            let common = |rights: [u16; 3]| u32::from(rights[0] & rights[1] & rights[2]);
            let safe = mode_without(0o3600 | u32::from(mask << 3 | other), &value);
            assert_eq!(safe, 0o3600 | common(inside_group) << 3 | common(outside_group), "{digits:05o}");
        }
    }

    #[test]
    fn a_mask_alone_takes_nothing_from_the_others() {
        assert_eq!(mode_without(0o624, &value_of(&[(OWNER, 6), (OWNING_GROUP, 6), (MASK, 2), (OTHER, 4)])), 0o624);
    }

    #[test]
    fn a_malformed_acl_leaves_rights_only_to_the_owner() {
        let (owner, group, other) = ((OWNER, 7), (OWNING_GROUP, 7), (OTHER, 7));
        assert_eq!(mode_without(0o1777, &value_of(&[owner, group, other])), 0o1777);
        for value in [
            b"junk".to_vec(),
            value_of(&[owner, group]),
            value_of(&[group, owner, other]),
            value_of(&[owner, (NAMED_USER, 7), group, other]),
            value_of(&[owner, group, other, (64, 7)]),
            value_of(&[owner, group, (OTHER, 15)]),
        ] {
            assert_eq!(mode_without(0o1777, &value), 0o1700);
        }
    }
}
