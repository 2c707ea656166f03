//! Turns arguments into library calls, and their results into text and an exit status.

mod analyze;
mod arguments;
mod bench;
mod devices;
mod info;
mod listing;
mod report;

use std::path::Path;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;
use report::Reporter;
use warpack::{CreateOptions, EngineOptions, Existing, ExtractOptions, Input, Output, Result};

pub fn run() -> ExitCode {
    let arguments = Arguments::parse();
    let mut engine = EngineOptions::default();
    (engine.device, engine.threads) = (arguments.device, arguments.threads);
    let mut reporter = Reporter::new(arguments.quiet, arguments.verbose);
    let result = dispatch(arguments.command, engine, &mut reporter);
    reporter.finish(result)
}

fn dispatch(command: Command, engine: EngineOptions, reporter: &mut Reporter) -> Result<()> {
    let notify = &mut |notice| reporter.notice(&notice);
    let (verb, summary) = match command {
        Command::Create { archive, paths, directory, compression, overwrite } => {
            let mut options = CreateOptions::default();
            (options.engine, options.directory, options.overwrite) = (engine, directory, overwrite);
            options.compression = compression.into();
            let output = if is_dash(&archive) { Output::StandardOutput } else { Output::Path(&archive) };
            ("archived", warpack::create(output, &paths, &options, notify)?)
        }
        Command::Extract { archive, directory, overwrite, skip_existing } => {
            let mut options = ExtractOptions::default();
            options.engine = engine;
            options.existing = match (overwrite, skip_existing) {
                (true, _) => Existing::Overwrite,
                (_, true) => Existing::Skip,
                _ => Existing::Report,
            };
            ("read", warpack::extract(input(&archive), &directory, &options, notify)?)
        }
        Command::Verify { archive } => ("verified", warpack::verify(input(&archive), engine, notify)?),
        Command::List { archive, long } => return listing::print(input(&archive), long),
        Command::Info { archive, blocks, json } => return info::print(input(&archive), blocks, json),
        Command::Analyze { paths, json } => return analyze::print(&warpack::analyze(&paths, notify)?, json),
        Command::Devices => return devices::print(engine),
        Command::Bench { files, compression, json } => return bench::print(&files, compression.into(), engine, json),
    };
    reporter.summary(verb, &summary);
    Ok(())
}

fn is_dash(archive: &Path) -> bool {
    archive.as_os_str() == "-"
}

fn input(archive: &Path) -> Input<'_> {
    if is_dash(archive) { Input::StandardInput } else { Input::Path(archive) }
}
