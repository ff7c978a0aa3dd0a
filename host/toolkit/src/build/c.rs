//! C: clang with wasi-libc, over every `.c` file of the project and of the SDK.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use wasmill_model::Result;

use super::{
    Job, component,
    tool::{Tool, command_in, run},
};
use crate::files;

const CLANG: Tool = Tool {
    names: &["clang-19", "clang"],
    install: "with `sudo apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32`, \
              or unpack wasi-sdk and set WASI_SDK_PATH",
};
/// With the stack first in memory, overflowing it traps rather than overwriting data.
const LINKER_FLAGS: &str = "-Wl,--strip-debug,--stack-first,-z,stack-size=262144";

pub fn build(job: &Job) -> Result<Vec<u8>> {
    let mut clang = clang(job)?;
    clang.args(["-O2", "-Wall", "-mbulk-memory", LINKER_FLAGS, "-I"]).arg(&job.sdk);
    let compiled = run(clang.args(sources(&job.project)?).args(sources(&job.sdk)?).arg("-lm"));
    if compiled.is_err() && !links_for_wasi(job)? {
        return Err(CLANG.missing("clang's support for WASI"));
    }
    compiled.and_then(|_| component::from_product(job))
}

fn clang(job: &Job) -> Result<Command> {
    let mut clang = match env::var_os("WASI_SDK_PATH") {
        Some(sdk) => command_in(&job.project, &Path::new(&sdk).join("bin/clang")),
        None => CLANG.command(&job.project)?,
    };
    clang.args(["--target=wasm32-wasi", "-mexec-model=reactor", "-o"]).arg(job.product());
    Ok(clang)
}

/// Tells a missing library or linker from a mistake in the project.
fn links_for_wasi(job: &Job) -> Result<bool> {
    let probe = job.scratch.join("probe.c");
    files::write(&probe, b"#include <stdio.h>\n")?;
    Ok(run(clang(job)?.arg(probe).stderr(Stdio::null())).is_ok())
}

fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().map_err(files::failed("read", folder))?;
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    paths.sort();
    Ok(paths)
}
