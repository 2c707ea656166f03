//! Sample files, and a way to run the command on them.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;
use warpack::{Builder, CreateOptions, Entry, EntryKind, Output, Owner};

/// An archive of the files `changed`, `incomplete`, `incomplete-link`, `large-changed` and `large-incomplete`.
pub const STATES: &[u8] = include_bytes!("states.wpk");
/// An archive of the device nodes `block` and `char`, and of `dir` and `file`, which have owners and attributes.
pub const PRIVILEGED: &[u8] = include_bytes!("privileged.wpk");

/// The entries of the sample tree, in the order in which they are stored.
pub const TREE: [&str; 6] = ["t", "t/a.txt", "t/d", "t/d/noise", "t/d/text", "t/link"];
pub const HELLO: &[u8] = b"hello\n";
pub const NOISE_SIZE: usize = 20_000;
pub const TEXT_SIZE: usize = 50_000;
pub const TREE_SIZE: u64 = (HELLO.len() + NOISE_SIZE + TEXT_SIZE) as u64;
/// When `t/a.txt` was modified.
pub const SECONDS: i64 = 1_600_000_000;
pub const NANOSECONDS: u32 = 123_456_789;
pub const CODECS: [&str; 7] = ["auto", "store", "huffman", "lz", "symbols", "bitpack", "planes"];

pub fn noise(size: usize) -> Vec<u8> {
    let mut state = 1u64;
    let next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    std::iter::repeat_with(next).take(size).collect()
}

pub fn text() -> Vec<u8> {
    (0..).flat_map(|number| format!("line {number} of the text\n").into_bytes()).take(TEXT_SIZE).collect()
}

/// Content that the codec of this name makes smaller.
pub fn suited_to(codec: &str) -> Vec<u8> {
    let numbers: Vec<u32> = match codec {
        "bitpack" => noise(NOISE_SIZE).iter().map(|&byte| u32::from(byte % 4) * 0x0123_4567).collect(),
        "planes" => noise(NOISE_SIZE).iter().zip(0..).map(|(&byte, place)| 300 * place + u32::from(byte)).collect(),
        _ => return text(),
    };
    numbers.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Changes byte 10,000 of `t/d/noise`, in an archive that holds that file uncompressed.
pub fn damaged(mut archive: Vec<u8>) -> Vec<u8> {
    let wanted = &noise(NOISE_SIZE)[10_000..10_008];
    let place = archive.windows(wanted.len()).position(|found| found == wanted).unwrap();
    archive[place] ^= 1;
    archive
}

/// The start of an archive whose format version no release will have.
pub fn from_the_future() -> Vec<u8> {
    let mut bytes = b"\x89WPK\r\n\x1a\n".to_vec();
    bytes.extend([u32::MAX, 0, 4096, 0].map(u32::to_le_bytes).as_flattened());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.resize(200, 0);
    bytes
}

pub fn built(fill: impl FnOnce(&mut Builder) -> warpack::Result<()> + Send) -> Vec<u8> {
    let (mut archive, options) = (Vec::new(), CreateOptions::default());
    warpack::build(Output::writer(&mut archive), &options, &mut |notice| panic!("{notice}"), fill).unwrap();
    archive
}

/// An archive of the setuid file `tool`, whose owner has the given numbers and the name of another user.
pub fn with_setuid_file(uid: u32, gid: u32) -> Vec<u8> {
    let mut entry = Entry::new("tool", EntryKind::File);
    let user = if uid == 0 { "nobody" } else { "root" };
    entry.mode = 0o4755;
    entry.owner = Some(Owner { uid, gid, user: user.into(), group: "".into() }.into());
    built(|builder| builder.add(&entry, HELLO))
}

/// A temporary directory that starts with the sample tree `t`.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.write("t/a.txt", HELLO);
        scratch.write("t/d/noise", noise(NOISE_SIZE));
        scratch.write("t/d/text", text());
        symlink("a.txt", scratch.path("t/link")).unwrap();
        let file = File::open(scratch.path("t/a.txt")).unwrap();
        file.set_permissions(Permissions::from_mode(0o640)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::new(SECONDS as u64, NANOSECONDS)).unwrap();
        scratch
    }

    /// Also has the tree in `a.wpk`, and in `damaged.wpk`, where only `t/d/noise` has lost data.
    pub fn with_archives() -> Self {
        let scratch = Self::new();
        scratch.run("create a.wpk t", 0);
        scratch.write("damaged.wpk", damaged(scratch.run("create - t --codec store --block-size 4K", 0).stdout));
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> fs::Metadata {
        self.path(name).symlink_metadata().unwrap()
    }

    /// The sorted paths of everything under a directory.
    pub fn names(&self, directory: &str) -> Vec<String> {
        let mut names = Vec::new();
        for child in fs::read_dir(self.path(directory)).unwrap().map(Result::unwrap) {
            let name = child.file_name().into_string().unwrap();
            if child.file_type().unwrap().is_dir() {
                names.extend(self.names(&format!("{directory}/{name}")).iter().map(|rest| format!("{name}/{rest}")));
            }
            names.push(name);
        }
        names.sort();
        names
    }

    #[track_caller]
    pub fn assert_holds_tree(&self, directory: &str) {
        assert_eq!(self.names(directory), TREE);
        for (name, content) in [("a.txt", HELLO.to_vec()), ("d/noise", noise(NOISE_SIZE)), ("d/text", text())] {
            assert!(self.read(&format!("{directory}/t/{name}")) == content, "{name}");
        }
        assert_eq!(fs::read_link(self.path(directory).join("t/link")).unwrap(), Path::new("a.txt"));
        let file = self.status(&format!("{directory}/t/a.txt"));
        assert_eq!((file.mode() & 0o7777, file.mtime(), file.mtime_nsec()), (0o640, SECONDS, NANOSECONDS.into()));
    }

    /// The arguments are split at spaces. `WARPACK_TEST_BINARY` names a binary other than the one that Cargo built.
    pub fn command(&self, arguments: &str) -> Command {
        let binary = std::env::var_os("WARPACK_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_warpack").into());
        let mut command = Command::new(binary);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        for name in ["WARPACK_DEVICE", "SOURCE_DATE_EPOCH", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> Printed {
        self.pipe(arguments, &[], status)
    }

    #[track_caller]
    pub fn pipe(&self, arguments: &str, input: &[u8], status: i32) -> Printed {
        finish(&mut self.command(arguments), input, status)
    }

    /// The paths in the archive that `create` makes with these arguments.
    #[track_caller]
    pub fn stored(&self, arguments: &str, input: &[u8]) -> Vec<String> {
        self.pipe("list --json -", &self.pipe(&format!("create - {arguments}"), input, 0).stdout, 0).paths()
    }
}

pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Printed {
    /// One JSON value for each line.
    pub fn objects(&self) -> Vec<Value> {
        std::str::from_utf8(&self.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn object(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    pub fn paths(&self) -> Vec<String> {
        self.objects().iter().map(|entry| entry["path"].as_str().unwrap().into()).collect()
    }
}

/// Runs a command with `input` on a pipe, and checks its exit status.
#[track_caller]
pub fn finish(command: &mut Command, input: &[u8], status: i32) -> Printed {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The child may stop reading early.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    assert_eq!(output.status.code(), Some(status), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Printed { stdout: output.stdout, stderr: output.stderr }
}
