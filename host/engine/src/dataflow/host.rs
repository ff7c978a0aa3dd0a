//! What a dataflow's tasks reach outside the plan: functions, the log and the sinks.

use std::{collections::HashSet, sync::Arc};

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use tracing::Level;
use wasmill_connectors::Sink;
use wasmill_expr::{CastMode, Expr, cast};
use wasmill_model::{
    Result, Zone, refuse,
    signal::Signal,
    types::{find_column, type_name, widens},
};
use wasmill_operators::Runners;
use wasmill_sandbox::{Context, Runner};
use wasmill_sql::Function;

use super::Graph;
use crate::{Observer, Runtime, secrets::Secrets};

const MOST_CAUSES: usize = 1000;

#[derive(Clone)]
pub(crate) struct Host {
    pub runtime: Arc<Runtime>,
    pub query_id: String,
    pub signal: Arc<Signal>,
    pub log: Log,
    /// The position of `deadLetters` among the targets.
    pub dead_letters: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Log {
    observer: Arc<dyn Observer>,
    pub secrets: Arc<Secrets>,
    warned: Arc<Mutex<HashSet<(String, String)>>>,
}

impl Log {
    pub fn new(observer: Arc<dyn Observer>, secrets: Arc<Secrets>) -> Self {
        Self { observer, secrets, warned: Arc::default() }
    }

    pub fn write(&self, level: Level, origin: &str, message: &str) {
        self.observer.log(level, origin, &self.secrets.hide(message));
    }

    /// For a connector's [`wasmill_connectors::RunContext`].
    pub fn warner(&self, origin: &str) -> Arc<dyn Fn(String) + Send + Sync> {
        let (log, origin) = (self.clone(), origin.to_owned());
        Arc::new(move |message| log.write(Level::WARN, &origin, &message))
    }

    pub fn warn_once(&self, origin: &str, cause: &str, message: impl FnOnce() -> String) {
        let mut warned = self.warned.lock();
        if warned.len() < MOST_CAUSES && warned.insert((origin.into(), cause.into())) {
            self.write(Level::WARN, origin, &message());
        }
    }
}

/// Opens functions for one partition.
#[derive(Clone, Copy)]
pub(crate) struct Opener<'a> {
    pub graph: &'a Graph,
    pub host: &'a Host,
    pub partition: usize,
}

impl Opener<'_> {
    pub fn open(self, function: &Function, input: SchemaRef) -> Result<Runner> {
        let label = format!("{}.{}", function.module, function.signature.name);
        let (log, origin) = (self.host.log.clone(), label.clone());
        let context = Context {
            label,
            query_id: self.host.query_id.clone(),
            partition: self.partition,
            signal: self.host.signal.clone(),
            log: Arc::new(move |level, message| log.write(level, &origin, message)),
            keep_going: self.host.dead_letters.is_some(),
        };
        self.graph.modules[&function.module].runner(
            &function.signature.name,
            &function.params,
            input,
            context,
        )
    }
}

impl Runners for Opener<'_> {
    fn runner(&mut self, function: &Function) -> Result<Runner> {
        self.open(function, function.signature.input.clone())
    }
}

/// Steps open its writers, and the committer does all the rest.
pub(crate) type SharedSink = Arc<Mutex<Box<dyn Sink>>>;

pub(crate) enum Target {
    Sink { sink: SharedSink, ordered: bool },
    Function(FunctionSink),
}

/// `foreach` or `foreachBatch`. It is no [`Sink`], because its failing rows become dead letters.
pub(crate) struct FunctionSink {
    pub function: Function,
    pub arguments: Vec<Expr>,
    pub input: SchemaRef,
}

impl FunctionSink {
    pub fn new(function: Function, rows: &SchemaRef, zone: Zone) -> Result<Self> {
        let column = |index: usize| Expr::column(index, rows.field(index).data_type().clone());
        let declared = function.signature.input.clone();
        if declared.fields().is_empty() {
            return Ok(Self {
                function,
                arguments: (0..rows.fields().len()).map(column).collect(),
                input: rows.clone(),
            });
        }
        let mut arguments = Vec::new();
        for wanted in declared.fields() {
            let given = column(find_column(rows.fields(), wanted.name())?);
            if !widens(given.data_type(), wanted.data_type()) {
                let (found, needed) = (type_name(given.data_type()), type_name(wanted.data_type()));
                refuse!(
                    "column `{}` is {found} and `{}` takes {needed}; cast it in a `sql` step",
                    wanted.name(),
                    function.signature.name
                );
            }
            arguments.push(cast(given, wanted.data_type(), CastMode::Ansi, zone)?);
        }
        Ok(Self { function, arguments, input: declared })
    }
}

impl Target {
    pub fn sink(sink: Box<dyn Sink>) -> Self {
        Self::Sink { ordered: sink.ordered(), sink: Arc::new(sink.into()) }
    }

    pub fn description(&self) -> String {
        match self {
            Self::Sink { sink, .. } => sink.lock().description(),
            Self::Function(FunctionSink { function, .. }) => {
                format!("{}[{}.{}]", function.signature.kind, function.module, function.signature.name)
            }
        }
    }

    pub fn shared(&self) -> Option<SharedSink> {
        match self {
            Self::Sink { sink, .. } => Some(sink.clone()),
            Self::Function(_) => None,
        }
    }
}
