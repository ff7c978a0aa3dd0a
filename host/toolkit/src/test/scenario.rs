//! The scenario file.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use wasmill_model::{
    Error, Result, Zone, document, duration,
    query::{Params, TimeMode},
    refuse,
    time::{self, Micros},
};
use wasmill_text::datetime::parse_timestamp;

use crate::files;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub module: Option<PathBuf>,
    pub tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Test {
    pub name: Option<String>,
    pub function: String,
    #[serde(default)]
    pub params: Params,
    /// DDL, for a sink that takes every column.
    pub input: Option<String>,
    /// DDL, for a stateful function.
    pub key: Option<String>,
    #[serde(default)]
    pub time_mode: TimeMode,
    pub initial_state: Option<Vec<Value>>,
    pub steps: Vec<Step>,
}

/// One batch, and what is expected of it. What is left out is not checked, except for `errors`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(default)]
    pub rows: Vec<Value>,
    pub watermark: Option<String>,
    pub clock: Option<String>,
    pub output: Option<Vec<Value>>,
    #[serde(default)]
    pub errors: Vec<String>,
    #[serde(default)]
    pub logs: Vec<String>,
    #[serde(default)]
    pub state: IndexMap<String, Vec<Value>>,
    pub timers: Option<Vec<Value>>,
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self> {
        let scenario: Self = document::to_value(&files::read_text(path)?)
            .and_then(document::deserialize)
            .map_err(|error| error.context(path.display()))?;
        if scenario.tests.is_empty() || scenario.tests.iter().any(|test| test.steps.is_empty()) {
            refuse!("{}: it needs at least one test, and each test at least one step", path.display());
        }
        Ok(scenario)
    }
}

/// Where a clock stands after a step says `text`: a time, or `+` and a length of time.
pub fn advance(now: Micros, text: &str) -> Result<Micros> {
    let next = match text.strip_prefix('+') {
        Some(length) => now.saturating_add(duration::parse(length)?.as_micros() as Micros),
        None => parse_timestamp(text, Zone::UTC).ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a time; write `2026-03-01T12:00:00Z`, or `+5 minutes`"))
        })?,
    };
    if next < now {
        refuse!("`{text}` is before {}, and time cannot go back", time::iso(now));
    }
    Ok(time::floor_to_millis(next))
}

#[cfg(test)]
mod tests {
    use super::advance;

    #[test]
    fn time_moves_to_an_instant_or_by_a_length_and_never_back() {
        assert_eq!(advance(0, "1970-01-01T00:01:00Z").unwrap(), 60_000_000);
        assert_eq!(advance(1000, "+2 seconds").unwrap(), 2_001_000);
        assert!(advance(1000, "1970-01-01").unwrap_err().message.contains("cannot go back"));
        assert!(advance(0, "noon").unwrap_err().message.contains("is not a time"));
    }
}
