//! Go: the standard compiler, for WASI.

use wasmill_model::Result;

use super::{
    Job, component,
    tool::{Tool, run},
};

const GO: Tool = Tool {
    names: &["go"],
    install: "(1.24 or later) with `conda install -c conda-forge go`, `brew install go`, or from go.dev/dl",
};

pub fn build(job: &Job) -> Result<Vec<u8>> {
    let mut go = GO.command(&job.project)?;
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    // The SDK takes the host's buffers from `runtime.sbrk`, which the linker hides by default.
    go.args([
        "build",
        "-buildmode=c-shared",
        "-trimpath",
        "-buildvcs=false",
        "-ldflags=-checklinkname=0",
        "-o",
    ]);
    run(go.arg(job.product()).arg("."))?;
    component::from_product(job)
}
