//! Reading only a part of an archive, and `cat`.

use std::ops::ControlFlow;

use crate::common::Sandbox;
use crate::common::forge::frames_of;
use crate::common::shapes::Shape;
use warpack::{Builder, CreateOptions, Entry, EntryKind, Input, Output, ReadOptions};

const INPUTS: [&str; 2] = ["a.wpk", "<(cat a.wpk)"];

fn archived(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    names.iter().for_each(|name| sandbox.write(format!("t/{name}"), name));
    sandbox.run("create a.wpk -C t .").exits(0);
    sandbox
}

#[test]
fn selectors_match_literally_first_and_else_as_globs_from_the_root() {
    let sandbox = archived(&["app/[id]/page", "app/d", "app/i", "dir/a.c", "dir/sub/b.c", "dir2/c.c", "top.c"]);
    for (selectors, expected) in [
        ("'app/[id]'", "app/[id] app/[id]/page"),
        ("'app/[di]'", "app/d app/i"),
        ("'*.c'", "top.c"),
        ("'*/*.c'", "dir/a.c dir2/c.c"),
        ("'**/b.c' top.c", "dir/sub/b.c top.c"),
        ("'d?r/s*'", "dir/sub dir/sub/b.c"),
        ("dir/ ./dir dir/a.c", "dir dir/a.c dir/sub dir/sub/b.c"),
        ("dir --exclude sub", "dir dir/a.c"),
        (". --exclude '*.c' --exclude /app --exclude '!top.c'", "dir dir/sub dir2 top.c"),
    ] {
        for input in INPUTS {
            assert_eq!(
                sandbox.shell(&format!("warpack list {input} {selectors}")).passes_silently().lines().join(" "),
                expected
            );
            let script = format!(
                "warpack verify {input} {selectors} && rm -rf out && warpack extract {input} {selectors} -C out"
            );
            sandbox.shell(&script).passes_silently();
            let is_file = |name: &&str| sandbox.path(format!("t/{name}")).is_file();
            let names = sandbox.names("out");
            assert_eq!(
                Vec::from_iter(names.iter().map(String::as_str).filter(is_file)),
                Vec::from_iter(expected.split(' ').filter(is_file))
            );
        }
    }
}

#[test]
fn wildcards_match_characters_and_bytes_that_are_not_utf8() {
    let sandbox = Sandbox::new();
    sandbox.shell(r"mkdir t; (cd t; touch cafe café cafü caf日 caf🙂 cafés $'caf\xe9' $'caf\xe9\xa9'); warpack create a.wpk -C t .").exits(0);
    for (selector, expected) in [
        ("'caf?'", r"cafe café cafü caf日 caf\xe9 caf🙂"),
        ("'caf??'", r"cafés caf\xe9\xa9"),
        ("'caf[éè]'", "café"),
        ("'caf[à-ÿ]*'", "café cafés cafü"),
        ("'caf[!eé日]'", r"cafü caf\xe9 caf🙂"),
        ("'*é'", "café"),
        (r"$'*\xe9*'", r"caf\xe9 caf\xe9\xa9"),
    ] {
        for input in INPUTS {
            let run = sandbox.shell(&format!("warpack list {input} {selector}")).passes_silently();
            assert_eq!(run.lines().join(" "), expected);
        }
    }
}

#[test]
fn globs_that_start_alike_keep_their_own_meanings() {
    let sandbox = archived(&["a", "a.bak", "ab", "b", "d/a", "d/e/a", "d/e/b", "-"]);
    for (selectors, expected) in [
        ("'a{,.bak}'", "a a.bak"),
        ("'{a,d/{a,e/b}}'", "a d/a d/e/b"),
        ("'{a,b}' '{a,x}b'", "a ab b"),
        ("'d/**/a' 'd/*/b'", "d/a d/e/a d/e/b"),
        ("'d/e/**' 'a**'", "a a.bak ab d/e/a d/e/b"),
        ("'{**/b,d/a}'", "b d/a d/e/b"),
        (r"'[a\-c]'", "- a"),
    ] {
        assert_eq!(
            sandbox.shell(&format!("warpack list a.wpk {selectors}")).passes_silently().lines().join(" "),
            expected
        );
    }
    assert_eq!(sandbox.run("list a.wpk d?a d[/]a d[!x]a d*a").exits(1).stderr.lines().count(), 4);
}

#[test]
fn a_malformed_glob_is_only_a_path_and_its_flaw_is_named_if_there_is_none() {
    let sandbox = archived(&["a[", "{b"]);
    assert_eq!(sandbox.run("list a.wpk a[ {b").passes_silently().lines(), ["a[", "{b"]);
    for (selector, flaw) in
        [("*[", "never closed"), ("*}", "never opened"), ("[z-a]", "range"), (&"{".repeat(50_000), "nested")]
    {
        sandbox.run(&format!("list a.wpk {selector}")).exits(1).says("not found").says(flaw);
    }
    let huge = "?".repeat(100_000);
    sandbox.run(&format!("list a.wpk a{huge} b{huge} c{huge}")).exits(2).says("too many selectors");
}

/// How many of the entries with these names are selected. Every selector must match.
fn count_selected(
    mut names: impl Iterator<Item = String> + Send,
    selectors: Vec<String>,
    exclude: Vec<String>,
) -> usize {
    let (mut archive, mut options, mut count) = (Vec::new(), ReadOptions::default(), 0);
    let fill =
        |builder: &mut Builder| names.try_for_each(|name| builder.add(&Entry::new(name, EntryKind::File), &[][..]));
    warpack::build(Output::writer(&mut archive), &CreateOptions::default(), &mut |_| {}, fill).unwrap();
    (options.selectors, options.exclude) = (selectors.into_iter().map(Into::into).collect(), exclude);
    let mut visit = |_: &Entry| {
        count += 1;
        ControlFlow::Continue(())
    };
    warpack::list(Input::reader(&archive[..]), &options, &mut |notice| panic!("{notice}"), &mut visit).unwrap();
    count
}

/// Trying each glob on each entry would take minutes.
#[test]
fn tens_of_thousands_of_globs_are_matched_at_once() {
    let names = (0..50_000).map(|number| format!("d{number}/n{number}.txt"));
    let shapes = ["**/n#.t?t", "*/n#.*", "d#/*.txt", "**/*n#.*", "{d,e}#/*.{c,txt}"];
    let selectors = (0..30_000).map(|number| shapes[number % 5].replace('#', &number.to_string()));
    let exclude = (0..20_000).map(|number| shapes[number % 4].replace('#', &(number * 2).to_string()));
    assert_eq!(count_selected(names, selectors.collect(), exclude.collect()), 15_000);
}

/// Matching each directory above each entry anew would read 100 GB.
#[test]
fn a_deep_path_is_read_once() {
    let names = (0..100).map(|number| format!("{}{number}", "d/".repeat(32_000)));
    let selectors = vec!["**/?".into(), "d/**/1?".into(), format!("{}20", "d/".repeat(32_000))];
    assert_eq!(count_selected(names, selectors, vec!["**/d/*7".into(), "*.o".into()]), 90);
}

#[test]
fn a_file_knows_a_literal_name_even_after_a_match_of_its_glob() {
    let sandbox = archived(&["A", "[A]"]);
    sandbox.run("extract a.wpk [A] -C out").passes_silently();
    assert_eq!(sandbox.names("out"), ["[A]"]);
    assert_eq!(sandbox.shell("cat a.wpk | warpack list - '[A]'").lines(), ["[A]"]);
    sandbox.shell("cat a.wpk | warpack extract - '[A]' -C piped").exits(1).says("also took earlier entries");
    sandbox.shell(r"cat a.wpk | warpack extract - '\[A]' -C escaped").passes_silently();
    assert_eq!(sandbox.names("escaped"), ["[A]"]);
    assert_eq!(sandbox.shell("cat a.wpk | warpack verify - '[A]' --json").exits(1).json()[0]["ok"], false);
    assert_eq!(sandbox.run("list a.wpk ..").exits(1).text(), "");
}

#[test]
fn a_selector_that_matches_nothing_is_named() {
    let sandbox = archived(&["dir/a"]);
    for (job, input) in
        ["list", "verify", "extract --overwrite"].into_iter().flat_map(|job| INPUTS.map(|input| (job, input)))
    {
        let run = sandbox
            .shell(&format!("warpack {job} {input} dir a 'x*'"))
            .exits(1)
            .says(" a: not found")
            .says("x*: not found");
        assert_eq!(run.stderr.lines().count(), 2);
        sandbox.shell(&format!("warpack {job} {input} ''")).exits(2).says("SELECTOR");
    }
    assert_eq!(sandbox.read("dir/a"), b"dir/a");
    assert_eq!(
        sandbox.shell(r"warpack verify a.wpk --json $'\xff'").exits(1).json()[0]["unmatched"],
        serde_json::json!([{ "selector": "\u{fffd}", "selector_base64": "/w==" }])
    );
    sandbox.run("cat a.wpk a").exits(1).says("not found");
    sandbox.run("cat a.wpk dir").exits(1).says("it is a directory");
}

#[test]
fn stripping_drops_leading_parts_and_keeps_links() {
    let sandbox = archived(&["top", "a/b/file"]);
    sandbox.shell("ln t/top t/a/b/hard; ln t/top t/a/b/more; warpack create a.wpk t --overwrite").exits(0);
    for input in INPUTS {
        sandbox.shell(&format!("rm -rf out; warpack extract {input} -C out --strip-components 2")).passes_silently();
        assert_eq!(sandbox.names("out"), ["b", "b/file", "b/hard", "b/more"]);
        assert_eq!(sandbox.inode("out/b/hard"), sandbox.inode("out/b/more"));
    }
}

#[test]
fn only_the_blocks_needed_are_read() {
    let (sandbox, content) = (Sandbox::new(), Shape::Text.bytes(40_000, 1));
    sandbox.write("t/a", Shape::Text.bytes(20_000, 2));
    sandbox.write("t/b", &content);
    let mut archive = sandbox.run("create - t --block-size 4K").exits(0).stdout;
    let blocks = Vec::from_iter(frames_of(&archive).into_iter().filter(|frame| frame.0 == 2).map(|frame| frame.1));
    archive[28..blocks[5].start].fill(0);
    sandbox.write("a.wpk", &archive);
    sandbox.shell("warpack verify a.wpk t/b && warpack extract a.wpk -C out --exclude a").passes_silently();
    assert!(sandbox.read("out/t/b") == content);
    [5, 6, 9].iter().for_each(|&block| archive[blocks[block].clone()].fill(0));
    sandbox.write("a.wpk", &archive);
    assert!(sandbox.run("cat a.wpk t/b --offset 8K --length 8K").passes_silently().stdout == content[8192..16_384]);
    assert!(sandbox.run("cat a.wpk t/b --offset 8K --length 8193").exits(4).stdout == content[8192..16_384]);
}

#[test]
fn cat_gives_any_range_of_any_kind_of_file() {
    let sandbox = Sandbox::new();
    let large = [Shape::Text.bytes(5000, 1), vec![0; 10_000], Shape::Text.bytes(3000, 2), vec![0; 9000]].concat();
    let files = [
        ("t/a", vec![]),
        ("t/b", Shape::Text.bytes(700, 3)),
        ("t/b-middle", Shape::Text.bytes(200, 4)),
        ("t/b-next", Shape::Text.bytes(900, 5)),
        ("t/c", large.clone()),
        ("t/d", Shape::Text.bytes(700, 3)),
        ("t/e", large),
    ];
    files.iter().for_each(|(name, content)| sandbox.write(name, content));
    for make in ["warpack create - t --block-size 4K", "tar c t | warpack from-tar - - --block-size 4K"] {
        sandbox.shell(&format!("{make} > a.wpk")).exits(0);
        for ((name, content), input) in files.iter().flat_map(|file| INPUTS.map(|input| (file, input))) {
            for (offset, length) in [(0, 1 << 40), (3, 0), (100, 50), (4000, 9000), (12_000, 99_000), (1 << 62, 5)] {
                let run = sandbox
                    .shell(&format!("warpack cat {input} ./{name} --offset {offset} --length {length}"))
                    .passes_silently();
                assert!(run.stdout.iter().eq(content.iter().skip(offset).take(length)), "{name} {input} {offset}");
            }
        }
    }
}

#[test]
fn cat_ends_quietly_when_its_reader_has_enough() {
    let sandbox = Sandbox::new();
    sandbox.write_sparse("huge", 1 << 40, &[(0, b"start")]);
    assert_eq!(
        sandbox.shell("warpack create a.wpk huge && warpack cat a.wpk huge | head -c 5").passes_silently().text(),
        "start"
    );
    sandbox.shell("warpack cat a.wpk huge > /dev/full").exits(3).says("standard output");
}
