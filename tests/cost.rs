//! Work that grows no faster than the job. It is counted in bytes read, never timed.

use crate::common::Sandbox;
use crate::common::shapes::{Random, Shape};
use warpack::{CreateOptions, Entry, EntryKind, Output};

/// A shell's count includes that of the children that it has waited for.
#[track_caller]
fn bytes_read(sandbox: &Sandbox, job: &str) -> usize {
    let run =
        sandbox.shell(&format!("warpack {job} --device cpu > output && grep rchar /proc/$$/io")).passes_silently();
    run.text().split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn copies_in_another_order_do_not_decode_a_block_each() {
    let (sandbox, mut random) = (Sandbox::new(), Random::new(1));
    let mut order = Vec::from_iter(0..3000);
    order.sort_by_cached_key(|_| random.word());
    for (number, other) in order.into_iter().enumerate() {
        let content = Shape::Random.bytes(2000, number as u64);
        [format!("p/a/{number}"), format!("p/b/{other}")].iter().for_each(|name| sandbox.write(name, &content));
    }
    sandbox.run("create a.wpk p --block-size 128K").passes_silently();
    for job in ["compare a.wpk", "verify a.wpk p/b", "extract a.wpk p/b -C part", "to-tar a.wpk -"] {
        let read = bytes_read(&sandbox, &format!("{job} --memory 4M"));
        assert!((3000 * 2000..8 * 3000 * 2000).contains(&read), "{job}: {read}");
    }
    sandbox.shell("mkdir out; tar xf output -C out; diff -r p out/p && diff -r p/b part/p/b").passes_silently();
    let without_room = "warpack to-tar a.wpk - --memory 4M --temp-dir nowhere | cmp - output";
    sandbox.shell(without_room).passes_silently();
}

#[test]
fn a_file_with_many_names_is_read_once_or_twice() {
    let (sandbox, size) = (Sandbox::new(), 2 << 20);
    sandbox.write("p/0", Shape::Random.bytes(size, 1));
    sandbox.shell("for n in $(seq 50); do ln p/0 p/$n; ln -s 0 p/soft$n; done").exits(0);
    for options in ["", "--reproducible", "--dereference"] {
        let create = format!("create a.wpk p --overwrite --no-mmap --block-size 16K {options}");
        for job in [&create, "compare a.wpk", "verify a.wpk p --exclude /p/0"] {
            assert!((size..6 * size).contains(&bytes_read(&sandbox, job)), "{job} {options}");
        }
    }
}

#[test]
fn holes_are_not_read_and_give_the_bytes_that_zeros_would() {
    let (sandbox, mut random) = (Sandbox::new(), Random::new(2));
    let islands = Vec::from_iter((0..40).map(|_| (random.below(40 << 20) as u64, &b"island"[..])));
    sandbox.write_sparse("sparse/f", 41 << 20, &islands);
    sandbox.write("dense/f", sandbox.read("sparse/f"));
    for block_size in ["2M", "1000000"] {
        let create = |directory| format!("create - -C {directory} f --reproducible --block-size {block_size}");
        // What is read through a mapping would not be counted.
        assert!(bytes_read(&sandbox, &(create("dense") + " --no-mmap")) >= 41 << 20);
        let of_zeros = sandbox.read("output");
        assert!(bytes_read(&sandbox, &(create("sparse") + " --no-mmap")) < 1 << 20);
        assert!(sandbox.read("output") == of_zeros && sandbox.run(&create("sparse")).exits(0).stdout == of_zeros);
    }
}

#[test]
fn long_names_past_the_memory_limit_are_refused() {
    let sandbox = Sandbox::new();
    let built =
        warpack::build(Output::path(&sandbox.path("a.wpk")), &CreateOptions::default(), &mut |_| {}, |builder| {
            let entry = |number| Entry::new(format!("{}{number}", "n".repeat(60_000)), EntryKind::File);
            (0..400).try_for_each(|number| builder.add(&entry(number), std::io::empty()))
        });
    assert!(built.unwrap().archive_size < 100_000);
    for job in ["list a.wpk", "verify a.wpk", "info a.wpk", "to-tar a.wpk -", "compare a.wpk"] {
        sandbox.run(&format!("{job} --memory 32M")).exits(2).says("long paths and attributes take more than 16384K");
    }
    assert_eq!(sandbox.run("list a.wpk --memory 128M").passes_silently().lines().len(), 400);
}
