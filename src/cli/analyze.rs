//! Prints the result of `analyze`, as text with a chart or as JSON.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Map, Value, json};
use warpack::{Analysis, Result};

use super::output::{decimal_size, print_line, print_with, ratio};

const FREQUENT_SYMBOLS: usize = 10;
/// The chart has 64 columns, each for four byte values.
const VALUES_PER_COLUMN: usize = 4;
const CHART_ROWS: u64 = 8;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn print(analysis: &Analysis, json: bool) -> Result<()> {
    if json { print_line(to_json(analysis)) } else { print_with(|out| write_text(out, analysis)) }
}

fn most_frequent(analysis: &Analysis) -> Vec<(u8, u64)> {
    let mut symbols: Vec<(u8, u64)> = (0..=255).zip(analysis.histogram).filter(|&(_, count)| count != 0).collect();
    symbols.sort_by_key(|&(_, count)| Reverse(count));
    symbols.truncate(FREQUENT_SYMBOLS);
    symbols
}

fn ratios(analysis: &Analysis) -> impl Iterator<Item = (&'static str, f64)> {
    analysis.compressed_sizes.iter().map(|&(codec, size)| (codec.name(), ratio(analysis.sample_size(), size)))
}

fn to_json(analysis: &Analysis) -> Value {
    let frequent = most_frequent(analysis).into_iter().map(|(byte, count)| json!({ "byte": byte, "count": count }));
    json!({
        "files": analysis.files,
        "size": analysis.data_size,
        "sample_size": analysis.sample_size(),
        "entropy": analysis.entropy(),
        "histogram": analysis.histogram[..],
        "most_frequent": Vec::from_iter(frequent),
        "ratios": Map::from_iter(ratios(analysis).map(|(name, ratio)| (name.into(), ratio.into()))),
    })
}

fn write_text(out: &mut impl Write, analysis: &Analysis) -> io::Result<()> {
    let sample_size = analysis.sample_size();
    let (sampled, all) = (decimal_size(sample_size as f64), decimal_size(analysis.data_size as f64));
    writeln!(
        out,
        "sampled {sampled} of {all} in {} {}",
        analysis.files,
        if analysis.files == 1 { "file" } else { "files" }
    )?;
    if sample_size == 0 {
        return Ok(());
    }
    writeln!(out, "entropy {:.3} bits a byte\n", analysis.entropy())?;
    write_chart(out, &analysis.histogram)?;
    writeln!(out, "\nmost frequent bytes")?;
    for (byte, count) in most_frequent(analysis) {
        writeln!(
            out,
            "  {byte:02x}  {:<7}{:>6.2}%",
            format!("'{}'", byte.escape_ascii()),
            100.0 * ratio(count, sample_size)
        )?;
    }
    writeln!(out, "\nratio by codec")?;
    ratios(analysis).try_for_each(|(name, ratio)| writeln!(out, "  {name:<9}{ratio:>9.3}"))
}

fn write_chart(out: &mut impl Write, histogram: &[u64; 256]) -> io::Result<()> {
    let columns: Vec<u64> = histogram.chunks(VALUES_PER_COLUMN).map(|counts| counts.iter().sum()).collect();
    let tallest = columns.iter().copied().max().unwrap_or(0).max(1);
    for row in (0..CHART_ROWS).rev() {
        let cell =
            |&count: &u64| EIGHTHS[(count * 8 * CHART_ROWS).div_ceil(tallest).saturating_sub(8 * row).min(8) as usize];
        writeln!(out, "  {}", columns.iter().map(cell).collect::<String>().trim_end())?;
    }
    let labels: Vec<String> = (0..256).step_by(8 * VALUES_PER_COLUMN).map(|byte| format!("{byte:02x}")).collect();
    writeln!(out, "  {}", labels.join("      "))
}
