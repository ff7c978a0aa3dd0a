//! Rust: cargo.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::Deserialize;
use wasmill_model::{Result, refuse};

use super::{
    Job,
    tool::{Tool, run},
};
use crate::files;

const TARGET: &str = "wasm32-wasip2";
const CARGO: Tool =
    Tool { names: &["cargo"], install: "with rustup (`sudo apt-get install rustup`, or rustup.rs)" };
const RUSTC: Tool = Tool { names: &["rustc"], install: "with `rustup target add wasm32-wasip2`" };

/// One of cargo's messages. Only those about an artifact have these fields.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(job: &Job) -> Result<Vec<u8>> {
    // Cargo's own variable may name another WebAssembly target, for a toolchain that lacks ours.
    let chosen = std::env::var("CARGO_BUILD_TARGET").ok().filter(|target| target.starts_with("wasm32-"));
    let target = chosen.as_deref().unwrap_or(TARGET);
    let mut cargo = CARGO.command(&job.project)?;
    let mut rustc = RUSTC.command(&job.project)?;
    let library = run(rustc.args(["--print", "target-libdir", "--target", target]).stdout(Stdio::piped()))?;
    if !Path::new(String::from_utf8_lossy(&library).trim()).is_dir() {
        return Err(RUSTC.missing(&format!("Rust's target `{target}`")));
    }
    cargo.args([
        "build",
        "--release",
        "--lib",
        "--target",
        target,
        "--message-format=json-render-diagnostics",
    ]);
    let messages = run(cargo.stdout(Stdio::piped()))?;
    let manifest = job.project.join("Cargo.toml");
    let product = messages
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == manifest)
        .flat_map(|artifact| artifact.filenames)
        .find(|path| path.extension().is_some_and(|extension| extension == "wasm"));
    match product {
        Some(path) => files::read(&path),
        None => {
            refuse!("cargo made no WebAssembly; add `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml")
        }
    }
}
