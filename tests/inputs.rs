//! Choosing what goes into an archive.

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks, lacks_attributes};

fn with_files(names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    names.split(' ').for_each(|name| sandbox.write(name, name));
    sandbox
}

#[track_caller]
fn stored(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.shell(&format!("warpack create - {arguments} | warpack list -")).passes_silently().lines().join(" ")
}

#[test]
fn excludes_are_in_gitignore_syntax_and_match_stored_paths() {
    let sandbox = with_files("p/a.log p/keep.log p/build/x p/src/build p/src/m.c");
    assert_eq!(
        stored(&sandbox, "p --exclude '*.log' --exclude '!keep.log' --exclude build/"),
        "p p/keep.log p/src p/src/build p/src/m.c"
    );
    assert_eq!(stored(&sandbox, "-C p . --exclude /build --exclude '*.log'"), "src src/build src/m.c");
    assert_eq!(stored(&sandbox, "p --exclude ./p/src --exclude 'p/*.log'"), "p p/build p/build/x");
    assert_eq!(stored(&sandbox, "p --exclude './p/*' --exclude '!./p/a.log'"), "p p/a.log");
}

#[test]
fn braces_in_a_pattern_are_ordinary_characters() {
    let sandbox = with_files("a.js x {x} {y z}");
    sandbox.write(".gitignore", "*.{js,map}\n{x}\n");
    assert_eq!(stored(&sandbox, ". --gitignore --exclude '{y' --exclude 'z[}]'"), ".gitignore a.js x");
}

#[test]
fn a_listed_path_that_may_not_be_looked_at_is_named_and_the_rest_is_stored() {
    let sandbox = with_files("t/barred/x t/good");
    sandbox
        .shell_as_user("find t > names; chmod 644 t/barred; warpack create a.wpk --files-from names --no-recursion")
        .exits(1)
        .says("t/barred/x: ");
    assert_eq!(sandbox.shell("warpack list a.wpk | sort").lines(), ["t", "t/barred", "t/good"]);
}

#[test]
fn list_files_work_however_they_were_saved() {
    let sandbox = with_files("t/*.c t/-x t/é t/other.c");
    sandbox.write("t/ spaced ", "");
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(order))
    };
    let forms = |clean: &str| {
        let messy = format!("\n{}  \r\n", clean.replace('\n', "\r\n\r\n"));
        let texts = [
            clean.into(),
            clean.trim_end_matches('\n').into(),
            clean.replace('\n', "\r"),
            format!("\u{feff}{clean}"),
            messy.clone(),
        ];
        texts
            .map(String::into_bytes)
            .into_iter()
            .chain([utf16(&messy, u16::to_le_bytes), utf16(clean, u16::to_be_bytes)])
    };
    for (names, patterns) in forms("*.c\n-x\n spaced \né\n").zip(forms("*.c\n# note\né\n")) {
        sandbox.write("names", names);
        sandbox.write("patterns", patterns);
        assert_eq!(stored(&sandbox, "-C t --files-from names"), "*.c -x  spaced  é");
        assert_eq!(stored(&sandbox, "-C t . --exclude-from - < patterns"), " spaced  -x");
    }
}

#[test]
fn find_can_supply_the_names() {
    let sandbox = with_files("t/d/a t/d/new\nline t/skip/b");
    let find = "< <(find t ! -name b -print0 | sort -z)";
    assert_eq!(
        stored(&sandbox, &format!("--files-from - --null --no-recursion {find}")),
        r"t t/d t/d/a t/d/new\nline t/skip"
    );
    assert_eq!(
        stored(&sandbox, &format!("--files-from - --null {find}")),
        r"t t/d t/d/a t/d/new\nline t/skip t/skip/b"
    );
    sandbox.shell(&format!("warpack create a.wpk --files-from - {find}")).exits(2).says("--null");
    sandbox.pipe("create a.wpk --files-from -", b"t\ngone\n").exits(3).says("gone");
    assert!(!sandbox.path("a.wpk").exists());
}

#[test]
fn gitignore_stores_what_git_would() {
    let sandbox = with_files(
        "r/a.o r/keep r/local r/target/x r/src/b.o r/src/wanted.o r/src/target r/src/gen/y r/src/deep/gen/z",
    );
    sandbox.write("r/.gitignore", "\u{feff}*.o\r\n/target/\r\nsrc/gen\r\n");
    sandbox.write("r/src/.gitignore", "!wanted.o\n");
    sandbox.write("r/.git/info/exclude", "local\n");
    let in_src = "src src/.gitignore src/deep src/deep/gen src/deep/gen/z src/target src/wanted.o";
    assert_eq!(stored(&sandbox, "-C r . --gitignore"), format!(".gitignore keep {in_src}"));
    assert_eq!(stored(&sandbox, "-C r src a.o --gitignore"), format!("{in_src} a.o"));
    assert_eq!(stored(&sandbox, "-C r . target --gitignore"), format!(".gitignore keep {in_src} target target/x"));
    if !lacks("git", "type git") {
        let by_git = sandbox.shell("cd r; git init -q; git ls-files --others --exclude-standard").exits(0).lines();
        let ours = stored(&sandbox, "-C r . --gitignore");
        assert_eq!(Vec::from_iter(ours.split(' ').filter(|name| sandbox.path(format!("r/{name}")).is_file())), by_git);
    }
}

#[test]
fn dereferencing_follows_links_and_names_loops() {
    let sandbox = with_files("t/file elsewhere/x");
    sandbox.shell("cd t; ln -s file alias; ln -s ../elsewhere dir; ln -s ../t ../elsewhere/back; ln -s self self; ln -s gone dangling").exits(0);
    sandbox
        .run("create a.wpk t --dereference")
        .exits(1)
        .says("t/dir/back: skipped")
        .says("t/self: ")
        .says("t/dangling: ");
    sandbox.run("extract a.wpk -C out").passes_silently();
    assert_eq!(sandbox.names("out/t"), ["alias", "dir", "dir/x", "file"]);
    assert!(!sandbox.path("out/t/alias").is_symlink() && sandbox.read("out/t/alias") == b"t/file");
}

#[test]
fn one_file_system_stores_a_mount_point_empty_unless_it_is_named() {
    let sandbox = with_files("file");
    let script = "touch disk/x; for paths in . \". disk\"; do warpack create - $paths --one-file-system | warpack list - | xargs; done";
    let Some(run) = sandbox.shell_with_disk("-t tmpfs", script) else { return };
    assert_eq!(run.passes_silently().lines(), ["disk file", "disk file disk/x"]);
}

#[test]
fn standard_input_of_any_length_is_stored_under_a_name() {
    let sandbox = with_files("beside");
    for size in [0, 1, 4095, 4096, 4097, 8192, 50_000] {
        let content = [Shape::Text.bytes(size / 2, 1), vec![0; size - size / 2]].concat();
        sandbox
            .pipe("create a.wpk - beside --stdin-name ./dumps/db.sql --block-size 4K --overwrite", &content)
            .passes_silently();
        assert_eq!(sandbox.run("list --json a.wpk dumps").json()[0]["size"], size);
        for reader in [
            "warpack extract - --overwrite && cat dumps/db.sql",
            "warpack cat - dumps/db.sql",
            "warpack to-tar - - | tar xO dumps",
        ] {
            assert!(
                sandbox.shell(&format!("cat a.wpk | {reader}")).passes_silently().stdout == content,
                "{size}: {reader}"
            );
        }
    }
}

#[test]
fn two_checkouts_give_one_reproducible_archive() {
    let sandbox = with_files("one/d/plain one/tool");
    sandbox.write("one/big", Shape::Text.bytes(9000, 1));
    let script = "cd one; chmod 700 tool; ln -s tool link; ln big big2; ln tool tool2; umask 077; cp -rP . ../two; touch -d @5 {.,../two}/d/plain";
    sandbox.shell(script).exits(0);
    if !lacks_attributes() {
        sandbox.set_attribute("one/big", "user.origin", b"x");
    }
    for (epoch, times) in [("", [0, 0]), ("1000", [5, 1000])] {
        let script = format!(
            "export SOURCE_DATE_EPOCH={epoch}; for t in one two; do warpack create $t.wpk -C $t . --reproducible --overwrite --block-size 4K; done"
        );
        sandbox.shell(&script).passes_silently();
        assert!(sandbox.read("one.wpk") == sandbox.read("two.wpk"));
        let listed = sandbox.run("list --json one.wpk d/plain tool2").json();
        assert_eq!(Vec::from_iter(listed.iter().map(|entry| &entry["path"])), ["d/plain", "tool2"]);
        for ((entry, mode), time) in listed.iter().zip([0o644, 0o755]).zip(times) {
            assert_eq!(
                (entry["mode"].as_u64(), entry["mtime"].as_u64(), entry.get("uid"), entry.get("hard_link")),
                (Some(mode), Some(time), None, None)
            );
        }
    }
    sandbox.shell("SOURCE_DATE_EPOCH=soon warpack create a.wpk one --reproducible").exits(2).says("SOURCE_DATE_EPOCH");
}
