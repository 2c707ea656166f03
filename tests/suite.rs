//! All the tests of the command and the public API, as one program. A program for each file would compile the shared
//! code and link the library again for each, which takes minutes.

mod common;
#[path = "faulty_driver/run.rs"]
mod faulty_driver;
#[cfg(feature = "remote")]
mod servers;
mod tar_forge;

// The tests build these two libraries themselves. They stand here only for the linters.
#[cfg(clippy)]
#[path = "faulty_driver/cuda.rs"]
mod fake_cuda;
#[cfg(clippy)]
#[path = "faulty_driver/mod.rs"]
mod fake_opencl;

mod agreement;
mod archive_value;
mod arrays;
mod changes;
mod cold_start;
mod commands;
mod compare;
mod completions;
mod compress;
mod cost;
mod create;
mod damage;
mod devices;
mod duplicates;
mod edit;
mod encryption;
mod engine;
mod exact;
mod exclude;
mod extract;
mod extract_costs;
mod extract_mounts;
mod gitignore;
mod golden;
mod grep;
mod habits;
mod high_levels;
mod identity;
mod increments;
mod inputs;
mod keys;
mod layers;
mod library;
mod load;
mod long;
mod manual;
mod media;
mod memory;
#[cfg(all(feature = "mount", feature = "remote"))]
mod mount;
mod names;
mod own_input;
mod parity;
mod questions;
mod refused;
mod releases;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "remote")]
mod remote_faults;
mod remove_sources;
mod repeated_names;
mod round_trip;
mod select;
mod shared_damage;
mod source_file_systems;
mod stopping;
mod storage;
mod tar;
mod tar_attributes;
mod tar_compressions;
mod tar_dialects;
mod tar_export;
mod tar_memory;
mod tar_seekable;
mod untrusted;
mod volumes;
mod writer;
mod wrong_results;
mod zip;

#[test]
fn no_file_of_tests_is_left_out() {
    let paths = std::fs::read_dir("tests").unwrap().map(|child| child.unwrap().path());
    for path in paths.filter(|path| path.is_file() && !path.ends_with("suite.rs")) {
        let declaration = format!("\nmod {};", path.file_stem().unwrap().display());
        assert!(include_str!("suite.rs").contains(&declaration), "{path:?}");
    }
}
