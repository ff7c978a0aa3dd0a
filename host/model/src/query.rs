//! The query file. [`crate::document`] reads it from text.

use std::{fmt, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Options, Result, duration, refuse, suggest};

pub type Params = serde_json::Map<String, Value>;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuerySpec {
    pub name: Option<String>,
    #[serde(default)]
    pub vars: IndexMap<String, Value>,
    /// Alias to file, or on a server to `name` or `name@version`.
    #[serde(default)]
    pub modules: IndexMap<String, String>,
    pub sources: IndexMap<String, InputSpec>,
    #[serde(default)]
    pub tables: IndexMap<String, InputSpec>,
    #[serde(default)]
    pub steps: Vec<Step>,
    /// Always empty after parsing: it is moved into `sinks` under [`DEFAULT_SINK`].
    pub(crate) sink: Option<SinkSpec>,
    #[serde(default)]
    pub sinks: IndexMap<String, SinkSpec>,
    pub dead_letters: Option<SinkSpec>,
    #[serde(default)]
    pub trigger: Trigger,
    pub checkpoint_location: Option<String>,
    /// Settings for object stores, by the URL of a bucket or a folder.
    #[serde(default)]
    pub storage: IndexMap<String, Options>,
    #[serde(default, deserialize_with = "number")]
    pub parallelism: Option<usize>,
    pub time_zone: Option<String>,
    #[serde(default, deserialize_with = "number")]
    pub min_batches_to_retain: Option<u64>,
    /// The time between commits, if a sink has `asyncProgressTrackingEnabled`.
    #[serde(skip)]
    pub async_progress: Option<Duration>,
    #[serde(skip)]
    pub(crate) document: std::sync::Arc<Value>,
}

/// The name of the sink given as `sink`.
pub const DEFAULT_SINK: &str = "sink";
/// The name under which `deadLetters` is a sink.
pub const DEAD_LETTERS: &str = "deadLetters";

/// A number, which may come as text from a variable.
fn number<'de, D: serde::Deserializer<'de>, T: std::str::FromStr>(given: D) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(given)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(|_| serde::de::Error::custom(format!("`{text}` is not a number in range")))
}

/// One column's name, or a list of them.
fn columns<'de, D: serde::Deserializer<'de>>(given: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(given)? {
        Value::String(name) => Ok(vec![name]),
        other => Vec::deserialize(&other).ok().filter(|names| !names.is_empty()).ok_or_else(|| {
            serde::de::Error::custom(format!("{other} names no columns; give a name or a list of names"))
        }),
    }
}

/// A source or a static table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputSpec {
    #[serde(default)]
    pub format: String,
    /// A table of the warehouse, in place of a format and a path.
    pub table: Option<String>,
    pub schema: Option<String>,
    #[serde(default)]
    pub options: Options,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SinkSpec {
    #[serde(default)]
    pub format: String,
    /// A table of the warehouse, in place of a format and a path.
    pub table: Option<String>,
    pub from: Option<String>,
    #[serde(default)]
    pub output_mode: OutputMode,
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub partition_by: Vec<String>,
    /// With any, each row replaces the target's row that has the same values in these columns.
    #[serde(default, deserialize_with = "columns")]
    pub keys: Vec<String>,
    #[serde(default, deserialize_with = "columns")]
    pub sequence_by: Vec<String>,
    /// A SQL condition. The planner gives the sink its result as a last column, which is never NULL.
    pub delete_when: Option<String>,
    #[serde(default, deserialize_with = "columns")]
    pub except_columns: Vec<String>,
    pub function: Option<String>,
    #[serde(default)]
    pub params: Params,
    /// For `deadLetters` alone.
    #[serde(default, deserialize_with = "number")]
    pub max_ratio: Option<f64>,
}

/// An enum whose words are read in any case.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $word:literal),* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", try_from = "String")]
        pub enum $name { #[default] $($variant),* }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(word: String) -> Result<Self, String> {
                $(if word.eq_ignore_ascii_case($word) { return Ok(Self::$variant); })*
                Err(format!("`{word}` is not known here; {}", suggest::hint(&word, [$($word),*])))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),* })
            }
        }
    };
}

words!(OutputMode { Append = "append", Update = "update", Complete = "complete" });
words!(TimeMode { None = "none", ProcessingTime = "processingTime", EventTime = "eventTime" });

/// A length of time in the query file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        duration::parse(&text).map(Self)
    }
}

impl Span {
    pub fn micros(self) -> i64 {
        self.0.as_micros() as i64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Trigger {
    /// The next batch starts as soon as there is data.
    #[default]
    Default,
    AvailableNow,
    ProcessingTime(Duration),
    /// `realTime` or `continuous`, with the time between commits.
    RealTime(Duration),
}

impl TryFrom<Value> for Trigger {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let (name, argument) = match &value {
            Value::Null => return Ok(Self::Default),
            Value::String(name) => (name, &Value::Bool(true)),
            Value::Object(fields) if fields.len() == 1 => fields.iter().next().expect("one field"),
            _ => refuse!("{value} is not a trigger; write `availableNow` or `{{processingTime: 2 seconds}}`"),
        };
        let interval = || match argument {
            Value::String(text) => duration::parse(text),
            _ => refuse!("`{name}` needs a length of time, as in `{{{name}: 2 seconds}}`"),
        };
        match name.as_str() {
            "availableNow" if *argument == true => Ok(Self::AvailableNow),
            "availableNow" => refuse!("`availableNow` takes no value; write `trigger: availableNow`"),
            "processingTime" => interval().map(Self::ProcessingTime),
            "realTime" | "continuous" => interval().map(Self::RealTime),
            _ => {
                let known = ["availableNow", "processingTime", "realTime", "continuous"];
                refuse!("unknown trigger `{name}`; {}", suggest::hint(name, known))
            }
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "StepFields")]
pub struct Step {
    pub name: Option<String>,
    pub from: Option<String>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub enum Action {
    Sql(String),
    WithWatermark(WatermarkSpec),
    DropDuplicates(Vec<String>),
    DropDuplicatesWithinWatermark(Vec<String>),
    Map(MapSpec),
    FlatMap(MapSpec),
    TransformWithState(StatefulSpec),
}

impl Action {
    /// The field that holds this action in the query file.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Sql(_) => "sql",
            Self::WithWatermark(_) => "withWatermark",
            Self::DropDuplicates(_) => "dropDuplicates",
            Self::DropDuplicatesWithinWatermark(_) => "dropDuplicatesWithinWatermark",
            Self::Map(_) => "map",
            Self::FlatMap(_) => "flatMap",
            Self::TransformWithState(_) => "transformWithState",
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StepFields {
    name: Option<String>,
    from: Option<String>,
    keep: Option<Keep>,
    sql: Option<String>,
    with_watermark: Option<WatermarkSpec>,
    drop_duplicates: Option<Vec<String>>,
    drop_duplicates_within_watermark: Option<Vec<String>>,
    map: Option<MapSpec>,
    flat_map: Option<MapSpec>,
    transform_with_state: Option<StatefulSpec>,
}

impl TryFrom<StepFields> for Step {
    type Error = Error;

    fn try_from(fields: StepFields) -> Result<Self> {
        let given = [
            fields.sql.map(Action::Sql),
            fields.with_watermark.map(Action::WithWatermark),
            fields.drop_duplicates.map(Action::DropDuplicates),
            fields.drop_duplicates_within_watermark.map(Action::DropDuplicatesWithinWatermark),
            fields.map.map(Action::Map),
            fields.flat_map.map(Action::FlatMap),
            fields.transform_with_state.map(Action::TransformWithState),
        ];
        let mut given = given.into_iter().flatten();
        let Some(mut action) = given.next() else {
            refuse!(
                "a step needs one of `sql`, `withWatermark`, `dropDuplicates`, \
                 `dropDuplicatesWithinWatermark`, `map`, `flatMap` or `transformWithState`"
            );
        };
        if let Some(other) = given.next() {
            refuse!("one step has both `{}` and `{}`; make them two steps", action.kind(), other.kind());
        }
        match (fields.keep, &mut action) {
            (None, _) => {}
            (Some(keep), Action::Map(spec) | Action::FlatMap(spec)) => spec.keep = keep,
            (Some(_), other) => {
                refuse!("`keep` goes with `map` or `flatMap`, not `{}`; remove it", other.kind())
            }
        }
        Ok(Self { name: fields.name, from: fields.from, action })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WatermarkSpec {
    pub column: String,
    pub delay: Span,
    pub idle_after: Option<Span>,
    #[serde(default)]
    pub advance_when_idle: bool,
    pub max_ahead: Option<Span>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MapSpec {
    pub function: String,
    #[serde(default)]
    pub params: Params,
    #[serde(default)]
    pub keep: Keep,
}

/// The input columns that `map` and `flatMap` carry along.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub enum Keep {
    #[default]
    Nothing,
    All,
    Columns(Vec<String>),
}

impl TryFrom<Value> for Keep {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        if value == "all" {
            return Ok(Self::All);
        }
        Vec::deserialize(&value)
            .map(Self::Columns)
            .map_err(|_| Error::invalid(format!("`keep` is {value}; give `all` or a list of columns")))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StatefulSpec {
    pub function: String,
    pub key: Vec<String>,
    #[serde(default)]
    pub time_mode: TimeMode,
    pub output_mode: Option<OutputMode>,
    #[serde(default)]
    pub params: Params,
    pub event_time_column: Option<String>,
    pub initial_state: Option<String>,
    /// Columns, each with an optional ASC or DESC, by which a key's rows are sorted.
    #[serde(default)]
    pub order_by: Vec<String>,
}
