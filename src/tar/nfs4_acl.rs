//! Parses NFSv4 ACLs from text. An archive cannot hold them, so they are read only to find the rights that they deny.

use super::posix_acl::{lines, permissions_of};

const LONG_PERMISSIONS: [(&[u8], u32); 5] =
    [(b"read_data", 4), (b"list_directory", 4), (b"write_data", 2), (b"add_file", 2), (b"execute", 1)];

/// The rights that everybody in one class of users is sure to have. The first rule that mentions a right decides.
#[derive(Default)]
struct Rights {
    allowed: u32,
    denied: u32,
}

/// The mode that is safe without the ACL. If the ACL is malformed, only the owner keeps any rights.
pub(super) fn mode_without(mode: u32, text: &[u8]) -> u32 {
    mode & (!0o077 | group_and_other_bits(text).unwrap_or(0))
}

/// A rule reads `who[:name]:permissions[:flags]:type[:number]`.
fn group_and_other_bits(text: &[u8]) -> Option<u32> {
    let (mut group, mut other) = (Rights::default(), Rights::default());
    for line in lines(text) {
        let fields = Vec::from_iter(line.splitn(7, |&byte| byte == b':'));
        let (who, permissions, rest) = match &fields[..] {
            [who @ (b"owner@" | b"group@" | b"everyone@"), permissions, rest @ ..] => (*who, permissions, rest),
            [who, _name, permissions, rest @ ..] => (*who, permissions, rest),
            _ => return None,
        };
        let (flags, verdict) = match *rest {
            [verdict @ (b"allow" | b"deny"), ..] => (&[][..], verdict),
            [flags, verdict, ..] => (flags, verdict),
            _ => return None,
        };
        let bits = if is_inherit_only(flags) { 0 } else { bits_of(permissions) };
        for (class, is_group) in [(&mut group, true), (&mut other, false)] {
            let covers_class = who == b"everyone@" || is_group && who == b"group@";
            // A named user or group may be in either class.
            let touches_class = covers_class || !who.ends_with(b"@");
            match verdict {
                b"allow" if covers_class => class.allowed |= bits & !class.denied,
                b"deny" if touches_class => class.denied |= bits,
                b"allow" | b"deny" | b"audit" | b"alarm" => {}
                _ => return None,
            }
        }
    }
    Some(group.allowed << 3 | other.allowed)
}

/// The words of a field that is spelt out, as `read_data/execute` is; `None` for letters, such as `r-x`.
fn words(field: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let is_spelt_out = field.iter().any(|byte| b"_/eh".contains(byte));
    is_spelt_out.then(|| field.split(|&byte| byte == b'/'))
}

fn bits_of(permissions: &[u8]) -> u32 {
    let Some(words) = words(permissions) else { return permissions_of(permissions).into() };
    words.filter_map(|word| LONG_PERMISSIONS.iter().find(|known| known.0 == word)).fold(0, |bits, known| bits | known.1)
}

/// Whether a rule only passes to new files, and so does not apply to this one.
fn is_inherit_only(flags: &[u8]) -> bool {
    words(flags).map_or(flags.contains(&b'i'), |mut words| words.any(|word| word == b"inherit_only"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_keeps_the_rights_that_no_earlier_rule_may_deny() {
        for (text, mode) in [
            ("owner@:rwx::deny,group@:rw-p--a:-------:allow,everyone@:r-----a:-------:allow", 0o764),
            ("group@:r::allow,everyone@:rwx::deny", 0o740),
            ("group@:r::deny,everyone@:rx::allow", 0o715),
            ("user:bob:rwx::allow:1001,everyone@:x::allow", 0o711),
            ("user:bob:-w-:---:deny:1001,everyone@:rwx::allow", 0o755),
            ("everyone@:rwx::allow,group:staff:rwx::deny", 0o777),
            ("user:bob:rwx:fdi:deny,everyone@:r:fdi:allow,everyone@:x::allow", 0o711),
            ("user:bob:execute:deny,everyone@:read_data/write_xattr/execute:file_inherit:allow", 0o744),
            ("everyone@:rwx::allow,junk", 0o700),
            ("everyone@:rwx::allow,everyone@:rwx::maybe", 0o700),
        ] {
            assert_eq!(mode_without(0o777, text.as_bytes()), mode, "{text}");
        }
    }
}
