//! Reads the extended attributes of a source.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use rustix::io::Errno;

use crate::api::Attribute;
use crate::format::row;

/// The kernel's limit, both on a value and on the list of names.
const MAX_XATTR_SIZE: usize = 65_536;

/// Reads the attributes that this user may see, sorted by name. After an error only the access ACL is returned, if
/// there is one, because the mode alone may allow more than the ACL does.
pub(super) fn read(path: &[u8], follow: bool) -> (Vec<Attribute>, io::Result<()>) {
    match read_all(path, follow) {
        Ok(attributes) => (attributes, Ok(())),
        Err(error) => (Vec::from_iter(read_one(path, Attribute::ACCESS_ACL.as_bytes(), follow)), Err(error)),
    }
}

fn read_one(path: &[u8], name: &[u8], follow: bool) -> Result<Attribute, Errno> {
    let get = |out: &mut [u8]| {
        if follow { rustix::fs::getxattr(path, name, out) } else { rustix::fs::lgetxattr(path, name, out) }
    };
    Ok(Attribute { name: OsStr::from_bytes(name).into(), value: read_growing(get)? })
}

fn read_all(path: &[u8], follow: bool) -> io::Result<Vec<Attribute>> {
    let list =
        |out: &mut [u8]| if follow { rustix::fs::listxattr(path, out) } else { rustix::fs::llistxattr(path, out) };
    let names = match read_growing(list) {
        // A file that has vanished is reported later, when its content is read.
        Err(Errno::NOTSUP | Errno::NOSYS | Errno::NOENT) => return Ok(Vec::new()),
        names => names?,
    };
    let mut attributes = Vec::new();
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        match read_one(path, name, follow) {
            Err(Errno::NODATA | Errno::NOTSUP) => {}
            attribute => attributes.push(attribute?),
        }
    }
    attributes.sort();
    row::check_attributes(&attributes).map_err(|flaw| io::Error::other(flaw.0))?;
    Ok(attributes)
}

/// Calls `query` with a small buffer and, if the result does not fit, with the largest that can be needed.
fn read_growing(query: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let with_buffer = |buffer: &mut [u8]| query(buffer).map(|size| buffer[..size].to_vec());
    match with_buffer(&mut [0; 256]) {
        Err(Errno::RANGE) => with_buffer(&mut vec![0; MAX_XATTR_SIZE]),
        result => result,
    }
}
