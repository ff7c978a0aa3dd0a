//! `wasmill build`: drives a language's own toolchain, and makes a component of what it gives.

mod c;
mod component;
mod go;
mod js;
mod python;
mod rust;
mod tool;

use std::{
    fs,
    path::{Path, PathBuf},
};

use wasmill_model::{Result, refuse};

use crate::{MODULE_FILE, embedded, files, language::Language};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    project: PathBuf,
    /// The component to write [default: module.wasm in the project]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Needed only if the folder has sources in several languages
    #[arg(long, ignore_case = true)]
    lang: Option<Language>,
    /// The SDK for Python, JavaScript or C [default: the project's `sdk` folder, or else wasmill's own]
    #[arg(long)]
    sdk: Option<PathBuf>,
}

/// The folders of one build. All are absolute.
struct Job {
    project: PathBuf,
    sdk: PathBuf,
    /// Removed afterwards. It starts with the WIT, in `wit`.
    scratch: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let language = self.lang.map_or_else(|| Language::detect(&self.project), Ok)?;
        let Some(entry) = language.marker_in(&self.project) else {
            let (project, wanted) = (self.project.display(), language.markers()[0]);
            refuse!("`{project}` has no {wanted}, which a {language} project needs");
        };
        let scratch = tempfile::tempdir().map_err(files::failed("write to", &std::env::temp_dir()))?;
        let job = self.prepare(language, scratch.path())?;
        let bytes = match language {
            Language::Rust => rust::build(&job),
            Language::Python => python::build(&job),
            Language::Js => js::build(&job, entry),
            Language::Go => go::build(&job),
            Language::C => c::build(&job),
        }?;
        let output = self.output.unwrap_or_else(|| self.project.join(MODULE_FILE));
        // Renamed into place, so that a query which starts meanwhile never reads half of it.
        let partial = output.with_added_extension(format!("{}.partial", std::process::id()));
        files::write(&partial, &bytes)?;
        fs::rename(&partial, &output).map_err(|error| {
            fs::remove_file(&partial).ok();
            files::failed("write", &output)(error)
        })?;
        eprintln!("Built {} ({} KiB)", output.display(), bytes.len().div_ceil(1024));
        Ok(())
    }

    fn prepare(&self, language: Language, scratch: &Path) -> Result<Job> {
        let absolute = |path: &Path| path.canonicalize().map_err(files::failed("open", path));
        let (project, scratch) = (absolute(&self.project)?, absolute(scratch)?);
        embedded::unpack("wit", &scratch.join("wit"))?;
        let sdk = match &self.sdk {
            Some(_) if matches!(language, Language::Rust | Language::Go) => {
                refuse!("`--sdk` does not apply to {language}; name the SDK in {}", language.markers()[0])
            }
            Some(given) => absolute(given)?,
            None if project.join("sdk").is_dir() => project.join("sdk"),
            None => embedded::unpack_sdk(language, &scratch.join("sdk")).map(|()| scratch.join("sdk"))?,
        };
        Ok(Job { project, sdk, scratch })
    }
}

impl Job {
    /// Where the toolchain is told to write.
    fn product(&self) -> PathBuf {
        self.scratch.join("product.wasm")
    }
}
