//! Builds the web UI into `OUT_DIR/ui`, from a copy so that nothing is written into the checkout.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

/// What is in `web-ui` and has no bearing on the build.
const IGNORED: &[&str] = &["node_modules", "dist", "e2e", "test-results", "playwright-report", "schema.d.ts"];

const NOTICE: &str = "<!doctype html><title>wasmill</title>This wasmill was built with WASMILL_SKIP_UI=1, so it has the REST API and no web UI.\n";

fn main() -> ExitCode {
    println!("cargo::rerun-if-env-changed=WASMILL_SKIP_UI");
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("The web UI was not built: {error}");
            eprintln!(
                "It needs Node.js 20.19 or later with npm. To build without it, set WASMILL_SKIP_UI=1."
            );
            ExitCode::FAILURE
        }
    }
}

fn build() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (work, built) = (out.join("web-ui"), out.join("ui"));
    for stale in [&work, &built].into_iter().filter(|folder| folder.exists()) {
        fs::remove_dir_all(stale)?;
    }
    if env::var("WASMILL_SKIP_UI").is_ok_and(|value| !matches!(&*value, "" | "0")) {
        fs::create_dir_all(&built)?;
        return fs::write(built.join("index.html"), NOTICE);
    }
    copy(Path::new("../../web-ui"), &work)?;
    npm(&work, &["ci", "--omit=dev", "--no-audit", "--no-fund", "--prefer-offline"])?;
    npm(&work, &["run", "build", "--", "--outDir", &built.to_string_lossy()])?;
    fs::remove_dir_all(work)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        println!("cargo::rerun-if-changed={}", from.display());
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if !IGNORED.iter().any(|ignored| name == *ignored) {
            copy(&from.join(&name), &to.join(&name))?;
        }
    }
    Ok(())
}

fn npm(folder: &Path, arguments: &[&str]) -> io::Result<()> {
    let output = Command::new("npm").args(arguments).current_dir(folder).output();
    let output = output
        .map_err(|error| io::Error::other(format!("`npm` cannot be run ({error}); is Node installed?")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Err(io::Error::other(format!("`npm {}` failed:\n{said}", arguments.join(" "))))
}
