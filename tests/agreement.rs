//! On seeded random trees, every way of reading an archive agrees with the tree.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::common::shapes::{Random, Shape};
use crate::common::{Sandbox, has_opencl};
use warpack::{Archive, BlockSize, CreateOptions, ExtractOptions, Input, Notice, Output, ReadOptions, ToTarOptions};

/// Small, large, empty and sparse files, with copies and links of each. Returns their paths.
fn make_tree(sandbox: &Sandbox, random: &mut Random) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for number in 0..5 + random.below(25) {
        let name = format!("{}/{}-{number}", random.below(3), random.below(9));
        let (path, earlier) =
            (format!("tree/{name}"), names.get(random.below(names.len().max(1))).map(|name| format!("tree/{name}")));
        let run = |random: &mut Random| match random.below(4) {
            0 => vec![0; random.below(3) * 4096 + random.below(2) * 999],
            _ => Shape::Text.bytes([0, 9, 300, 1500, 4096][random.below(5)], random.word()),
        };
        match (random.below(5), earlier) {
            (0, Some(earlier)) => sandbox.write(&path, sandbox.read(&earlier)),
            (1, Some(earlier)) => {
                std::fs::create_dir_all(sandbox.path(&path).parent().unwrap()).unwrap();
                std::fs::hard_link(sandbox.path(earlier), sandbox.path(&path)).unwrap();
            }
            _ => sandbox
                .write(&path, Vec::from_iter((0..1 + random.below(2) * random.below(5)).flat_map(|_| run(random)))),
        }
        names.push(name);
    }
    names.sort();
    names
}

fn fail(notice: Notice) {
    panic!("{notice}");
}

#[track_caller]
fn assert_reads_agree<'a>(sandbox: &Sandbox, input: impl Fn() -> Input<'a>, selected: &[&String], read: &ReadOptions) {
    let original = |name: &str| sandbox.read(&format!("tree/{name}"));
    let (out, mut tar) = (Sandbox::new(), Vec::new());
    let (mut extracting, mut converting) = (ExtractOptions::default(), ToTarOptions::default());
    (extracting.read, converting.read) = (read.clone(), read.clone());
    warpack::extract(input(), &out.path("direct"), &extracting, &mut fail).unwrap();
    warpack::to_tar(input(), Output::writer(&mut tar), &converting, &mut fail).unwrap();
    out.write("a.tar", tar);
    out.shell("mkdir by-tar && tar xf a.tar -C by-tar").exits(0);
    for directory in ["direct", "by-tar"] {
        assert_eq!(out.names(directory).iter().filter(|name| name.contains('/')).collect::<Vec<_>>(), selected);
        // The first selected name of each name's file.
        let links = |sandbox: &Sandbox, root: &str| {
            let inodes = Vec::from_iter(selected.iter().map(|name| sandbox.inode(&format!("{root}/{name}"))));
            Vec::from_iter(inodes.iter().map(|inode| inodes.iter().position(|other| other == inode)))
        };
        assert_eq!(links(&out, directory), links(sandbox, "tree"));
        selected
            .iter()
            .for_each(|name| assert!(out.read(&format!("{directory}/{name}")) == original(name), "{directory}/{name}"));
    }

    let mut streamed = Vec::new();
    let visit = |entries: &mut warpack::Entries| {
        while let Some(entry) = entries.next_entry()? {
            let mut content = Vec::new();
            entries.read_to_end(&mut content).unwrap();
            streamed.extend((entry.kind == warpack::EntryKind::File).then(|| (entry.path().to_owned(), content)));
        }
        Ok(())
    };
    warpack::read(input(), read, &mut fail, visit).unwrap();
    assert!(streamed.into_iter().eq(selected.iter().map(|name| (PathBuf::from(name), original(name)))));
    for name in selected.iter().take(6) {
        let mut content = Vec::new();
        warpack::cat(input(), Path::new(name), 0..u64::MAX, &mut content, read, &mut fail).unwrap();
        assert!(content == original(name), "cat {name}");
    }
    let verified = warpack::verify(input(), read, &mut fail).unwrap();
    let compared = warpack::compare(input(), &sandbox.path("tree"), read, &mut fail, &mut |found| panic!("{found}"));
    let size: u64 = selected.iter().map(|name| original(name).len() as u64).sum();
    assert_eq!([verified.data_size, compared.unwrap().data_size], [size; 2]);
}

#[test]
fn every_reader_gives_the_tree_from_a_file_and_from_a_stream() {
    for seed in 0..40 {
        let (sandbox, random) = (Sandbox::new(), &mut Random::new(seed));
        let (names, path, mut options) = (make_tree(&sandbox, random), sandbox.path("a.wpk"), CreateOptions::default());
        (options.compression.block_size, options.walk.directory) =
            (BlockSize::new(4096 + seed % 3 * 700).ok(), Some(sandbox.path("tree")));
        if seed % 2 == 0 {
            warpack::create(Output::path(&path), &["."], &options, &mut fail).unwrap();
        } else {
            let tar = sandbox.shell("tar cC tree . --format pax --sort name").exits(0).stdout;
            warpack::from_tar(Input::reader(&tar[..]), Output::path(&path), &options, &mut fail).unwrap();
        }
        let (bytes, archive) = (sandbox.read("a.wpk"), Archive::open(&path).unwrap());
        for name in &names {
            let mut content = Vec::new();
            archive.member(name).unwrap().unwrap().read_to_end(&mut content).unwrap();
            assert!(content == sandbox.read(&format!("tree/{name}")), "seed {seed}: {name}");
        }
        for takes_all in [true, false] {
            let selected = Vec::from_iter(
                names
                    .iter()
                    .enumerate()
                    .filter(|&(number, _)| takes_all || number == 4 || random.below(2) == 0)
                    .map(|(_, name)| name),
            );
            let mut read = ReadOptions::default();
            read.selectors.extend(selected.iter().filter(|_| !takes_all).map(PathBuf::from));
            println!("seed {seed}, selectors {:?}", read.selectors);
            assert_reads_agree(&sandbox, || Input::path(&path), &selected, &read);
            assert_reads_agree(&sandbox, || Input::reader(&bytes[..]), &selected, &read);
        }
    }
}

#[test]
fn a_device_writes_the_cpus_archive_and_gives_the_tree() {
    if !has_opencl() {
        return;
    }
    for (seed, options) in (0..).zip(["--level 3", "--level 9", "--codec symbols"]) {
        let sandbox = Sandbox::new();
        make_tree(&sandbox, &mut Random::new(seed));
        let create = format!("warpack create - tree --block-size 4K {options}");
        let script = format!(
            "{create} --device opencl > a.wpk && {create} --device cpu | cmp - a.wpk && \
             warpack extract a.wpk -C out --device opencl"
        );
        sandbox.shell(&script).passes_silently();
        sandbox.assert_same("tree", "out/tree");
    }
}
