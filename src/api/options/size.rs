//! Parses sizes as people write them.

use crate::api::{Error, Result};

/// Parses a number of bytes such as `4096`, `4M` or `4MiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    let (digits, unit) = text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
    // `MB` is refused, since the sizes that are printed with it are powers of 1000.
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kib" => Some(10),
        "m" | "mib" => Some(20),
        "g" | "gib" => Some(30),
        "t" | "tib" => Some(40),
        _ => None,
    };
    let bytes = digits.parse::<u64>().ok().zip(shift).and_then(|(number, shift)| number.checked_mul(1 << shift));
    bytes.ok_or_else(|| Error::Usage("a size is a whole number, with K, M, G or T for powers of 1024".into()))
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_read_as_people_write_them() {
        assert_eq!(["4M", "4MiB", "4m", "4096k", "4194304"].map(|text| parse_size(text).ok()), [Some(4 << 20); 5]);
        let refused = ["", "M", "-1", "1.5M", "4X", "4MB", "99999999999999G"];
        assert_eq!(refused.map(|text| parse_size(text).ok()), [None; 7]);
    }
}
