//! Writes names into JSON, and JSON onto one line.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use base64::Engine;
use serde_json::Value;

/// Stores a name under `key`. JSON cannot hold bytes that are not UTF-8, so such a name is also given as `KEY_base64`.
pub fn put_name(object: &mut Value, key: &str, name: &Path) {
    object[key] = name.to_string_lossy().into();
    if name.to_str().is_none() {
        object[format!("{key}_base64")] =
            base64::engine::general_purpose::STANDARD.encode(name.as_os_str().as_bytes()).into();
    }
}

/// Formats `object` as one line of ASCII, so that no control character of a name reaches a terminal.
pub fn to_line(object: &Value) -> String {
    let mut line = String::new();
    for character in object.to_string().chars() {
        if character < '\x7f' {
            line.push(character);
        } else {
            line.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    line
}
