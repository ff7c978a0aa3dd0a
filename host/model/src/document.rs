//! Reads a query file: YAML or JSON, then `${var:…}`, then the rules that need no schema.
//!
//! `${secret:…}` stays as written in the [`QuerySpec`] that is stored and shown. Only the copy made
//! by [`QuerySpec::with_secrets`] holds the values.

use std::{collections::HashSet, time::Duration};

use indexmap::IndexMap;
use serde_json::Value;

use crate::{
    Error, Options, QuerySpec, Result,
    query::{Action, DEAD_LETTERS, DEFAULT_SINK},
    refuse, suggest,
    table::Connector,
};

pub const MAX_BYTES: usize = 1 << 20;
pub const MAX_PARALLELISM: usize = 128;
pub const ASYNC_PROGRESS: &str = "asyncProgressTrackingEnabled";
const MAX_STEPS: usize = 256;

/// Parses a query; `vars` override the file's own.
pub fn parse(text: &str, vars: &[(String, String)]) -> Result<QuerySpec> {
    from_value(to_value(text)?, vars)
}

/// A file's bytes as text: UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let wide = |unit: fn([u8; 2]) -> u16| {
        let units = bytes[2..].chunks(2).map(|pair| pair.try_into().map_or(0xD800, unit));
        char::decode_utf16(units).collect::<Result<String, _>>().ok()
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] => wide(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok().filter(|text| !text.contains('\0')),
    };
    text.ok_or_else(|| Error::invalid("the file is not UTF-8 text; save it as UTF-8"))
}

/// Parses YAML or JSON within the limits on size, nesting and aliases.
pub fn to_value(text: &str) -> Result<Value> {
    if text.len() > MAX_BYTES {
        refuse!("the document has {} bytes and the limit is {MAX_BYTES}; move data into tables", text.len());
    }
    let text = text.trim_start_matches('\u{feff}');
    // YAML 1.1 would read the column names `y`, `n` and `on` as booleans.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).or_else(|error| {
        let position = error.location();
        let error = Error::invalid(format!("not valid YAML or JSON: {error}"));
        // JSON allows tabs for indentation and surrogate pairs in escapes, which YAML may refuse.
        match serde_json::from_str(text) {
            Ok(value) if !error.message.contains("duplicate") => Ok(value),
            _ => Err(position.map_or(error.clone(), |at| error.at(at.line(), at.column()))),
        }
    })
}

pub fn from_value(mut document: Value, overrides: &[(String, String)]) -> Result<QuerySpec> {
    let Some(fields) = document.as_object_mut() else {
        refuse!("a query is a mapping with at least `sources` and `sink`; this document is not");
    };
    let declared = fields.get("vars").and_then(Value::as_object).into_iter().flatten();
    let mut vars: Vec<(String, String)> = overrides.iter().rev().cloned().collect();
    vars.extend(
        declared.map(|(name, value)| (name.clone(), value.as_str().map_or(value.to_string(), Into::into))),
    );
    let mut budget = 4 * MAX_BYTES;
    let mut lookup = |name: &str| {
        let Some((_, value)) = vars.iter().find(|(known, _)| known == name) else {
            refuse!("variable `{name}` has no value; add it to `vars` or pass `--var {name}=VALUE`");
        };
        budget = budget.checked_sub(value.len()).ok_or_else(|| {
            Error::invalid(format!("variables expand to more than {} bytes; shorten `{name}`", 4 * MAX_BYTES))
        })?;
        Ok(value.clone())
    };
    for (name, value) in fields.iter_mut().filter(|(name, _)| *name != "vars") {
        each_string(value, &mut |text| expand(text, "var", &mut lookup))
            .map_err(|error| error.in_field(name))?;
    }
    from_expanded(document)
}

/// Takes a document whose variables have been filled in, such as [`QuerySpec::document`].
pub fn from_expanded(document: Value) -> Result<QuerySpec> {
    let mut spec: QuerySpec = deserialize(document.clone())?;
    spec.document = document.into();
    spec.settle()?;
    Ok(spec)
}

/// Deserialises with errors that name the field and suggest its right spelling.
pub fn deserialize<T: serde::de::DeserializeOwned>(document: Value) -> Result<T> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        let path = error.path().to_string();
        let mut message = error.into_inner().to_string();
        if let Some(rest) = message.strip_prefix("unknown field `") {
            let name = rest.split('`').next().unwrap_or_default();
            message = format!(
                "unknown field `{name}`; {}",
                suggest::hint(name, rest.split('`').skip(2).step_by(2))
            );
        }
        if path == "." {
            Error::invalid(message)
        } else {
            Error::invalid(message).context(&path).in_field(path)
        }
    })
}

fn each_string(value: &mut Value, visit: &mut dyn FnMut(&mut String) -> Result<()>) -> Result<()> {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_string(item, visit)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| each_string(field, visit)),
        _ => Ok(()),
    }
}

/// Replaces each `${kind:NAME}`. What is put in is not searched again.
fn expand(text: &mut String, kind: &str, lookup: &mut dyn FnMut(&str) -> Result<String>) -> Result<()> {
    let opening = format!("${{{kind}:");
    let mut done = String::new();
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once(&opening) {
        let Some((name, after)) = after.split_once('}') else {
            refuse!("`{opening}` is not closed; write `{opening}NAME}}`");
        };
        done += before;
        done += &lookup(name)?;
        rest = after;
    }
    *text = done + rest;
    Ok(())
}

impl QuerySpec {
    /// What it was parsed from, with its variables and without its secrets.
    pub fn document(&self) -> &Value {
        &self.document
    }

    /// A copy in which options and params hold the secrets' values.
    pub fn with_secrets(&self, lookup: &mut dyn FnMut(&str) -> Result<String>) -> Result<Self> {
        let mut spec = Self { storage: self.storage_with_secrets(lookup)?, ..self.clone() };
        let mut fill = |text: &mut String| expand(text, "secret", lookup);
        let mut params = Vec::new();
        for input in spec.sources.values_mut().chain(spec.tables.values_mut()) {
            input.options.values_mut().try_for_each(&mut fill)?;
        }
        for sink in spec.sinks.values_mut().chain(&mut spec.dead_letters) {
            sink.options.values_mut().try_for_each(&mut fill)?;
            params.push(&mut sink.params);
        }
        params.extend(spec.steps.iter_mut().filter_map(|step| match &mut step.action {
            Action::Map(map) | Action::FlatMap(map) => Some(&mut map.params),
            Action::TransformWithState(stateful) => Some(&mut stateful.params),
            _ => None,
        }));
        params
            .into_iter()
            .flat_map(|params| params.values_mut())
            .try_for_each(|value| each_string(value, &mut fill))?;
        Ok(spec)
    }

    /// For reading a query's checkpoint, which needs none of its other secrets.
    pub fn storage_with_secrets(
        &self,
        lookup: &mut dyn FnMut(&str) -> Result<String>,
    ) -> Result<IndexMap<String, Options>> {
        let mut storage = self.storage.clone();
        storage
            .values_mut()
            .flat_map(Options::values_mut)
            .try_for_each(|text| expand(text, "secret", lookup))?;
        Ok(storage)
    }

    fn settle(&mut self) -> Result<()> {
        let refuse = |field: &str, message: String| Err(Error::invalid(message).in_field(field));
        match (self.sink.take(), self.sinks.is_empty()) {
            (Some(sink), true) => drop(self.sinks.insert(DEFAULT_SINK.into(), sink)),
            (Some(_), false) => {
                return refuse("sinks", "the query has both `sink` and `sinks`; keep one".into());
            }
            (None, true) => refuse!("the query has no sink; add one, such as `sink: {{format: console}}`"),
            (None, false) => {}
        }
        if self.sources.is_empty() {
            return refuse("sources", "`sources` is empty; a query needs at least one".into());
        }
        if self.sinks.contains_key(DEAD_LETTERS) {
            return refuse("sinks", format!("a sink cannot be named `{DEAD_LETTERS}`; choose another name"));
        }
        let parts = self.steps.len() + self.sources.len() + self.tables.len() + self.sinks.len();
        if parts > MAX_STEPS {
            return refuse(
                "steps",
                format!("the query has {parts} parts and the limit is {MAX_STEPS}; split it"),
            );
        }
        if let Some(n) = self.parallelism.filter(|n| !(1..=MAX_PARALLELISM).contains(n)) {
            return refuse("parallelism", format!("`parallelism` is {n}; give 1 to {MAX_PARALLELISM}"));
        }
        if self.min_batches_to_retain == Some(0) {
            return refuse("minBatchesToRetain", "`minBatchesToRetain` is 0; give 1 or more".into());
        }
        if let Some((name, _)) = self.sinks.iter().find(|(_, sink)| sink.max_ratio.is_some()) {
            return refuse(
                &self.sink_field(name),
                format!("sink `{name}` has `maxRatio`; it belongs to `deadLetters`"),
            );
        }
        if let Some(letters) = &self.dead_letters {
            if let Some(ratio) = letters.max_ratio.filter(|ratio| !(0.0..=1.0).contains(ratio)) {
                return refuse("deadLetters.maxRatio", format!("`maxRatio` is {ratio}; give 0 to 1"));
            }
            if !letters.keys.is_empty() {
                return refuse("deadLetters.keys", "dead letters are only appended; remove `keys`".into());
            }
            if letters.from.is_some() || letters.output_mode != crate::OutputMode::Append {
                return refuse(
                    DEAD_LETTERS,
                    "`deadLetters` takes no `from` or `outputMode`; remove it".into(),
                );
            }
        }
        self.connectors().into_iter().try_for_each(Connector::settle)?;
        self.settle_async_progress()?;
        let mut views = HashSet::new();
        let steps = self.steps.iter().filter_map(|step| step.name.as_ref());
        match self
            .sources
            .keys()
            .chain(self.tables.keys())
            .chain(steps)
            .find(|name| !views.insert(name.to_lowercase()))
        {
            Some(name) => refuse("steps", format!("`{name}` names two sources, tables or steps; rename one")),
            None => Ok(()),
        }
    }

    /// Spark has these options on the writer, though they are about the whole query.
    fn settle_async_progress(&mut self) -> Result<()> {
        const INTERVAL: &str = "asyncProgressTrackingCheckpointIntervalMs";
        for name in Vec::from_iter(self.sinks.keys().cloned()) {
            let (field, options) = (self.sink_field(&name), &mut self.sinks[&name].options);
            let blame = |error: Error| error.context(&field).in_field(&field);
            let millis = options.number::<u32>(INTERVAL).map_err(blame)?.unwrap_or(1000);
            if options.flag(ASYNC_PROGRESS, false).map_err(blame)? {
                self.async_progress = Some(Duration::from_millis(millis.into()));
            }
            [ASYNC_PROGRESS, INTERVAL].into_iter().for_each(|option| options.remove(option));
        }
        Ok(())
    }

    /// The field of the query file that holds the named sink.
    pub fn sink_field(&self, name: &str) -> String {
        if name == DEAD_LETTERS || (name == DEFAULT_SINK && self.sinks.len() == 1) {
            return name.into();
        }
        format!("sinks.{name}")
    }

    pub fn zone(&self) -> Result<crate::zone::Zone> {
        let zone = self.time_zone.as_deref().map(str::parse).transpose();
        zone.map(Option::unwrap_or_default).map_err(|error: Error| error.in_field("timeZone"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "sources: {s: {format: rate}}\nsink: {format: console}\n";

    fn message(extra: &str) -> String {
        parse(&format!("{BASE}{extra}"), &[]).unwrap_err().message
    }

    #[test]
    fn a_misspelt_field_names_its_place_and_the_right_one() {
        assert_eq!(
            message("steps: [{withWatermark: {column: ts, dealy: 1 minute}}]"),
            "steps[0].withWatermark.dealy: unknown field `dealy`; did you mean `delay`?"
        );
        assert!(message("trigger: availablenow").contains("did you mean `availableNow`"));
    }

    #[test]
    fn variables_are_overridden_and_secrets_stay_out_of_the_spec() {
        let text = "vars: {n: 1, y: a}\nparallelism: ${var:n}\nsink: {format: console}\n\
                    sources: {s: {format: rate, options: {key: '${var:y}-${secret:K}'}}}";
        let spec = parse(text, &[("n".into(), "3".into())]).unwrap();
        assert_eq!(
            (spec.parallelism, spec.sources["s"].options.get("key")),
            (Some(3), Some("a-${secret:K}"))
        );
        let filled = spec.with_secrets(&mut |name| Ok(format!("<{name}>"))).unwrap();
        assert_eq!(filled.sources["s"].options.get("key"), Some("a-<K>"));
    }

    #[test]
    fn bombs_and_repeated_keys_are_refused() {
        let levels =
            (1..12).map(|i| format!("  a{i}: &a{i} [{}]\n", vec![format!("*a{}", i - 1); 9].join(",")));
        assert!(
            message(&format!("vars:\n  a0: &a0 x\n{}", levels.collect::<String>())).contains("not valid")
        );
        assert!(message(&format!("vars: {}", "[".repeat(5000))).contains("not valid"));
        assert!(to_value(r#"{"a": 1, "a": 2}"#).is_err());
    }
}
