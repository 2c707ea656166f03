//! Builds tars block by block, so that tests can make ones that no common program writes.

use tar::Header;

pub const END_MARK: [u8; 1024] = [0; _];

/// A ustar header with mode 644, as `edit` changes it.
pub fn edited_header(name: &str, flag: u8, size: u64, edit: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut header = Header::new_ustar();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.as_old_mut().linkflag = [flag];
    header.set_mode(0o644);
    header.set_size(size);
    edit(&mut header);
    header.set_cksum();
    header.as_bytes().to_vec()
}

pub fn header(name: &str, flag: u8, size: u64) -> Vec<u8> {
    edited_header(name, flag, size, |_| {})
}

pub fn link(name: &str, flag: u8, size: u64, target: &str) -> Vec<u8> {
    edited_header(name, flag, size, |header| header.set_link_name_literal(target).unwrap())
}

pub fn padded(data: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = data.as_ref().to_vec();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

pub fn member(name: &str, flag: u8, data: impl AsRef<[u8]>) -> Vec<u8> {
    [header(name, flag, data.as_ref().len() as u64), padded(data)].concat()
}

pub fn file(name: &str, data: impl AsRef<[u8]>) -> Vec<u8> {
    member(name, b'0', data)
}

/// A PAX header of type `flag`, from records that read `key=value`.
pub fn pax(flag: u8, records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let record = |text: &[u8]| {
        let length = (text.len() + 3..).find(|length| length.to_string().len() + text.len() + 2 == *length).unwrap();
        [format!("{length} ").as_bytes(), text, b"\n"].concat()
    };
    member("PaxHeader", flag, Vec::from_iter(records.iter().flat_map(|text| record(text.as_ref()))))
}

pub fn tar_of(parts: &[Vec<u8>]) -> Vec<u8> {
    [&parts.concat()[..], &END_MARK].concat()
}
