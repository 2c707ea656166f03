//! Writes an archive of a directory and a generated note, and shows its progress.
//!
//!     cargo run --example pack_report -- out.wpk src

use std::time::Duration;
use std::{env, thread};

use warpack::{CreateOptions, Entry, EntryKind, Finished, Writer};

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

    let mut writer = Writer::create(archive, &options)?;
    writer.add_paths(&[directory])?;
    writer.add_bytes(&Entry::new("NOTE.txt", EntryKind::File), format!("An archive of {directory}.\n"))?;
    let Finished { summary, notices, .. } = writer.finish()?;
    notices.iter().for_each(|notice| eprintln!("{notice}"));
    println!("{} entries in {} bytes", summary.entries, summary.archive_size);
    Ok(())
}
