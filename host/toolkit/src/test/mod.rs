//! `wasmill test`: runs scenario files against a component, in the real sandbox and with no server.

mod rows;
mod scenario;
mod stateful;
mod subject;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use arrow::array::RecordBatch;
use scenario::{Scenario, Test};
use subject::Subject;
use wasmill_model::{Result, refuse};
use wasmill_sandbox::{Module, Sandbox};

use crate::{MODULE_FILE, files, language::Language};

const SCENARIO_FILE: &str = "test.yaml";

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or projects' folders
    #[arg(default_value = SCENARIO_FILE)]
    scenarios: Vec<PathBuf>,
    /// The component to test [default: the scenario's `module`, or else module.wasm beside it]
    #[arg(long)]
    module: Option<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
}

/// What a function did in one step.
#[derive(Default)]
struct Produced {
    rows: Vec<RecordBatch>,
    errors: Vec<String>,
}

impl Args {
    pub fn run(self, sandbox: &Arc<Sandbox>) -> Result<ExitCode> {
        let (mut passed, mut failed) = (0, 0);
        // Held to the end, so that files which share a module load it once.
        let mut modules = Vec::new();
        for given in &self.scenarios {
            let path = if given.is_dir() { given.join(SCENARIO_FILE) } else { given.clone() };
            let scenario = Scenario::read(&path)?;
            let beside =
                || path.with_file_name("").join(scenario.module.as_deref().unwrap_or(MODULE_FILE.as_ref()));
            let module_path = self.module.clone().unwrap_or_else(beside);
            let module = files::load_module(sandbox, &module_path)?;
            warn_if_stale(&module_path);
            for test in &scenario.tests {
                let name = test.name.as_ref().unwrap_or(&test.function);
                if !name.contains(&self.only) {
                    continue;
                }
                let report = run_test(&module, test)
                    .map_err(|error| error.context(format!("{}: {name}", path.display())))?;
                *(if report.is_none() { &mut passed } else { &mut failed }) += 1;
                files::print(
                    &report.map_or(format!("ok    {name}\n"), |report| format!("FAIL  {name}\n{report}\n")),
                )?;
            }
            modules.push(module);
        }
        if passed + failed == 0 {
            refuse!("no test's name contains `{}`; change `--only`", self.only);
        }
        files::print(&format!("{passed} passed, {failed} failed\n"))?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// What went wrong in the first step that is not as expected.
fn run_test(module: &Arc<Module>, test: &Test) -> Result<Option<String>> {
    let mut subject = Subject::new(module, test)?;
    for (number, step) in (1..).zip(&test.steps) {
        let faults = subject.check(step).map_err(|error| error.context(format!("step {number}")))?;
        let describe = |fault: &String| format!("      step {number}: {}", fault.replace('\n', "\n      "));
        if !faults.is_empty() {
            return Ok(Some(faults.iter().map(describe).collect::<Vec<_>>().join("\n")));
        }
    }
    Ok(None)
}

fn warn_if_stale(module: &Path) {
    let project = module.with_file_name("");
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if let Ok(language) = Language::detect(&project)
        && changed(&project.join(language.source_file())) > changed(module)
    {
        eprintln!(
            "warning: {} is newer than {}; run `wasmill build`",
            language.source_file(),
            module.display()
        );
    }
}
