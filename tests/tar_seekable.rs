//! `from-tar` of a tar that can be read at any offset, whose members many threads read.

use std::io;
use std::ops::Range;

use crate::common::Sandbox;
use crate::common::shapes::Shape;
use warpack::{CreateOptions, Error, Input, Output, Storage};

/// The tar has members on both sides of each size at which they are read in another way.
fn with_tar() -> Sandbox {
    let sandbox = Sandbox::new();
    for (number, size) in [0, 300, 65_535, 65_536, 131_072, 131_073, 3 * 131_072, 700_000].into_iter().enumerate() {
        ["first", "second"]
            .iter()
            .for_each(|name| sandbox.write(format!("t/{name}{number}"), Shape::Text.bytes(size, 1)));
    }
    sandbox.write("t/padded", [vec![0; 300_000], Shape::Text.bytes(200_000, 2), vec![0; 300_000]].concat());
    sandbox.write_sparse("t/sparse", 5 << 20, &[(1 << 20, b"x")]);
    sandbox.shell("ln t/first7 t/link; tar cSf a.tar --sort=name t").exits(0);
    sandbox
}

#[test]
fn a_file_and_a_pipe_give_the_same_archive() {
    let sandbox = with_tar();
    for options in ["--block-size 128K", "--block-size 4K", "--block-size 128K --memory 3M", "--reproducible"] {
        sandbox.shell(&format!("cat a.tar | warpack from-tar - a.wpk --overwrite {options}")).passes_silently();
        sandbox.shell(&format!("warpack from-tar a.tar - {options} -j4 | cmp - a.wpk")).passes_silently();
    }
    sandbox.shell("warpack from-tar a.tar b.wpk --block-size 128K; warpack compare b.wpk").passes_silently();
}

#[test]
fn a_tar_that_is_cut_short_fails_alike_from_a_file_and_a_pipe() {
    let sandbox = with_tar();
    for size in [100_001, 300_001, 1_200_001] {
        sandbox.write("cut.tar", &sandbox.read("a.tar")[..size]);
        let [file, pipe] = ["< cut.tar", "< <(cat cut.tar)"].map(|input| {
            sandbox.shell(&format!("warpack from-tar - a.wpk --block-size 128K {input}")).exits(4).says("cut short")
        });
        assert_eq!(file.stderr, pipe.stderr);
        assert!(!sandbox.path("a.wpk").exists());
    }
}

/// Storage in which one range cannot be read.
struct Unreadable(Vec<u8>, Range<u64>);

impl Storage for Unreadable {
    fn size(&self) -> Option<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        if offset < self.1.end && offset + out.len() as u64 > self.1.start {
            return Err(io::Error::other("a bad sector"));
        }
        self.0.read_at(offset, out)
    }
}

#[test]
fn a_member_that_cannot_be_read_leaves_no_archive() {
    let (sandbox, mut options) = (Sandbox::new(), CreateOptions::default());
    options.compression.block_size = Some(warpack::BlockSize::new(1 << 20).unwrap());
    sandbox.write("small", Shape::Text.bytes(900_000, 1));
    sandbox.write("large", Shape::Text.bytes(3_000_000, 2));
    let (tar, path) = (sandbox.shell("tar cf - small large").exits(0).stdout, sandbox.path("a.wpk"));
    for offset in [700_000, 1_500_000, 3_800_000] {
        let input = Input::storage(Unreadable(tar.clone(), offset..offset + 1));
        let converted = warpack::from_tar(input, Output::path(&path), &options, &mut |_| {});
        assert!(
            matches!(&converted, Err(Error::Io { source, .. }) if source.to_string() == "a bad sector"),
            "{converted:?}"
        );
        assert!(!path.exists());
    }
}
