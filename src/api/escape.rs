//! Makes names safe to print.

use std::fmt::{self, Display, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Shows a path on one line and without ambiguity: a backslash is doubled, and control characters,
/// text-direction controls and bytes that are not UTF-8 become `\n`, `\t`, `\r` or `\xNN`.
pub fn escaped(path: &Path) -> impl Display {
    escape_where(path, needs_escape)
}

/// Like [`escaped`], but in quotes and with all but ASCII as `\xNN`, so that nothing in it is invisible. This suits text
/// that failed to match, where a stray space or a byte-order mark may be the cause.
pub fn quoted(text: &Path) -> impl Display {
    let shown = escape_where(text, |character| !character.is_ascii() || needs_escape(character));
    fmt::from_fn(move |out| write!(out, "'{shown}'"))
}

fn escape_where(path: &Path, needs_escape: fn(char) -> bool) -> impl Display {
    fmt::from_fn(move |out| {
        let as_hex =
            |bytes: &[u8], out: &mut fmt::Formatter| bytes.iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"));
        for chunk in path.as_os_str().as_bytes().utf8_chunks() {
            let mut rest = chunk.valid();
            while let Some((place, special)) = rest.char_indices().find(|&(_, character)| needs_escape(character)) {
                out.write_str(&rest[..place])?;
                match special {
                    '\\' | '\n' | '\t' | '\r' => special.escape_default().try_for_each(|part| out.write_char(part))?,
                    _ => as_hex(special.encode_utf8(&mut [0; 4]).as_bytes(), out)?,
                }
                rest = &rest[place + special.len_utf8()..];
            }
            out.write_str(rest)?;
            as_hex(chunk.invalid(), out)?;
        }
        Ok(())
    })
}

fn needs_escape(character: char) -> bool {
    character.is_control()
        || matches!(character, '\\' | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_mislead_is_escaped() {
        let shown = |bytes: &[u8]| escaped(Path::new(std::ffi::OsStr::from_bytes(bytes))).to_string();
        assert_eq!(shown("naïve 名前/a b".as_bytes()), "naïve 名前/a b");
        assert_eq!(shown(b"a\nb\\n\x1b[2J\xff"), r"a\nb\\n\x1b[2J\xff");
        assert_eq!(shown("\u{9b}\u{202e}\u{200f}".as_bytes()), r"\xc2\x9b\xe2\x80\xae\xe2\x80\x8f");
    }

    #[test]
    fn nothing_in_quoted_text_is_invisible() {
        assert_eq!(quoted("\u{feff}a\\b\u{a0} ".as_ref()).to_string(), r"'\xef\xbb\xbfa\\b\xc2\xa0 '");
    }
}
