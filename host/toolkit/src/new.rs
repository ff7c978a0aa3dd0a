//! `wasmill new`: writes a project from the templates.
//!
//! A project is the files of `templates/shared` and `templates/LANGUAGE`, and those of
//! `templates/kinds/KIND`, which has the one function in every language. The templates' own
//! manifests end in `.in`, so that no tool takes them for the repository's.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use wasmill_model::{Result, refuse};

use crate::{embedded, files, language::Language};

const LONGEST_NAME: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to create, which also names the query
    name: PathBuf,
    #[arg(long, ignore_case = true)]
    lang: Language,
    /// The kind of function
    #[arg(long, ignore_case = true, default_value = "map")]
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "camelCase")]
enum Kind {
    /// Called from SQL
    Scalar,
    /// One row for each row
    Map,
    /// Any number of rows for each row
    #[value(aliases = ["flat-map", "flat_map"])]
    FlatMap,
    /// A sink that sees a row at a time
    Foreach,
    /// A sink that sees many rows at once
    #[value(aliases = ["foreach-batch", "foreach_batch"])]
    ForeachBatch,
    /// State and timers for each key
    #[value(aliases = ["stateful", "transform-with-state", "transform_with_state"])]
    TransformWithState,
}

impl Kind {
    fn folder(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Map => "map",
            Self::FlatMap => "flat_map",
            Self::Foreach => "foreach",
            Self::ForeachBatch => "foreach_batch",
            Self::TransformWithState => "stateful",
        }
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.write()?;
        let (folder, source) = (self.name.display(), self.lang.source_file());
        eprintln!(
            "Created {folder}, with its function in {source}. Next:\n\n  \
             cd {folder}\n  wasmill build\n  wasmill test\n  wasmill run query.yaml"
        );
        Ok(())
    }

    fn write(&self) -> Result<()> {
        let (project, source) = (&self.name, self.lang.source_file());
        let name = name_of(project)?;
        if project.exists() && !project.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            refuse!("`{}` already exists; choose another name", project.display());
        }
        let write = |path: &str, text: &str| {
            let text = text.replace("{{name}}", name).replace("{{source}}", source);
            files::write(&project.join(path), text.as_bytes())
        };
        for folder in ["templates/shared".into(), format!("templates/{}", self.lang)] {
            for (path, text) in embedded::folder(&folder) {
                write(if path == "gitignore" { ".gitignore" } else { path.trim_end_matches(".in") }, text)?;
            }
        }
        for path in [source, "query.yaml", "test.yaml"] {
            let template = path.trim_start_matches("src/");
            write(path, embedded::file(&format!("templates/kinds/{}/{template}", self.kind.folder()))?)?;
        }
        embedded::unpack_sdk(self.lang, &project.join("sdk"))
    }
}

/// The name goes into manifests and the query file, so it must be plain in all of them.
fn name_of(project: &Path) -> Result<&str> {
    let name = project.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphabetic()) || name.len() > LONGEST_NAME {
        refuse!(
            "`{}` cannot name a project; start with a letter, and use at most {LONGEST_NAME} letters, \
             digits, hyphens and underscores",
            project.display()
        );
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use wasmill_model::document;

    use super::*;

    #[test]
    fn every_language_and_kind_gives_a_project_with_its_sdk_and_a_valid_query() {
        let scratch = tempfile::tempdir().unwrap();
        for &lang in Language::value_variants() {
            for &kind in Kind::value_variants() {
                let name = scratch.path().join(format!("{lang}-{}", kind.folder()));
                Args { name: name.clone(), lang, kind }.write().unwrap();
                assert_eq!(Language::detect(&name).unwrap(), lang);
                assert!(name.join("sdk/wit/wasmill.wit").is_file() && !name.join("sdk/target").exists());
                document::parse(&files::read_text(&name.join("query.yaml")).unwrap(), &[]).unwrap();
            }
        }
    }

    #[test]
    fn a_folder_in_use_and_an_odd_name_are_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let attempt =
            |name| Args { name: scratch.path().join(name), lang: Language::C, kind: Kind::Map }.write();
        attempt("taken").unwrap();
        assert!(attempt("taken").unwrap_err().message.contains("already exists"));
        for odd in ["a\"b", "two words", "9lives", ".."] {
            assert!(attempt(odd).unwrap_err().message.contains("cannot name a project"), "{odd}");
        }
    }
}
