//! Fills the caller's memory, on the host or on a GPU, from an open archive.

use crate::api::{Control, Result};
use crate::engine::Engine;
use crate::reader::archive::Archive;
use crate::reader::archive::destination::Portion;
use crate::reader::archive::load::{Loaded, load};

impl Engine {
    /// Fills all the `portions`, whose files must come from `archive` or a clone of it. Each block that they need is
    /// decoded once, and passes its checksum before any of it is written. After an error, the memory is partly filled.
    ///
    /// The portions must be all on the host, or all on one CUDA device. If OpenCL can share that device's memory, it
    /// gets the compressed blocks and decodes them there. Otherwise the CPU decodes them, and they are uploaded. With
    /// [`DeviceChoice::Auto`](crate::DeviceChoice::Auto) a job may do both; `Cpu` always uploads, and any other choice
    /// means that very GPU.
    ///
    /// ```
    /// use warpack::{Archive, Control, Engine, Output, Portion};
    ///
    /// let (engine, mut bytes) = (Engine::default(), Vec::new());
    /// engine.create(Output::writer(&mut bytes), &["Cargo.toml"], &Default::default(), &mut |_| {})?;
    /// let archive = Archive::new(bytes)?;
    /// let (file, mut word) = (archive.open_file("Cargo.toml")?, [0; 7]);
    /// engine.load(&archive, vec![Portion::to_host(&file, 1, &mut word)], &Control::default())?;
    /// assert_eq!(&word, b"package");
    /// # Ok::<(), warpack::Error>(())
    /// ```
    pub fn load(&self, archive: &Archive, portions: Vec<Portion>, control: &Control) -> Result<Loaded> {
        load(self, archive, portions, control)
    }
}
