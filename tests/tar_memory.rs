//! What a tar can make `from-tar` hold counts against the limit on memory.

use crate::common::{Sandbox, lacks, lacks_memory_peaks, peak_mib};
use crate::tar_forge::{file, member, padded, pax, tar_of};

fn lacks_tools() -> bool {
    lacks("zstd", "type zstd") || lacks_memory_peaks()
}

/// The tar `in` must be refused under a small limit, and must keep to the limit that the message names.
#[track_caller]
fn assert_names_a_limit_that_holds(sandbox: &Sandbox, cause: &str) -> u64 {
    let said = sandbox.run("from-tar in a.wpk --memory 20M").exits(2).says(cause).stderr;
    assert!(!said.contains("damaged") && !sandbox.path("a.wpk").exists());
    let limit: u64 = said.rsplit(' ').next().unwrap().trim_end_matches("M\n").parse().unwrap();
    let peak = peak_mib(sandbox, &format!("-j16 from-tar in a.wpk --memory {limit}M"));
    // The program's code and its fixed buffers are outside the limit.
    assert!(peak <= peak_mib(sandbox, "--version") + limit + 4, "{peak} of {limit}");
    limit
}

#[test]
fn a_zstd_window_counts_in_every_frame() {
    if lacks_tools() {
        return;
    }
    let skippable = r"printf 'P*M\30\0\0\0\0'; cat a.tar";
    let later = "head -c 512 a.tar | zstd; tail -c +513 a.tar";
    for start in ["cat a.tar", skippable, later] {
        let sandbox = Sandbox::new();
        sandbox.write("a.tar", tar_of(&[file("f", vec![b'a'; 100 << 20])]));
        sandbox.shell(&format!("({start} | zstd -1 --long=26) > in")).exits(0);
        let limit = assert_names_a_limit_that_holds(&sandbox, "zstd window of 64M");
        assert!(start == later || limit == 64 + 13, "{limit}");
    }
}

#[test]
fn a_zstd_frame_that_cannot_be_decoded_is_not_called_damaged() {
    let sandbox = Sandbox::new();
    for (frame, reason) in [(&b"\0\xb0"[..], "window"), (b"\0\xa9", "window"), (b"\x01\0\x07", "dictionary")] {
        sandbox.pipe("from-tar - a.wpk", &[b"\x28\xb5\x2f\xfd", frame, b"\x01\0\0"].concat()).exits(4).says(reason);
    }
}

#[test]
fn extended_headers_count_and_take_no_more_than_their_size() {
    if lacks_tools() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("in", tar_of(&[member("PaxHeader", b'x', "5 a=\n".repeat(2 << 20)), file("f", "1")]));
    assert_names_a_limit_that_holds(&sandbox, "extended header");
}

#[test]
fn a_sparse_map_counts() {
    if lacks_tools() {
        return;
    }
    let (sandbox, count) = (Sandbox::new(), 1 << 20);
    let map = format!("{count}\n{}", String::from_iter((0..count).map(|number| format!("{}\n1\n", 2 * number))));
    let records = ["GNU.sparse.major=1", "GNU.sparse.minor=0", &format!("GNU.sparse.realsize={}", 2 * count)];
    sandbox.write("in", tar_of(&[pax(b'x', &records), file("f", [padded(map), vec![b'x'; count]].concat())]));
    assert_names_a_limit_that_holds(&sandbox, "sparse file's map");
    assert!(sandbox.run("cat a.wpk f").exits(0).stdout == b"x\0".repeat(count));
}
