//! Makes a component of a core module.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmill_model::{Error, Result};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use super::Job;
use crate::files;

/// For a toolchain that knows nothing of WIT: its product is first told which world it implements.
pub fn from_product(job: &Job) -> Result<Vec<u8>> {
    let mut core = files::read(&job.product())?;
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(job.scratch.join("wit")).map_err(Error::bug)?;
    let world = resolve.select_world(&[package], Some("guest")).map_err(Error::bug)?;
    wit_component::embed_component_metadata(&mut core, &resolve, world, StringEncoding::UTF8)
        .map_err(Error::bug)?;
    from_core(&core)
}

pub fn from_core(core: &[u8]) -> Result<Vec<u8>> {
    let encode = || {
        ComponentEncoder::default()
            .validate(true)
            .module(core)?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    };
    encode().map_err(|error| {
        Error::invalid(format!(
            "cannot make a component of the compiled code: {error:#}; \
             it must use the wasmill SDK, and import nothing else but WASI"
        ))
    })
}
