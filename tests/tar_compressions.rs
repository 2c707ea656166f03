//! Tars in xz, bzip2 and lz4, to and from the real programs.

use crate::common::shapes::Shape;
use crate::common::{Sandbox, lacks};

fn with_tar() -> Option<Sandbox> {
    let sandbox = (!lacks("xz, bzip2 and lz4", "type xz bzip2 lz4")).then(Sandbox::new)?;
    sandbox.write("t/text", Shape::Text.bytes(400_000, 1));
    sandbox.write("t/random", Shape::Random.bytes(100_000, 1));
    sandbox.shell("tar cf a.tar t; warpack from-tar a.tar expected.wpk").passes_silently();
    Some(sandbox)
}

#[test]
fn every_form_of_each_compression_gives_the_same_archive() {
    let Some(sandbox) = with_tar() else { return };
    for program in [
        "xz",
        "xz -T2 --block-size 64K",
        "xz --x86 --lzma2 -C sha256",
        "bzip2 -1",
        "lz4",
        "lz4 -q -BD -B4 -BX",
        "lz4 -l",
    ] {
        sandbox.shell(&format!("{program} < a.tar | warpack from-tar - - | cmp - expected.wpk")).passes_silently();
    }
    let in_parts = "split -n 4 a.tar; xz < xaa; bzip2 < xab; bzip2 < xac; lz4 < xad; head -c 1000 /dev/zero";
    sandbox.shell(&format!("({in_parts}) | warpack from-tar - - | cmp - expected.wpk")).passes_silently();
}

#[test]
fn damage_or_a_cut_anywhere_gives_no_archive() {
    let Some(sandbox) = with_tar() else { return };
    for program in ["xz", "bzip2", "lz4"] {
        let sound = sandbox.shell(&format!("{program} < a.tar")).exits(0).stdout;
        for place in [9, sound.len() / 2, sound.len() - 3] {
            let mut damaged = sound.clone();
            damaged[place] ^= 4;
            sandbox.pipe("from-tar - a.wpk", &damaged).exits(4);
            sandbox.pipe("from-tar - a.wpk", &sound[..place]).exits(4);
        }
    }
    assert!(!sandbox.path("a.wpk").exists());
}

#[test]
fn an_xz_window_counts_against_the_memory_limit() {
    let Some(sandbox) = with_tar() else { return };
    sandbox.shell("xz -9 a.tar; warpack from-tar a.tar.xz a.wpk --memory 48M").exits(2).says("xz window of 65M");
    sandbox.run("from-tar a.tar.xz a.wpk --memory 128M").passes_silently();
}

#[test]
fn to_tar_compresses_as_the_ending_says() {
    let Some(sandbox) = with_tar() else { return };
    for (name, program) in [("b.tar.xz", "xz"), ("b.txz", "xz"), ("b.tar.bz2", "bzip2"), ("b.tar.lz4", "lz4")] {
        let script = format!(
            "warpack to-tar expected.wpk {name}; {program} -d < {name} | cmp - <(warpack to-tar expected.wpk -)"
        );
        sandbox.shell(&script).passes_silently();
    }
}
