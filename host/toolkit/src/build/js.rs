//! JavaScript and TypeScript: esbuild makes one file, which componentize-qjs stores with QuickJS.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmill_model::{Error, Result};

use super::{
    Job,
    tool::{Tool, run},
};
use crate::{embedded, files};

const INSTALL: &str =
    "in the project's folder with `npm install --save-dev componentize-qjs@0.5.0 esbuild@0.28.2`";
const ESBUILD: Tool = Tool { names: &["esbuild"], install: INSTALL };
const COMPONENTIZE: Tool = Tool { names: &["componentize-qjs"], install: INSTALL };
const NPM: Tool = Tool { names: &["npm"], install: "with `sudo apt-get install npm`" };
/// The browser's builds of packages are the ones that do without Node's modules.
const BUNDLE: [&str; 8] = [
    "--bundle",
    "--format=esm",
    "--platform=browser",
    "--external:wasmill:*",
    "--external:wasi:*",
    "--sourcemap=external",
    "--sources-content=false",
    "--log-level=warning",
];

#[derive(Deserialize, Serialize)]
struct SourceMap {
    sources: Vec<String>,
    mappings: String,
}

pub fn build(job: &Job, main: &str) -> Result<Vec<u8>> {
    install_dependencies(&job.project)?;
    let (mut esbuild, mut componentize) =
        (ESBUILD.command(&job.project)?, COMPONENTIZE.command(&job.project)?);
    let (entry, bundle, world) =
        (job.scratch.join("entry.js"), job.scratch.join("bundle.js"), job.scratch.join("js"));
    let source = format!(
        "import {{ serve }} from \"wasmill/component\";\n\
         import * as exported from {};\n\
         export const functions = serve(exported);\n",
        json!(job.project.join(main).to_string_lossy())
    );
    files::write(&entry, source.as_bytes())?;
    let flags = [flag("--alias:wasmill=", &job.sdk.join("src")), flag("--outfile=", &bundle)];
    run(esbuild.arg(entry).args(BUNDLE).args(flags))?;
    let code =
        format!("{}\nglobalThis.wasmillSourceMap = {};\n", files::read_text(&bundle)?, source_map(job)?);
    files::write(&bundle, code.as_bytes())?;

    files::write(&world.join("world.wit"), &files::read(&job.sdk.join("world.wit"))?)?;
    embedded::unpack("wit", &world.join("deps/abi"))?;
    componentize
        .args(["--sync", "--wit"])
        .arg(world)
        .arg("--js")
        .arg(bundle)
        .arg("--output")
        .arg(job.product());
    run(componentize.stdout(std::process::Stdio::null()))?;
    files::read(&job.product())
}

fn flag(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

fn install_dependencies(project: &Path) -> Result<()> {
    let path = project.join("package.json");
    if !path.exists() {
        return Ok(());
    }
    let package: Value = serde_json::from_str(&files::read_text(&path)?)
        .map_err(|error| Error::invalid(error).context(path.display()))?;
    let is_installed =
        |name: &String| project.ancestors().any(|folder| folder.join("node_modules").join(name).exists());
    if !package["dependencies"].as_object().into_iter().flat_map(|names| names.keys()).all(is_installed) {
        run(NPM.command(project)?.args(["install", "--no-audit", "--no-fund"]))?;
    }
    Ok(())
}

/// The bundle's source map, with paths from the project's top. The SDK's files are left nameless,
/// which keeps them out of stack traces.
fn source_map(job: &Job) -> Result<Value> {
    let text = files::read(&job.scratch.join("bundle.js.map"))?;
    let mut map: SourceMap = serde_json::from_slice(&text).map_err(Error::bug)?;
    for source in &mut map.sources {
        let path = resolve(&job.scratch, &percent_encoding::percent_decode_str(source).decode_utf8_lossy());
        let is_ours = path.starts_with(&job.sdk) || path.starts_with(&job.scratch);
        let shown = path.strip_prefix(&job.project).ok().or(path.file_name().map(Path::new));
        *source = shown.filter(|_| !is_ours).map(|path| path.display().to_string()).unwrap_or_default();
    }
    Ok(json!(map))
}

fn resolve(folder: &Path, relative: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(relative).components() {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
    }
    path
}
