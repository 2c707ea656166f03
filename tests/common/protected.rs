//! What the tests of parity, encryption and volumes share.

use std::fs;

use super::series::noise;
use super::shapes::Shape;
use super::{Run, Sandbox};

/// Reads with the fixtures' identity, or writes to its recipient, in a sandbox that has had `add_keys`.
pub const OPEN: &str = "--identity id";
pub const SEAL: &str = "--recipient id.pub";

impl Sandbox {
    pub fn add_keys(&self) {
        self.write("id", fs::read("fixtures/encrypted/identity.txt").unwrap());
        self.write("id.pub", fs::read("fixtures/encrypted/recipient.txt").unwrap());
        self.write("pass", "correct horse\n");
    }

    /// A sandbox with keys, and a tree `t` of small and large files, a duplicate, links and a hole.
    pub fn with_sample(large_size: usize) -> Self {
        let sandbox = Self::new();
        sandbox.add_keys();
        (0..6).for_each(|seed| sandbox.write(format!("t/a/{seed}.txt"), Shape::Text.bytes(1500, seed)));
        sandbox.write("t/b-large", noise(large_size, 1));
        sandbox.write("t/c-holed", [noise(4096, 2), vec![0; 8192], noise(5000, 3)].concat());
        sandbox.write("t/d-copy", sandbox.read("t/a/0.txt"));
        sandbox.write("t/e-last", noise(3000, 4));
        sandbox.shell("ln t/a/1.txt t/f-link && ln -s a t/g-symlink").exits(0);
        sandbox
    }

    pub fn change(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(name);
        edit(&mut bytes);
        self.write(name, bytes);
    }

    /// Runs a command where nothing can be asked for, whoever runs the tests.
    #[must_use]
    pub fn run_without_terminal(&self, arguments: &str) -> Run {
        self.shell(&format!("setsid -w \"$BINARY\" {arguments}"))
    }

    /// Extracts, and asserts that this gives the whole tree `t`.
    #[track_caller]
    pub fn assert_restores(&self, arguments: &str, status: i32) -> Run {
        let run = self.shell(&format!("rm -rf out; warpack extract {arguments} -C out")).exits(status);
        self.assert_same("t", "out/t");
        run
    }
}
