//! The records of PAX extended headers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::acl;
use crate::fs::accounts::Accounts;
use crate::{Attribute, Timestamp};

const ATTRIBUTE: &[u8] = b"SCHILY.xattr.";
/// bsdtar's own form, whose values are in base 64.
const ENCODED_ATTRIBUTE: &[u8] = b"LIBARCHIVE.xattr.";
const ACLS: [(&str, &str); 2] =
    [("SCHILY.acl.access", Attribute::ACCESS_ACL), ("SCHILY.acl.default", Attribute::DEFAULT_ACL)];
const BILLION: u32 = 1_000_000_000;

/// Keys and values, in order. A key may repeat, and then the last counts.
#[derive(Clone, Default)]
pub(super) struct Records(pub Vec<(Vec<u8>, Vec<u8>)>);

impl Records {
    /// `None` if they are malformed.
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let mut records = Self::default();
        while bytes.first().is_some_and(|&byte| byte != 0) {
            let space = memchr::memchr(b' ', bytes)?;
            let record = bytes.split_off(..usize::try_from(decimal(&bytes[..space])?).ok()?)?;
            let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = memchr::memchr(b'=', record)?;
            records.push(&record[..equals], &record[equals + 1..]);
        }
        Some(records)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (key, value) in &self.0 {
            // The length counts its own digits.
            let rest = key.len() + value.len() + 3;
            let length = rest + (rest + rest.to_string().len()).to_string().len();
            bytes.extend([length.to_string().as_bytes(), b" ", key, b"=", value, b"\n"].concat());
        }
        bytes
    }

    pub fn push(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.push((key.as_ref().into(), value.as_ref().into()));
    }

    /// An empty value takes back an earlier one.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0
            .iter()
            .rfind(|record| record.0 == key.as_bytes())
            .map(|record| &record.1[..])
            .filter(|value| !value.is_empty())
    }

    /// The attributes and ACLs, and whether all of them could be understood.
    pub fn attributes(&self, accounts: &mut Accounts) -> (Vec<Attribute>, bool) {
        let with = |prefix| self.0.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)));
        let mut found = BTreeMap::<Vec<u8>, Option<Vec<u8>>>::new();
        for (name, value) in with(ENCODED_ATTRIBUTE) {
            let unpadded = &value[..value.iter().take_while(|&&byte| byte != b'=').count()];
            found.insert(unescape(name, |_| true), STANDARD_NO_PAD.decode(unpadded).ok());
        }
        if found.is_empty() {
            found.extend(
                with(ATTRIBUTE)
                    .map(|(name, value)| (unescape(name, |byte| b"%=".contains(&byte)), Some(value.clone()))),
            );
        }
        if let Some(context) = self.get("RHT.security.selinux") {
            found.entry(b"security.selinux".into()).or_insert(Some([context, b"\0"].concat()));
        }
        for (key, name) in ACLS {
            match self.get(key).map(|text| acl::from_text(text, accounts)) {
                // The mode says all that these three rules do.
                Some(Some(rules)) if rules.len() <= 3 && name == Attribute::ACCESS_ACL => {}
                Some(rules) => {
                    found.entry(name.into()).or_insert(rules.map(|rules| crate::acl::to_value(&rules)));
                }
                None => {}
            }
        }
        let is_complete = found.values().all(Option::is_some) && self.get("SCHILY.acl.ace").is_none();
        let attribute = |(name, value): (Vec<u8>, Option<Vec<u8>>)| {
            Some(Attribute { name: OsString::from_vec(name), value: value? })
        };
        (found.into_iter().filter_map(attribute).collect(), is_complete)
    }

    pub fn push_attribute(&mut self, Attribute { name, value }: &Attribute) {
        let as_acl = ACLS.iter().find(|acl| name == acl.1).and_then(|acl| Some((acl.0, acl::to_text(value)?)));
        if let Some((key, text)) = as_acl {
            return self.push(key, text);
        }
        let escape = |&byte: &u8| if b"%=".contains(&byte) { format!("%{byte:02X}").into_bytes() } else { vec![byte] };
        self.push(Vec::from_iter(ATTRIBUTE.iter().copied().chain(name.as_bytes().iter().flat_map(escape))), value);
    }
}

/// Undoes `%NN`, for the bytes that the writer escapes.
fn unescape(mut text: &[u8], is_escaped: impl Fn(u8) -> bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(&first) = text.split_off_first() {
        let code = text
            .get(..2)
            .filter(|_| first == b'%')
            .and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        let code = code.filter(|&byte| is_escaped(byte)).inspect(|_| text = &text[2..]);
        bytes.push(code.unwrap_or(first));
    }
    bytes
}

pub(super) fn decimal(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

pub(super) fn parse_time(text: &[u8]) -> Option<Timestamp> {
    let text = str::from_utf8(text).ok()?;
    // Python writes times near 1970 with an exponent.
    let spelt_out =
        text.contains('e').then(|| text.parse::<f64>().map(|time| format!("{time:.9}"))).transpose().ok()?;
    let text = spelt_out.as_deref().unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = fraction.chars().chain(std::iter::repeat('0')).take(9);
    let nanoseconds = digits.map(|digit| digit.to_digit(10)).try_fold(0, |sum, digit| Some(sum * 10 + digit?))?;
    let seconds: i64 = whole.parse().ok()?;
    Some(match whole.starts_with('-') && nanoseconds > 0 {
        true => Timestamp { seconds: seconds.checked_sub(1)?, nanoseconds: BILLION - nanoseconds },
        false => Timestamp { seconds, nanoseconds },
    })
}

pub(super) fn format_time(Timestamp { seconds, nanoseconds }: Timestamp) -> String {
    match (seconds, nanoseconds) {
        (_, 0) => seconds.to_string(),
        (0.., _) => format!("{seconds}.{nanoseconds:09}"),
        _ => format!("-{}.{:09}", -(seconds + 1), BILLION - nanoseconds),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_decimal_fractions_on_both_sides_of_1970() {
        for (text, seconds, nanoseconds) in
            [("5", 5, 0), ("5.000000001", 5, 1), ("-0.250000000", -1, 750_000_000), ("-7", -7, 0)]
        {
            assert_eq!(parse_time(text.as_bytes()), Some(Timestamp { seconds, nanoseconds }));
            assert_eq!(format_time(Timestamp { seconds, nanoseconds }), text);
        }
        assert_eq!(parse_time(b"1.5"), Some(Timestamp { seconds: 1, nanoseconds: 500_000_000 }));
        assert_eq!(parse_time(b"1e-05"), Some(Timestamp { seconds: 0, nanoseconds: 10_000 }));
        assert_eq!([&b""[..], b"1.x", b"--1"].map(parse_time), [None; 3]);
    }

    #[test]
    fn a_record_counts_its_own_length_at_every_size() {
        for size in 0..1100 {
            let mut records = Records::default();
            records.push("k", "\n".repeat(size));
            assert_eq!(Records::parse(&records.to_bytes()).unwrap().0, records.0);
        }
    }
}
