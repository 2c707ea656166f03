//! The client that reaches S3 and web servers. The command and the Python module both include it, and plug it into the
//! library as a [`Remote`]. In the library itself, these crates' trait impls would break type inference in its users.

mod cache;
mod failure;
mod fetch;
mod object;
mod read_ahead;
mod s3;
mod session;
mod settings;
mod transport;
mod upload;

use std::io;

use warpack::{Control, Object, ObjectStore, Remote, Replace, Upload, Url};

use settings::ClientSettings;
#[allow(unused_imports, reason = "Python drops its uploads instead")]
pub use upload::abort_uploads;

/// Read-ahead, and each upload, take at most this much memory by default.
const MAX_MEMORY: u64 = 256 << 20;

/// `instance_role` allows asking the cloud for credentials. `memory` is the job's limit. Read-ahead and each upload may
/// take half as much on top of it.
pub fn client(instance_role: bool, memory: Option<u64>) -> Remote {
    Remote::new(Client { instance_role, memory: memory.map_or(MAX_MEMORY, |limit| MAX_MEMORY.min(limit / 2)) })
}

struct Client {
    instance_role: bool,
    memory: u64,
}

impl ObjectStore for Client {
    fn open(&self, url: &Url, control: &Control) -> io::Result<Box<dyn Object>> {
        object::open(url, ClientSettings::of_environment(self.instance_role)?, self.memory, control)
    }

    fn upload(&self, url: &Url, replace: Replace, control: &Control) -> io::Result<Box<dyn Upload>> {
        let settings = ClientSettings::of_environment(self.instance_role)?;
        Ok(Box::new(upload::MultipartUpload::begin(url, replace, settings, self.memory, control)?))
    }
}
