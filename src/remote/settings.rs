//! Reads the environment variables that say how servers are reached.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

const DEFAULT_RETRIES: u32 = 8;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// This holds secrets, and so has no `Debug`.
#[derive(PartialEq, Eq, Hash)]
pub struct ClientSettings {
    /// How often a request is repeated that has brought nothing.
    pub retries: u32,
    /// A request during which nothing moves for this long has stalled.
    pub timeout: Duration,
    pub instance_role: bool,
    /// The `AWS_*` variables that are not empty.
    pub aws: BTreeMap<String, String>,
}

impl ClientSettings {
    pub fn of_environment(instance_role: bool) -> io::Result<Arc<Self>> {
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero());
        let names =
            env::vars_os().filter_map(|(name, _)| name.into_string().ok().filter(|name| name.starts_with("AWS_")));
        Ok(Arc::new(Self {
            retries: parsed("WARPACK_RETRIES", "a whole number", |text| text.parse().ok())?.unwrap_or(DEFAULT_RETRIES),
            timeout: parsed("WARPACK_TIMEOUT", "a number of seconds", seconds)?.unwrap_or(DEFAULT_TIMEOUT),
            instance_role,
            aws: names.filter_map(|name| variable(&name).map(|value| (name, value))).collect(),
        }))
    }
}

/// A file of variables that was saved on Windows leaves a carriage return in each.
fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|text| text.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

fn parsed<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> io::Result<Option<T>> {
    let refusal = || warpack::Error::Usage(format!("{name} must be {expected}")).into();
    variable(name).map(|text| parse(&text).ok_or_else(refusal)).transpose()
}
