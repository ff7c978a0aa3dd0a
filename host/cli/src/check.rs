//! `wasmill check`.

use std::{process::ExitCode, sync::Arc};

use wasmill_engine::{Description, Runtime};
use wasmill_model::Result;

use crate::{live::say, query_file};

pub fn run(args: query_file::Local, runtime: Arc<Runtime>) -> Result<ExitCode> {
    let (_, query) = args.prepare(runtime)?;
    let (description, compatibility) = (query.describe(), query.compatibility()?);
    compatibility.require()?;
    description.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    compatibility.changes.iter().for_each(|change| say(format_args!("note: {change}")));
    crate::print(render(&description))
}

fn render(description: &Description) -> String {
    let mut lines = vec!["Plan".to_owned()];
    let width = description.nodes.iter().map(|node| node.step.chars().count()).max().unwrap_or(0);
    for node in &description.nodes {
        let mut line = format!("  {:>2}  {:width$}  {} {}", node.id, node.step, node.kind, node.detail);
        // A node that reads the one above it needs no arrow.
        if node.inputs.iter().any(|input| input + 1 != node.id) {
            line +=
                &format!("  <- {}", node.inputs.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
        }
        lines.push(
            line + &node.state.as_ref().map(|state| format!("  [stateful: {state}]")).unwrap_or_default(),
        );
    }
    for sink in &description.sinks {
        lines.push(format!(
            "\nOutput of `{}` ({}, {})  <- {}",
            sink.name, sink.format, sink.output_mode, sink.input
        ));
        let width = sink.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
        lines.extend(
            sink.columns.iter().map(|column| format!("  {:width$}  {}", column.name, column.data_type)),
        );
    }
    lines.join("\n") + "\n"
}
