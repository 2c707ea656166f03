//! Makes trees, and compares them in all that an archive should preserve.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Sandbox;
use super::shapes::Shape;

impl Sandbox {
    /// Everything under a directory, with all that an archive should preserve.
    pub fn snapshot(&self, directory: &str) -> BTreeMap<PathBuf, Node> {
        let (root, mut nodes) = (self.path(directory), BTreeMap::new());
        let mut pending = Vec::from_iter(root.exists().then(|| root.clone()));
        while let Some(directory) = pending.pop() {
            for path in fs::read_dir(directory).unwrap().map(|child| child.unwrap().path()) {
                let metadata = path.symlink_metadata().unwrap();
                let content = match fs::read_link(&path) {
                    Ok(target) => target.as_os_str().as_bytes().to_vec(),
                    Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                    Err(_) => Vec::new(),
                };
                let time = (metadata.mtime(), metadata.mtime_nsec());
                nodes.insert(
                    path.strip_prefix(&root).unwrap().into(),
                    Node {
                        mode: metadata.mode(),
                        time,
                        names: if metadata.is_dir() { 1 } else { metadata.nlink() },
                        attributes: attributes_of(&path),
                        content,
                    },
                );
                pending.extend(metadata.is_dir().then_some(path));
            }
        }
        nodes
    }

    #[track_caller]
    pub fn assert_same(&self, expected: &str, actual: &str) {
        let (expected, actual) = (self.snapshot(expected), self.snapshot(actual));
        assert!(!expected.is_empty(), "there is nothing to compare");
        assert_eq!(Vec::from_iter(expected.keys()), Vec::from_iter(actual.keys()));
        for ((name, expected), actual) in expected.iter().zip(actual.values()) {
            assert_eq!(
                (expected.mode, expected.time, expected.names),
                (actual.mode, actual.time, actual.names),
                "{name:?}"
            );
            assert_eq!(expected.attributes, actual.attributes, "{name:?}");
            assert!(expected.content == actual.content, "{name:?} differs");
        }
    }

    /// Makes `tree`, with every entry type and with files on both sides of `block_size`.
    pub fn make_tree(&self, block_size: usize) {
        for (number, shape) in Shape::ALL.into_iter().enumerate() {
            for size in [0, 1, 700, block_size - 1, block_size, block_size + 1, 2 * block_size, 3 * block_size + 5] {
                self.write(format!("tree/{shape:?}/{size}"), shape.bytes(size, number as u64));
            }
        }
        self.write(OsStr::from_bytes(b"tree/odd/\xff\xfe new\nline"), "odd name");
        self.write("tree/odd/script", "#!/bin/sh\n");
        self.write("tree/read-only/inside", "kept");
        fs::create_dir(self.path("tree/empty")).unwrap();
        self.link("tree/dangling", "../nowhere//x/");
        self.link("tree/to-directory", "odd");
        self.write("tree/zz-copy", self.read(&format!("tree/Text/{}", 2 * block_size)));
        self.shell(&format!("cd tree; mkfifo fifo; ln odd/script script; ln Wide/{} large", 2 * block_size)).exits(0);
        for (name, mode) in
            [("odd/script", 0o751), ("read-only/inside", 0o400), ("read-only", 0o555), ("empty", 0o1777)]
        {
            self.chmod(&format!("tree/{name}"), mode);
        }
        self.touch("tree/odd/script", -86_400, 1);
        self.touch("tree/dangling", 1_000_000_000, 999_999_999);
        self.touch("tree/read-only", 4_000_000_000, 123_456_789);
    }

    pub fn set_attribute(&self, name: &str, key: &str, value: &[u8]) {
        rustix::fs::lsetxattr(self.path(name), key, value, rustix::fs::XattrFlags::empty()).unwrap();
    }

    pub fn inode(&self, name: &str) -> u64 {
        self.path(name).symlink_metadata().unwrap().ino()
    }

    /// A file of `size` bytes that is a hole but for the given extents.
    pub fn write_sparse(&self, name: &str, size: u64, extents: &[(u64, &[u8])]) {
        self.write(name, "");
        let file = fs::File::options().write(true).open(self.path(name)).unwrap();
        file.set_len(size).unwrap();
        extents.iter().for_each(|(offset, bytes)| file.write_all_at(bytes, *offset).unwrap());
    }

    /// Checks the size and the extents, and that all else is holes.
    #[track_caller]
    pub fn assert_sparse(&self, name: &str, size: u64, extents: &[(u64, &[u8])]) {
        let file = fs::File::open(self.path(name)).unwrap();
        assert_eq!(file.metadata().unwrap().len(), size);
        assert!(file.metadata().unwrap().blocks() * 512 < (1 + extents.len() as u64) << 17);
        for &(offset, bytes) in extents {
            let mut found = vec![0; bytes.len()];
            file.read_exact_at(&mut found, offset).unwrap();
            assert_eq!(found, bytes, "at {offset}");
        }
    }
}

#[derive(PartialEq)]
pub struct Node {
    pub mode: u32,
    pub time: (i64, i64),
    pub names: u64,
    pub attributes: BTreeMap<Vec<u8>, Vec<u8>>,
    pub content: Vec<u8>,
}

fn attributes_of(path: &Path) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let answer = |ask: &dyn Fn(&mut [u8]) -> rustix::io::Result<usize>| {
        // Linux allows no longer list or value.
        let mut room = [0; 1 << 16];
        match ask(&mut room) {
            Err(rustix::io::Errno::NOTSUP) => Vec::new(),
            size => room[..size.unwrap()].to_vec(),
        }
    };
    let keys = answer(&|room| rustix::fs::llistxattr(path, room));
    let keys = keys.split(|&byte| byte == 0).filter(|key| !key.is_empty());
    keys.map(|key| (key.into(), answer(&|room| rustix::fs::lgetxattr(path, key, room)))).collect()
}

/// An ACL that lets user 5 write and the owning group only read, in the kernel's form.
pub fn acl() -> Vec<u8> {
    let rules = [(1u16, 7u16, u32::MAX), (2, 6, 5), (4, 4, u32::MAX), (16, 6, u32::MAX), (32, 0, u32::MAX)];
    let bytes =
        rules.map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    [vec![2, 0, 0, 0], bytes.concat()].concat()
}
