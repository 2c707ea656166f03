//! `list --depth`, `cat` of several files, `diff`, and the JSON of `compare`, `create` and `extract`.

use serde_json::json;

use crate::common::Sandbox;
use crate::common::shapes::Shape;

#[test]
fn depth_gives_each_directory_its_total_and_the_largest_first() {
    let sandbox = Sandbox::new();
    for (name, size) in [("p/a/x", 100), ("p/a/deep/y", 2000), ("p/b/z", 5000), ("p/file", 30), ("q/implied/w", 7)] {
        sandbox.write(name, vec![1; size]);
    }
    sandbox.run("create a.wpk p q/implied/w").passes_silently();
    let rows = |flags: &str| sandbox.shell(&format!("warpack list a.wpk {flags} | xargs")).passes_silently().text();
    assert_eq!(rows("--depth 0"), "7137 ./\n");
    assert_eq!(rows("--depth 2"), "7137 ./ 7130 p/ 5000 p/b/ 2100 p/a/ 30 p/file 7 q/ 7 q/implied/\n");
    assert_eq!(rows("--depth 1 -h ./p/a/"), "2.1K p/a/ 2.0K p/a/deep/ 100 p/a/x\n");
    assert_eq!(rows("--depth 1 'p/[ab]'"), "7100 p/ 5000 p/b/ 2100 p/a/\n");
    assert_eq!(rows("--depth 1 --exclude b/"), "2137 ./ 2130 p/ 7 q/\n");
    assert!(rows("--depth 0 -l p/b").starts_with("drwx") && rows("--depth 0 -l p/b").contains(" 5000 "));
    let top = &sandbox.run("list a.wpk p --depth 0 --json").json()[0];
    assert_eq!(json!([top["path"], top["size"], top["total_size"], top["total_entries"]]), json!(["p", 0, 7130, 8]));
}

#[test]
fn cat_writes_its_selectors_in_their_order() {
    let sandbox = Sandbox::new();
    ["a", "b", "[a]", "sub/c"].iter().for_each(|name| sandbox.write(format!("t/{name}"), format!("<{name}>")));
    sandbox.write("large", Shape::Text.bytes(50_000, 1));
    sandbox.run("create a.wpk t large --block-size 4K").passes_silently();
    for command in ["warpack cat a.wpk", "cat a.wpk | warpack cat -"] {
        let cat = |words: &str| sandbox.shell(&format!("set -f; {command} {words}"));
        assert_eq!(cat("t/b t/a t/b").passes_silently().text(), "<b><a><b>");
        assert_eq!(cat("t/[a] t/[ab] t/s*").passes_silently().text(), "<[a]><a><b><sub/c>");
        assert_eq!(cat("t/? --offset 1 --length 1").passes_silently().text(), "ab");
        assert_eq!(cat("l* --offset 9000 --length 9000").passes_silently().stdout, sandbox.read("large")[9000..18_000]);
        assert_eq!(
            cat("t/a gone t/sub t/*.c t/b").exits(1).says("gone").says("directory").says("t/*.c").text(),
            "<a><b>"
        );
    }
}

#[test]
fn cat_follows_links_only_when_asked_and_never_out_of_the_archive() {
    let sandbox = Sandbox::new();
    sandbox.write("t/blobs/1", "content");
    sandbox.write("outside", "secret");
    let links =
        "mkdir t/s; cd t; ln -s ../blobs/1 s/a; ln -s a s/b; ln -s s latest; ln -s ../outside out; ln -s loop loop";
    sandbox.shell(&format!("({links}); warpack create a.wpk t -q")).passes_silently();
    assert_eq!(sandbox.run("cat a.wpk t/s/a").exits(1).says("--dereference").text(), "");
    assert_eq!(sandbox.run("cat a.wpk --dereference t/latest/b t/s/*").passes_silently().text(), "content".repeat(3));
    assert_eq!(sandbox.shell("cat a.wpk | warpack cat - t/s/b --dereference").passes_silently().text(), "content");
    let refused = sandbox.run("cat a.wpk --dereference t/out t/loop t/gone t/s/a").exits(1);
    assert_eq!(refused.says("not in the archive").says("t/loop").says("t/gone").text(), "content");
}

#[test]
fn diff_names_each_change_and_nothing_else() {
    let sandbox = Sandbox::new();
    ["gone", "same", "content", "mode", "time", "type"]
        .iter()
        .for_each(|name| sandbox.write(format!("t/{name}"), [7; 300]));
    sandbox.write("t/large", Shape::Text.bytes(300_000, 1));
    sandbox.write_sparse("t/sparse", 1 << 40, &[(1 << 30, b"data")]);
    sandbox.shell("ln -s same t/link; touch -hd @5 t/*; warpack create old.wpk t --block-size 4K").passes_silently();
    sandbox.run("create again.wpk t --no-dedup").passes_silently();
    assert_eq!(sandbox.run("diff old.wpk again.wpk").passes_silently().text(), "");

    let edits = "cd t; rm gone type; mkdir type; touch new; chmod 600 mode; ln -sf mode link; \
        for file in content large; do printf '#' | dd of=$file bs=1 seek=299 conv=notrunc status=none; done; touch -hd @5 *; touch time";
    sandbox.shell(&format!("({edits}); warpack create new.wpk t --base old.wpk --checksum")).passes_silently();
    let expected = [
        "t/content: differs in content",
        "t/gone: removed",
        "t/large: differs in content",
        "t/link: differs in target",
        "t/mode: differs in mode",
        "t/new: added",
        "t/time: differs in time",
        "t/type: differs in type",
    ];
    assert_eq!(sandbox.run("diff old.wpk new.wpk").exits(1).lines(), expected);
    assert_eq!(sandbox.shell("cat old.wpk | warpack diff - new.wpk").exits(1).lines(), expected);
    let some = sandbox.run("diff old.wpk new.wpk t/gone t/mode t/new t/same --json").exits(1);
    let objects = json!([
        { "path": "t/gone", "difference": "removed" },
        { "path": "t/mode", "difference": "changed", "parts": ["mode"] },
        { "path": "t/new", "difference": "added" },
    ]);
    assert_eq!((json!(some.json()), some.stderr.as_str()), (objects, ""));
    sandbox.run("diff old.wpk new.wpk t/never").exits(1).says("not found");
    sandbox.run("diff - -").exits(2);
    assert_eq!(sandbox.shell("head -c 9000 old.wpk > cut.wpk; warpack diff cut.wpk new.wpk").exits(4).text(), "");
}

#[test]
fn compare_prints_json() {
    let sandbox = Sandbox::new();
    ["t/a", "t/b"].iter().for_each(|name| sandbox.write(name, "text"));
    assert_eq!(sandbox.shell("warpack create a.wpk t; warpack compare a.wpk --json").passes_silently().text(), "");
    let run = sandbox.shell("mv t/a t/c; chmod 600 t/b; warpack compare a.wpk --json").exits(1);
    let expected = json!([
        { "path": "t/a", "difference": "missing" },
        { "path": "t/b", "difference": "changed", "parts": ["mode"] },
        { "path": "t/c", "difference": "not_archived" },
    ]);
    assert_eq!(json!(run.json()), expected);
}

#[test]
fn create_and_extract_print_one_summary_whatever_happens() {
    let sandbox = Sandbox::new();
    sandbox.write("t/a", [7; 5000]);
    let summary = |words: &str, status| {
        let [summary] = &sandbox.run(&format!("{words} --json")).exits(status).json()[..] else { panic!("{words}") };
        assert_eq!((&summary["ok"], &summary["status"]), (&json!(status == 0), &json!(status)));
        summary.clone()
    };
    for job in [summary("create a.wpk t", 0), summary("extract a.wpk -C out", 0)] {
        let figures = json!([job["entries"], job["size"], job["archive_size"], job["error"], job["warnings"]]);
        assert_eq!(figures, json!([2, 5000, sandbox.read("a.wpk").len(), null, []]));
    }
    let again = summary("extract a.wpk -C out", 1);
    assert!(again["warning_count"] == 1 && again["warnings"][0].as_str().unwrap().contains("t/a: already exists"));
    let failed = summary("create a.wpk t", 3);
    assert!(failed["entries"].is_null() && failed["error"].as_str().unwrap().contains("already exists"));
    for archive in ["-", "/dev/stdout"] {
        assert!(sandbox.run(&format!("create {archive} t --json")).exits(2).stdout.is_empty());
    }
}
