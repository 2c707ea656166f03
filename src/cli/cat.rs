//! Runs `cat`, which writes files of an archive to standard output.

use warpack::{CatOptions, Engine, Input, Notice, Result};

use super::output::{stdout, unless_reader_left};

pub fn print(input: Input, options: &CatOptions, notify: &mut dyn FnMut(Notice)) -> Result<()> {
    unless_reader_left(Engine::new(options.read.engine).cat_selected(input, &mut stdout(), options, notify))
}
