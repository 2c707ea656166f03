//! Encodes and decodes the `%NN` escapes in attribute names. GNU tar and bsdtar escape different sets of bytes.

/// GNU tar escapes only `%` and `=`, which would end the key of a PAX record.
fn gnu_escapes(byte: u8) -> bool {
    b"%=".contains(&byte)
}

fn bsdtar_escapes(byte: u8) -> bool {
    gnu_escapes(byte) || !byte.is_ascii_graphic()
}

/// Escapes a name as GNU tar does, since GNU tar decodes no other escapes.
pub(super) fn encode(name: &[u8]) -> Vec<u8> {
    escape(name, gnu_escapes)
}

/// Decodes the name in a `LIBARCHIVE.xattr.` record, which only bsdtar writes.
pub(super) fn decode_libarchive(text: &[u8]) -> Vec<u8> {
    unescape(text, |_| true)
}

/// Decodes the name in a `SCHILY.xattr.` record. Some writers escape nothing there, so bsdtar's escapes are undone
/// only in a name that bsdtar could have written.
pub(super) fn decode_schily(text: &[u8]) -> Vec<u8> {
    let name = decode_libarchive(text);
    let is_from_bsdtar = !name.contains(&0) && escape(&name, bsdtar_escapes).eq_ignore_ascii_case(text);
    if is_from_bsdtar { name } else { unescape(text, gnu_escapes) }
}

fn escape(name: &[u8], is_escaped: fn(u8) -> bool) -> Vec<u8> {
    let mut text = Vec::with_capacity(name.len());
    for &byte in name {
        if is_escaped(byte) { text.extend(format!("%{byte:02X}").bytes()) } else { text.push(byte) }
    }
    text
}

fn unescape(mut text: &[u8], is_escaped: fn(u8) -> bool) -> Vec<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let mut name = Vec::with_capacity(text.len());
    while let Some(&first) = text.split_off_first() {
        match (first, text) {
            (b'%', &[high, low, ref rest @ ..])
                if let Some((high, low)) = digit(high).zip(digit(low))
                    && is_escaped(high << 4 | low) =>
            {
                name.push(high << 4 | low);
                text = rest;
            }
            _ => name.push(first),
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_writer_has_escaped_is_decoded() {
        for (text, name) in [("a%20b%2541%3D%C3%A9", "a b%41=é"), ("a b%2520%3Dé", "a b%20=é"), ("%2520", "%20")] {
            assert_eq!(decode_schily(text.as_bytes()), name.as_bytes());
            assert_eq!(decode_schily(&encode(name.as_bytes())), name.as_bytes());
        }
        for literal in ["100%", "%41", "a b%20", "%00", "%+1", "5%%20"] {
            assert_eq!(decode_schily(literal.as_bytes()), literal.as_bytes());
        }
    }
}
