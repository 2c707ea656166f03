//! Turns arguments into library calls, and their results into text and an exit status.

mod analyze;
mod arguments;
mod bench;
mod devices;
mod info;
mod json;
mod listing;
mod lists;
mod manual;
mod options;
mod progress;
mod report;
mod signals;
mod verify;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;
use report::{Reporter, check_printed};
use warpack::{
    CreateOptions, DeviceChoice, EngineOptions, Error, Input, Output, ReadOptions, Result, Summary, ToTarOptions,
};

pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let mut reporter = Reporter::new(arguments.quiet, arguments.verbose);
    let result = engine_options(&arguments).and_then(|engine| dispatch(arguments.command, engine, &mut reporter));
    reporter.finish(result)
}

fn engine_options(arguments: &Arguments) -> Result<EngineOptions> {
    let from_variable = || {
        let parsed = variable("WARPACK_DEVICE").map_or(Ok(DeviceChoice::Auto), |text| text.parse());
        parsed.map_err(|error| Error::Usage(format!("WARPACK_DEVICE: {error}")))
    };
    let mut engine = EngineOptions::default();
    (engine.device, engine.threads) = (arguments.device.map_or_else(from_variable, Ok)?, arguments.threads);
    (engine.memory, engine.device_memory) = (arguments.memory, arguments.device_memory);
    Ok(engine)
}

fn dispatch(command: Command, engine: EngineOptions, reporter: &mut Reporter) -> Result<()> {
    let (mut creating, mut reading) = (CreateOptions::default(), ReadOptions::default());
    (creating.engine, creating.control) = (engine, reporter.control.clone());
    (reading.engine, reading.control) = (engine, reporter.control.clone());
    match command {
        Command::Create { archive, sources, write } => {
            let paths = sources.apply(&mut creating)?;
            write.apply(&mut creating)?;
            reporter.job("archived", |notify| warpack::create(output(&archive), &paths, &creating, notify))
        }
        Command::FromTar { tar, archive, write } => {
            write.apply(&mut creating)?;
            reporter.job("archived", |notify| warpack::from_tar(input(&tar), output(&archive), &creating, notify))
        }
        Command::Extract { archive, select, directory, restore, spool } => {
            select.apply(&archive, &mut reading)?;
            reading.temp_dir = spool.temp_dir;
            let options = restore.into_options(reading);
            reporter.job("unpacked", |notify| warpack::extract(input(&archive), &directory, &options, notify))
        }
        Command::ToTar { archive, tar, select, target, spool } => {
            select.apply(&archive, &mut reading)?;
            reading.temp_dir = spool.temp_dir;
            let mut options = ToTarOptions::default();
            (options.read, options.overwrite, options.sync) = (reading, target.overwrite, target.sync);
            reporter.job("converted", |notify| warpack::to_tar(input(&archive), output(&tar), &options, notify))
        }
        Command::Verify { archive, select, json, spool } => {
            select.apply(&archive, &mut reading)?;
            reading.temp_dir = spool.temp_dir;
            reporter.job("verified", |notify| verify(input(&archive), &reading, json, notify))
        }
        Command::Compare { archive, select, directory, spool } => {
            select.apply(&archive, &mut reading)?;
            reading.temp_dir = spool.temp_dir;
            compare(input(&archive), &directory, &reading, reporter)
        }
        Command::List { archive, select, long, json } => {
            select.apply(&archive, &mut reading)?;
            listing::print(input(&archive), &reading, long, json, &mut |notice| reporter.notice(&notice))
        }
        Command::Cat { archive, path, offset, length, spool } => {
            reading.temp_dir = spool.temp_dir;
            cat(input(&archive), &path, offset..offset.saturating_add(length.unwrap_or(u64::MAX)), &reading, reporter)
        }
        Command::Info { archive, blocks, json } => info::print(input(&archive), blocks, json),
        Command::Analyze { paths, json } => {
            analyze::print(&warpack::analyze(&paths, &mut |notice| reporter.notice(&notice))?, json)
        }
        Command::Devices => devices::print(engine),
        Command::Bench { files, compression, json } => bench::print(&files, compression.into(), engine, json),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Manpage => manual::print_manpage(),
    }
}

fn verify(input: Input, options: &ReadOptions, json: bool, notify: &mut dyn FnMut(warpack::Notice)) -> Result<Summary> {
    let mut findings = json.then(verify::Findings::default);
    let verified = warpack::verify(input, options, &mut |notice| {
        findings.iter_mut().for_each(|findings| findings.add(&notice));
        notify(notice);
    });
    progress::end();
    let printed = findings.map_or(Ok(()), |findings| findings.print(&verified));
    verified.and_then(|summary| printed.map(|()| summary))
}

fn compare(input: Input, directory: &Path, options: &ReadOptions, reporter: &mut Reporter) -> Result<()> {
    let (mut differs, mut printed) = (false, Ok(()));
    let mut print = |difference| {
        differs = true;
        if printed.is_ok() {
            printed = progress::around(|| writeln!(io::stdout(), "{difference}"));
        }
    };
    let compared = reporter.job("compared", |notify| warpack::compare(input, directory, options, notify, &mut print));
    if differs {
        reporter.note_inexact();
    }
    compared.and(check_printed(printed))
}

fn cat(
    input: Input,
    path: &Path,
    range: std::ops::Range<u64>,
    options: &ReadOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    // `Stdout` would search the data for line ends.
    let mut out = match io::stdout().as_fd().try_clone_to_owned() {
        Ok(handle) => File::from(handle),
        Err(error) => return check_printed(Err(error)),
    };
    match warpack::cat(input, path, range, &mut out, options, &mut |notice| reporter.notice(&notice)) {
        Err(Error::Io { action: "write", source, .. }) => check_printed(Err(source)),
        other => other,
    }
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn input(path: &Path) -> Input<'_> {
    if is_dash(path) { Input::StandardInput } else { Input::Path(path) }
}

fn output(path: &Path) -> Output<'_> {
    if is_dash(path) { Output::StandardOutput } else { Output::Path(path) }
}
