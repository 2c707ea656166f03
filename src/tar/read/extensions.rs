//! Reads the headers that only describe later members: PAX headers, GNU's long names and Solaris's ACLs.

use std::collections::BTreeMap;

use super::content::TarBytes;
use crate::api::Result;
use crate::tar::{pax, until_nul};

/// The limit on all the extended headers of one member.
const MAX_SIZE: u64 = 64 << 20;
/// A global value is processed again for every later member, so its limit is lower.
const MAX_GLOBAL_VALUE_SIZE: usize = 64 << 10;
/// The keys that are honoured in a global header. One path or size for all members would make them hide each other.
const GLOBAL_KEYS: [&str; 9] = [
    "uid",
    "gid",
    "uname",
    "gname",
    "mtime",
    "RHT.security.selinux",
    "SCHILY.acl.access",
    "SCHILY.acl.default",
    "SCHILY.acl.ace",
];

/// The extended headers that apply to the next member.
#[derive(Default)]
pub(super) struct Extensions {
    global: BTreeMap<&'static str, Vec<u8>>,
    /// The bodies that wait for the next member, by type flag. A later body replaces an earlier one of its type.
    pending: BTreeMap<u8, Vec<u8>>,
}

impl Extensions {
    pub const FLAGS: &[u8] = b"xXgLKA";

    /// Reads the body of a header whose type is one of `FLAGS`.
    pub fn read(&mut self, flag: u8, size: u64, bytes: &mut TarBytes) -> Result<()> {
        let flag = if flag == b'X' { b'x' } else { flag };
        self.pending.remove(&flag);
        let total_size = self.pending_size().saturating_add(size);
        if total_size > MAX_SIZE {
            return Err(bytes.damaged("a member's extended headers exceed 64 MiB"));
        }
        bytes.check_memory(total_size, "an extended header")?;
        let body = bytes.read_to_vec(size)?;
        if b"xg".contains(&flag) && !pax::is_well_formed(&body) {
            return Err(bytes.damaged("a PAX header is malformed"));
        }
        if flag != b'g' {
            self.pending.insert(flag, body);
            return Ok(());
        }
        for (key, value) in pax::records(&body) {
            let Some(key) = GLOBAL_KEYS.into_iter().find(|known| known.as_bytes() == key) else { continue };
            if value.len() > MAX_GLOBAL_VALUE_SIZE {
                return Err(bytes.damaged("a global PAX value exceeds 64 KiB"));
            }
            self.global.insert(key, value.into());
        }
        Ok(())
    }

    pub fn pending_size(&self) -> u64 {
        self.pending.values().map(|body| body.len() as u64).sum()
    }

    pub fn awaits_member(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn end_member(&mut self) {
        self.pending.clear();
    }

    /// What the headers so far say about the next member. A PAX record wins over a long name, in either order.
    pub fn overrides(&self) -> Overrides<'_> {
        let body = |flag| self.pending.get(&flag).map(Vec::as_slice);
        let mut overrides =
            Overrides { pax_body: body(b'x').unwrap_or_default(), solaris_acl: body(b'A'), ..Overrides::default() };
        let global = self.global.iter().map(|(key, value)| (key.as_bytes(), &value[..]));
        global.chain(overrides.own_records()).for_each(|(key, value)| overrides.set(key, value));
        let long_name = |flag| body(flag).map(until_nul).filter(|name| !name.is_empty());
        overrides.path = overrides.path.or(long_name(b'L'));
        overrides.link_target = overrides.link_target.or(long_name(b'K'));
        overrides
    }
}

/// The values, still as text, that replace or add to the fields of a member's header.
#[derive(Default)]
pub(crate) struct Overrides<'a> {
    pub path: Option<&'a [u8]>,
    pub link_target: Option<&'a [u8]>,
    pub size: Option<&'a [u8]>,
    pub modified: Option<&'a [u8]>,
    pub uid: Option<&'a [u8]>,
    pub gid: Option<&'a [u8]>,
    pub user: Option<&'a [u8]>,
    pub group: Option<&'a [u8]>,
    pub device_major: Option<&'a [u8]>,
    pub device_minor: Option<&'a [u8]>,
    pub selinux: Option<&'a [u8]>,
    pub access_acl: Option<&'a [u8]>,
    pub default_acl: Option<&'a [u8]>,
    pub nfs4_acl: Option<&'a [u8]>,
    pub solaris_acl: Option<&'a [u8]>,
    pub sparse_name: Option<&'a [u8]>,
    pub sparse_size: Option<&'a [u8]>,
    pub sparse_major: Option<&'a [u8]>,
    pub sparse_minor: Option<&'a [u8]>,
    pub sparse_map: Option<&'a [u8]>,
    pax_body: &'a [u8],
}

impl<'a> Overrides<'a> {
    /// The member's own PAX records, for the keys that repeat or have no fixed name.
    pub fn own_records(&self) -> impl Iterator<Item = pax::PaxRecord<'a>> + use<'a> {
        pax::records(self.pax_body)
    }

    /// Sets the field for `key`. An empty value clears an earlier one.
    fn set(&mut self, key: &[u8], value: &'a [u8]) {
        let field = match key {
            b"path" => &mut self.path,
            b"linkpath" => &mut self.link_target,
            b"size" => &mut self.size,
            b"mtime" => &mut self.modified,
            b"uid" => &mut self.uid,
            b"gid" => &mut self.gid,
            b"uname" => &mut self.user,
            b"gname" => &mut self.group,
            b"SCHILY.devmajor" => &mut self.device_major,
            b"SCHILY.devminor" => &mut self.device_minor,
            b"RHT.security.selinux" => &mut self.selinux,
            b"SCHILY.acl.access" => &mut self.access_acl,
            b"SCHILY.acl.default" => &mut self.default_acl,
            b"SCHILY.acl.ace" => &mut self.nfs4_acl,
            b"GNU.sparse.name" => &mut self.sparse_name,
            b"GNU.sparse.realsize" | b"GNU.sparse.size" => &mut self.sparse_size,
            b"GNU.sparse.major" => &mut self.sparse_major,
            b"GNU.sparse.minor" => &mut self.sparse_minor,
            b"GNU.sparse.map" => &mut self.sparse_map,
            _ => return,
        };
        *field = Some(until_nul(value)).filter(|value| !value.is_empty());
    }
}
