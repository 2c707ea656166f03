//! Names objects by URLs, which may hold secrets.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const SCHEMES: [&str; 3] = ["http", "https", "s3"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// An `http://`, `https://` or `s3://` URL. It is displayed without its user, password and query.
///
/// In an `s3://` URL all that follows the bucket is the key, as it stands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Url {
    scheme: &'static str,
    /// The user and the password with their `@`, or nothing.
    login: String,
    host: String,
    /// The path, without its first `/`.
    path: String,
    /// The query with its `?`, or nothing.
    query: String,
}

impl Url {
    /// Returns `None` if `text` starts with none of the three schemes.
    pub fn parse(text: impl AsRef<Path>) -> Option<Self> {
        let text = text.as_ref().to_string_lossy();
        let (scheme, rest) = text.split_once("://")?;
        let scheme = SCHEMES.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
        // A script with Windows line ends, or a paste, leaves white space that no URL ends with.
        let rest = rest.trim_end();
        let ends: &[char] = if scheme == "s3" { &['/'] } else { &['/', '?', '#'] };
        let authority = &rest[..rest.find(ends).unwrap_or(rest.len())];
        // A password may hold one of those characters, which its owner did not know to escape.
        let is_port = |text: &str| text.ends_with(']') || text.bytes().all(|byte| byte.is_ascii_digit());
        let is_cut = !authority.contains('@') && authority.rsplit_once(':').is_some_and(|(_, end)| !is_port(end));
        let (login, rest) = rest.split_at(if is_cut { rest } else { authority }.rfind('@').map_or(0, |at| at + 1));
        let (rest, query) = rest.split_at(rest.find(&ends[1..]).unwrap_or(rest.len()));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { scheme, login: login.into(), host: host.into(), path: path.into(), query: query.into() })
    }

    /// The bucket and the key, if this is an `s3://` URL.
    pub fn bucket_and_key(&self) -> Option<(&str, &str)> {
        (self.scheme == "s3").then_some((&self.host, &self.path))
    }

    /// The whole URL, with its secrets.
    pub fn expose(&self) -> String {
        format!("{}://{}{}/{}{}", self.scheme, self.login, self.host, self.path, self.query)
    }

    /// Whether the URL has a user or a password.
    pub fn has_login(&self) -> bool {
        !self.login.is_empty()
    }

    pub(crate) fn name(&self) -> PathBuf {
        self.to_string().into()
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.path.is_empty() || self.path.ends_with('/')
    }

    pub(crate) fn with_suffix(&self, suffix: &str) -> Self {
        Self { path: [&self.path, suffix].concat(), ..self.clone() }
    }

    pub(crate) fn without_suffix(&self, suffix: &str) -> Option<Self> {
        self.path.strip_suffix(suffix).map(|path| Self { path: path.into(), ..self.clone() })
    }

    /// Follows a relative path, which cannot lead to another host or bucket. The query stays, since it may be a token
    /// for a whole directory.
    pub(crate) fn join(&self, relative: &Path) -> Self {
        let mut parts = Vec::from_iter(self.path.split_terminator('/').map(String::from));
        for component in relative.components() {
            match component {
                Component::Normal(part) if self.scheme == "s3" => parts.push(part.to_string_lossy().into()),
                Component::Normal(part) => parts.push(percent_encode(part.as_bytes(), RESERVED).to_string()),
                Component::ParentDir => _ = parts.pop(),
                _ => {}
            }
        }
        Self { path: parts.join("/"), ..self.clone() }
    }

    /// The object's path on its host, as an absolute file path.
    pub(crate) fn decoded_path(&self) -> PathBuf {
        let path =
            if self.scheme == "s3" { (&self.path).into() } else { percent_decode_str(&self.path).decode_utf8_lossy() };
        Path::new("/").join(&*path)
    }

    pub(crate) fn has_host_of(&self, other: &Self) -> bool {
        (self.scheme, &self.host) == (other.scheme, &other.host)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}://{}/{}", self.scheme, self.host, self.path)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn no_secret_is_displayed() {
        for (given, shown) in [
            ("https://me:secret@host:8443/a@b.wpk?sig=secret", "https://host:8443/a@b.wpk"),
            ("HTTP://[::1]/a@b#secret", "http://[::1]/a@b"),
            ("http://host?secret/a", "http://host/"),
            ("http://me:se#cr?et@host/a?secret", "http://host/a"),
            ("s3://id:sec/ret@bucket/a", "s3://bucket/a"),
            ("s3://bucket/what? a@b#c\r", "s3://bucket/what? a@b#c"),
        ] {
            assert_eq!(format!("{0} {0:?}", url(given)), format!("{shown} {shown}"));
        }
        assert_eq!(["./http://a", "ftp://a", "s3:/a", "a"].map(Url::parse), [None, None, None, None]);
    }

    #[test]
    fn a_relative_name_is_escaped_and_stays_on_its_host() {
        let join = |base, name: &str| url(base).join(name.as_ref()).expose();
        assert_eq!(join("http://u:p@h/d/a.wpk?t=1", "../b #1?.wpk"), "http://u:p@h/d/b%20%231%3F.wpk?t=1");
        assert_eq!(join("s3://b/d/", "../../../x/a b"), "s3://b/x/a b");
        assert_eq!(join("http://h/", "http://other/a"), "http://h/http%3A/other/a");
        assert_eq!(url("http://h/a%20b").decoded_path(), Path::new("/a b"));
    }
}
