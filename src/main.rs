//! The `warpack` command.

mod cli;

fn main() {
    cli::run()
}
