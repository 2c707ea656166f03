//! Writes an archive of a directory and a generated note, and shows its progress.
//!
//!     cargo run --example pack_report -- out.wpk src

use std::time::Duration;
use std::{env, thread};

use warpack::{CreateOptions, Entry, EntryKind, Output};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [archive, directory] = &arguments[..] else { return Err("usage: pack_report ARCHIVE DIRECTORY".into()) };

    let options = CreateOptions::default();
    let control = options.control.clone();
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_secs(1));
            eprintln!("{} bytes so far", control.progress().bytes);
        }
    });

    let summary = warpack::build(Output::path(archive), &options, &mut |notice| eprintln!("{notice}"), |builder| {
        builder.add_paths(&[directory])?;
        builder.add(&Entry::new("NOTE.txt", EntryKind::File), format!("An archive of {directory}.\n").as_bytes())
    })?;
    println!("{} entries in {} bytes", summary.entries, summary.archive_size);
    Ok(())
}
