//! Declares and parses the arguments that replace the entries' own paths, times and owners.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use clap::Args;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use warpack::{EntryOverrides, Timestamp, parse_group, parse_user};

type Account = (u32, OsString);

#[derive(Args)]
#[command(next_help_heading = "For a release")]
pub struct OverrideArguments {
    /// Store all paths under this directory
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Give all entries this time: 2026-01-31 or '2026-01-31 12:00' in UTC, one with an offset, @SECONDS, or that of ./FILE
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    mtime: Option<Timestamp>,
    /// Give all entries this user: NAME, NUMBER or NAME:NUMBER
    #[arg(long, value_name = "USER", value_parser = parse_user)]
    owner: Option<Account>,
    /// Give all entries this group: NAME, NUMBER or NAME:NUMBER
    #[arg(long, value_name = "GROUP", value_parser = parse_group)]
    group: Option<Account>,
}

impl From<OverrideArguments> for EntryOverrides {
    fn from(OverrideArguments { prefix, mtime, owner, group }: OverrideArguments) -> Self {
        let mut overrides = Self::default();
        (overrides.prefix, overrides.modified, overrides.user, overrides.group) = (prefix, mtime, owner, group);
        overrides
    }
}

fn parse_time(text: &str) -> Result<Timestamp, String> {
    const FORMS: &str = "write 2026-01-31, '2026-01-31 12:00', 2026-01-31T12:00:00+01:00, @SECONDS or ./FILE";
    if text.starts_with(['.', '/']) {
        let file = std::fs::metadata(text).map_err(|error| format!("cannot read that file's time: {error}"))?;
        return Ok(Timestamp { seconds: file.mtime(), nanoseconds: file.mtime_nsec() as u32 });
    }
    if let Some(seconds) = text.strip_prefix('@') {
        return Ok(Timestamp { seconds: seconds.parse().map_err(|_| FORMS)?, nanoseconds: 0 });
    }
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    let time = text
        .parse::<jiff::Timestamp>()
        // This is how git and `date` print a time.
        .or_else(|_| jiff::Timestamp::strptime("%F %T%.f %z", text))
        .or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?))
        .map_err(|_| FORMS)?;
    let (nanoseconds, second) = (time.as_nanosecond(), 1_000_000_000);
    Ok(Timestamp { seconds: nanoseconds.div_euclid(second) as i64, nanoseconds: nanoseconds.rem_euclid(second) as u32 })
}
