//! Extended attributes and ACLs in tars. Losing an ACL never lets anybody in.

use crate::common::{Run, Sandbox, lacks, lacks_attributes};
use crate::tar_forge::{edited_header, link, member, pax, tar_of};
use warpack::{Entry, Input, ReadOptions};

const ACCESS_ACL: &str = "system.posix_acl_access";

/// Converts `extension`, a file with `mode`, and a hard link to it that states the same mode.
fn convert(extension: Vec<u8>, mode: u32) -> (Run, Entry) {
    let sandbox = Sandbox::new();
    let file = edited_header("f", b'0', 0, |header| header.set_mode(mode));
    let run = sandbox.pipe("from-tar - a.wpk --device cpu", &tar_of(&[extension, file, link("g", b'1', 0, "f")]));
    let mut found = Vec::new();
    warpack::read(Input::path(&sandbox.path("a.wpk")), &ReadOptions::default(), &mut |_| {}, |entries| {
        while let Some(entry) = entries.next_entry()? {
            found.push(entry);
        }
        Ok(())
    })
    .unwrap();
    assert_eq!((found.len(), found[1].mode, &found[1].attributes), (2, found[0].mode, &found[0].attributes));
    (run, found.remove(0))
}

fn access_acl(text: &str) -> Vec<u8> {
    pax(b'x', &[format!("SCHILY.acl.access={text}")])
}

fn names(entry: &Entry) -> Vec<&str> {
    entry.attributes.iter().map(|attribute| attribute.name.to_str().unwrap()).collect()
}

#[test]
fn an_acl_with_an_unknown_name_leaves_a_mode_that_lets_nobody_new_in() {
    for (text, mode, safe) in [
        ("u::rw-,u:no-such-user:rw-,g::r--,m::rw-,o::---", 0o660, 0o640),
        ("u::rw-,u:no-such-user:---,g::r--,m::r--,o::r--", 0o644, 0o600),
        ("u::rw-,g::r--,g:no-such-group:---,m::r--,o::r--", 0o644, 0o640),
        ("u::rw-,u:no-such-user:rwx,u:77:r--,g::rw-,m::rwx,o::rw-", 0o676, 0o644),
        // bsdtar's header shows the group's own rights.
        ("u::rw-,u:no-such-user:rw-,g::---,m::rw-,o::r--", 0o604, 0o604),
    ] {
        let (run, entry) = convert(access_acl(text), mode);
        assert_eq!(run.exits(1).says("unknown here").stderr.contains("narrowed"), mode != safe);
        assert_eq!((entry.mode, names(&entry)), (safe, vec![]), "{text}");
    }
}

#[test]
fn an_acl_that_cannot_be_understood_leaves_rights_only_to_the_owner() {
    let raw = ["SCHILY.xattr.system.posix_acl_access=junk", "LIBARCHIVE.xattr.system.posix_acl_access=?"];
    let texts = ["junk", "user:bob", "o::r,o::-", &"u:1:r,".repeat(9000)];
    for extension in texts.map(access_acl).into_iter().chain(raw.map(|record| pax(b'x', &[record]))) {
        let (run, entry) = convert(extension, 0o775);
        run.exits(1).says("an ACL is malformed").says("from 775 to 700");
        assert_eq!((entry.mode, names(&entry)), (0o700, vec![]));
    }
}

#[test]
fn a_short_acl_still_counts() {
    let (run, entry) = convert(access_acl("user:77:---"), 0o644);
    run.passes_silently();
    assert_eq!((entry.mode, names(&entry)), (0o644, vec![ACCESS_ACL]));
    let (run, entry) = convert(access_acl("user::rw-,group::r--,other::---"), 0o666);
    run.passes_silently();
    assert_eq!((entry.mode, names(&entry)), (0o640, vec![]));
}

#[test]
fn attributes_that_are_too_large_do_not_take_the_acl_with_them() {
    let large = |number, size| format!("SCHILY.xattr.user.{number}={}", "v".repeat(size));
    let many = |count| Vec::from_iter((0..count).map(|number| large(number, 60_000)));
    for (mut records, kept) in [
        (vec![large(1, 70_000), large(2, 1), large(3, 200_000)], vec![ACCESS_ACL, "user.2"]),
        (many(20), vec![ACCESS_ACL]),
        (many(90), vec![ACCESS_ACL]),
    ] {
        records.push("SCHILY.acl.access=u::rw-,u:77:rw-,g::---,m::rw-,o::---".into());
        let (run, entry) = convert(pax(b'x', &records), 0o660);
        run.exits(1).says("too large");
        assert_eq!((entry.mode, names(&entry)), (0o660, kept));
    }
}

#[test]
fn nfs4_and_solaris_acls_are_named_as_such_and_narrow_the_mode() {
    let nfs4 = "user:bob:-w-----:-------:deny:77,group@:rw-----:-------:allow,everyone@:r------:-------:allow";
    let (run, entry) = convert(pax(b'x', &[&format!("SCHILY.acl.ace={nfs4}"), "SCHILY.xattr.user.a=1"]), 0o664);
    run.exits(1).says("f: ").says("NFSv4 ACL");
    assert_eq!((entry.mode, names(&entry)), (0o644, vec!["user.a"]));
    for (body, safe) in [
        (format!("3000003\0{nfs4}\0"), 0o644),
        ("1000006\0user::rw-,user:bob:rw-:77,group::---,mask:rw-,other:r--,defaultuser::rwx\0".into(), 0o604),
        ("junk".into(), 0o600),
    ] {
        let (run, entry) = convert(member("f", b'A', body), 0o664);
        assert!(!run.exits(1).says("Solaris ACL").stderr.contains("skipped"));
        assert_eq!(entry.mode, safe);
    }
}

#[test]
fn escapes_in_names_are_decoded() {
    let (run, escaped) = convert(access_acl(r"user:r\157\157t:r--"), 0o640);
    run.passes_silently();
    assert_eq!(names(&escaped), [ACCESS_ACL]);
    assert_eq!(escaped.attributes, convert(access_acl("user:0:r--"), 0o640).1.attributes);
    let records = ["SCHILY.xattr.user.a%20%C3%A9=1", "LIBARCHIVE.xattr.user.b%20%3D=MQ", "SCHILY.xattr.user.b%20%3D=1"];
    let (run, entry) = convert(pax(b'x', &records), 0o644);
    run.passes_silently();
    assert_eq!(names(&entry), ["user.a é", "user.b ="]);
}

#[test]
fn a_reader_that_ignores_acls_gets_the_safe_mode_and_any_other_the_true_one() {
    if lacks("bsdtar", "type bsdtar") || lacks("setfacl", "type setfacl") || lacks_attributes() {
        return;
    }
    let sandbox = Sandbox::new();
    let make =
        "mkdir -p tree/d; touch tree/f; ln tree/f tree/g; setfacl --set u::rwx,u:77:rw,g:88:-,g::r,o::r tree/[df]";
    sandbox.shell(&format!("{make}; warpack create - -C tree . | warpack to-tar - a.tar")).passes_silently();
    sandbox.shell("mkdir plain; tar xpf a.tar -C plain").passes_silently();
    assert_eq!(
        ["tree/f", "plain/d", "plain/f", "plain/g"].map(|name| sandbox.mode(name)),
        [0o764, 0o740, 0o740, 0o740]
    );
    let readers = ["tar --acls -xpf a.tar", "bsdtar --acls -xpf a.tar", "warpack from-tar a.tar - | warpack extract -"];
    for (number, reader) in readers.into_iter().enumerate() {
        sandbox.shell(&format!("mkdir {number}; {reader} -C {number}")).passes_silently();
        sandbox.assert_same("tree", &number.to_string());
    }
}
