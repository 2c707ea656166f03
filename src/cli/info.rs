//! Runs `info`, and prints the result as text or as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};
use warpack::{ArchiveInfo, Base, BlockInfo, Input, Parity, ReadOptions, Result, escaped};

use super::json::put_name;
use super::output::{print_line, print_with, ratio};
use super::report::Reporter;

#[derive(Default)]
struct Totals {
    blocks: u64,
    original_size: u64,
    compressed_size: u64,
    copied_size: u64,
    difference_size: u64,
}

/// The totals for each sequence of stages that blocks went through.
type Codecs = BTreeMap<Vec<&'static str>, Totals>;

pub fn print(input: Input, options: &ReadOptions, with_blocks: bool, json: bool, reporter: &Reporter) -> Result<()> {
    let (mut codecs, mut blocks) = (Codecs::new(), Vec::new());
    let archive = warpack::info(input, options, &mut |block| {
        let totals = codecs.entry(stage_names(block)).or_default();
        totals.blocks += 1;
        totals.original_size += block.original_size;
        totals.compressed_size += block.compressed_size;
        totals.copied_size += block.copied_size;
        totals.difference_size += block.difference_size;
        blocks.extend(with_blocks.then(|| block.clone()));
    })?;
    if archive.padding > 0 {
        reporter.remark(format_args!("{} zeros after the end of the archive are passed over", archive.padding));
    }
    let blocks = with_blocks.then_some(&blocks[..]);
    if json {
        print_line(to_json(&archive, &codecs, blocks))
    } else {
        print_with(|out| write_text(out, &archive, &codecs, blocks))
    }
}

fn stage_names(block: &BlockInfo) -> Vec<&'static str> {
    block.stages.iter().map(|stage| stage.name()).collect()
}

/// How many bytes are copies of other data, and how many are differences from it.
fn shared_sizes(codecs: &Codecs) -> [u64; 2] {
    [codecs.values().map(|totals| totals.copied_size).sum(), codecs.values().map(|totals| totals.difference_size).sum()]
}

fn to_json(archive: &ArchiveInfo, codecs: &Codecs, blocks: Option<&[BlockInfo]>) -> Value {
    let codec = |(stages, totals): (&Vec<&str>, &Totals)| {
        json!({
            "stages": stages,
            "blocks": totals.blocks,
            "size": totals.original_size,
            "compressed_size": totals.compressed_size,
        })
    };
    let block = |block: &BlockInfo| {
        json!({
            "offset": block.offset,
            "size": block.original_size,
            "compressed_size": block.compressed_size,
            "copied_size": block.copied_size,
            "difference_size": block.difference_size,
            "stages": stage_names(block),
            "element_width": block.element_width,
            "splits": block.splits,
            "crc32": format!("{:08x}", block.checksum),
        })
    };
    let base = |base: &Base| {
        let mut object = json!({ "identity": base.identity.to_string() });
        put_name(&mut object, "name", &base.name);
        object
    };
    let [copied_size, difference_size] = shared_sizes(codecs);
    let mut object = json!({
        "format_version": archive.format_version,
        "identity": archive.identity.map(|identity| identity.to_string()),
        "padding": archive.padding,
        "parity": archive.parity.map(Parity::percent),
        "encrypted": archive.is_encrypted,
        "volumes": archive.volumes,
        "block_size": archive.block_size,
        "entries": archive.entries,
        "size": archive.data_size,
        "archive_size": archive.archive_size,
        "ratio": ratio(archive.data_size, archive.archive_size),
        "copied_size": copied_size,
        "difference_size": difference_size,
        "bases": Vec::from_iter(archive.bases.iter().map(base)),
        "codecs": Vec::from_iter(codecs.iter().map(codec)),
    });
    if let Some(blocks) = blocks {
        object["blocks"] = blocks.iter().map(block).collect();
    }
    object
}

fn write_text(
    out: &mut impl Write,
    archive: &ArchiveInfo,
    codecs: &Codecs,
    blocks: Option<&[BlockInfo]>,
) -> io::Result<()> {
    writeln!(out, "format version  {}", archive.format_version)?;
    writeln!(out, "identity        {}", archive.identity.map_or("none".into(), |identity| identity.to_string()))?;
    writeln!(out, "block size      {}", archive.block_size)?;
    writeln!(out, "entries         {}", archive.entries)?;
    writeln!(out, "size            {}", archive.data_size)?;
    writeln!(out, "archive size    {}", archive.archive_size)?;
    writeln!(out, "ratio           {:.3}", ratio(archive.data_size, archive.archive_size))?;
    for (label, size) in
        ["copied", "as differences"].into_iter().zip(shared_sizes(codecs)).filter(|&(_, size)| size > 0)
    {
        writeln!(out, "{label:<15} {size}")?;
    }
    archive.parity.map_or(Ok(()), |parity| writeln!(out, "parity          {}%", parity.percent()))?;
    if archive.is_encrypted {
        writeln!(out, "encrypted       yes")?;
    }
    if archive.volumes > 0 {
        writeln!(out, "volumes         {}", archive.volumes)?;
    }
    for base in &archive.bases {
        writeln!(out, "base            {}  {}", base.identity, escaped(&base.name))?;
    }
    writeln!(out, "\n{:>8} {:>14} {:>14} {:>9}  stages", "blocks", "size", "compressed", "ratio")?;
    for (stages, &Totals { blocks, original_size, compressed_size, .. }) in codecs {
        writeln!(
            out,
            "{blocks:>8} {original_size:>14} {compressed_size:>14} {:>9.3}  {}",
            ratio(original_size, compressed_size),
            stages.join("+")
        )?;
    }
    let Some(blocks) = blocks else { return Ok(()) };
    writeln!(out, "\n{:>14} {:>10} {:>10} {:>6} {:>8}  stages", "offset", "size", "compressed", "splits", "crc32")?;
    for block @ BlockInfo { offset, original_size, compressed_size, splits, checksum, .. } in blocks {
        let width = block.element_width.map_or(String::new(), |width| format!(" ({width}-byte elements)"));
        writeln!(
            out,
            "{offset:>14} {original_size:>10} {compressed_size:>10} {splits:>6} {checksum:08x}  {}{width}",
            stage_names(block).join("+")
        )?;
    }
    Ok(())
}
