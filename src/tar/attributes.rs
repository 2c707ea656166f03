//! Converts extended attributes and ACLs from and to PAX records. Where an ACL is lost, the mode is narrowed so that
//! nobody gains a right.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{io, slice};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::pax::PaxRecords;
use super::posix_acl::{self, ParsedAcl};
use super::read::extensions::Overrides;
use super::{attribute_names, nfs4_acl, until_nul};
use crate::api::{Attribute, Entry};
use crate::format::row::check_attributes;
use crate::sys::acl;
use crate::tree::accounts::Accounts;

const SCHILY_PREFIX: &[u8] = b"SCHILY.xattr.";
/// The prefix of bsdtar's own records, whose values are in base 64.
const LIBARCHIVE_PREFIX: &[u8] = b"LIBARCHIVE.xattr.";
const ACL_KEYS: [(&str, &str); 2] =
    [("SCHILY.acl.access", Attribute::ACCESS_ACL), ("SCHILY.acl.default", Attribute::DEFAULT_ACL)];
/// The limit on the attributes collected for one member. An entry can store far less, even if each comes in both forms.
const MAX_COLLECTED_SIZE: usize = 4 << 20;
/// About what an attribute takes in memory beside its name and value.
const ATTRIBUTE_OVERHEAD: usize = 64;
/// A record with more bytes than this holds no attribute that can be stored, and is not decoded.
const MAX_RECORD_SIZE: usize = 128 << 10;

const MALFORMED: &str = "an attribute is malformed or too large";
const TOO_MANY: &str = "its attributes are too large in all";
const MALFORMED_ACL: &str = "an ACL is malformed or too large";
const UNKNOWN_NAME: &str = "an ACL names a user or group that is unknown here";
const NFS4_ACL: &str = "its NFSv4 ACL is not supported";
const SOLARIS_ACL: &str = "its Solaris ACL is not supported";

/// Gives `entry` its attributes and ACLs. Returns the reason if any are left out.
pub(super) fn read(entry: &mut Entry, overrides: &Overrides, accounts: &mut Accounts) -> Option<io::Error> {
    let mut collector = AttributeCollector {
        values: BTreeMap::new(),
        reasons: BTreeSet::new(),
        mode: entry.mode,
        allowed_bits: u32::MAX,
    };
    collector.add_records(overrides);
    let access = collector.take_acl(Attribute::ACCESS_ACL, overrides.access_acl, accounts);
    let default = collector.take_acl(Attribute::DEFAULT_ACL, overrides.default_acl, accounts);
    entry.attributes = collector.take_storable();
    entry.attributes.extend(access.and_then(|acl| collector.apply_access_acl(acl, entry.mode)));
    entry.attributes.extend(default.and_then(|acl| collector.storable_acl(Attribute::DEFAULT_ACL, acl)));
    entry.attributes.sort();
    if check_attributes(&entry.attributes).is_err() {
        entry.attributes.retain(|attribute| is_acl(attribute.name.as_bytes()));
        collector.reasons.insert(TOO_MANY);
    }
    if let Some(text) = overrides.nfs4_acl {
        collector.drop_acl(NFS4_ACL, nfs4_acl::mode_without(entry.mode, text));
    }
    if let Some(body) = overrides.solaris_acl {
        collector.drop_acl(SOLARIS_ACL, mode_without_solaris_acl(entry.mode, body, accounts));
    }

    entry.mode = collector.mode & collector.allowed_bits;
    let mut reasons = Vec::from_iter(collector.reasons).join("; ");
    if entry.mode != collector.mode {
        reasons += &format!("; its mode is narrowed from {:03o} to {:03o}", collector.mode, entry.mode);
    }
    (!reasons.is_empty()).then(|| io::Error::other(reasons))
}

/// Gathers one member's attributes and ACLs, and tracks what is lost.
struct AttributeCollector {
    /// The attributes by name. A value is `None` if it could not be decoded.
    values: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// Why some attributes are left out.
    reasons: BTreeSet<&'static str>,
    mode: u32,
    /// The bits of the mode that are safe without the ACLs that are left out.
    allowed_bits: u32,
}

impl AttributeCollector {
    fn add_records(&mut self, overrides: &Overrides) {
        let mut collected_size = 0;
        for (key, text) in overrides.own_records() {
            let fits = key.len() + text.len() <= MAX_RECORD_SIZE;
            let key = &key[..key.len().min(MAX_RECORD_SIZE)];
            let (name, value) = if let Some(name) = key.strip_prefix(SCHILY_PREFIX) {
                (attribute_names::decode_schily(name), fits.then(|| text.to_vec()))
            } else if let Some(name) = key.strip_prefix(LIBARCHIVE_PREFIX) {
                (attribute_names::decode_libarchive(name), fits.then(|| from_base64(text)).flatten())
            } else {
                continue;
            };
            collected_size += name.len() + value.as_ref().map_or(0, Vec::len) + ATTRIBUTE_OVERHEAD;
            if collected_size <= MAX_COLLECTED_SIZE || is_acl(&name) {
                self.values.insert(name, value);
            } else {
                self.reasons.insert(TOO_MANY);
            }
        }
        if let Some(context) = overrides.selinux {
            let value = (context.len() <= MAX_RECORD_SIZE).then(|| [context, b"\0"].concat());
            self.values.entry(b"security.selinux".into()).or_insert(value);
        }
    }

    /// Takes an ACL from the attributes, whose binary form needs no lookup of names, or else parses `text`.
    fn take_acl(&mut self, name: &str, text: Option<&[u8]>, accounts: &mut Accounts) -> Option<ParsedAcl> {
        // An empty value removes an ACL.
        let raw = self.values.remove(name.as_bytes()).filter(|value| value.as_deref() != Some(&[]));
        let raw = raw.map(|value| ParsedAcl { value: value.unwrap_or_default(), has_unknown_name: false });
        match text {
            Some(text) if raw.as_ref().is_none_or(|raw| acl::parse(&raw.value).is_none()) => {
                let prefix: &[u8] = if name == Attribute::DEFAULT_ACL { b"default:" } else { b"" };
                let lines = posix_acl::lines(text).map(|line| line.strip_prefix(prefix).unwrap_or(line));
                Some(posix_acl::parse(lines, self.mode, accounts).unwrap_or_default())
            }
            _ => raw,
        }
    }

    fn take_storable(&mut self) -> Vec<Attribute> {
        let storable = |(name, value): (Vec<u8>, Option<Vec<u8>>)| {
            let attribute = value.map(|value| Attribute { name: OsString::from_vec(name), value }).filter(is_storable);
            self.reasons.extend(attribute.is_none().then_some(MALFORMED));
            attribute
        };
        std::mem::take(&mut self.values).into_iter().filter_map(storable).collect()
    }

    fn storable_acl(&mut self, name: &str, acl: ParsedAcl) -> Option<Attribute> {
        let attribute = Attribute { name: name.into(), value: acl.value };
        let reason = match acl::parse(&attribute.value) {
            Some(_) if acl.has_unknown_name => UNKNOWN_NAME,
            Some(_) if is_storable(&attribute) => return Some(attribute),
            _ => MALFORMED_ACL,
        };
        self.reasons.insert(reason);
        None
    }

    /// Takes the mode from the ACL, since a header may show the group's own rights where Linux shows the mask.
    fn apply_access_acl(&mut self, acl: ParsedAcl, header_mode: u32) -> Option<Attribute> {
        let rules = acl::parse(&acl.value).unwrap_or_default();
        let full_mode = acl::mode_with(header_mode, &rules);
        let safe_mode = acl::mode_without(full_mode, &acl.value);
        let attribute = self.storable_acl(Attribute::ACCESS_ACL, acl);
        match attribute {
            Some(_) => self.mode = full_mode,
            None => self.allowed_bits &= safe_mode,
        }
        // An ACL of only the three basic rules says no more than the mode, so it is not stored.
        attribute.filter(|_| rules.len() > 3)
    }

    fn drop_acl(&mut self, reason: &'static str, safe_mode: u32) {
        self.reasons.insert(reason);
        self.allowed_bits &= safe_mode;
    }
}

/// The body of a Solaris ACL header is an octal number, whose seventh digit from the right gives the kind of ACL,
/// then a 0 byte and the text.
fn mode_without_solaris_acl(mode: u32, body: &[u8], accounts: &mut Accounts) -> u32 {
    let number = until_nul(body);
    let text = body.get(number.len() + 1..).unwrap_or_default();
    let acl = match number.iter().nth_back(6) {
        Some(b'1') => {
            posix_acl::parse(posix_acl::lines(text).filter(|line| !line.starts_with(b"default")), mode, accounts)
        }
        Some(b'3') => return nfs4_acl::mode_without(mode, text),
        _ => None,
    };
    acl::mode_without(mode, &acl.unwrap_or_default().value)
}

fn from_base64(text: &[u8]) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(&text[..memchr::memchr(b'=', text).unwrap_or(text.len())]).ok()
}

fn is_acl(name: &[u8]) -> bool {
    ACL_KEYS.iter().any(|(_, acl_name)| acl_name.as_bytes() == name)
}

fn is_storable(attribute: &Attribute) -> bool {
    check_attributes(slice::from_ref(attribute)).is_ok()
}

/// Adds the records for the attributes of `entry`, and returns the mode for its header.
///
/// The mode is the one that is safe without the ACL, since most readers ignore ACLs. A reader that sets the ACL gets
/// the full mode back.
pub(super) fn write(entry: &Entry, records: &mut PaxRecords) -> u32 {
    let mut mode = entry.mode;
    for Attribute { name, value } in &entry.attributes {
        if name == Attribute::ACCESS_ACL && !value.is_empty() {
            mode = acl::mode_without(mode, value);
        }
        let acl_key = ACL_KEYS.iter().find(|(_, acl_name)| name == acl_name);
        match acl_key.and_then(|(key, _)| Some((key, posix_acl::to_text(value)?))) {
            Some((key, text)) => records.push(key, text),
            None => records.push([SCHILY_PREFIX, &attribute_names::encode(name.as_bytes())].concat(), value),
        }
    }
    mode
}
