//! Runs the real binary on trees made in temporary directories.
#![allow(dead_code, reason = "each test program uses its own part")]

pub mod forge;
mod opencl;
pub mod shapes;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use shapes::Shape;

const NOBODY: u32 = 65_534;

/// `WARPACK_TEST_BINARY` names the binary where the tests run away from their build directory.
pub fn binary() -> PathBuf {
    std::env::var_os("WARPACK_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_warpack").into(), PathBuf::from)
}

pub fn has_opencl() -> bool {
    static FOUND: LazyLock<bool> = LazyLock::new(|| Sandbox::new().run("devices").text().contains("opencl:0"));
    if !*FOUND {
        opencl::no_opencl();
    }
    *FOUND
}

pub struct Run {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "standard error: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in: {}", self.stderr);
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    pub fn lines(&self) -> Vec<String> {
        self.text().lines().map(String::from).collect()
    }
}

/// A temporary working directory.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(name)).unwrap();
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).symlink_metadata().unwrap().mode() & 0o7777
    }

    pub fn touch(&self, name: &str, tv_sec: i64, tv_nsec: i64) {
        let time = Timespec { tv_sec, tv_nsec };
        let times = Timestamps { last_access: time, last_modification: time };
        rustix::fs::utimensat(CWD, self.path(name), &times, AtFlags::SYMLINK_NOFOLLOW).unwrap();
    }

    pub fn names(&self, directory: &str) -> Vec<String> {
        self.snapshot(directory).into_keys().map(|name| name.to_string_lossy().into()).collect()
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.pipe(arguments, &[])
    }

    pub fn pipe(&self, arguments: &str, input: &[u8]) -> Run {
        finish(&mut self.command(arguments), input)
    }

    /// Runs a shell script in which `warpack` is the binary under test.
    pub fn shell(&self, script: &str) -> Run {
        finish(&mut self.shell_command(script, &binary()), &[])
    }

    /// Like `shell`, but never as root, whom permissions do not bind.
    pub fn shell_as_user(&self, script: &str) -> Run {
        if !rustix::process::geteuid().is_root() {
            return self.shell(script);
        }
        let tools = Sandbox::new();
        tools.shell(&format!("chmod 755 . && cp '{}' warpack", binary().display())).exits(0);
        self.shell(&format!("chown -hR {NOBODY}:{NOBODY} .")).exits(0);
        finish(self.shell_command(script, &tools.path("warpack")).uid(NOBODY).gid(NOBODY), &[])
    }

    fn shell_command(&self, script: &str, binary: &Path) -> Command {
        let mut command = Command::new("bash");
        let script = format!("set -o pipefail; warpack() {{ \"$BINARY\" \"$@\"; }}; {script}");
        command.args(["-c", &script]).env("BINARY", binary).current_dir(self.0.path());
        command
    }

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
                nodes.insert(path.strip_prefix(&root).unwrap().into(), Node { mode: metadata.mode(), time, content });
                pending.extend(metadata.is_dir().then_some(path));
            }
        }
        nodes
    }

    #[track_caller]
    pub fn assert_same(&self, expected: &str, actual: &str) {
        let (expected, actual) = (self.snapshot(expected), self.snapshot(actual));
        assert_eq!(Vec::from_iter(expected.keys()), Vec::from_iter(actual.keys()));
        for ((name, expected), actual) in expected.iter().zip(actual.values()) {
            assert_eq!((expected.mode, expected.time), (actual.mode, actual.time), "{name:?}");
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
        for (name, mode) in
            [("odd/script", 0o751), ("read-only/inside", 0o400), ("read-only", 0o555), ("empty", 0o1777)]
        {
            self.chmod(&format!("tree/{name}"), mode);
        }
        self.touch("tree/odd/script", -86_400, 1);
        self.touch("tree/dangling", 1_000_000_000, 999_999_999);
        self.touch("tree/read-only", 4_000_000_000, 123_456_789);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Read-only directories would outlive the test.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.0.path()).stderr(Stdio::null()).status();
    }
}

#[derive(PartialEq)]
pub struct Node {
    pub mode: u32,
    pub time: (i64, i64),
    pub content: Vec<u8>,
}

pub fn finish(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The child may stop reading early.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    let status = output.status.code().unwrap_or_else(|| panic!("killed: {}: {stderr}", output.status));
    Run { status, stdout: output.stdout, stderr }
}
