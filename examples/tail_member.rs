//! Prints the last kilobyte of one file in an archive, decoding only the blocks that hold it.
//!
//!     cargo run --example tail_member -- out.wpk NOTE.txt

use std::env;
use std::io::{self, Seek, SeekFrom};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [archive, path] = &arguments[..] else { return Err("usage: tail_member ARCHIVE PATH".into()) };

    let archive = warpack::Archive::open(archive)?;
    let mut member = archive.open_file(path)?;
    member.seek(SeekFrom::Start(member.entry().size.saturating_sub(1024)))?;
    io::copy(&mut member, &mut io::stdout())?;
    Ok(())
}
