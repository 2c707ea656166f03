//! A mounted archive shows what `extract` would write, and leaves nothing behind.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::{Child, Stdio};

use rustix::fs::SeekFrom;
use rustix::process::{Pid, Signal, kill_process};

use crate::common::forge::Member::{Directory, File as Text, HardLink, Link};
use crate::common::forge::{archive_of, frames_of};
use crate::common::protected::{OPEN, SEAL};
use crate::common::series::noise;
use crate::common::{Sandbox, eventually, happens_within, lacks, lacks_attributes, lacks_root, trees};

/// An archive on the directory `view`.
struct Mount<'a>(&'a Sandbox, Child);

fn lacks_fuse() -> bool {
    lacks("FUSE", "test -w /dev/fuse && hash fusermount3")
}

fn mount_line(sandbox: &Sandbox) -> Option<String> {
    let view = format!(" {} ", sandbox.path("view").display());
    std::fs::read_to_string("/proc/mounts").unwrap().lines().find(|line| line.contains(&view)).map(String::from)
}

impl<'a> Mount<'a> {
    fn new(sandbox: &'a Sandbox, arguments: &str) -> Self {
        std::fs::create_dir_all(sandbox.path("view")).unwrap();
        let mut command = sandbox.command(&format!("mount {arguments} view"));
        let mut child = command.env("NO_PROXY", "*").stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| mount_line(sandbox).is_some() || child.try_wait().unwrap().is_some());
        assert!(child.try_wait().unwrap().is_none(), "{:?}", child.stderr.map(std::io::read_to_string));
        Self(sandbox, child)
    }

    /// Sends the signal, or else unmounts. Returns the status and the messages.
    fn stop(&mut self, signal: Option<Signal>) -> (Option<i32>, String) {
        match signal {
            Some(signal) => kill_process(Pid::from_child(&self.1), signal).unwrap(),
            None => _ = self.0.shell("fusermount3 -uz view").exits(0),
        }
        let status = self.1.wait().unwrap().code();
        (status, std::io::read_to_string(self.1.stderr.take().unwrap()).unwrap())
    }

    /// Like `stop`, but the mount must then go.
    fn end(mut self, signal: Option<Signal>) -> (Option<i32>, String) {
        let outcome = self.stop(signal);
        eventually(|| mount_line(self.0).is_none());
        outcome
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        let _ = (self.0.shell("fusermount3 -uz view"), self.1.kill(), self.1.wait());
    }
}

#[test]
fn it_shows_modes_times_links_attributes_and_holes_and_cannot_be_changed() {
    if lacks_fuse() || lacks_attributes() {
        return;
    }
    let (sandbox, extents) = (Sandbox::new(), [(1 << 30, &b"middle"[..]), (3 << 30, b"late")]);
    sandbox.make_tree(4096);
    (0..700).for_each(|number| sandbox.write(format!("tree/wide/{number}"), ""));
    sandbox.set_attribute("tree/odd/script", "user.note", b"\0kept");
    sandbox.set_attribute("tree/Text/700", "system.posix_acl_access", &trees::acl());
    sandbox.write_sparse("sparse", 5 << 30, &extents);
    sandbox.run("create a.wpk tree ./sparse --block-size 4K").passes_silently();
    let mount = Mount::new(&sandbox, "a.wpk --memory 64K");

    sandbox.assert_same("tree", "view/tree");
    sandbox.run("compare a.wpk tree -C view").passes_silently();
    assert_eq!(sandbox.inode("view/tree/script"), sandbox.inode("view/tree/odd/script"));
    assert_ne!(sandbox.inode("view/tree/zz-copy"), sandbox.inode("view/tree/Text/8192"));
    sandbox.assert_sparse("view/sparse", 5 << 30, &extents);
    let file = File::open(sandbox.path("view/sparse")).unwrap();
    let seeks = [
        SeekFrom::Data(0),
        SeekFrom::Hole(1 << 30),
        SeekFrom::Hole(7),
        SeekFrom::Data(2 << 30),
        SeekFrom::Data(4 << 30),
    ];
    let expected = [Some(1 << 30), Some((1 << 30) + 4096), Some(7), Some(3 << 30), None];
    assert_eq!(seeks.map(|seek| rustix::fs::seek(&file, seek).ok()), expected);
    assert!(mount_line(&sandbox).unwrap().contains(" ro,nosuid,nodev,"));
    sandbox.shell("touch view/tree/new").exits(1).says("Read-only");
    sandbox.shell("view/tree/odd/script; df view >/dev/null; test ! -e view/gone").passes_silently();
    drop(file);
    assert_eq!(mount.end(None), (Some(0), String::new()));
}

#[test]
fn it_implies_parents_and_hides_what_extract_refuses() {
    if lacks_fuse() {
        return;
    }
    let (sandbox, long) = (Sandbox::new(), "n".repeat(2000));
    let archive = archive_of(&[
        Text("../up", "1"),
        Text("/absolute", "2"),
        Text("dots/../b", "3"),
        Text("empty//part", "4"),
        Link("link", "/"),
        Text("link/inside", "5"),
        Text(&long, "6"),
        Directory("."),
        Text("deep/down/good", "old"),
        HardLink("second", 3, 1),
        HardLink("third", 3, 2),
        Text("deep/down/good", "new"),
    ]);
    sandbox.write("a.wpk", archive);
    let _mount = Mount::new(&sandbox, "a.wpk");
    sandbox.run("extract a.wpk -C out").exits_with_one_of(&[1, 3]);
    assert_eq!(sandbox.names("view"), ["deep", "deep/down", "deep/down/good", "link", "second", "third"]);
    for name in ["deep/down/good", "second", "third"] {
        let facts =
            |root| (sandbox.read(&format!("{root}/{name}")), sandbox.path(root).join(name).metadata().unwrap().nlink());
        assert_eq!(facts("view"), facts("out"), "{name}");
    }
    assert_eq!((sandbox.mode("view/deep"), sandbox.inode("view/second")), (0o755, sandbox.inode("view/third")));
}

#[test]
fn damage_is_an_error_for_its_block_alone() {
    if lacks_fuse() {
        return;
    }
    let (sandbox, content) = (Sandbox::new(), noise(1 << 20, 1));
    sandbox.write("f", &content);
    sandbox.run("create a.wpk f --block-size 16K").passes_silently();
    sandbox.change("a.wpk", |bytes| {
        let blocks = Vec::from_iter(frames_of(bytes).into_iter().filter(|(kind, _)| *kind == 2));
        bytes[blocks[9].1.end - 1] ^= 1;
    });
    let mount = Mount::new(&sandbox, "a.wpk");
    let file = File::open(sandbox.path("view/f")).unwrap();
    for (number, expected) in content.chunks(4096).enumerate() {
        let mut page = [0; 4096];
        let read = file.read_exact_at(&mut page, number as u64 * 4096).map(|()| page == expected);
        assert_eq!(
            read.map_err(|error| error.raw_os_error()),
            if number / 4 == 9 { Err(Some(libc::EIO)) } else { Ok(true) }
        );
    }
    drop(file);
    let (status, messages) = mount.end(None);
    assert!(status == Some(4) && messages.matches("damaged at byte").count() == 1, "{messages}");
}

#[test]
fn an_encrypted_increment_on_a_web_server_can_be_mounted() {
    let Some(online) = crate::servers::Online::new(3 << 20).filter(|_| !lacks_fuse()) else { return };
    let script = format!(
        "warpack create web/a.wpk t {SEAL} --volume-size 1M; echo more >>t/b-large; warpack create web/b.wpk t --base web/a.wpk {OPEN}"
    );
    online.shell(&script).passes_silently();
    let url = format!("http://127.0.0.1:{}/signed/{}/b.wpk?token=hunter2", online.servers.web_port, online.folder);
    let _mount = Mount::new(&online.sandbox, &format!("{OPEN} {url}"));
    online.sandbox.assert_same("t", "view/t");
    assert!(!mount_line(&online.sandbox).unwrap().contains("hunter2"));
}

#[test]
fn a_signal_removes_the_mount_even_if_it_is_in_use() {
    let Some(online) = crate::servers::Online::new(100).filter(|_| !lacks_fuse() && !lacks_root()) else { return };
    let (url, sandbox) =
        (format!("http://127.0.0.1:{}/{}/a.wpk", online.servers.web_port, online.folder), online.sandbox);
    sandbox.run("create web/a.wpk t").passes_silently();
    let mount_in_use = || {
        let mount = Mount::new(&sandbox, &url);
        sandbox.assert_same("t", "view/t");
        (mount, File::open(sandbox.path("view/t/e-last")).unwrap())
    };
    for signal in [Signal::TERM, Signal::HUP] {
        let (mount, _user) = mount_in_use();
        assert_eq!(mount.end(Some(signal)), (Some(0), String::new()));
        assert!(sandbox.names("view").is_empty());
    }
    let is_removed_after_sigkill = || {
        let (mut mount, _user) = mount_in_use();
        assert_eq!(mount.stop(Some(Signal::KILL)), (None, String::new()));
        happens_within(10, || mount_line(&sandbox).is_none())
    };
    // FUSE's helper looks only once, and gives up if the connection is still closing or another mount point vanishes.
    assert!((0..5).any(|_| is_removed_after_sigkill()));
    assert!(sandbox.names("view").is_empty());
}

#[test]
fn other_users_get_in_only_on_request_and_only_as_the_modes_allow() {
    if lacks_fuse() || lacks_root() {
        return;
    }
    let sandbox = Sandbox::with_sample(100);
    sandbox
        .shell(
            "chmod 755 .; chmod -R a+rX t; chmod 600 t/e-last; setfacl -m u:65534:- t/c-holed; warpack create a.wpk t",
        )
        .passes_silently();
    let can_read = |name| {
        sandbox.shell(&format!("setpriv --reuid 65534 --regid 65534 --clear-groups cat view/t/{name}")).status == 0
    };
    for (flag, expected) in [("", [false; 3]), ("--allow-other", [true, false, false])] {
        let _mount = Mount::new(&sandbox, &format!("{flag} a.wpk"));
        assert_eq!(["b-large", "e-last", "c-holed"].map(can_read), expected);
    }
}

#[test]
fn what_cannot_be_mounted_is_explained() {
    let sandbox = Sandbox::with_sample(100);
    sandbox.shell("mkdir view; warpack create a.wpk t").passes_silently();
    sandbox.run("mount a.wpk gone").exits(3).says("gone: cannot mount: No such file");
    sandbox.run("mount a.wpk t").exits(3).says("not empty");
    sandbox.run("mount - view").exits(2).says("standard input");
    sandbox.run("mount t/b-large view").exits(4).says("not a warpack archive");
    sandbox.shell("warpack mount <(cat a.wpk) view").exits(3).says("cannot seek");
    if let Some(run) = sandbox.shell_with_disk("-t tmpfs", "mount --bind disk /dev; warpack mount a.wpk view") {
        run.exits(3).says("install the package fuse3");
    }
}
