//! The languages that have an SDK.

use std::{fmt, path::Path};

use clap::ValueEnum;
use wasmill_model::{Result, refuse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "typescript", "ts"])]
    Js,
    Go,
    C,
}

impl Language {
    /// Where a new project has its function.
    pub fn source_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "main.py",
            Self::Js => "main.ts",
            Self::Go => "main.go",
            Self::C => "main.c",
        }
    }

    /// The files, any of which makes a folder a project in this language.
    pub fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Python => &["main.py"],
            Self::Js => &["main.ts", "main.js"],
            Self::Go => &["go.mod"],
            Self::C => &["main.c"],
        }
    }

    pub fn marker_in(self, project: &Path) -> Option<&'static str> {
        self.markers().iter().copied().find(|name| project.join(name).is_file())
    }

    pub fn detect(project: &Path) -> Result<Self> {
        let all = Self::value_variants().iter().copied();
        match all.clone().filter(|language| language.marker_in(project).is_some()).collect::<Vec<_>>()[..] {
            [language] => Ok(language),
            [] => refuse!(
                "`{}` has none of {}; give a project's folder, or start one with `wasmill new`",
                project.display(),
                all.flat_map(Self::markers).copied().collect::<Vec<_>>().join(", ")
            ),
            [first, second, ..] => {
                refuse!("`{}` has both {first} and {second} sources; choose with `--lang`", project.display())
            }
        }
    }
}

/// As `--lang` spells it, which is also the name of its SDK's folder.
impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
