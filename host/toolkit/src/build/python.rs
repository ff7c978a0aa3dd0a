//! Python: componentize-py, which stores CPython as it stands after importing the project.

use std::{fs, path::PathBuf};

use wasmill_model::Result;

use super::{
    Job,
    tool::{Tool, run},
};
use crate::files;

const COMPONENTIZE: Tool = Tool {
    names: &["componentize-py"],
    install: "in the project's folder with `python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1`",
};
const PYTHON: Tool = Tool { names: &["python3"], install: "with `sudo apt-get install python3 python3-pip`" };
/// Only wheels of pure Python, for the version that componentize-py embeds.
const PURE_WHEELS: [&str; 4] =
    ["--only-binary=:all:", "--platform=any", "--implementation=py", "--python-version=3.14"];

pub fn build(job: &Job) -> Result<Vec<u8>> {
    let mut componentize = COMPONENTIZE.command(&job.project)?;
    componentize.args(["--quiet", "--world", "guest", "--wit-path"]).arg(job.scratch.join("wit"));
    componentize.args(["componentize", "wasmill._component", "--output"]).arg(job.product());
    for folder in [job.project.clone(), job.sdk.clone()].into_iter().chain(install_requirements(job)?) {
        componentize.arg("--python-path").arg(folder);
    }
    run(&mut componentize)?;
    files::read(&job.product())
}

/// The folder of the packages in requirements.txt, which are installed again when that changes.
fn install_requirements(job: &Job) -> Result<Option<PathBuf>> {
    let (requirements, packages) =
        (job.project.join("requirements.txt"), job.project.join(".wasmill/packages"));
    let wanted = if requirements.exists() { files::read_text(&requirements)? } else { String::new() };
    if wanted.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        return Ok(None);
    }
    let installed = packages.join("installed.txt");
    if files::read_text(&installed).ok().as_ref() != Some(&wanted) {
        if packages.exists() {
            fs::remove_dir_all(&packages).map_err(files::failed("remove", &packages))?;
        }
        let mut pip = PYTHON.command(&job.project)?;
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]);
        pip.env("PIP_ROOT_USER_ACTION", "ignore").args(PURE_WHEELS).arg("--target").arg(&packages);
        run(pip.arg("--requirement").arg(&requirements)).map_err(|error| {
            error.context("cannot install requirements.txt, whose packages must be pure Python wheels")
        })?;
        files::write(&installed, wanted.as_bytes())?;
    }
    Ok(Some(packages))
}
