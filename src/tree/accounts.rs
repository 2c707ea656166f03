//! Translates between the numbers and the names of users and groups, asking the system once for each.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use crate::api::Owner;
use crate::format::row::MAX_ACCOUNT_NAME;

/// A cache of lookups in the system's user and group databases.
#[derive(Default)]
pub(crate) struct Accounts {
    owners: HashMap<(u32, u32), Arc<Owner>>,
    users: HashMap<OsString, Option<u32>>,
    groups: HashMap<OsString, Option<u32>>,
}

impl Accounts {
    pub fn owner(&mut self, uid: u32, gid: u32) -> Arc<Owner> {
        let storable = |name: Option<OsString>| name.filter(|name| name.len() <= MAX_ACCOUNT_NAME).unwrap_or_default();
        Arc::clone(self.owners.entry((uid, gid)).or_insert_with(|| {
            let user = storable(uzers::get_user_by_uid(uid).map(|user| user.name().into()));
            let group = storable(uzers::get_group_by_gid(gid).map(|group| group.name().into()));
            Arc::new(Owner { uid, gid, user, group })
        }))
    }

    pub fn uid(&mut self, user: &OsStr) -> Option<u32> {
        *self.users.entry(user.into()).or_insert_with(|| uzers::get_user_by_name(user).map(|user| user.uid()))
    }

    pub fn gid(&mut self, group: &OsStr) -> Option<u32> {
        *self.groups.entry(group.into()).or_insert_with(|| uzers::get_group_by_name(group).map(|group| group.gid()))
    }
}
