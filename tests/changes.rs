//! Sources that change while they are archived.

use crate::common::shapes::Shape;
use crate::common::{Run, Sandbox};

/// The unread pipe holds `create` in the middle of `t/f` while the script runs.
fn create_during(sandbox: &Sandbox, options: &str, change: &str) -> Run {
    sandbox.write("t/f", Shape::Random.bytes(24 << 20, 1));
    sandbox.shell(&format!(
        "warpack create - t -j1 --block-size 1M {options} | (head -c 100000; cd t; {change}; cat) > a.wpk"
    ))
}

#[test]
fn a_file_that_changes_while_it_is_read_is_marked() {
    let changes = [
        ("echo more >> f", "changed while"),
        ("echo other | dd of=f bs=1M seek=20 conv=notrunc status=none", "changed while"),
        ("rm f", "changed while"),
        ("truncate -s 5 f", "incomplete"),
    ];
    for ((change, mark), options) in changes.into_iter().flat_map(|change| [(change, ""), (change, "--no-mmap")]) {
        let sandbox = Sandbox::new();
        sandbox.write("t/later", "kept");
        create_during(&sandbox, options, change).exits(1).says(&format!("t/f: {mark}"));
        assert!(sandbox.run("list -l a.wpk t/f").exits(0).text().contains(mark));
        sandbox.run("verify a.wpk").exits(1).says(mark);
        sandbox.run("extract a.wpk -C out").exits(1).says(mark);
        assert_eq!(sandbox.read("out/t/later"), b"kept");
        let size = sandbox.path("out/t/f").metadata().map(|found| found.len()).ok();
        assert_eq!(size, (mark != "incomplete").then_some(24 << 20));
    }
}

#[test]
fn an_incomplete_file_and_its_other_names_come_out_only_on_request() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir t; : > t/f; ln t/f t/g").exits(0);
    create_during(&sandbox, "", "truncate -s 5 f").exits(1).says("t/f: incomplete");
    for archive in ["a.wpk", "<(cat a.wpk)"] {
        sandbox.shell(&format!("rm -rf out; warpack extract {archive} -C out")).exits(1).says("t/g: incomplete");
        assert_eq!(sandbox.names("out"), ["t"]);
        assert_eq!(sandbox.shell(&format!("warpack cat {archive} t/g")).exits(1).stdout.len(), 0);
        sandbox.shell(&format!("warpack extract {archive} -C out --keep-damaged")).exits(1);
        assert_eq!(sandbox.names("out/t"), ["f.warpack-damaged", "g.warpack-damaged"]);
        let salvage = sandbox.read("out/t/g.warpack-damaged");
        assert!(salvage[..1 << 20] == Shape::Random.bytes(1 << 20, 1) && salvage[23 << 20..] == [0; 1 << 20]);
    }
}

#[test]
fn a_file_that_changes_before_its_turn_is_stored_as_it_then_is() {
    let sandbox = Sandbox::new();
    ["grows", "shrinks", "gone", "fifo-now", "link-now"]
        .iter()
        .for_each(|name| sandbox.write(format!("t/later/{name}"), name));
    sandbox.write("t/zz-large", Shape::Text.bytes(2 << 20, 1));
    sandbox
        .shell("ln t/later/grows t/later/h-link; ln t/later/gone t/later/other-name; echo secret > outside")
        .exits(0);
    let change = "echo tail >> zz-large; cd later; seq 400000 >> grows; echo > shrinks; rm gone *-now; mkfifo fifo-now; ln -s ../../outside link-now";
    let run = create_during(&sandbox, "", change)
        .exits(1)
        .says("gone: skipped")
        .says("fifo-now: skipped")
        .says("link-now: skipped");
    assert_eq!(run.stderr.lines().count(), 3, "{}", run.stderr);
    sandbox.run("extract a.wpk -C out").passes_silently();
    for name in ["later/grows", "later/shrinks", "later/other-name", "zz-large"] {
        assert!(sandbox.read(&format!("out/t/{name}")) == sandbox.read(&format!("t/{name}")), "{name}");
    }
    assert_eq!(sandbox.inode("out/t/later/grows"), sandbox.inode("out/t/later/h-link"));
}

#[test]
fn a_directory_swapped_for_a_link_leads_nowhere_else() {
    let sandbox = Sandbox::new();
    sandbox.write("t/later/name", "public");
    sandbox.write("private/name", "secret");
    create_during(&sandbox, "", "mv later ../moved; ln -s ../private later").exits(1).says("has been replaced");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["t", "t/f", "t/later"]);
}

#[test]
fn a_copy_keeps_its_own_content_when_its_original_changes() {
    for size in [5000, 3 << 20] {
        let (sandbox, content) = (Sandbox::new(), Shape::Text.bytes(size, 1));
        ["t/original", "t/z-copy"].iter().for_each(|name| sandbox.write(name, &content));
        let change = "touch -r original ../time; printf x | dd of=original bs=1 seek=3000 conv=notrunc status=none; touch -r ../time original";
        create_during(&sandbox, "", change).passes_silently();
        sandbox.run("compare a.wpk t/original t/z-copy").passes_silently();
        assert!(
            sandbox.run("cat a.wpk t/z-copy").exits(0).stdout == content
                && sandbox.run("cat a.wpk t/original").exits(0).stdout != content
        );
    }
}
