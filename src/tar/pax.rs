//! Reads and writes the records of PAX extended headers.

use crate::api::Timestamp;

const BILLION: u32 = 1_000_000_000;

/// A key and its value.
pub(super) type PaxRecord<'a> = (&'a [u8], &'a [u8]);

/// The records of a header's body, in order, up to the first that is malformed.
pub(super) fn records(mut body: &[u8]) -> impl Iterator<Item = PaxRecord<'_>> {
    std::iter::from_fn(move || take_record(&mut body))
}

/// Whether `body` consists of whole records, up to its end or to a 0 byte.
pub(super) fn is_well_formed(mut body: &[u8]) -> bool {
    while take_record(&mut body).is_some() {}
    body.first().is_none_or(|&byte| byte == 0)
}

/// A record reads `length key=value\n`. A malformed one is left in `body`.
fn take_record<'a>(body: &mut &'a [u8]) -> Option<PaxRecord<'a>> {
    let space = body.iter().position(|&byte| byte == b' ')?;
    let (record, rest) = body.split_at_checked(usize::try_from(decimal(&body[..space])?).ok()?)?;
    let record = record.get(space + 1..)?.strip_suffix(b"\n")?.trim_ascii_start();
    let equals = memchr::memchr(b'=', record)?;
    *body = rest;
    Some((&record[..equals], &record[equals + 1..]))
}

/// The keys and values of a header that is being written, in order.
#[derive(Default)]
pub(super) struct PaxRecords(pub Vec<(Vec<u8>, Vec<u8>)>);

impl PaxRecords {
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
}

pub(super) fn decimal(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// Parses a time in decimal seconds, and ignores any text after the number.
pub(super) fn parse_time(text: &[u8]) -> Option<Timestamp> {
    let text = str::from_utf8(text).ok()?;
    // Python writes times near 1970 with an exponent.
    let spelt_out = text.contains('e').then(|| text.parse::<f64>().ok()).flatten().map(|time| format!("{time:.9}"));
    let text = spelt_out.as_deref().unwrap_or(text);
    let is_in_whole = |letter: char| letter.is_ascii_digit() || "+-".contains(letter);
    let (whole, rest) = text.split_at(text.find(|letter| !is_in_whole(letter)).unwrap_or(text.len()));
    let digits = rest.strip_prefix('.').unwrap_or_default().chars().map_while(|digit| digit.to_digit(10));
    let nanoseconds = digits.chain(std::iter::repeat(0)).take(9).fold(0, |sum, digit| sum * 10 + digit);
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
        assert_eq!(parse_time(b"1.5x7"), parse_time(b"1.5"));
        assert_eq!([&b""[..], b"x", b"--1"].map(parse_time), [None; 3]);
    }

    #[test]
    fn a_record_counts_its_own_length_at_every_size() {
        for size in 0..1100 {
            let (mut written, value) = (PaxRecords::default(), "\n".repeat(size));
            written.push("k", &value);
            let body = written.to_bytes();
            assert!(is_well_formed(&body) && !is_well_formed(&body[..body.len() - 1]));
            assert_eq!(Vec::from_iter(records(&body)), [(&b"k"[..], value.as_bytes())]);
        }
    }
}
