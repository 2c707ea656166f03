//! `grep` prints what GNU grep prints for the extracted files.

use crate::common::Sandbox;
use crate::common::shapes::Random;

/// Lines of every length, from empty to longer than a block, in which the rare words fall on all sides of a block's end.
fn lines(count: usize, seed: u64) -> String {
    let mut random = Random::new(seed);
    let mut line = |_| {
        let length = [0, 3, 3, 8, 8, 8, 30][random.below(7)] + if random.below(300) == 0 { 2000 } else { 0 };
        let mut word = |_| match random.below(900) {
            rare @ ..4 => ["needle", "Needle", "needles", "a.b"][rare],
            common => ["hay", "straw", "x", "é"][common % 4],
        };
        Vec::from_iter((0..length).map(&mut word)).join(" ") + "\n"
    };
    (0..count).map(&mut line).collect()
}

fn with_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    for (number, count) in [0, 1, 20, 40, 3000, 5000].into_iter().enumerate() {
        sandbox.write(format!("t/{number}.txt"), lines(count, number as u64));
    }
    for name in ["t/copy.c", "t/sub/copy.c"] {
        sandbox.write(name, format!("{}a needle\r\nneedle", "straw\n".repeat(99)));
    }
    ["t/plain", "t/sub/plain"].iter().for_each(|name| sandbox.write(name, "hay\n".repeat(99)));
    sandbox.shell("cp t/4.txt t/6.txt; ln t/copy.c t/link.c; ln -s copy.c t/symlink").exits(0);
    sandbox
}

#[test]
fn every_flag_gives_what_gnu_grep_gives() {
    let sandbox = with_tree();
    sandbox.write("patterns", "Needle\na.b\n");
    sandbox.shell("warpack create a.wpk t --block-size 4K; warpack create long.wpk t --long").passes_silently();
    for flags in [
        "needle",
        "-n needle",
        "-inw needle",
        "-c needle",
        "-l needle",
        "-L needle",
        "-on 'needles?'",
        "-hn '^needle'",
        "-n 'needle$'",
        "-Fn a.b",
        "-xn hay",
        "-vn '[a-z]'",
        "-vc needle",
        "-n -A2 needle",
        "-n -B3 needle",
        "-n -2 needle",
        "-C0 needle",
        "-n -C 900 Needle",
        "-n -m2 needle",
        "-n -m1 -A3 straw",
        "-c -m3 needle",
        "-lZ needle",
        "-q needle",
        "-n -e Needle -e needles",
        "-n -f patterns",
        "-n --include '*.c' needle",
        "-c --exclude-dir sub needle",
        "-c ''",
        "-n 'é.x.needle'",
        "-lv hay",
        "nowhere",
        "-c -m0 needle",
    ] {
        let files = "$(warpack list a.wpk | while read name; do test -L $name || test -d $name || echo $name; done)";
        let files =
            if flags.contains("--exclude-dir") { format!("$(echo \"{files}\" | grep -v sub)") } else { files.into() };
        let syntax = if flags.starts_with("-F") { "" } else { "-E" };
        let expected =
            sandbox.shell(&format!("LC_ALL=C.UTF-8 grep {syntax} {flags} {files}")).exits_with_one_of(&[0, 1]);
        for script in ["warpack grep FLAGS a.wpk", "warpack grep FLAGS long.wpk", "warpack grep FLAGS - < <(cat a.wpk)"]
        {
            let found = sandbox.shell(&script.replace("FLAGS", flags)).exits(expected.status);
            // GNU grep reads nothing at all under `-m0`.
            assert!(found.text() == expected.text() || flags.contains("-m0"), "{flags}: {script}\n{}", found.text());
            assert_eq!(found.stderr, "");
        }
    }
}

#[test]
fn selectors_names_and_colours() {
    let sandbox = with_tree();
    sandbox.write("t/new\nline", "the needle\n");
    sandbox.run("create a.wpk t").passes_silently();
    assert_eq!(sandbox.run("grep -x needle a.wpk ./t/copy.c").lines(), ["needle"]);
    assert_eq!(sandbox.run("grep -Hx needle a.wpk t/copy.c").lines(), ["t/copy.c:needle"]);
    assert_eq!(sandbox.run("grep -l needle a.wpk t/sub t/n*").lines(), [r"t/new\nline", "t/sub/copy.c"]);
    let coloured = sandbox.run("grep -h --color=always needle a.wpk t/n*");
    assert_eq!(coloured.text(), "the \x1b[01;31mneedle\x1b[m\n");
    sandbox.run("grep needle a.wpk gone").exits(1).says("not found");
    sandbox.run("grep ( a.wpk").exits(2).says("-F");
    sandbox.run(r"grep needle\|hay a.wpk").exits(1).says("grep -E");
    sandbox.run(r"grep -vc needle\|hay a.wpk").exits(0).says("grep -E");
    sandbox.run("grep needle a.wpk t/symlink").exits(1).says("symbolic link");
    sandbox.run("grep needle").exits(2).says("ARCHIVE");
    sandbox.shell("warpack grep '' a.wpk | head -n 1").passes_silently();
    sandbox.write("typed", "\u{feff}the needle\r\n\r\n");
    assert_eq!(sandbox.run("grep -h -f typed a.wpk").lines(), ["the needle"]);
    assert_eq!(sandbox.run("grep -f /dev/null a.wpk").exits(1).text(), "");
}

#[test]
fn binary_files_and_holes_are_searched_but_not_printed() {
    let sandbox = Sandbox::new();
    sandbox.write("t/binary", format!("needle\n{}\0", "hay\n".repeat(9000)));
    sandbox.write_sparse("t/sparse", 1 << 40, &[(1 << 39, b"\nneedle\n")]);
    sandbox.write_sparse("small", 9 << 20, &[(0, b"needle"), (8 << 20, b"\nhay")]);
    sandbox.shell("warpack create a.wpk t; warpack create small.wpk small").passes_silently();
    assert_eq!(
        sandbox.run("grep needle a.wpk").lines(),
        ["Binary file t/binary matches", "Binary file t/sparse matches"]
    );
    assert_eq!(sandbox.run("grep -I needle a.wpk").exits(1).text(), "");
    sandbox.shell("warpack grep -ah needle small.wpk | cmp - <(grep -a needle small)").passes_silently();
    sandbox.run("grep -a needle a.wpk t/sparse --memory 64M").exits(1).says("too long");
}

#[test]
fn a_replaced_entry_is_not_searched_and_damage_is_reported() {
    let sandbox = with_tree();
    sandbox
        .shell("echo old > f; tar cf a.tar f; echo new > f; tar rf a.tar f; warpack from-tar a.tar twice.wpk")
        .passes_silently();
    assert_eq!(sandbox.run("grep . twice.wpk").lines(), ["f:new"]);
    let mut archive = sandbox.run("create - t --block-size 4K").stdout;
    let middle = archive.len() / 2;
    archive[middle..middle + 2000].fill(0x55);
    sandbox.write("a.wpk", archive);
    assert!(sandbox.run("grep -l needle a.wpk").exits(4).says("damaged").text().contains("t/sub/copy.c"));
}
