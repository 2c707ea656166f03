//! The check before the originals are deleted.

mod common;

use common::Sandbox;
use common::shapes::Shape;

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
            "chmod 0 t/d/large; warpack create b.wpk t; warpack compare b.wpk; warpack compare a.wpk -C t d/large",
        )
        .exits(1);
    assert_eq!(
        run.lines(),
        ["t/d/large: not in the archive", "d/large: cannot compare: Permission denied (os error 13)"]
    );
    sandbox.run("compare a.wpk -C nowhere").exits(3);
}

#[test]
fn only_archived_directories_are_searched_and_the_options_of_create_carry_over() {
    let sandbox = archived();
    sandbox.write("beside", "not asked for");
    for options in ["", "--reproducible", "--dereference"] {
        sandbox
            .shell(&format!("warpack create t/b.wpk t --overwrite -q {options} && warpack compare t/b.wpk"))
            .passes_silently();
    }
    sandbox.shell("warpack create c.wpk t --exclude small && warpack compare c.wpk --exclude small").passes_silently();
    sandbox.run("compare c.wpk").exits(1);
    sandbox.shell("warpack extract a.wpk hard -C part && warpack compare a.wpk hard -C part").passes_silently();
}
