//! The check before the originals are deleted.

use crate::common::Sandbox;
use crate::common::shapes::Shape;

fn archived() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t/d/small", "small");
    ["t/d/large", "t/d/copy"].iter().for_each(|name| sandbox.write(name, Shape::Text.bytes(20_000, 1)));
    sandbox.write_sparse("t/sparse", 1 << 20, &[(0, b"x")]);
    sandbox.shell("cd t; ln -s d link; ln d/small hard; warpack create ../a.wpk . --block-size 4K").passes_silently();
    sandbox
}

#[test]
fn each_kind_of_difference_is_named() {
    let in_place = |name: &str, offset| {
        format!(
            "touch -r {name} ../time; printf '#' | dd of={name} bs=1 seek={offset} conv=notrunc status=none; touch -r ../time {name}"
        )
    };
    for (change, expected) in [
        ("touch d".into(), &[][..]),
        (in_place("d/large", 19_999), &["d/large: differs in content"]),
        (in_place("d/copy", 20_000), &["d/copy: differs in content"]),
        (in_place("sparse", 700_000), &["sparse: differs in content"]),
        (in_place("hard", 0), &["d/small: differs in content", "hard: differs in content"]),
        ("truncate -s 100 sparse".into(), &["sparse: differs in content, time"]),
        ("chmod 711 d; touch d/copy".into(), &["d: differs in mode", "d/copy: differs in time"]),
        ("cp -p hard new; mv new hard".into(), &["hard: differs in hard link"]),
        ("ln -s e new; touch -hr link new; mv -T new link".into(), &["link: differs in target"]),
        ("rm sparse d/copy; mkdir sparse".into(), &["d/copy: missing from the disk", "sparse: differs in type"]),
        ("touch top d/new".into(), &["top: not in the archive", "d/new: not in the archive"]),
    ] {
        let sandbox = archived();
        sandbox.shell(&format!("cd t; {change}")).exits(0);
        for archive in ["a.wpk", "<(cat a.wpk)"] {
            assert_eq!(
                sandbox.shell(&format!("warpack compare {archive} -C t")).exits((!expected.is_empty()).into()).lines(),
                expected
            );
        }
    }
}

#[test]
fn what_cannot_be_read_or_was_never_stored_does_not_pass() {
    let sandbox = archived();
    let run = sandbox
        .shell_as_user(
            "chmod 0 t/d/large; for job in 'create b.wpk t' 'compare b.wpk'; do warpack $job || echo $?; done
            warpack compare a.wpk -C t d/large",
        )
        .exits(1);
    assert_eq!(
        run.lines(),
        ["1", "t/d/large: not in the archive", "1", "d/large: cannot compare: Permission denied (os error 13)"]
    );
    sandbox.run("compare a.wpk -C nowhere").exits(3).says("nowhere");
}

#[test]
fn only_archived_directories_are_searched_and_the_options_of_create_carry_over() {
    let sandbox = archived();
    sandbox.write("beside", "not asked for");
    for options in ["", "--reproducible", "--dereference"] {
        sandbox
            .shell(&format!("warpack create b.wpk t --overwrite {options} && warpack compare b.wpk"))
            .passes_silently();
    }
    sandbox.shell("warpack create c.wpk t --exclude small && warpack compare c.wpk --exclude small").passes_silently();
    assert_eq!(sandbox.run("compare c.wpk").exits(1).lines(), ["t/d/small: not in the archive"]);
    sandbox.shell("warpack extract a.wpk hard -C part && warpack compare a.wpk hard -C part").passes_silently();
}

#[test]
fn a_selected_directory_is_searched_even_without_an_entry() {
    let sandbox = Sandbox::new();
    ["p/f", "p/.env", "p/a/b/kept", "p/a/b/lost", "p/a/other/x", "beside"]
        .iter()
        .for_each(|name| sandbox.write(name, name));
    sandbox.run("create a.wpk p/f p/a/b/kept").passes_silently();
    sandbox.run("compare a.wpk").passes_silently();
    let all = ["p/.env", "p/a/other", "p/a/b/lost"];
    for (selectors, expected) in [
        ("p", &all[..]),
        ("./p/", &all),
        ("'[p]'", &all),
        ("'p/*'", &all),
        ("'p/{f,.env}'", &all[..1]),
        ("p/a/b p/f", &all[2..]),
        ("p --exclude .env --exclude other/", &all[2..]),
        (". --exclude p/a/", &["beside", "p/.env"]),
    ] {
        let expected = Vec::from_iter(expected.iter().map(|name| format!("{name}: not in the archive")));
        for archive in ["a.wpk", "- < a.wpk"] {
            assert_eq!(sandbox.shell(&format!("warpack compare {archive} {selectors}")).exits(1).lines(), expected);
        }
    }
    sandbox.shell("rm -r p/.env p/a/other p/a/b/lost; warpack compare a.wpk p").passes_silently();
}

#[test]
fn comparing_nothing_does_not_pass() {
    let sandbox = archived();
    sandbox.shell(": > list; warpack create empty.wpk --files-from list").exits(0);
    for arguments in ["empty.wpk", "a.wpk -C t --exclude *", "a.wpk -C t d --exclude d"] {
        sandbox.run(&format!("compare {arguments}")).exits(1).says("nothing was compared");
    }
}

#[test]
fn a_link_and_the_directory_behind_it_are_told_apart() {
    let sandbox = archived();
    sandbox.shell("cd t; warpack create ../link.wpk link; warpack create ../contents.wpk link/").exits(0);
    sandbox.run("compare link.wpk -C t link").passes_silently();
    for selector in ["link/", "./link/.", "l*/", "./ link/"] {
        sandbox.run(&format!("compare link.wpk -C t {selector}")).exits(1).says("only the symbolic link");
    }
    for selector in ["", "link", "link/"] {
        sandbox.run(&format!("compare contents.wpk -C t {selector}")).passes_silently();
    }
    assert_eq!(
        sandbox.shell("touch t/d/new; warpack compare contents.wpk -C t").exits(1).lines(),
        ["link/new: not in the archive"]
    );
    for (paths, options) in [("t/d", ""), ("t", "--reproducible")] {
        let swap = format!("warpack create b.wpk {paths} {options} --overwrite; mv t/d moved; ln -s ../moved t/d");
        let run = sandbox.shell(&format!("{swap}; warpack compare b.wpk")).exits(1);
        assert_eq!(run.lines(), ["t/d: differs in type"]);
        sandbox.shell("rm t/d; mv moved t/d").exits(0);
    }
}

#[test]
fn an_archive_inside_the_compared_tree_gets_a_warning() {
    let sandbox = archived();
    let create =
        "mkdir t/skipped; warpack create t/skipped/b.wpk t --exclude skipped; ln -s t/skipped/b.wpk alias; ln -s t via";
    sandbox.shell(create).exits(0);
    for archive in ["t/skipped/b.wpk", "alias", "via/skipped/b.wpk", "- < alias"] {
        sandbox
            .shell(&format!("warpack compare -q {archive} --exclude skipped"))
            .exits(0)
            .says("inside the compared tree");
    }
    sandbox.run("compare alias t/d").passes_silently();
    for paths in ["via/", "-C t ."] {
        let directory = if paths == "via/" { "." } else { "via" };
        let script = format!("rm -f t/c.wpk; warpack create t/c.wpk {paths} && warpack compare t/c.wpk -C {directory}");
        sandbox.shell(&script).exits(0).says("inside the compared tree");
    }
    sandbox.run("compare t/c.wpk -C t d").passes_silently();
}

#[test]
fn a_tar_is_compared_at_the_precision_of_its_times() {
    let sandbox = Sandbox::new();
    sandbox.write("d/e/f", "x");
    sandbox.touch("d/e/f", 1_600_000_000, 500_000_123);
    let convert = "for f in gnu pax; do tar c --format $f --no-recursion d d/e/f | warpack from-tar - $f.wpk; done";
    sandbox.shell(convert).passes_silently();
    for (seconds, nanoseconds, statuses) in
        [(1_600_000_000, 500_000_123, [0, 0]), (1_600_000_000, 500_000_124, [0, 1]), (1_600_000_001, 0, [1, 1])]
    {
        sandbox.touch("d/e/f", seconds, nanoseconds);
        assert_eq!(["gnu", "pax"].map(|format| sandbox.run(&format!("compare {format}.wpk")).status), statuses);
    }
    sandbox.run("create own.wpk d").passes_silently();
    sandbox.touch("d/e/f", 1_600_000_001, 1);
    assert_eq!(sandbox.run("compare own.wpk").exits(1).lines(), ["d/e/f: differs in time"]);
}

#[test]
fn a_selector_that_names_a_file_which_was_not_compared_does_not_pass() {
    let sandbox = Sandbox::new();
    ["p/img1", "p/img[1]", "d1/f", "d[1]/f"].iter().for_each(|name| sandbox.write(name, name));
    sandbox.run("create a.wpk p/img1 d1").passes_silently();
    for selector in ["p/img[1]", "d[1]", "d[1]/f"] {
        assert_eq!(
            sandbox.run(&format!("compare a.wpk {selector}")).exits(1).lines(),
            [format!("{selector}: not in the archive")]
        );
    }
    sandbox.run("extract a.wpk -C restored").passes_silently();
    sandbox.shell("cd restored; warpack compare ../a.wpk ../d1").exits(1).says("../d1: skipped");
    sandbox.shell("warpack compare a.wpk ../d1 -C restored && warpack compare a.wpk p/../d1").passes_silently();
}

/// The workers compare a duplicate with its origin's file, which proves nothing if that has changed too.
#[test]
fn a_changed_byte_is_found_in_every_block_and_in_duplicates_that_still_equal_each_other() {
    let sandbox = Sandbox::new();
    ["t/a", "t/b", "t/c"].iter().for_each(|name| sandbox.write(name, Shape::Text.bytes(3000, 1)));
    ["t/large", "t/twin"].iter().for_each(|name| sandbox.write(name, Shape::Text.bytes(13_000, 2)));
    sandbox.shell("touch -d @1000 t/*; warpack create a.wpk -C t . --block-size 4K").passes_silently();
    let offsets = [0, 4095, 4096, 9000, 12_999];
    let large = offsets
        .into_iter()
        .flat_map(|offset| [&["large"][..], &["twin"], &["large", "twin"]].map(|names| (names, offset)));
    for (names, offset) in large.chain([&["a"][..], &["c"], &["a", "b", "c"]].map(|names| (names, 2999))) {
        let change =
            format!("printf '#' | dd of=u/$name bs=1 seek={offset} conv=notrunc status=none; touch -d @1000 u/$name");
        sandbox.shell(&format!("rm -rf u; cp -a t u; for name in {}; do {change}; done", names.join(" "))).exits(0);
        for archive in ["a.wpk", "<(cat a.wpk)"] {
            let found = sandbox.shell(&format!("warpack compare {archive} -C u -j3")).exits(1).lines();
            assert_eq!(
                found,
                Vec::from_iter(names.iter().map(|name| format!("{name}: differs in content"))),
                "at {offset}"
            );
        }
    }
}
