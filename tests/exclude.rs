//! Exclude patterns in every command, and the warnings about patterns and paths that do less than was meant.

use crate::common::Sandbox;
use warpack::{CreateOptions, Notice, NoticeKind, Output, Severity};

fn with_files(names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    names.split(' ').for_each(|name| sandbox.write(name, name));
    sandbox
}

/// What `create` says, without the program's name. Its status must be 0.
#[track_caller]
fn warnings(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let run = sandbox.shell(&format!("warpack create - -q {arguments} > /dev/null")).exits(0);
    run.stderr.lines().map(|line| line.trim_start_matches("warpack: ").into()).collect()
}

#[test]
fn a_pattern_spelt_like_its_path_works_in_every_command() {
    let sandbox = with_files("s/cache/c s/kept s/deep/s/cache here/a/x");
    let absolute = sandbox.path("s").display().to_string();
    for (from, path, pattern) in [
        ("here", "../s", "../s/cache"),
        ("here", "../s/", "../s/cache/"),
        ("here", "./a/../../s", "./a/../../s/cache"),
        ("here", "../s", "'../s/*' --exclude '!../s/kept' --exclude '!.././s/deep'"),
        (".", "s/", "s//cache"),
        (".", "s/.", "s/./cache"),
        (".", ".//s", ".//s/cache/."),
        ("here", &absolute, &format!("{absolute}/cache")),
        ("here", &format!("/{absolute}/../s"), &format!("/{absolute}/../s/cache")),
    ] {
        let (stored, root) = if path == absolute { (&absolute[1..], "/") } else { ("s", ".") };
        let script = format!(
            "rm -rf *.wpk out; warpack create all.wpk -C {from} {path}
            warpack create a.wpk -C {from} {path} --exclude {pattern}; warpack list a.wpk
            warpack list all.wpk --exclude {pattern}; warpack list - --exclude {pattern} < all.wpk
            warpack to-tar all.wpk - --exclude {pattern} | tar t | sed 's,/$,,'
            warpack verify all.wpk --exclude {pattern}; warpack extract all.wpk -C out --exclude {pattern}
            (cd out; find {stored} | LC_ALL=C sort)"
        );
        let expected = ["", "/deep", "/deep/s", "/deep/s/cache", "/kept"].map(|name| format!("{stored}{name}\n"));
        assert_eq!(sandbox.shell(&script).passes_silently().text(), expected.concat().repeat(5), "{pattern}");
        sandbox.shell(&format!("warpack compare a.wpk -C {root} --exclude {pattern}")).passes_silently();
        let differences = sandbox.shell(&format!("warpack compare a.wpk -C {root}")).exits(1).text();
        assert!(differences.contains(&format!("{stored}/cache: not in the archive")), "{differences}");
    }
}

#[test]
fn wildcards_match_characters_and_classes_take_escapes() {
    let sandbox = with_files(r"café cafü - b [x \");
    for (pattern, kept) in [
        ("caf?", r"- [x \\ b"),
        ("*[éè]*", r"- [x \\ b cafü"),
        (r"[a\-c]", r"[x \\ b café cafü"),
        (r"[\]", "- [x b café cafü"),
        ("[x", r"- \\ b café cafü"),
    ] {
        let run = sandbox.shell(&format!("warpack create - . --exclude '{pattern}' | warpack list -"));
        assert_eq!(run.passes_silently().lines().join(" "), kept);
    }
}

#[test]
fn an_unused_pattern_is_named_if_its_spelling_may_be_why() {
    let sandbox = with_files("home/.ssh/config home/cache/c");
    sandbox.run("create a.wpk home").passes_silently();
    for (pattern, shown, meant) in [
        (".ssh/config", ".ssh/config", "**/.ssh/config"),
        ("!./cache/", "!./cache/", "!**/cache/"),
        (r"home\cache", r"home\\cache", "**/home/cache"),
        (" cache", " cache", "cache"),
        ("cache\t", r"cache\t", "cache"),
        ("cache\u{a0}", r"cache\xc2\xa0", "cache"),
        ("cachè", r"cach\xc3\xa8", ""),
        (r"\#cache", r"\\#cache", ""),
        ("..", "..", ""),
        ("/root/cache", "/root/cache", ""),
        ("**/cache/d", "**/cache/d", ""),
    ] {
        sandbox.write("list", format!("# a/b é\n\n \t\n*.o\n/build/\n{pattern}\n{pattern}\n"));
        let advice = if meant.is_empty() { String::new() } else { format!("; did you mean '{meant}'?") };
        let expected = format!("warpack: '{shown}': this exclude pattern matched nothing{advice}\n");
        for job in
            ["create - home", "list a.wpk", "verify -", "extract a.wpk -C out --overwrite", "to-tar - -", "compare -"]
        {
            let run = sandbox.shell(&format!("warpack {job} -q --exclude-from list > /dev/null < <(cat a.wpk)"));
            assert_eq!(run.exits(0).stderr, expected, "{job}");
        }
    }
}

#[test]
fn a_pattern_that_another_rule_gets_ahead_of_is_not_called_unused() {
    let sandbox = with_files("p/a/x p/b/y p/c/z");
    sandbox.write("p/.gitignore", "c\n");
    sandbox.run("create a.wpk p").passes_silently();
    for patterns in ["p/a/x --exclude x", "p/a/x --exclude '!x'", "p/a/x --exclude a/", "p/c --exclude p/c/z"] {
        for job in ["create - p -j1", "create - p -j4 --gitignore", "list a.wpk", "verify a.wpk p/b"] {
            sandbox.shell(&format!("warpack {job} --exclude {patterns}")).passes_silently();
        }
    }
    assert_eq!(warnings(&sandbox, "p --gitignore --exclude p/c/z"), [""; 0]);
    // Nothing can be brought back from inside an excluded directory.
    assert_eq!(warnings(&sandbox, "p --exclude a/ --exclude '!p/a/x'").len(), 1);
    // The first pattern would cover the second, but it has not matched either.
    assert_eq!(warnings(&sandbox, "p --exclude /a --exclude a/x").len(), 1);
}

#[test]
fn the_library_names_an_unused_pattern_once_after_all_paths() {
    let (sandbox, mut options) = (with_files("a/x b/y"), CreateOptions::default());
    options.walk.directory = Some(sandbox.path("."));
    options.walk.exclude = vec!["a/x".into(), "b/y".into(), "c/z ".into()];
    let mut notices = Vec::<Notice>::new();
    warpack::analyze(&["a", "b"], &options, &mut |notice| notices.push(notice)).unwrap();
    warpack::create(Output::writer(&mut Vec::new()), &["a", "b"], &options, &mut |notice| notices.push(notice))
        .unwrap();
    assert_eq!(notices.len(), 2);
    for notice in notices {
        assert_eq!((notice.path.to_str(), notice.severity()), (Some("c/z "), Severity::Remark));
        assert!(matches!(notice.kind, NoticeKind::UnusedPattern { suggestion: Some(meant), .. } if meant == "**/c/z"));
    }
}

#[test]
fn a_pattern_that_cannot_be_used_is_a_usage_error() {
    let sandbox = with_files("f");
    let too_many = String::from_iter((0..300).map(|line| format!("{line}{}\n", "?".repeat(1000))));
    for (list, reason) in [
        ("[z-a]", "'[z-a]' is malformed: it has a range that ends before it starts"),
        ("cache\\", "it ends in a backslash"),
        ("[[:letter:]]", "does not exist"),
        (&"a".repeat(300_000), "longer than 256 KiB"),
        (&too_many, "128 MiB"),
    ] {
        sandbox.write("list", list);
        sandbox.run("create a.wpk f --exclude-from list").exits(2).says(reason);
    }
}

#[test]
fn joined_lists_may_have_a_byte_order_mark_on_any_line() {
    let sandbox = with_files("a b c");
    let joined = "\u{feff}a\r\n\u{feff}\r\n\u{feff}\u{feff}b\r\n";
    for list in [joined.into(), Vec::from_iter(joined.encode_utf16().flat_map(u16::to_le_bytes))] {
        let stored = |arguments| {
            let archive = sandbox.pipe(&format!("create - {arguments} -"), &list).passes_silently().stdout;
            sandbox.pipe("list -", &archive).lines()
        };
        assert_eq!(stored("--files-from"), ["a", "b"]);
        assert_eq!(stored(". --exclude-from"), ["c"]);
    }
}

#[test]
fn a_path_that_is_excluded_entirely_is_named() {
    let sandbox = with_files("build/p/f src/a.o src/b.o");
    std::fs::create_dir(sandbox.path("empty")).unwrap();
    for (arguments, named) in [
        ("build/p src --exclude build/", &["build/p"][..]),
        ("build build/p build/p/f ./build --exclude build", &["build"]),
        ("src src/a.o src/b.o --exclude '*.o'", &["src/a.o", "src/b.o"]),
        (". --exclude '*'", &["."]),
        (". --exclude '*.o' --exclude build", &[]),
        ("src --exclude 'src/*'", &[]),
        ("-C empty . --exclude '*'", &[]),
    ] {
        let expected = named.iter().map(|path| format!("{path}: left out entirely, an exclude pattern matches it"));
        assert_eq!(warnings(&sandbox, arguments), Vec::from_iter(expected), "{arguments}");
    }
}

#[test]
fn many_paths_that_are_excluded_on_purpose_do_not_drown_one_that_is_not() {
    let sandbox = with_files("wanted");
    let objects = String::from_iter((0..300).map(|number| format!("{number}.o\n")));
    objects.lines().for_each(|name| sandbox.write(name, ""));
    sandbox.write("objects", &objects);
    sandbox.write("names", objects + "wanted");
    let said = warnings(&sandbox, "--files-from names --exclude '*.o' --exclude 'w*'");
    assert_eq!(said.iter().filter(|line| line.contains(".o: left out")).count(), 20);
    assert!(said[20].starts_with("wanted: left out") && said[21].starts_with("20.o: from here on"));
    let said = warnings(&sandbox, "--files-from names --exclude-from objects");
    assert_eq!(said.iter().filter(|line| line.contains(".o: left out")).count(), 100);
}

#[test]
fn a_path_that_is_only_a_link_to_a_directory_is_named() {
    let sandbox = with_files("real/f");
    sandbox.shell("ln -s real link; ln -s link chain; ln -s real/f to-file; ln -s gone dangling").exits(0);
    let said = warnings(&sandbox, "link ./chain to-file dangling link");
    assert_eq!(
        Vec::from_iter(said.iter().map(|line| line.split(": only the symbolic link").next().unwrap())),
        ["link", "./chain"]
    );
    for arguments in ["link/", "link/.", "link --dereference", "link/f", "."] {
        assert_eq!(warnings(&sandbox, arguments), [""; 0], "{arguments}");
    }
}
