//! The `ocl` crate always asks the linker for `libOpenCL`. With the `opencl-loader` feature an
//! empty library answers, and `src/opencl/runtime/loader.rs` supplies the functions.

use std::{env, fs, io, path::PathBuf};

const EMPTY_STATIC_LIBRARY: &[u8] = b"!<arch>\n";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_OPENCL_LOADER").is_none() {
        return Ok(());
    }
    let directory = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(directory.join("libOpenCL.a"), EMPTY_STATIC_LIBRARY)?;
    println!("cargo::rustc-link-search=native={}", directory.display());
    Ok(())
}
