//! `wasmill upload` and `wasmill deploy`.

use std::{
    path::Path,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::Value;
use ureq::http::Method;
use wasmill_model::{Error, ErrorKind, QuerySpec, Result, query::Trigger};
use wasmill_server::{locate, names};

use super::{client::Client, show::text};
use crate::{live::say, query_file};

const POLL: Duration = Duration::from_millis(200);
/// How long `--wait` puts up with a server that does not answer, as while it restarts.
const OUTAGE: Duration = Duration::from_secs(120);

/// A file's name without its extension, in the characters that a server's names may have.
fn name_of(file: &Path) -> String {
    // Every project builds a `module.wasm`, and they must not become versions of one module.
    let project = file.canonicalize().ok().filter(|_| file.ends_with("module.wasm"));
    let folder = project.as_deref().and_then(Path::parent).and_then(Path::file_name);
    let stem = folder.or(file.file_stem()).unwrap_or_default().to_string_lossy();
    stem.replace(|c| !names::is_name_character(c), "_").trim_start_matches(['.', '-']).into()
}

/// Returns `name@version`.
pub fn upload(client: &Client, file: &Path, name: Option<String>) -> Result<String> {
    let bytes = std::fs::read(file).map_err(|error| Error::invalid(error).context(file.display()))?;
    let name = name.unwrap_or_else(|| name_of(file));
    let reply = client.send(Method::PUT, &["modules", &name], &[], &bytes)?;
    let verdict = if reply.status == 201 { "is uploaded as" } else { "is unchanged from" };
    let pin =
        format!("{name}@{}", reply.require().map_err(|error| error.context(file.display()))?["version"]);
    say(format_args!("{} {verdict} {pin}", file.display()));
    Ok(pin)
}

/// Uploads the modules that are files, and returns the text with their versions in their place.
fn with_uploads(
    client: &Client,
    file: &query_file::Args,
    spec: &QuerySpec,
    mut text: String,
) -> Result<String> {
    for (alias, module) in &spec.modules {
        let path = file.folder().join(module);
        if path.is_file() || module.ends_with(".wasm") || module.contains('/') {
            let pin = upload(client, &path, None)?;
            text = locate::replace(&text, &format!("modules.{alias}"), &pin).ok_or_else(|| {
                Error::invalid(format!(
                    "`modules.{alias}` is an alias or a block; write the file's name in place"
                ))
            })?;
        }
    }
    Ok(text)
}

pub fn deploy(client: &Client, file: &query_file::Args, wait: bool) -> Result<ExitCode> {
    let (text, spec) = file.read()?;
    let name = spec.name.clone().unwrap_or_else(|| name_of(&file.query));
    let text = with_uploads(client, file, &spec, text)?;
    let mut query: Vec<_> =
        file.vars.iter().map(|(name, value)| ("var", format!("{name}={value}"))).collect();
    let mut reply = client.send(Method::PUT, &["queries", &name], &query, text.as_bytes())?;
    if reply.status == 404 {
        query.push(("name", name.clone()));
        reply = client.send(Method::POST, &["queries"], &query, text.as_bytes())?;
    }
    let mut deployed = reply.require().map_err(|error| file.blame(error))?;
    for warning in deployed["plan"]["warnings"].as_array().into_iter().flatten() {
        say(format_args!("warning: {}", super::show::text(warning)));
    }
    if deployed["state"] == "stopped" {
        deployed = client.post(&["queries", &name, "start"])?;
    }
    let finishes = spec.trigger == Trigger::AvailableNow;
    report(&if wait { await_outcome(client, &name, finishes)? } else { deployed })
}

/// Waits until the query has ended, or if it never finishes, until it has got through a batch or found no input.
fn await_outcome(client: &Client, name: &str, finishes: bool) -> Result<Value> {
    let mut last_answer = Instant::now();
    loop {
        sleep(POLL);
        let query = match client.get(&["queries", name]) {
            Err(error) if error.kind == ErrorKind::Unavailable && last_answer.elapsed() < OUTAGE => continue,
            answer => answer?,
        };
        last_answer = Instant::now();
        let is_proven = query["busySince"].is_null() || query["lastProgress"]["runId"] == query["runId"];
        match &*text(&query["state"]) {
            "starting" | "restarting" => {}
            "running" if finishes || !is_proven => {}
            "stopped" => {
                return Err(Error::new(ErrorKind::Stopped, format!("`{name}` was stopped meanwhile")));
            }
            _ => return Ok(query),
        }
    }
}

/// Says what state a query is in after a command. A failed one is the command's failure.
pub fn report(query: &Value) -> Result<ExitCode> {
    let (name, state) = (text(&query["name"]), text(&query["state"]));
    if state == "failed" {
        return Err(Error::data(format!("`{name}` failed: {}", text(&query["error"]))));
    }
    say(format_args!("`{name}` is {state} at revision {}", query["revision"]));
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projects_module_is_named_after_the_project() {
        let root = tempfile::tempdir().unwrap();
        let project = root.path().join("my alerts");
        std::fs::create_dir_all(project.join("data")).unwrap();
        for (file, name) in
            [("module.wasm", "my_alerts"), ("data/../module.wasm", "my_alerts"), ("a.wasm", "a")]
        {
            std::fs::write(project.join(file), "").unwrap();
            assert_eq!(name_of(&project.join(file)), name);
        }
    }
}
