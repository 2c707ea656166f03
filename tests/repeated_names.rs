//! Extracts archives in which paths repeat. Entries are restored on many threads, and the result must be as if they
//! were restored one by one.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use crate::common::Sandbox;
use crate::common::forge::{Member, archive_of};
use crate::common::shapes::{Random, Shape};
use warpack::{BlockSize, CreateOptions, Entry, EntryKind, Writer};

const BLOCK: usize = 4096;

fn writer(sandbox: &Sandbox) -> Writer<()> {
    let mut options = CreateOptions::default();
    options.compression.block_size = Some(BlockSize::new(BLOCK as u64).unwrap());
    Writer::create(sandbox.path("a.wpk"), &options).unwrap()
}

#[test]
fn files_links_and_duplicates_end_as_a_model_says() {
    for seed in 0..6 {
        let (sandbox, random) = (Sandbox::new(), &mut Random::new(seed));
        // Names that share an `Rc` are hard links.
        let (mut writer, mut model) = (writer(&sandbox), BTreeMap::<String, Rc<Vec<u8>>>::new());
        let paths = [20, 200, 2000][seed as usize % 3];
        for _ in 0..600 {
            let [path, target] = [(); 2].map(|()| random.below(paths)).map(|number| format!("{}/{number}", number % 5));
            let content = match (random.below(20), model.get(&target)) {
                (0..6, Some(file)) => {
                    writer.add_hard_link(&path, &target).unwrap();
                    model.insert(path, Rc::clone(file));
                    continue;
                }
                (6..11, Some(file)) => file.to_vec(),
                (11, _) => Shape::Text.bytes(random.below(20 * BLOCK), random.word()),
                _ => Shape::Text.bytes(random.below(BLOCK), random.word()),
            };
            writer.add_bytes(&Entry::new(&path, EntryKind::File), &content).unwrap();
            model.insert(path, Rc::new(content));
        }
        writer.finish().unwrap();
        // A tar states the size of each large file beforehand, which a writer cannot.
        sandbox.shell("warpack to-tar a.wpk - | warpack from-tar - sized.wpk --block-size 4K").exits(0);

        for (out, script) in [
            ("file", "warpack extract a.wpk"),
            ("pipe", "cat a.wpk | warpack extract - --overwrite"),
            ("sized", "warpack extract sized.wpk"),
        ] {
            sandbox.shell(&format!("{script} -C {out} -j8 --device cpu")).passes_silently();
            assert_eq!(sandbox.names(out).len(), model.len() + 5);
            let (mut by_inode, mut by_file) = (BTreeMap::new(), BTreeMap::new());
            for (path, content) in &model {
                let (path, file) = (format!("{out}/{path}"), Rc::as_ptr(content));
                assert!(sandbox.read(&path) == **content, "seed {seed}: {path}");
                let inode = sandbox.inode(&path);
                let first_seen = (*by_inode.entry(inode).or_insert(file), *by_file.entry(file).or_insert(inode));
                assert_eq!(first_seen, (file, inode), "seed {seed}: {path}");
            }
        }
    }
}

#[test]
fn a_path_that_changes_its_type_leads_later_entries_to_what_it_is_then() {
    let sandbox = Sandbox::new();
    let (mut writer, filler) = (writer(&sandbox), Shape::Random.bytes(BLOCK, 1));
    for number in 0..50 {
        let mut add =
            |leaf: &str, kind, content: &[u8]| writer.add_bytes(&Entry::new(format!("{number}{leaf}"), kind), content);
        add("", EntryKind::Directory, b"").unwrap();
        add("", EntryKind::File, &filler).unwrap();
        add("", EntryKind::File, &filler.repeat(number % 3 + 1)).unwrap();
        add("", EntryKind::Symlink(PathBuf::from("..")), b"").unwrap();
        add("", EntryKind::Directory, b"").unwrap();
        add("/first", EntryKind::File, &filler).unwrap();
        add("/second", EntryKind::File, &filler.repeat(2)).unwrap();
        writer.add(&Entry::new(format!("{number}/below"), EntryKind::Directory), io::empty()).unwrap();
    }
    writer.finish().unwrap();
    sandbox.run("extract a.wpk -C out -j8").passes_silently();
    assert_eq!((sandbox.names("out").len(), sandbox.names(".").len()), (200, 202));
    assert!((0..50).all(|number| sandbox.read(&format!("out/{number}/second")) == filler.repeat(2)));
}

#[test]
fn an_entry_under_a_repeated_file_does_not_take_its_path() {
    let sandbox = Sandbox::new();
    sandbox.write("a.wpk", archive_of(&[Member::File("f", "old"), Member::File("f", "new"), Member::Directory("f/d")]));
    sandbox.run("extract a.wpk -C out").exits(1).says("f/d: refused");
    assert_eq!(sandbox.read("out/f"), b"new");
}
