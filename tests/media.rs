//! Archives on padded or worn media, and on pipes that do not block.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::common::shapes::Shape;
use crate::common::{Sandbox, eventually};
use rustix::fs::{OFlags, fcntl_setfl};

fn archived() -> Sandbox {
    let sandbox = Sandbox::new();
    (1..=3).for_each(|number| sandbox.write(format!("t/{number}"), Shape::Random.bytes(300_000, number)));
    sandbox.run("create a.wpk t --block-size 64K").passes_silently();
    sandbox
}

#[test]
fn zeros_after_the_trailer_are_passed_over_with_a_notice() {
    let sandbox = archived();
    let archive = sandbox.read("a.wpk");
    for zeros in [1, 79, 80, 10_240, 200_000] {
        sandbox.write("b.wpk", [archive.clone(), vec![0; zeros]].concat());
        for input in ["b.wpk", "<(cat b.wpk)"] {
            for command in ["verify", "list", "compare", "extract --overwrite -C out", "info"] {
                sandbox.shell(&format!("warpack {command} {input}")).exits(0).says("zeros after the end");
            }
            assert!(
                sandbox.shell(&format!("warpack cat -q {input} t/2")).passes_silently().stdout == sandbox.read("t/2")
            );
            let info = &sandbox.shell(&format!("warpack info --json {input}")).json()[0];
            assert!(info["archive_size"] == archive.len() && info["padding"] == zeros, "{info}");
        }
        sandbox.assert_same("t", "out/t");
        assert!(warpack::Archive::open(sandbox.path("b.wpk")).unwrap().member("t/3").unwrap().is_some());
        sandbox.write("b.wpk", [archive.clone(), vec![0; zeros], vec![1, 0]].concat());
        for command in ["verify b.wpk", "list b.wpk", "verify <(cat b.wpk)"] {
            sandbox.shell(&format!("warpack {command}")).exits(4).says("data after the end");
        }
    }
    sandbox.shell("truncate -s 4T a.wpk; warpack verify a.wpk").exits(0).says("zeros after the end");
}

#[test]
fn a_lost_start_costs_only_the_files_in_it() {
    let sandbox = archived();
    for (zeros, cut, whole) in [(512, 0, &["2", "3"][..]), (400_000, 0, &["3"]), (4096, 100, &["2", "3"])] {
        let mut archive = sandbox.read("a.wpk");
        archive[..zeros].fill(0);
        sandbox.write("b.wpk", &archive[..archive.len() - cut]);
        for input in ["b.wpk", "<(cat b.wpk)"] {
            sandbox.shell(&format!("rm -rf out; warpack extract {input} -C out")).exits(4).says("t/1: damaged");
            assert_eq!(sandbox.names("out/t"), whole);
            assert!(sandbox.read("out/t/3") == sandbox.read("t/3"));
        }
    }
}

#[test]
fn an_endless_input_that_is_no_archive_is_refused() {
    Sandbox::new().shell("warpack list <(yes)").exits(4).says("not a warpack archive");
}

#[test]
fn a_full_pipe_that_does_not_block_is_waited_for() {
    let sandbox = archived();
    for command in ["cat a.wpk t/1", "create - t", "to-tar a.wpk -", "list a.wpk", "info a.wpk", "verify --json a.wpk"]
    {
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        rustix::pipe::fcntl_setpipe_size(&writer, 1 << 20).unwrap();
        fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
        let filled: usize = std::iter::from_fn(|| writer.write(&[0; 4096]).ok()).sum();
        let mut child = sandbox.command(command).stdout(writer).spawn().unwrap();
        // Under qemu-user, the kernel shows the call's number on the host, which is 271 on x86-64.
        let is_polling = |task: std::fs::DirEntry| {
            let call = std::fs::read_to_string(task.path().join("syscall")).unwrap_or_default();
            [libc::SYS_ppoll, 271].iter().any(|number| call.starts_with(&format!("{number} ")))
        };
        let tasks = format!("/proc/{}/task", child.id());
        eventually(|| {
            child.try_wait().unwrap().is_some() || std::fs::read_dir(&tasks).unwrap().flatten().any(is_polling)
        });
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        assert!(
            child.wait().unwrap().success() && bytes[filled..] == sandbox.run(command).exits(0).stdout,
            "{command}"
        );
    }
}

#[test]
fn an_empty_pipe_that_does_not_block_is_waited_for() {
    let sandbox = archived();
    for (command, input) in [("verify -", sandbox.read("a.wpk")), ("create /dev/null --files-from -", b"t/1\n".into())]
    {
        let (reader, mut writer) = std::io::pipe().unwrap();
        fcntl_setfl(&reader, OFlags::NONBLOCK).unwrap();
        writer.write_all(&input[..2]).unwrap();
        let mut child = sandbox.command(command).stdin(reader).stdout(Stdio::null()).spawn().unwrap();
        eventually(|| rustix::io::ioctl_fionread(&writer) == Ok(0));
        writer.write_all(&input[2..]).unwrap();
        drop(writer);
        assert!(child.wait().unwrap().success(), "{command}");
    }
}
