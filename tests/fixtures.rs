//! Archives kept in the repository still open.

mod common;

use common::{Sandbox, devices};

const ARCHIVES: [&[u8]; 5] = [
    include_bytes!("../fixtures/huffman.wpk"),
    include_bytes!("../fixtures/lz.wpk"),
    include_bytes!("../fixtures/symbols.wpk"),
    include_bytes!("../fixtures/bitpack.wpk"),
    include_bytes!("../fixtures/planes.wpk"),
];

#[test]
fn every_fixture_extracts_on_every_engine() {
    for device in devices() {
        for archive in ARCHIVES {
            let sandbox = Sandbox::new();
            sandbox.pipe(&format!("extract - --device {device}"), archive).exits(0);
            assert_eq!(sandbox.names("."), ["data", "data/flags.f32", "data/squares.txt", "empty", "link", "note.txt"]);
            assert_eq!(sandbox.read("link"), include_bytes!("../fixtures/sample/data/squares.txt"));
            assert_eq!(sandbox.read("note.txt"), include_bytes!("../fixtures/sample/note.txt"));
            assert_eq!(sandbox.read("data/flags.f32"), include_bytes!("../fixtures/sample/data/flags.f32"));
            assert_eq!(sandbox.read("empty"), b"");
        }
    }
}
