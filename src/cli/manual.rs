//! Generates the manual page.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;
use warpack::Result;

use super::arguments::Arguments;
use super::output::print_with;

const ENVIRONMENT: &str = "\
.SH ENVIRONMENT
.TP
WARPACK_DEVICE
The default of \\-\\-device.
.TP
WARPACK_CACHE
Where built kernels are kept; by default $XDG_CACHE_HOME/warpack or ~/.cache/warpack.
.TP
SOURCE_DATE_EPOCH
The latest time that \\-\\-reproducible stores.
.TP
NO_COLOR
Turns colours off.
.TP
TMPDIR
The default of \\-\\-temp\\-dir.
";

pub fn print_manpage() -> Result<()> {
    print_with(|out| out.write_all(manpage()?.as_bytes()))
}

/// Renders one manual page, with a section for each command.
fn manpage() -> io::Result<String> {
    type Section = fn(&Man, &mut dyn Write) -> io::Result<()>;
    let render = |man: &Man, section: Section| {
        let mut text = Vec::new();
        section(man, &mut text).map(|()| String::from_utf8_lossy(&text).into_owned())
    };
    let command = Arguments::command();
    let (man, mut page) = (Man::new(command.clone()), String::new());
    for section in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
    {
        page += &render(&man, section)?;
    }
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let name = format!("warpack {}", subcommand.get_name());
        page += &format!(".SH \"{}\"\n", name.to_uppercase());
        let man = Man::new(subcommand.clone().bin_name(name).disable_help_flag(true));
        for section in [Man::render_description_section, Man::render_synopsis_section, Man::render_options_section] {
            page.extend(
                render(&man, section)?
                    .lines()
                    .map(|line| format!("{}\n", if line.starts_with(".SH") { ".PP" } else { line })),
            );
        }
        page += &verbatim(subcommand);
    }
    Ok(page + ".SH \"EXAMPLES AND EXIT STATUS\"\n" + &verbatim(&command) + ENVIRONMENT)
}

fn verbatim(command: &clap::Command) -> String {
    let escape = |text: String| text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq");
    command.get_after_help().map_or(String::new(), |text| format!(".PP\n.nf\n{}\n.fi\n", escape(text.to_string())))
}
