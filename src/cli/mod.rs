//! Turns arguments into library calls, and their results into text and an exit status.

mod analyze;
mod arguments;
mod bench;
mod cat;
mod compare;
mod completions;
mod compress;
mod create;
mod devices;
mod driver;
mod grep;
mod in_the_way;
mod info;
mod json;
mod keys;
mod list;
mod list_files;
mod manual;
mod memory;
#[cfg(feature = "mount")]
mod mount;
mod output;
mod progress;
mod remedy;
mod report;
mod secrets;
mod signals;
mod summary;
mod verify;

use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use warpack::{
    CatOptions, CreateOptions, DeviceChoice, EngineOptions, Error, Input, Notice, Output, ReadOptions, Result, Summary,
    ToTarOptions,
};

use arguments::grep::GrepCommand;
use arguments::protection::KeyRole;
use arguments::{Arguments, Command, ConversionArguments, ListArguments};
use in_the_way::{Product, refuse_own_input, refuse_shared_output};
use list::ListStyle;
use report::Reporter;

pub fn run() -> ! {
    signals::keep_ignored();
    memory::share_one_arena_under_a_tight_limit();
    driver::ask_for_few_queues();
    let arguments = arguments::parse();
    let mut reporter = Reporter::new(arguments.quiet, arguments.verbose);
    let result = engine_options(&arguments).and_then(|engine| dispatch(arguments, engine, &mut reporter));
    driver::exit_at_once(reporter.finish(result))
}

fn engine_options(arguments: &Arguments) -> Result<EngineOptions> {
    let from_variable = || {
        let parsed = variable("WARPACK_DEVICE").map_or(Ok(DeviceChoice::Auto), |text| text.parse());
        parsed.map_err(|error| Error::Usage(format!("WARPACK_DEVICE: {error}")))
    };
    let mut engine = EngineOptions::default();
    engine.device = arguments.device.map_or_else(from_variable, Ok)?;
    engine.threads = arguments.threads.and_then(NonZeroUsize::new);
    (engine.memory, engine.device_memory) = (arguments.memory, arguments.device_memory);
    Ok(engine)
}

fn dispatch(arguments: Arguments, engine: EngineOptions, reporter: &mut Reporter) -> Result<()> {
    let (mut creating, mut reading) = (CreateOptions::default(), ReadOptions::default());
    (creating.engine, creating.control) = (engine, reporter.control.clone());
    (reading.engine, reading.control) = (engine, reporter.control.clone());
    #[cfg(feature = "remote")]
    {
        reading.remote = crate::remote::client(arguments.instance_role, engine.memory);
        creating.remote = reading.remote.clone();
    }
    let command = arguments.command;
    if let Command::Cat { archive, .. }
    | Command::List(ListArguments { archive, .. })
    | Command::T(ListArguments { archive, .. })
    | Command::Extract { archive, json: true, .. }
    | Command::Info { archive, .. }
    | Command::Verify { archive, .. }
    | Command::Compare { archive, .. } = &command
    {
        refuse_own_input(&[archive], "-".as_ref())?;
    }
    match command {
        Command::Create { archive, sources, increment, write, json, protection, overrides } => {
            if json {
                refuse_shared_output(&archive)?;
            }
            (reporter.prints_json, creating.overrides) = (json, overrides.into());
            remedy::on_misleading_name(&archive).into_iter().for_each(report::caution);
            increment.apply(&mut creating);
            let role = if creating.base.is_some() { KeyRole::Both } else { KeyRole::Output };
            protection.apply(role, sources.standard_inputs(), &archive, &mut creating)?;
            write.apply(&mut creating)?;
            create::run(&archive, sources, &protection, creating, reporter)
        }
        Command::Add { archive, sources, result, write, fetch, protection } => {
            let standard_inputs = sources.standard_inputs() + usize::from(is_dash(&archive));
            let written = result.output.as_ref().unwrap_or(&archive);
            protection.apply(KeyRole::Both, standard_inputs, written, &mut creating)?;
            write.apply(&mut creating)?;
            fetch.apply_to_edit(&mut creating);
            let (paths, _) = sources.apply(written, &mut creating)?;
            protection.spare_secrets(&paths, &creating)?;
            let result = result.output.as_deref().map(output);
            reporter.job("archived", |notify| warpack::add(input(&archive), result, &paths, &creating, notify))
        }
        Command::Delete { archive, selectors, exclude, result, rewrite, protection } => {
            let standard_inputs = exclude.standard_inputs() + usize::from(is_dash(&archive));
            let written = result.output.as_ref().unwrap_or(&archive);
            protection.apply(KeyRole::Both, standard_inputs, written, &mut creating)?;
            rewrite.apply(&mut creating);
            creating.walk.exclude = exclude.patterns()?;
            let result = result.output.as_deref().map(output);
            reporter.job("kept", |notify| warpack::delete(input(&archive), result, &selectors, &creating, notify))
        }
        Command::Join { out, archives, rewrite, protection } => {
            let standard_inputs = archives.iter().filter(|archive| is_dash(archive)).count();
            protection.apply(KeyRole::Both, standard_inputs, &out, &mut creating)?;
            rewrite.apply(&mut creating);
            let inputs = archives.iter().map(|archive| input(archive)).collect();
            reporter.job("joined", |notify| warpack::join(output(&out), inputs, &creating, notify))
        }
        Command::Repair { archive, out, rewrite, protection } => {
            protection.apply(KeyRole::Input, is_dash(&archive).into(), &out, &mut creating)?;
            rewrite.apply(&mut creating);
            reporter.job("wrote", |notify| warpack::repair(input(&archive), output(&out), &creating, notify))
        }
        Command::FromTar { tar, conversion } => convert(warpack::from_tar, &tar, conversion, creating, reporter),
        Command::FromZip { zip, conversion } => convert(warpack::from_zip, &zip, conversion, creating, reporter),
        Command::Compress(arguments) => compress::run(arguments, (creating, reading), reporter),
        Command::Extract { archive, select, directory, restore, json, fetch, keys } => {
            (reporter.prints_json, reporter.destination) = (json, Some(directory.clone()));
            select.apply(&[&archive], &keys, &mut reading)?;
            fetch.apply(&mut reading);
            let options = restore.into_options(reading);
            reporter.job("unpacked", |notify| warpack::extract(input(&archive), &directory, &options, notify))
        }
        Command::ToTar { archive, tar, select, target, fetch, keys } => {
            refuse_own_input(&Vec::from_iter(select.list_files().iter().chain(keys.files())), &tar)?;
            reporter.product = Product::Tar;
            select.apply(&[&archive], &keys, &mut reading)?;
            fetch.apply(&mut reading);
            let mut options = ToTarOptions::default();
            (options.read, options.overwrite, options.sync) = (reading, target.overwrite, target.sync);
            reporter.job("converted", |notify| warpack::to_tar(input(&archive), output(&tar), &options, notify))
        }
        Command::Verify { archive, select, json, fetch, keys } => {
            select.apply(&[&archive], &keys, &mut reading)?;
            fetch.apply(&mut reading);
            verify::run(&archive, reading, json, reporter)
        }
        Command::Compare { archive, select, directory, json, fetch, keys } => {
            select.apply(&[&archive], &keys, &mut reading)?;
            fetch.apply(&mut reading);
            compare::with_disk(input(&archive), &directory, &reading, json, reporter)
        }
        Command::Diff { old, new, select, json, fetch, keys } => {
            refuse_own_input(&[&old, &new], "-".as_ref())?;
            select.apply(&[&old, &new], &keys, &mut reading)?;
            fetch.apply(&mut reading);
            compare::archives((input(&old), input(&new)), &reading, json, reporter)
        }
        Command::List(list) => print_list(list, &mut reading, reporter),
        Command::T(mut list) => {
            let archive = list.archive.clone();
            list.long |= arguments.verbose;
            print_list(list, &mut reading, reporter)?;
            verify::after_listing(&archive, &reading, reporter)
        }
        Command::Cat { archive, selectors, dereference, offset, length, fetch, keys } => {
            (reading.keys, reading.selectors) = (keys.read(is_dash(&archive).into())?, selectors);
            fetch.apply(&mut reading);
            let mut options = CatOptions::default();
            (options.read, options.dereference) = (reading, dereference);
            options.range = offset..offset.saturating_add(length.unwrap_or(u64::MAX));
            cat::print(input(&archive), &options, &mut |notice| reporter.notice(&notice))
        }
        Command::Grep(GrepCommand::Grep(arguments)) => grep::run(arguments, reading, reporter),
        #[cfg(feature = "mount")]
        Command::Mount { archive, directory, allow_other, base, keys } => {
            (reading.keys, reading.base_paths) = (keys.read(0)?, base);
            mount::run(&archive, &directory, allow_other, &reading, reporter)
        }
        Command::Info { archive, blocks, json, keys } => {
            reading.keys = keys.read(is_dash(&archive).into())?;
            info::print(input(&archive), &reading, blocks, json, reporter)
        }
        Command::Analyze { paths, json } => {
            analyze::print(&warpack::analyze(&paths, &creating, &mut |notice| reporter.notice(&notice))?, json)
        }
        Command::Devices { prepare } => {
            devices::print()?;
            if prepare { devices::prepare(engine, reporter) } else { Ok(()) }
        }
        Command::Bench { files, compression, json } => bench::print(&files, compression.into(), engine, json),
        Command::Completions { shell } => completions::print(shell),
        Command::Manpage => manual::print_manpage(),
    }
}

fn convert(
    job: impl FnOnce(Input, Output, &CreateOptions, &mut dyn FnMut(Notice)) -> Result<Summary>,
    source: &Path,
    ConversionArguments { archive, write, temp_dir, protection, overrides }: ConversionArguments,
    mut options: CreateOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    protection.apply(KeyRole::Output, is_dash(source).into(), &archive, &mut options)?;
    (options.temp_dir, options.overrides) = (temp_dir, overrides.into());
    write.apply(&mut options)?;
    reporter.job("archived", |notify| job(input(source), output(&archive), &options, notify))
}

fn print_list(arguments: ListArguments, options: &mut ReadOptions, reporter: &mut Reporter) -> Result<()> {
    let ListArguments { archive, select, long, depth, human_readable, json, keys, .. } = arguments;
    select.apply(&[&archive], &keys, options)?;
    let style = ListStyle { long, json, human_readable, depth };
    list::print(input(&archive), options, &style, &mut |notice| reporter.notice(&notice))
}

/// Reads an environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

/// The path as an archive would store it, if it has no `..`.
fn plain_path(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn input(path: &Path) -> Input<'_> {
    if is_dash(path) { Input::StandardInput } else { Input::path(path) }
}

fn output(path: &Path) -> Output<'_> {
    if is_dash(path) { Output::StandardOutput } else { Output::path(path) }
}
