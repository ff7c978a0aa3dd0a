//! From a query file to something that can run.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use wasmill_connectors::{BuildContext, Durable, Sink, Source, Table};
use wasmill_model::{
    DeadLetter, Error, ErrorKind, OutputMode, QuerySpec, Result,
    document::ASYNC_PROGRESS,
    function::{FunctionKind, Signature},
    query::{DEAD_LETTERS, DEFAULT_SINK, InputSpec, Params, SinkSpec, Trigger},
    refuse,
    signal::Signal,
    suggest,
};
use wasmill_sandbox::Module;
use wasmill_sql::{Catalog, Function, Relation};

use crate::{
    Compatibility, Description, Environment, Observer, Outcome,
    checkpoint::{Checkpoint, Head},
    dataflow::{FunctionSink, Graph, Target},
    driver::{self, Ending, History, REFRESH_INTERVAL},
    formats, inspect,
    secrets::Secrets,
    warehouse,
};

/// A planned query with its connectors, none of them started.
pub struct Query {
    pub(crate) setting: Setting,
    pub(crate) graph: Arc<Graph>,
    pub(crate) sources: IndexMap<String, Box<dyn Source>>,
    /// The plan's sinks, then `deadLetters` if there is one.
    pub(crate) targets: Vec<Target>,
    /// As it was when the query was planned.
    head: Head,
}

/// What stays the same when a query is planned again.
#[derive(Clone)]
pub(crate) struct Setting {
    /// With its secrets filled in.
    pub spec: QuerySpec,
    pub environment: Environment,
    pub secrets: Arc<Secrets>,
    pub checkpoint: Option<PathBuf>,
    modules: IndexMap<String, Arc<Module>>,
}

/// Each sink with its name, `deadLetters` last.
pub(crate) fn all_sinks(spec: &QuerySpec) -> impl Iterator<Item = (&str, &SinkSpec)> {
    let letters = spec.dead_letters.iter().map(|sink| (DEAD_LETTERS, sink));
    spec.sinks.iter().map(|(name, sink)| (name.as_str(), sink)).chain(letters)
}

/// Blames a field of the query file. A file that is missing or forbidden is its fault too, but an
/// outage is not.
fn blame(field: String) -> impl FnOnce(Error) -> Error {
    move |error| {
        let kind = if error.is_outage() || matches!(error.kind, ErrorKind::Corrupt | ErrorKind::Bug) {
            error.kind
        } else {
            ErrorKind::Invalid
        };
        error.with_kind(kind).context(&field).in_field(field)
    }
}

/// Real-time mode and asynchronous progress tracking both take many steps between two commits.
fn check_many_steps(spec: &QuerySpec, environment: &Environment) -> Result<()> {
    let (mode, way_out) = match (spec.trigger, spec.async_progress) {
        (Trigger::RealTime(_) | Trigger::AvailableNow, Some(_)) => {
            refuse!("`{ASYNC_PROGRESS}` is for the default trigger and `processingTime`; remove it")
        }
        (Trigger::RealTime(_), None) => {
            ("real-time mode", "leave `trigger` out to run a batch as soon as there is data".into())
        }
        (_, Some(_)) => ("asynchronous progress tracking", format!("remove `{ASYNC_PROGRESS}`")),
        (_, None) => return Ok(()),
    };
    if environment.runtime.cluster.is_some() {
        refuse!("{mode} runs on one machine; run the query without `--workers`, or {way_out}");
    }
    if let Some((name, _)) = spec.sinks.iter().find(|(_, sink)| sink.output_mode == OutputMode::Complete) {
        refuse!(
            "{mode} would write the whole result to `{name}` for every row; use `outputMode: update`, or {way_out}"
        );
    }
    match spec.sources.iter().find(|(_, source)| source.options.get("path").is_some()) {
        Some((name, _)) => {
            refuse!("source `{name}` reads files, which arrive in batches, so {mode} cannot help; {way_out}")
        }
        None => Ok(()),
    }
}

impl Query {
    /// Checks and plans the query. It writes nothing.
    pub fn prepare(spec: &QuerySpec, environment: &Environment) -> Result<Self> {
        let mut secrets = Secrets::default();
        let mut spec = spec.with_secrets(&mut |name| {
            (environment.secrets)(name).inspect(|value| secrets.add(name, value))
        })?;
        if let Some(host) = &environment.connectors {
            crate::addresses::permit(&mut spec, &**host).map_err(|error| secrets.hide_in(error))?;
        }
        warehouse::resolve(&mut spec, environment.warehouse.as_ref())?;
        check_many_steps(&spec, environment).map_err(blame("trigger".into()))?;
        let storage = environment.storage_with(&spec.storage).map_err(blame("storage".into()));
        let environment =
            &Environment { storage: storage.map_err(|error| secrets.hide_in(error))?, ..environment.clone() };
        let located = spec.checkpoint_location.as_ref().map(|path| environment.storage.locate(path));
        let checkpoint = located
            .transpose()
            .map_err(blame("checkpointLocation".into()))?
            .or(environment.default_checkpoint.clone());
        let load = |(alias, name): (&String, &String)| {
            (environment.modules)(name, &environment.storage)
                .map(|module| (alias.clone(), module))
                .map_err(blame(format!("modules.{alias}")))
        };
        let modules = spec.modules.iter().map(load).collect::<Result<_>>()?;
        Setting { spec, environment: environment.clone(), secrets: secrets.into(), checkpoint, modules }
            .plan()
    }

    pub fn describe(&self) -> Description {
        let mut description = Description::of(&self.graph.plan, &self.setting.spec);
        description.nodes.iter_mut().for_each(|node| node.detail = self.setting.secrets.hide(&node.detail));
        description
    }

    /// `None` if it runs on a temporary one.
    pub fn checkpoint(&self) -> Option<&Path> {
        self.setting.checkpoint.as_deref()
    }

    /// Compares it with the commit that was newest when it was planned. Another run may be going on.
    pub fn compatibility(&self) -> Result<Compatibility> {
        Compatibility::judge(&self.setting.spec, &self.graph, &self.head)
    }

    /// Runs until the input of `availableNow` is done, the signal stops it, or it fails.
    pub fn run(mut self, signal: Arc<Signal>, observer: Arc<dyn Observer>) -> Result<Outcome> {
        let temporary = match self.setting.checkpoint {
            Some(_) => None,
            None => Some(
                tempfile::Builder::new()
                    .prefix("wasmill-checkpoint-")
                    .tempdir()
                    .map_err(Error::unavailable)?,
            ),
        };
        self.setting.checkpoint =
            self.setting.checkpoint.or(temporary.as_ref().map(|folder| folder.path().into()));
        let setting = self.setting.clone();
        let mut history = History::default();
        let run = || loop {
            match driver::run(self, &signal, &observer, &mut history) {
                Ok(Ending::Done(outcome)) => return Ok(outcome),
                Ok(Ending::PlanAgain) => {}
                Err(error) => {
                    let pause = history.setbacks.excuse(&error)?;
                    let message = setting.secrets.hide(&format!("{error}; trying again from the checkpoint"));
                    observer.log(tracing::Level::WARN, "cluster", &message);
                    signal.sleep(pause)?;
                }
            }
            self = setting.clone().plan()?;
        };
        match crate::dataflow::catching(run) {
            Err(error) if error.kind == ErrorKind::Stopped => Ok(Outcome::Stopped),
            other => other.map_err(|error| setting.secrets.hide_in(error)),
        }
    }
}

struct Names<'a> {
    sources: &'a IndexMap<String, Box<dyn Source>>,
    tables: &'a IndexMap<String, Arc<dyn Table>>,
    modules: &'a IndexMap<String, Arc<Module>>,
}

impl Catalog for Names<'_> {
    fn relation(&self, name: &str) -> Result<Relation> {
        let source = self
            .sources
            .get(name)
            .map(|source| Relation { schema: source.schema(), hidden: source.hidden_columns() });
        let table = || {
            self.tables
                .get(name)
                .map(|table| Relation { schema: table.schema(), hidden: table.hidden_columns() })
        };
        source.or_else(table).ok_or_else(|| Error::bug(format!("the planner asked for `{name}`")))
    }

    fn function(&self, module: &str, name: &str, params: &Params) -> Result<Signature> {
        let Some(found) = self.modules.get(module) else {
            refuse!(
                "`modules` has no `{module}`; {}",
                suggest::hint(module, self.modules.keys().map(String::as_str))
            );
        };
        found.signature(name, params).map_err(|error| error.with_kind(ErrorKind::Invalid))
    }
}

impl Setting {
    pub fn open_checkpoint(&self) -> Option<Checkpoint> {
        self.checkpoint.as_ref().map(|path| Checkpoint::new(self.environment.storage.store.clone(), path))
    }

    fn head(&self) -> Result<Head> {
        let head = self.open_checkpoint().map_or(Ok(Head::default()), |checkpoint| checkpoint.head());
        head.map_err(|error| match error.cause {
            Some(_) if error.kind == ErrorKind::Unavailable => blame("checkpointLocation".into())(error),
            _ => error,
        })
    }

    fn plan(self) -> Result<Query> {
        let secrets = self.secrets.clone();
        self.plan_openly().map_err(|error| secrets.hide_in(error))
    }

    fn plan_openly(self) -> Result<Query> {
        let (spec, head) = (&self.spec, self.head()?);
        let mut stored = head.commit.as_ref().map(|commit| commit.sources.clone()).unwrap_or_default();
        let mut sources = IndexMap::new();
        for (name, source) in &spec.sources {
            let committed =
                stored.swap_remove(name).filter(|old| old.format.eq_ignore_ascii_case(&source.format));
            let context = self.context(name, source.table.as_deref(), committed.map(|old| old.durable))?;
            sources.insert(
                name.clone(),
                self.source(source, &context).map_err(blame(format!("sources.{name}")))?,
            );
        }
        let mut tables = IndexMap::new();
        for (name, table) in &spec.tables {
            tables.insert(
                name.clone(),
                self.table(table, &self.context(name, table.table.as_deref(), None)?)
                    .map_err(blame(format!("tables.{name}")))?,
            );
        }
        let names = Names { sources: &sources, tables: &tables, modules: &self.modules };
        let plan = wasmill_sql::plan(spec, &names)?;
        let mut targets = Vec::new();
        for (name, sink) in all_sinks(spec) {
            let planned = plan.sinks.iter().find(|planned| planned.name == name);
            let schema =
                planned.map_or_else(DeadLetter::schema, |planned| plan.nodes[planned.input].schema.clone());
            targets.push(self.target(name, sink, schema, &names).map_err(blame(spec.sink_field(name)))?);
        }
        let graph = Graph::new(plan, tables.into_iter().collect(), self.modules.clone(), spec.zone()?)?;
        Ok(Query { graph: graph.into(), sources, targets, head, setting: self })
    }

    fn context(&self, name: &str, table: Option<&str>, committed: Option<Durable>) -> Result<BuildContext> {
        let Environment { storage, warehouse, .. } = &self.environment;
        // Where queries are the operator's own, their `storage` settings serve for the warehouse too.
        let granted = warehouse.as_ref().zip(table).filter(|_| storage.is_restricted());
        Ok(BuildContext {
            name: name.into(),
            storage: granted.map_or_else(|| storage.clone(), |(warehouse, table)| warehouse.storage(table)),
            zone: self.spec.zone()?,
            clock: self.environment.runtime.clock.clone(),
            committed,
            outline: self.environment.connectors.as_ref().and_then(|host| host.outline(name)),
            has_dead_letters: self.spec.dead_letters.is_some(),
        })
    }

    fn source(&self, spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
        let own = self.environment.connectors.as_ref().map(|host| host.source(spec, context)).transpose()?;
        own.flatten().map_or_else(|| formats::source(spec, context), Ok)
    }

    fn table(&self, spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
        // The driver sees to this option, for every format.
        spec.options.duration(REFRESH_INTERVAL)?;
        let spec = &mut spec.clone();
        spec.options.remove(REFRESH_INTERVAL);
        match spec.format.eq_ignore_ascii_case("state") {
            true => inspect::table(spec, &self.environment),
            false => formats::table(spec, context),
        }
    }

    fn target(
        &self,
        name: &str,
        spec: &SinkSpec,
        schema: arrow::datatypes::SchemaRef,
        names: &Names,
    ) -> Result<Target> {
        if let Some(host) = &self.environment.connectors {
            host.permit_sink(spec)?;
        }
        wasmill_connectors::changes::check_placement(spec)?;
        let kinds = [FunctionKind::Foreach, FunctionKind::ForeachBatch];
        let kind = kinds.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(&spec.format));
        let is_memory = spec.format.eq_ignore_ascii_case("memory");
        if (kind.is_some() || is_memory) && !spec.partition_by.is_empty() {
            refuse!("a `{}` sink takes no `partitionBy`; remove it", spec.format);
        }
        if let Some(kind) = kind {
            spec.options.allow_only(&[])?;
            let function = sink_function(spec, kind, names)?;
            return FunctionSink::new(function, &schema, self.spec.zone()?).map(Target::Function);
        }
        if spec.function.is_some() || !spec.params.is_empty() {
            refuse!(
                "a `{}` sink takes no `function` or `params`; use the format `foreach` or `foreachBatch`",
                spec.format
            );
        }
        let connectors = self.environment.connectors.as_ref();
        let sink: Box<dyn Sink> = if let Some(sink) = connectors.and_then(|host| host.sink(name)) {
            sink
        } else if is_memory {
            let table = self.spec.name.as_deref().filter(|_| name == DEFAULT_SINK).unwrap_or(name);
            self.environment.memory.sink(
                table,
                schema,
                spec.output_mode == OutputMode::Complete,
                &spec.options,
            )?
        } else {
            let outline = connectors.and_then(|host| host.sink_outline(name));
            let context = BuildContext { outline, ..self.context(name, spec.table.as_deref(), None)? };
            formats::sink(spec, schema, &context)?
        };
        Ok(Target::sink(sink))
    }
}

fn sink_function(spec: &SinkSpec, kind: FunctionKind, names: &Names) -> Result<Function> {
    let Some((module, name)) = spec.function.as_deref().and_then(|function| function.split_once('.')) else {
        refuse!("a `{kind}` sink needs a function; add `function: MODULE.NAME`");
    };
    let signature = names.function(module, name, &spec.params)?;
    if signature.kind != kind {
        refuse!(
            "`{module}.{name}` is a {} function; a `{kind}` sink needs a {kind} function",
            signature.kind
        );
    }
    Ok(Function { module: module.into(), signature, params: spec.params.clone() })
}
