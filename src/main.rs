//! The `warpack` command.

mod cli;
#[cfg(feature = "remote")]
mod remote;

fn main() {
    cli::run()
}
