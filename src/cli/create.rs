//! Runs `create`, and prepares a better message for two of its failures.

use std::path::Path;

use warpack::{CreateOptions, Error, Result};

use super::arguments::common::SourceArguments;
use super::arguments::protection::ProtectionArguments;
use super::in_the_way::{Product, refuse_own_input};
use super::output;
use super::report::Reporter;

pub fn run(
    archive: &Path,
    sources: SourceArguments,
    protection: &ProtectionArguments,
    mut options: CreateOptions,
    reporter: &mut Reporter,
) -> Result<()> {
    let (paths, typed) = sources.apply(archive, &mut options)?;
    protection.spare_secrets(&paths, &options)?;
    reporter.product = if options.remove_sources { Product::OnlyCopy } else { Product::Archive };
    let created = reporter.job("archived", |notify| warpack::create(output(archive), &paths, &options, notify));
    let directory = options.walk.directory.unwrap_or_default();
    match &created {
        Err(Error::Io { path, .. }) => {
            reporter.listed_name =
                paths.into_iter().find(|given| directory.join(given) == *path).filter(|given| !typed.contains(given))
        }
        // A user who names an archive as a source, hoping to add to it, must not be advised to overwrite it.
        Err(Error::Exists(_)) => {
            refuse_own_input(&Vec::from_iter(paths.iter().map(|path| directory.join(path))), archive)?
        }
        _ => {}
    }
    created
}
