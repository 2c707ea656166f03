//! Works out the names under which an archive records its bases.

use std::path::Component;

use crate::api::{Base, Error, Identity, Result, escaped};
use crate::format::{Flaw, bases};
use crate::frames::reader::FrameReader;
use crate::storage::address::Address;

/// The archive's address with all links resolved. A link such as `latest.wpk` will lead elsewhere tomorrow.
pub(crate) fn real_address(archive: &FrameReader) -> Address {
    let by_name = || Address::File(archive.name.canonicalize().unwrap_or_else(|_| archive.name.clone()));
    archive.real_address().unwrap_or_else(by_name)
}

/// Where `base` would be if it were under its recorded name.
pub(crate) fn expected_address(archive: &FrameReader, base: &Base) -> Address {
    let step = |address: Address, part| match part {
        Component::ParentDir => address.parent().unwrap_or(address),
        _ => address.join(part.as_ref()),
    };
    [Component::ParentDir].into_iter().chain(base.name.components()).fold(real_address(archive), step)
}

/// Names the base at `address` from `directory`. Where no path leads from there, the base is expected beside the archive.
pub(crate) fn listed_as(identity: Identity, address: &Address, directory: Option<&Address>) -> Result<Base> {
    let relative = directory.and_then(|directory| address.relative_to(directory));
    let base = Base { identity, name: relative.unwrap_or_else(|| address.file_name()) };
    bases::check_name(&base).map_err(|Flaw(reason)| Error::Usage(format!("{}: {reason}", escaped(&address.name()))))?;
    Ok(base)
}
