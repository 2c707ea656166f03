//! Lays out the top-level help, with the commands in groups.

use std::fmt::Write;

use clap::Command;

pub const EXAMPLES_AND_STATUSES: &str = "\
Examples:
  warpack create backup.wpk project/      archive a directory
  warpack list -l backup.wpk              see what is in it
  warpack compare backup.wpk              check it against the originals
  warpack extract backup.wpk -C restored  get it back

An archive may be a URL: s3://BUCKET/KEY, and for reading also https:// or http://.

Exit status:
  0  done exactly
  1  finished, but some entries were skipped, refused, changed while read, not found or different,
     or the archive needs repair, or grep found nothing
  2  wrong usage
  3  input, output or device failure, a file in the way, a missing base, a wrong or missing key, or --max-size reached
  4  damaged, truncated, not an archive, or made for a later release";

const GROUPS: [(&str, &[&str]); 5] = [
    ("Main commands", &["create", "extract", "list", "verify"]),
    ("Look inside", &["cat", "grep", "mount", "compare", "diff", "info"]),
    ("Change", &["add", "delete", "join", "repair"]),
    ("Convert", &["compress", "from-tar", "from-zip", "to-tar"]),
    ("This machine", &["analyze", "bench", "devices", "completions", "manpage"]),
];

pub fn with_groups(command: Command) -> Command {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{title}:{header:#}");
        for member in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let names = Vec::from_iter([member.get_name()].into_iter().chain(member.get_visible_aliases())).join(", ");
            let about = member.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{names:<13}{literal:#} {about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::super::Arguments;

    #[test]
    fn every_visible_command_is_in_a_group_and_no_flags_clash() {
        let command = Arguments::command();
        for member in command.get_subcommands().filter(|member| !member.is_hide_set()) {
            assert!(super::GROUPS.iter().any(|(_, names)| names.contains(&member.get_name())), "{member}");
        }
        command.debug_assert();
    }
}
