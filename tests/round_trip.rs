//! What goes in comes out, on every engine.

use crate::common::forge::frames_of;
use crate::common::shapes::Shape;
use crate::common::{Sandbox, finish, has_opencl};

#[test]
fn a_tree_comes_back_through_a_file() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(2 << 20);
    let created = sandbox.run("create a.wpk tree").exits(0);
    assert_eq!((created.stderr.as_str(), created.stdout.len()), ("", 0));
    sandbox.run("verify a.wpk").exits(0);
    sandbox.run("extract a.wpk -C made/on/demand").exits(0);
    sandbox.assert_same("tree", "made/on/demand/tree");
}

#[test]
fn a_tree_comes_back_through_a_pipe_with_every_codec() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(20_000);
    for codec in ["auto", "store", "huffman", "lz", "symbols", "bitpack", "planes"] {
        sandbox
            .shell(&format!(
                "warpack create - -C tree . --block-size 20000 --codec {codec} | warpack extract - -C {codec}"
            ))
            .exits(0);
        sandbox.assert_same("tree", codec);
    }
}

#[test]
fn modes_come_back_whatever_the_umask() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(4096);
    sandbox.run("create a.wpk -C tree . --block-size 4K").exits(0);
    for umask in ["000", "077", "777"] {
        sandbox.shell_as_user(&format!("umask {umask}; warpack extract a.wpk -C out/{umask}")).exits(0);
        sandbox.assert_same("tree", &format!("out/{umask}"));
    }
}

#[test]
fn many_entries_span_several_index_pages() {
    let sandbox = Sandbox::new();
    (0..9000).for_each(|number| sandbox.write(format!("tree/{}/{number}", number % 7), "x".repeat(number % 3)));
    sandbox.run("create a.wpk -C tree .").exits(0);
    assert!(frames_of(&sandbox.read("a.wpk")).iter().filter(|frame| frame.0 == 4).count() > 1);
    assert_eq!(sandbox.run("list a.wpk").exits(0).lines(), sandbox.names("tree"));
    assert_eq!(sandbox.pipe("list -", &sandbox.read("a.wpk")).exits(0).lines(), sandbox.names("tree"));
    sandbox.run("extract a.wpk -C out").exits(0);
    sandbox.assert_same("tree", "out");
    assert_eq!(sandbox.shell("warpack list -l a.wpk | head -1").exits(0).stderr, "");
}

#[test]
fn an_archive_may_be_empty() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir none && warpack create a.wpk -C none . && warpack verify a.wpk").exits(0);
    assert_eq!(sandbox.run("list a.wpk").exits(0).text(), "");
}

#[test]
fn a_file_with_no_size_is_read_to_its_end() {
    let sandbox = Sandbox::new();
    let filler = "v".repeat(10_000);
    finish(
        sandbox.command("create a.wpk --block-size 4K /proc/version /proc/self/environ").env_clear().env("K", &filler),
        &[],
    )
    .exits(0);
    sandbox.run("extract a.wpk").exits(0);
    assert_eq!(sandbox.read("proc/version"), std::fs::read("/proc/version").unwrap());
    assert_eq!(sandbox.read("proc/self/environ"), format!("K={filler}\0").into_bytes());
}

#[test]
fn text_shrinks_and_random_data_is_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("text", Shape::Text.bytes(5 << 20, 1));
    sandbox.write("random", Shape::Random.bytes(5 << 20, 1));
    assert!(sandbox.run("create - text").exits(0).stdout.len() < 3 << 20);
    assert!(
        sandbox.run("create - random").exits(0).stdout == sandbox.run("create - random --codec store").exits(0).stdout
    );
}

#[test]
fn levels_set_the_block_size_and_never_grow_the_archive() {
    let sandbox = Sandbox::new();
    sandbox.write("text", Shape::Text.bytes(1 << 20, 1));
    let archive = |options: &str| sandbox.run(&format!("create - text {options}")).exits(0).stdout;
    let block_mib = |archive: &Vec<u8>| u32::from_le_bytes(archive[16..20].try_into().unwrap()) >> 20;
    let archives: Vec<_> = (1..=19).map(|level| archive(&format!("--level {level}"))).collect();
    assert_eq!(
        Vec::from_iter(archives.iter().map(block_mib)),
        [2, 2, 2, 2, 4, 4, 4, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16]
    );
    assert_eq!(block_mib(&archive("--level 9 --block-size 3M")), 3);
    assert!(archives.is_sorted_by(|lower, higher| lower.len() >= higher.len()));
    assert!(archives[2] == archive("") && archives[2] == archive("--codec lz"));
    archives.iter().for_each(|archive| drop(sandbox.pipe("verify -", archive).exits(0)));
}

#[test]
fn random_data_grows_by_under_a_hundredth_of_a_percent() {
    let sandbox = Sandbox::new();
    sandbox.write("random", Shape::Random.bytes(16 << 20, 2));
    assert!(sandbox.run("create - random --level 1").exits(0).stdout.len() < (16 << 20) + (16 << 20) / 10_000);
}

#[test]
fn thread_counts_give_identical_archives() {
    let sandbox = Sandbox::new();
    sandbox.make_tree(70_000);
    let archive = |options| sandbox.run(&format!("create - tree --block-size 70000 {options}")).exits(0).stdout;
    assert!(archive("--device cpu -j1") == archive("--device cpu -j8"));
    assert!(archive("--device cpu -j1") == archive("--device auto -j3"));
}

#[test]
fn a_named_device_does_all_the_coding_and_gives_identical_archives() {
    if !has_opencl() {
        return;
    }
    for block_size in [4096, 300_001] {
        let sandbox = Sandbox::new();
        sandbox.make_tree(block_size);
        let create = |device| {
            sandbox.run(&format!("create - -C tree . -v --block-size {block_size} --device {device}")).exits(0)
        };
        let created = create("opencl");
        assert!(created.stdout == create("cpu").says("cpu coding").stdout);
        assert!(created.stdout == create("opencl:0").stdout);
        let extracted = sandbox.pipe("extract - -C out -v --device opencl", &created.stdout).exits(0);
        sandbox.assert_same("tree", "out");
        for run in [created, extracted] {
            assert!(!run.says("wall").says("upload").says("kernels").says("download").stderr.contains("cpu coding"));
        }
    }
}
