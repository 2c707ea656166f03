//! Equal files are stored once, and every reader still gets every byte.

use std::io::Write;
use std::process::Stdio;

use crate::common::shapes::Shape;
use crate::common::{Sandbox, eventually};

const SIZES: [usize; 2] = [3000, 50_000];
/// A spool there would fail.
const NO_SPOOL: &str = "--temp-dir nowhere";

/// `t/a` has the originals, and `t/b` their copies.
fn archived() -> Sandbox {
    let sandbox = Sandbox::new();
    for (directory, size) in ["a", "b"].into_iter().flat_map(|directory| SIZES.map(|size| (directory, size))) {
        sandbox.write(format!("t/{directory}/{size}"), Shape::Random.bytes(size, size as u64));
    }
    sandbox.chmod("t/b/3000", 0o600);
    sandbox.run("create a.wpk -C t . --block-size 4K").exits(0);
    sandbox
}

#[test]
fn equal_files_are_stored_once_and_come_back_apart() {
    let sandbox = archived();
    assert!(sandbox.read("a.wpk").len() < 55_000);
    assert!(sandbox.run("create - t --no-dedup --block-size 4K").exits(0).stdout.len() > 106_000);
    sandbox
        .shell(&format!("warpack extract a.wpk -C file && cat a.wpk | warpack extract - -C pipe {NO_SPOOL}"))
        .passes_silently();
    sandbox.assert_same("t", "file");
    sandbox.assert_same("t", "pipe");
    sandbox.shell(&format!("cat a.wpk | warpack verify - {NO_SPOOL}")).passes_silently();
}

#[test]
fn files_that_differ_in_one_byte_anywhere_are_not_confused() {
    let sandbox = Sandbox::new();
    for (size, place) in [5000, 70_000, 1 << 21]
        .into_iter()
        .flat_map(|size| [0, 300, size / 3, size - 1, size].map(|place| (size, place)))
    {
        let mut content = vec![0; size];
        content.get_mut(place).into_iter().for_each(|byte| *byte = 1);
        sandbox.write(format!("t/{size}-{place}"), content);
    }
    sandbox.shell("warpack create - -C t . --block-size 64K | warpack extract - -C out").passes_silently();
    sandbox.assert_same("t", "out");
}

#[test]
fn a_copy_comes_without_its_original_and_only_shared_data_is_spooled() {
    let sandbox = archived();
    sandbox.shell(&format!("warpack extract a.wpk b -C file {NO_SPOOL}; mkdir spool; cat a.wpk | warpack extract - b -C pipe --temp-dir spool")).passes_silently();
    sandbox.assert_same("t/b", "file/b");
    sandbox.assert_same("t/b", "pipe/b");
    assert_eq!(sandbox.names("spool").len(), 0);
    sandbox.shell(&format!("cat a.wpk | warpack extract - b -C out {NO_SPOOL}")).exits(3).says("--temp-dir");
    for job in ["extract - b -C plain", "cat - b/50000", "to-tar - -"] {
        sandbox
            .shell(&format!("warpack create - -C t . --no-dedup --block-size 4K | warpack {job} {NO_SPOOL}"))
            .passes_silently();
    }
}

#[test]
fn a_copy_is_never_made_from_a_file_that_was_there_before() {
    for (flag, status) in [("", 1), ("--skip-existing", 0)] {
        let sandbox = archived();
        SIZES.iter().for_each(|&size| sandbox.write(format!("out/a/{size}"), vec![7; size]));
        sandbox.shell(&format!("cat a.wpk | warpack extract - -C out {flag}")).exits(status);
        sandbox.assert_same("t/b", "out/b");
    }
}

#[test]
fn an_original_that_its_owner_may_not_read_still_serves() {
    let sandbox = archived();
    sandbox.shell("tar cC t a/3000 b/3000 --mode 0 | warpack from-tar - locked.wpk").passes_silently();
    sandbox.shell_as_user(&format!("cat locked.wpk | warpack extract - -C out {NO_SPOOL}")).passes_silently();
    assert_eq!((sandbox.mode("out/a/3000"), sandbox.mode("out/b/3000")), (0, 0));
    sandbox.chmod("out/b/3000", 0o400);
    assert!(sandbox.read("out/b/3000") == sandbox.read("t/b/3000"));
}

#[test]
fn an_original_that_is_tampered_with_meanwhile_gives_no_wrong_copy() {
    let sandbox = archived();
    let archive = sandbox.read("a.wpk");
    let closing = crate::common::forge::frames_of(&archive).into_iter().find(|frame| frame.0 == 3).unwrap().1;
    let mut child = sandbox.command("extract - -C out").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(&archive[..closing.end]).unwrap();
    eventually(|| sandbox.path("out/a/50000").exists());
    sandbox.shell("cd out/a; for f in *; do touch -r $f ../../time; printf '#' | dd of=$f bs=1 seek=2000 conv=notrunc; touch -r ../../time $f; done").exits(0);
    input.write_all(&archive[closing.end..]).unwrap();
    drop(input);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), sandbox.names("out/b").len()), (Some(3), 0));
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(SIZES.iter().all(|size| said.contains(&format!("b/{size}: "))), "{said}");
}

#[test]
fn a_tar_never_refers_to_content_that_has_lost_its_name() {
    let sandbox = archived();
    let script = "cd t; tar cf ../a.tar a/3000; echo new > a/3000; tar rf ../a.tar a/3000 b/3000; cp b/3000 c; tar rf ../a.tar c";
    sandbox.shell(script).exits(0);
    sandbox
        .shell(&format!("warpack from-tar a.tar - --codec store | tee b.wpk | warpack extract - -C out {NO_SPOOL}"))
        .passes_silently();
    assert!(
        ["a/3000", "b/3000", "c"]
            .iter()
            .all(|name| sandbox.read(&format!("out/{name}")) == sandbox.read(&format!("t/{name}")))
    );
    assert!(sandbox.read("b.wpk").len() < 7000);
}
