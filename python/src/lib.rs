//! The native half of the Python package. `warpack/_native.pyi` describes it, and the package's other modules give it
//! the manners of a Python module.
//!
//! The library is called only without the GIL, since its threads may need that to read or write a file object.

mod archive;
mod calls;
mod cluster;
mod commands;
mod contents;
mod engine;
mod errors;
mod files;
mod gate;
mod keys;
mod memory;
mod options;
#[path = "../../src/remote/mod.rs"]
mod remote;
mod rows;
mod watch;
mod writer;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::archive::{Archive, Member};
    #[pymodule_export]
    use crate::cluster::{ClusterJob, Plan};
    #[pymodule_export]
    use crate::commands::{compare, create, extract, verify};
    #[pymodule_export]
    use crate::contents::Contents;
    #[pymodule_export]
    use crate::engine::release;
    #[pymodule_export]
    use crate::files::{Source, Target, shown_url};
    #[pymodule_export]
    use crate::options::size_of;
    #[pymodule_export]
    use crate::writer::Writer;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::gate::register_hooks(module.py())
    }
}
