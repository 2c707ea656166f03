//! `from-zip`, on zips as real tools write them.

use serde_json::json;

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks};

fn lacks_tools() -> bool {
    lacks("zip, 7z, bsdtar and python3", "type zip 7z bsdtar python3")
}

fn with_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t/sub/large", Shape::Text.bytes(200_000, 1));
    sandbox.write("t/naïve 名前", Shape::Text.bytes(3000, 2));
    sandbox.write("t/empty", "");
    let script = "cd t; mkdir hollow; cp n* copy; ln -s sub/large link; chmod 750 copy; chmod 700 sub; find . -exec touch -hd @1600000000 {} +";
    sandbox.shell(script).exits(0);
    sandbox
}

/// Runs Python statements on the zip `z`, which is written to `a.zip`.
fn python_zip(sandbox: &Sandbox, statements: &str) {
    sandbox.write(
        "make.py",
        format!("from zipfile import *\nwith ZipFile('a.zip', 'w') as z:\n {}", statements.replace('\n', "\n ")),
    );
    sandbox.shell("rm -f a.wpk; python3 -W ignore make.py").exits(0);
}

#[test]
fn the_zips_of_real_tools_give_the_tree_back() {
    if lacks_tools() {
        return;
    }
    let sandbox = with_tree();
    for make in [
        "zip -qry a.zip t",
        "zip -qry0 -X a.zip t",
        "zip -qry -fz a.zip t",
        "zip -qry -Z bzip2 a.zip t",
        "zip -qry - t | cat > a.zip",
        "bsdtar -cf - --format zip t | cat > a.zip",
        "bsdtar -cf a.zip --format zip --options zip64 t",
        "7z a -snl -mm=Deflate64 a.zip t",
        "7z a -snl -mm=LZMA a.zip t",
        "7z a -snl -mm=XZ a.zip t",
    ] {
        sandbox.shell(&format!("rm -rf a.zip out; export LC_ALL=C.UTF-8 TZ=XXX-9; {make}")).exits(0);
        for convert in ["warpack from-zip a.zip -", "cat a.zip | warpack from-zip - - --block-size 4K"] {
            sandbox
                .shell(&format!("export TZ=XXX-9; rm -rf out; {convert} | warpack extract - -C out"))
                .passes_silently();
            println!("{make}");
            sandbox.assert_same("t", "out/t");
        }
    }
    let owner = "zip -q owner.zip t/copy; warpack from-zip owner.zip - | warpack list --json -";
    assert_eq!(sandbox.shell(owner).json()[0]["uid"], rustix::process::geteuid().as_raw());
}

#[test]
fn names_are_read_as_their_system_wrote_them() {
    if lacks_tools() {
        return;
    }
    let sandbox = Sandbox::new();
    python_zip(
        &sandbox,
        r#"import struct, zlib
def add(name, system, extra=b''):
  member = ZipInfo(name); member.create_system = system; member.extra = extra; z.writestr(member, 'text')
add('dos-caf#', 0); add('unix-caf#', 3); add('flagged-é', 0); add('dir\\windows', 0); add('back\\slash', 3)
add('caf#', 0, struct.pack('<HHBI', 0x7075, 8, 1, zlib.crc32(b'caf\x82')) + '名'.encode())
add('/absolute', 3); add('../up', 3); add('up', 3); add('twice', 3); z.writestr('twice', 'the last')"#,
    );
    let mut zip = sandbox.read("a.zip");
    for place in Vec::from_iter((0..zip.len()).filter(|&place| zip[place..].starts_with(b"caf#"))) {
        zip[place + 3] = 0x82;
    }
    sandbox.pipe("from-zip - a.wpk", &zip).exits(1).says("code page 437").says("up: skipped");
    let names =
        ["dos-café", r"unix-caf\x82", "flagged-é", "dir/windows", r"back\\slash", "名", "absolute", "up", "twice"];
    assert_eq!(sandbox.run("list a.wpk").lines(), names);
    assert_eq!(sandbox.run("cat a.wpk twice").text(), "the last");
    assert_eq!(sandbox.run("list a.wpk 名 --json").json()[0]["mode"], json!(0o644));
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    if lacks_tools() {
        return;
    }
    let sandbox = with_tree();
    let make = "zip -q -P secret a.zip t/copy; zip -q a.zip t/empty; 7z a -mm=PPMd a.zip t/sub/large; echo note | zip -qz a.zip";
    sandbox.shell(make).exits(0);
    let run = sandbox.run("from-zip a.zip a.wpk").exits(1);
    run.says("t/copy: skipped, it is encrypted").says("t/sub/large: skipped").says("the zip's comment");
    assert_eq!(sandbox.run("list a.wpk").lines(), ["t/empty"]);
    let with_stub = "zip -q plain.zip t/copy; cat t/sub/large plain.zip > setup.exe; warpack from-zip setup.exe b.wpk";
    sandbox.shell(with_stub).exits(0).says("the data before the zip");
    assert_eq!(sandbox.run("cat b.wpk t/copy").stdout, sandbox.read("t/copy"));
}

#[test]
fn more_members_than_sixteen_bits_count_and_none_at_all() {
    if lacks_tools() {
        return;
    }
    let sandbox = Sandbox::new();
    for count in [0, 66_000] {
        python_zip(&sandbox, &format!("for number in range({count}): z.writestr(str(number), 'x')"));
        assert_eq!(
            sandbox.shell("warpack from-zip a.zip a.wpk; warpack list a.wpk").passes_silently().lines().len(),
            count
        );
    }
}

#[test]
fn a_damaged_zip_or_another_file_gives_no_archive() {
    if lacks_tools() {
        return;
    }
    let sandbox = with_tree();
    sandbox.shell("zip -qr a.zip t; zip -q0 outer.zip a.zip t/sub/large; tar cf a.tar a.zip").exits(0);
    let (zip, outer) = (sandbox.read("a.zip"), sandbox.read("outer.zip"));
    let mut flipped = zip.clone();
    flipped[zip.len() / 2] ^= 1;
    python_zip(&sandbox, "z.writestr('a', bytes(99_999)); z.filelist *= 9");
    for bad in [
        &flipped[..],
        &zip[..zip.len() / 2],
        &zip[..zip.len() - 1],
        &outer[..zip.len() + 200],
        &sandbox.read("a.zip"),
        b"text",
    ] {
        for flags in ["", "--block-size 4K"] {
            sandbox.pipe(&format!("from-zip - a.wpk {flags}"), bad).exits(4);
        }
    }
    sandbox.run("from-zip a.tar a.wpk").exits(4).says("from-tar");
    sandbox.run("from-zip outer.zip outer.zip --overwrite").exits(3);
    assert!(!sandbox.path("a.wpk").exists());
}
