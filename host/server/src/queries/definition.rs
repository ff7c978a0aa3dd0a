//! A query as the catalog keeps it, and how it is made ready to run.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use wasmill_connectors::{BuildContext, Source};
use wasmill_engine::{Connectors, Description, Environment, MemoryTables, Query};
use wasmill_model::{
    Error, QuerySpec, Result, document,
    query::{InputSpec, SinkSpec},
};

use super::tables::TableUses;
use crate::{
    app::Services, locate, modules::Pin, names, network, problem::Code, store::catalog::Record,
    streams::source,
};

/// A query file as a caller sent it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub text: String,
    pub vars: BTreeMap<String, String>,
}

impl Submission {
    pub fn parse(&self) -> Result<QuerySpec> {
        document::parse(&self.text, &Vec::from_iter(self.vars.clone()))
    }

    /// Points an error at its line.
    pub fn locate(&self, error: Error) -> Error {
        locate::in_text(&self.text, error)
    }
}

/// A query that has been checked, with its modules pinned.
#[derive(Clone, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub submission: Submission,
    /// By alias.
    pub modules: BTreeMap<String, Pin>,
    pub streams: Vec<String>,
    #[serde(default)]
    pub tables: TableUses,
    /// Where its `checkpointLocation` led, if it has one.
    pub own_checkpoint: Option<PathBuf>,
    pub plan: Description,
}

impl Definition {
    /// `name` is the one that the call gave, which the document may then leave out.
    pub fn check(
        services: &Arc<Services>,
        submission: &Submission,
        name: Option<&str>,
    ) -> Result<(Self, Query)> {
        let check = || {
            let mut spec = submission.parse()?;
            let name = settle_name(spec.name.as_deref(), name).map_err(|error| error.in_field("name"))?;
            let modules = pin(services, &spec)?;
            bind(&mut spec, &name, &modules);
            let query = Query::prepare(&spec, &environment(services, Some(&name), Arc::default()))?;
            let readers =
                spec.sources.iter().filter(|(_, input)| input.format.eq_ignore_ascii_case(source::FORMAT));
            let streams = readers.map(|(name, input)| source::stream_name(name, input).into()).collect();
            let own_checkpoint = spec.checkpoint_location.as_ref().and(query.checkpoint()).map(PathBuf::from);
            let (submission, plan, tables) = (submission.clone(), query.describe(), TableUses::of(&spec));
            Ok((Self { name, submission, modules, streams, tables, own_checkpoint, plan }, query))
        };
        check().map_err(|error| submission.locate(error))
    }

    pub fn spec(&self) -> Result<QuerySpec> {
        let mut spec = self.submission.parse()?;
        bind(&mut spec, &self.name, &self.modules);
        Ok(spec)
    }

    pub fn checkpoint_location(&self, services: &Services) -> PathBuf {
        self.own_checkpoint.clone().unwrap_or_else(|| services.checkpoints.join(&self.name))
    }
}

fn settle_name(written: Option<&str>, addressed: Option<&str>) -> Result<String> {
    match (written, addressed) {
        (Some(written), Some(addressed)) if written != addressed => Err(Error::invalid(format!(
            "the document is named `{written}` and the call names `{addressed}`; make them the same"
        ))),
        (Some(name), _) | (_, Some(name)) => names::check("query", name).map(|()| name.into()),
        (None, None) => Err(Error::invalid("a query on a server needs a name; add `name: my-query`")),
    }
}

fn pin(services: &Services, spec: &QuerySpec) -> Result<BTreeMap<String, Pin>> {
    let pin = |(alias, reference): (&String, &String)| {
        let field = format!("modules.{alias}");
        let pin = services.modules.pin(reference).map_err(|error| error.context(&field).in_field(field))?;
        Ok((alias.clone(), pin))
    };
    spec.modules.iter().map(pin).collect()
}

fn bind(spec: &mut QuerySpec, name: &str, modules: &BTreeMap<String, Pin>) {
    spec.name = Some(name.into());
    spec.modules = modules.iter().map(|(alias, pin)| (alias.clone(), pin.to_string())).collect();
}

/// With no name, a query has no checkpoint of the server's.
pub fn environment(services: &Arc<Services>, name: Option<&str>, memory: Arc<MemoryTables>) -> Environment {
    let (modules, secrets) = (services.clone(), services.clone());
    Environment {
        runtime: services.runtime.clone(),
        storage: services.storage.clone(),
        modules: Arc::new(move |reference, _| modules.modules.load(reference)),
        secrets: Arc::new(move |name| secrets.secrets.reveal(name)),
        connectors: Some(services.clone()),
        default_checkpoint: name.map(|name| services.checkpoints.join(name)),
        memory,
        warehouse: Some(services.warehouse.clone()),
    }
}

impl Connectors for Services {
    fn source(&self, spec: &InputSpec, context: &BuildContext) -> Result<Option<Box<dyn Source>>> {
        let is_ours = spec.format.eq_ignore_ascii_case(source::FORMAT);
        is_ours.then(|| source::build(&self.streams, spec, context)).transpose()
    }

    fn permit_endpoint(&self, url: &str) -> Result<()> {
        self.origins.permit(url)
    }

    fn permit_address(&self, host: &str, port: u16) -> Result<()> {
        network::permit(&self.address_rules, host, port)
    }

    fn permit_sink(&self, spec: &SinkSpec) -> Result<()> {
        match spec.options.get("url") {
            Some(url) if spec.format.eq_ignore_ascii_case("http") => self.origins.permit(url),
            _ => Ok(()),
        }
    }
}

/// What a restarted server does with a query.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    Run,
    Stopped,
    Finished,
    Failed(Fault),
}

impl Intent {
    /// A query that ended by itself is to run again. One that was stopped stays so.
    pub fn revive(&mut self) {
        if *self != Self::Stopped {
            *self = Self::Run;
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub code: Code,
    pub message: String,
}

impl From<&Error> for Fault {
    fn from(error: &Error) -> Self {
        Self { code: error.kind.into(), message: error.message.clone() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    pub definition: Arc<Definition>,
    pub intent: Intent,
    /// The checkpoint's, once the query has started.
    pub id: Option<String>,
    pub revision: u64,
    pub created_at: String,
    pub updated_at: String,
}

impl Record for Stored {
    const KIND: &'static str = "query";

    fn key(&self) -> String {
        self.definition.name.clone()
    }
}

#[cfg(test)]
mod tests {
    /// A field that is added to the record, or to the plan in it, must have a default.
    #[test]
    fn a_record_of_the_first_release_can_be_read() {
        let record = r#"{"definition": {"name": "q", "submission": {"text": "", "vars": {}},
            "modules": {"m": {"name": "m", "version": 1}}, "streams": [], "own_checkpoint": null,
            "plan": {"warnings": [],
                "nodes": [{"id": 0, "kind": "", "detail": "", "step": "s", "inputs": [], "streaming": true,
                    "state": null, "columns": [{"name": "n", "type": "INT"}]}],
                "sinks": [{"name": "sink", "format": "noop", "outputMode": "append", "input": 0, "columns": []}]}},
            "intent": {"failed": {"code": "guest_failed", "message": "oops"}},
            "id": null, "revision": 2, "created_at": "", "updated_at": ""}"#;
        let stored: super::Stored = serde_json::from_str(record).unwrap();
        assert!(matches!(stored.intent, super::Intent::Failed(fault) if fault.message == "oops"));
    }
}
