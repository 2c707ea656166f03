//! The habits of tar's and zstd's users, and the hints that they get.

use crate::common::Sandbox;
use crate::common::shapes::Shape;

fn with_archive() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p/src/main.c", Shape::Text.bytes(300_000, 1));
    sandbox.run("create a.wpk p").passes_silently();
    sandbox
}

#[test]
fn short_levels_and_thread_counts_mean_what_the_long_options_do() {
    let sandbox = with_archive();
    let bytes = |flags: &str| sandbox.run(&format!("create - p --device cpu {flags}")).passes_silently().stdout;
    for (short, long) in [("-1", "--level 1"), ("-12 -T0", "--level 12"), ("-q9j0", "--level 9"), ("-T1", "")] {
        assert!(bytes(short) == bytes(long), "{short}");
    }
    assert!(bytes("-1") != bytes(""));
    let threads =
        |flag: &str| sandbox.run(&format!("extract a.wpk -C out{flag} {flag} --json")).json()[0]["threads"].clone();
    assert_eq!([threads("-T0"), threads("-j0"), threads("-T3")], [threads(""), threads("-q"), 3.into()]);
    sandbox.run("create - p -22").exits(2).says("19");
    sandbox.run("create - -T list").exits(2).says("--files-from");
    sandbox.write("-9", "a file");
    assert_eq!(sandbox.shell("warpack create - -1 -- -9 | warpack list -").lines(), ["-9"]);
}

#[test]
fn t_lists_and_checks_and_test_only_checks() {
    let sandbox = with_archive();
    assert_eq!(sandbox.run("t a.wpk").passes_silently().lines(), ["p", "p/src", "p/src/main.c"]);
    assert_eq!(sandbox.run("t -v a.wpk").text(), sandbox.run("list -l a.wpk").text());
    assert_eq!(sandbox.shell("warpack t <(cat a.wpk)").passes_silently().lines().len(), 3);
    assert_eq!(sandbox.run("test a.wpk").passes_silently().text(), "");
    let mut damaged = sandbox.read("a.wpk");
    damaged[5000] ^= 1;
    sandbox.write("a.wpk", damaged);
    sandbox.run("list a.wpk").passes_silently();
    ["t", "test"].iter().for_each(|verb| drop(sandbox.run(&format!("{verb} a.wpk")).exits(4).says("p/src/main.c")));
}

#[test]
fn h_gives_sizes_as_ls_does_and_help_when_alone() {
    let sandbox = Sandbox::new();
    for size in [0, 1023, 1024, 1025, 10_239, 10_241, (1 << 20) - 1, 3 << 29] {
        sandbox.write_sparse(&format!("d/{size}"), size, &[]);
    }
    sandbox.run("create a.wpk -C d .").passes_silently();
    let expected = sandbox.shell("cd d; LC_ALL=C ls -lh * | awk '{print $5}'").lines();
    for flags in ["-lh", "-hl", "-l -h"] {
        assert_eq!(sandbox.shell(&format!("warpack list {flags} a.wpk | awk '{{print $3}}'")).lines(), expected);
    }
    for words in ["list -h", "list a.wpk -h", "list -l -h", "grep -h", "t -h"] {
        assert!(sandbox.run(words).passes_silently().text().contains("Usage: warpack"), "{words}");
    }
}

#[test]
fn version_control_and_caches_are_left_out_as_tar_leaves_them_out() {
    let sandbox = Sandbox::new();
    for name in [
        ".git/HEAD",
        ".gitignore",
        "sub/.hg/x",
        "sub/CVS/Root",
        "{arch}/x",
        "arch/x",
        ".github/ci",
        "cache/deep/x",
        "other/x",
    ] {
        sandbox.write(format!("p/{name}"), "text");
    }
    sandbox.write("p/cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n# A cache.\n");
    sandbox.write("p/other/CACHEDIR.TAG", "Signature: of something else, though it is long enough\n");
    for flags in ["--exclude-vcs", "--exclude-caches"] {
        let ours = sandbox.shell(&format!("warpack create - p {flags} | warpack list - | sort")).passes_silently();
        assert_eq!(ours.lines(), sandbox.shell(&format!("tar c {flags} p | tar t | sed 's|/$||' | sort")).lines());
        assert!(ours.lines().len() < sandbox.names("p").len());
    }
    sandbox.shell("warpack create a.wpk p --exclude-vcs; warpack compare a.wpk --exclude-vcs").passes_silently();
    sandbox
        .shell("mkfifo p/CACHEDIR.TAG; warpack create - p --exclude-caches | warpack list - p/other/x")
        .passes_silently();
}

#[test]
fn a_command_line_of_tar_or_zstd_is_answered_with_the_one_that_was_meant() {
    let sandbox = Sandbox::new();
    for (typed, meant) in [
        ("-xf a.wpk", "extract a.wpk"),
        ("xvf a.wpk -C out p/x", "extract a.wpk -C out p/x"),
        ("-czf out.tar.gz dir --exclude=*.o", "create out.wpk dir '--exclude=*.o'"),
        ("-chf a.wpk -T list", "create --dereference a.wpk --files-from list"),
        ("-tvf a.wpk", "list -l a.wpk"),
        ("-x -O -f a.wpk p/x", "cat a.wpk p/x"),
        ("--extract --file=a.wpk", "extract a.wpk"),
        ("create -f a.wpk dir", "create a.wpk dir"),
        ("-d a.wpk", "compress -d a.wpk"),
        ("-df a.wpk", "compress -df a.wpk"),
        ("-t a.wpk", "compress -t a.wpk"),
        ("-19 -k file", "compress -19 -k file"),
    ] {
        sandbox.run(typed).exits(2).says(&format!("\n  warpack {meant}\n"));
    }
    for typed in ["--nonsense", "diff -r a.wpk b.wpk", "compress -r p"] {
        sandbox.run(typed).exits(2).says("unexpected argument");
    }
    assert!(!sandbox.run("-xf https://host.invalid/a.wpk?token=secret").exits(2).stderr.contains("secret"));
    assert!(sandbox.names(".").is_empty());
}

#[test]
fn verify_takes_several_archives_unless_they_are_entries_of_the_first() {
    let sandbox = with_archive();
    sandbox.shell("cp a.wpk b.wpk; cp a.wpk plain; head -c 9000 a.wpk > cut.wpk; echo text > bad.wpk").exits(0);
    sandbox.run("verify a.wpk b.wpk plain").exits(0).says("a.wpk: ok").says("b.wpk: ok").says("plain: ok");
    sandbox.run("verify -q a.wpk b.wpk").passes_silently();
    let run = sandbox.run("verify --json bad.wpk a.wpk cut.wpk gone.wpk b.wpk").exits(4);
    let verdicts = Vec::from_iter(run.json().iter().map(|report| format!("{} {}", report["archive"], report["ok"])));
    assert_eq!(
        verdicts.join(", ").replace('"', ""),
        "bad.wpk false, a.wpk true, cut.wpk false, gone.wpk false, b.wpk true"
    );

    sandbox.run("create outer.wpk cut.wpk").passes_silently();
    assert_eq!(sandbox.run("verify outer.wpk cut.wpk --json").exits(0).says("the entry of this name").json().len(), 1);
    sandbox.shell("warpack verify <(cat outer.wpk) cut.wpk").passes_silently();
    sandbox.run("verify a.wpk p/src/main.c").passes_silently();
    sandbox.run("verify a.wpk gone").exits(1).says("not found in the archive");
}

#[test]
fn common_mistakes_get_a_hint() {
    let sandbox = with_archive();
    sandbox.run("extract a.wpk *.c").exits(1).says("'**/*.c'");
    assert!(!sandbox.run("list a.wpk p/*.h").exits(1).stderr.contains("**"));
    sandbox.shell("tar czf 'old one.tar.gz' p; python3 -m zipfile -c old.zip p").exits(0);
    sandbox.shell("warpack list old*.gz").exits(4).says("`warpack from-tar 'old one.tar.gz' 'old one.wpk'`");
    sandbox.run("extract old.zip").exits(4).says("`warpack from-zip old.zip old.wpk`");
    sandbox.run("from-tar old.zip b.wpk").exits(4).says("`warpack from-zip old.zip old.wpk`");
    sandbox.run("create out.tar.gz p -q").exits(0).says("out.wpk").says("to-tar");

    sandbox.shell("warpack create absolute.wpk $PWD/p").passes_silently();
    sandbox.run("compare absolute.wpk").exits(1).says("-C /");
    sandbox.run("compare absolute.wpk -C /").passes_silently();
    assert!(!sandbox.shell("rm -r p; warpack compare a.wpk").exits(1).stderr.contains("-C /"));
}

#[test]
fn a_link_to_what_is_not_stored_gets_one_hint() {
    let sandbox = Sandbox::new();
    sandbox.write("model/blobs/1", "weights");
    let links = "mkdir -p model/snapshots/a; cd model/snapshots/a; ln -s ../../blobs/1 x; ln -s ../../blobs/1 y";
    sandbox.shell(&format!("{links}; ln -s gone dangling; ln -s . here; ln -s here/x through")).exits(0);
    let run = sandbox.run("create a.wpk model/snapshots/a").exits(0).says("model/snapshots/a/x").says("--dereference");
    assert_eq!(run.stderr.lines().count(), 1);
    sandbox.run("create b.wpk -C model/snapshots/a .").exits(0).says("--dereference");
    sandbox.run("create c.wpk model").passes_silently();
    sandbox.run("create d.wpk model/snapshots/a -q").passes_silently();
}

#[test]
fn the_help_begins_with_the_four_main_commands() {
    let help = Sandbox::new().run("--help").passes_silently().text();
    let main = help.split("Main commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let verbs = main.lines().map(|line| line.trim().split([',', ' ']).next().unwrap());
    assert_eq!(Vec::from_iter(verbs), ["create", "extract", "list", "verify"]);
}
