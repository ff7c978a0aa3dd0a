//! `wasmill inspect`: lists a component's functions.

use std::{path::PathBuf, sync::Arc, time::Duration};

use wasmill_model::{Result, duration};
use wasmill_sandbox::{FunctionInfo, ParamInfo, Sandbox, StateInfo};

use crate::{MODULE_FILE, files};

#[derive(clap::Args)]
pub struct Args {
    /// A component, or a project's folder
    #[arg(default_value = MODULE_FILE)]
    module: PathBuf,
    /// Print JSON, with the fields that the server's API has
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, sandbox: &Arc<Sandbox>) -> Result<()> {
        let path = if self.module.is_dir() { self.module.join(MODULE_FILE) } else { self.module };
        let module = files::load_module(sandbox, &path)?;
        if self.json {
            let json = serde_json::json!({"sha256": module.sha256(), "functions": module.functions()});
            return files::print(&format!("{json:#}\n"));
        }
        let mut text = format!("{}  sha256 {}\n", path.display(), module.sha256());
        text.extend(module.functions().iter().map(describe));
        if module.functions().is_empty() {
            text += "\nIt declares no functions.\n";
        }
        files::print(&text)
    }
}

fn describe(function: &FunctionInfo) -> String {
    let takes_all = function.input.is_empty() && function.output.is_empty();
    let mut lines = vec![
        ("input", if takes_all { "every column".into() } else { function.input.clone() }),
        ("output", function.output.clone()),
        ("initial", function.initial.clone().unwrap_or_default()),
    ];
    lines.extend(function.params.iter().map(|param| ("param", describe_param(param))));
    lines.extend(function.state.iter().map(|variable| ("state", describe_state(variable))));
    lines.retain(|(_, text)| !text.is_empty());
    let mut text = format!("\n{} ({})\n", function.name, function.kind);
    text.extend(function.doc.lines().take_while(|line| !line.is_empty()).map(|line| format!("  {line}\n")));
    text.extend(lines.iter().map(|(label, line)| format!("  {label:<8} {line}\n")));
    text
}

fn describe_param(param: &ParamInfo) -> String {
    format!("{}: {}{}", param.name, param.type_name, if param.required { ", required" } else { "" })
}

fn describe_state(variable: &StateInfo) -> String {
    let key = variable.key.as_ref().map(|key| format!("({key}) to ")).unwrap_or_default();
    let ttl = variable.ttl_ms.map(|ms| format!(", TTL {}", duration::describe(Duration::from_millis(ms))));
    format!("{}: {} of {key}({}){}", variable.name, variable.kind, variable.value, ttl.unwrap_or_default())
}
