//! Runs the real binary on trees made in temporary directories.

pub mod forge;
mod opencl;
pub mod protected;
pub mod series;
pub mod shapes;
mod skip;
pub mod trees;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, XattrFlags};
pub use skip::skip_without;

const NOBODY: u32 = 65_534;

/// `WARPACK_TEST_BINARY` names the binary where the tests run away from their build directory.
pub fn binary() -> PathBuf {
    std::env::var_os("WARPACK_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_warpack").into(), PathBuf::from)
}

/// The archives in a directory of `fixtures/`, in the order of their names.
pub fn fixtures(directory: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(Path::new("fixtures").join(directory)).unwrap().map(|child| child.unwrap().path());
    let mut archives = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|ending| ending == "wpk")));
    archives.sort();
    assert!(!archives.is_empty());
    archives.into_iter().map(|path| path.canonicalize().unwrap()).collect()
}

pub fn has_opencl() -> bool {
    static FOUND: LazyLock<bool> = LazyLock::new(|| Sandbox::new().run("devices").text().contains("opencl:0"));
    if !*FOUND {
        opencl::no_opencl();
    }
    *FOUND
}

pub fn devices() -> &'static [&'static str] {
    if has_opencl() { &["cpu", "opencl"] } else { &["cpu"] }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// For a test that this machine may be unable to run: whether the shell script `probe` fails.
#[track_caller]
pub fn lacks(what: &str, probe: &str) -> bool {
    let probed = Sandbox::new().shell(probe);
    if probed.status != 0 {
        // The harness shows this if the skip is a failure.
        println!("`{probe}` said: {}", probed.stderr);
        skip_without(what);
    }
    probed.status != 0
}

/// The same for extended attributes and ACLs in the temporary directory.
pub fn lacks_attributes() -> bool {
    let sandbox = Sandbox::new();
    let set = |key, value: &[u8]| rustix::fs::setxattr(sandbox.path("."), key, value, XattrFlags::empty());
    let held = set("user.a", b"1").and(set("system.posix_acl_access", &trees::acl()));
    held.inspect_err(|_| skip_without("extended attributes and ACLs")).is_err()
}

/// An emulator's own memory counts against the limit.
pub fn lacks_memory_limits() -> bool {
    lacks("a start under `ulimit -v`", "ulimit -v 40000; warpack --version")
}

/// An emulator's own memory counts in a peak too.
pub fn lacks_memory_peaks() -> bool {
    lacks("GNU time", "type /usr/bin/time") || lacks_memory_limits()
}

/// The most memory that a job on the CPU has held.
#[track_caller]
pub fn peak_mib(sandbox: &Sandbox, job: &str) -> u64 {
    sandbox.shell(&format!("/usr/bin/time -f %M -o peak \"$BINARY\" --device cpu {job}")).passes_silently();
    String::from_utf8(sandbox.read("peak")).unwrap().trim().parse::<u64>().unwrap() >> 10
}

pub fn lacks_root() -> bool {
    lacks("root", "test $(id -u) = 0")
}

pub fn happens_within(seconds: u32, mut has_happened: impl FnMut() -> bool) -> bool {
    (0..seconds * 100).any(|_| has_happened() || (std::thread::sleep(std::time::Duration::from_millis(10)), false).1)
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(has_happened: impl FnMut() -> bool) {
    assert!(happens_within(120, has_happened), "it never happened");
}

pub struct Run {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
    is_status_checked: bool,
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        self.exits_with_one_of(&[status])
    }

    #[track_caller]
    pub fn exits_with_one_of(self, statuses: &[i32]) -> Self {
        assert!(statuses.contains(&self.status), "status {}, not {statuses:?}: {}", self.status, self.stderr);
        Self { is_status_checked: true, ..self }
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn passes_silently(self) -> Self {
        assert_eq!((self.status, self.stderr.as_str()), (0, ""));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Vec<serde_json::Value> {
        self.lines().iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The output of a command that has failed counts only if the test has expected the failure.
    #[track_caller]
    pub fn text(&self) -> String {
        assert!(self.status == 0 || self.is_status_checked, "status {}: {}", self.status, self.stderr);
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    #[track_caller]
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

    #[must_use]
    pub fn run(&self, arguments: &str) -> Run {
        self.pipe(arguments, &[])
    }

    #[must_use]
    pub fn pipe(&self, arguments: &str, input: &[u8]) -> Run {
        finish(&mut self.command(arguments), input)
    }

    /// Runs a shell script in which `warpack` is the binary under test. It ends at the first command that fails.
    #[must_use]
    pub fn shell(&self, script: &str) -> Run {
        finish(&mut self.shell_command(script, &binary()), &[])
    }

    /// Like `shell`, with a new file system mounted on `disk`. `None` if this machine allows no such thing.
    pub fn shell_with_disk(&self, mount_options: &str, script: &str) -> Option<Run> {
        let inside = |script: &str| {
            format!(
                "export -f warpack; mkdir -p disk; unshare -Urm bash -eo pipefail -c 'mount {mount_options} none disk && {{ {script}; }}'"
            )
        };
        (!lacks("private mounts", &inside("true"))).then(|| self.shell(&inside(script)))
    }

    /// Like `shell`, but never as root, whom permissions do not bind.
    #[must_use]
    pub fn shell_as_user(&self, script: &str) -> Run {
        if !is_root() {
            return self.shell(script);
        }
        let tools = Sandbox::new();
        tools.shell(&format!("chmod 755 . && cp '{}' warpack", binary().display())).exits(0);
        self.shell(&format!("chown -hR {NOBODY}:{NOBODY} .")).exits(0);
        finish(self.shell_command(script, &tools.path("warpack")).uid(NOBODY).gid(NOBODY), &[])
    }

    fn shell_command(&self, script: &str, binary: &Path) -> Command {
        let mut command = Command::new("bash");
        let script = format!("set -eo pipefail; warpack() {{ \"$BINARY\" \"$@\"; }}; {script}");
        command.args(["-c", &script]).env("BINARY", binary).current_dir(self.0.path());
        command
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Read-only directories would outlive the test.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.0.path()).stderr(Stdio::null()).status();
    }
}

#[must_use]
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
    Run { status, stdout: output.stdout, stderr, is_status_checked: false }
}
