//! The commands for an author of functions: `new`, `build`, `test` and `inspect`.
//!
//! The SDKs, the WIT and the templates are inside the binary, so none of them needs the checkout.

mod build;
mod embedded;
mod files;
mod inspect;
mod language;
mod new;
mod test;

use std::{process::ExitCode, sync::Arc};

use wasmill_model::Result;
use wasmill_sandbox::Sandbox;

/// What `build` writes in a project. The name is fixed, so that renaming a project's folder cannot
/// leave its query on an old build.
const MODULE_FILE: &str = "module.wasm";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a project: a function, a query, sample data and a test
    New(new::Args),
    /// Compile a project's functions into a component
    Build(build::Args),
    /// Run a function against a scenario file, in the sandbox
    Test(test::Args),
    /// List a component's functions
    Inspect(inspect::Args),
}

impl Command {
    /// `sandbox` is called only by the commands that load a component.
    pub fn run(self, sandbox: &dyn Fn() -> Result<Arc<Sandbox>>) -> Result<ExitCode> {
        match self {
            Self::New(args) => args.run()?,
            Self::Build(args) => args.run()?,
            Self::Test(args) => return args.run(&sandbox()?),
            Self::Inspect(args) => args.run(&sandbox()?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
