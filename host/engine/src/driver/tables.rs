//! Decides when each static table is read again.

use std::{sync::Arc, time::Duration};

use wasmill_connectors::Table;
use wasmill_model::{Result, query::InputSpec, time::Micros};
use wasmill_sql::Op;

use crate::dataflow::{Graph, Reading};

pub(crate) const REFRESH_INTERVAL: &str = "refreshInterval";

struct Watched {
    name: String,
    /// `None` if the plan does not read it.
    table: Option<Arc<dyn Table>>,
    interval: Option<Duration>,
    asked_at: Option<Micros>,
    reading: Reading,
}

pub(super) struct Tables(Vec<Watched>);

impl Tables {
    pub fn new(graph: &Graph, specs: &indexmap::IndexMap<String, InputSpec>) -> Result<Self> {
        let watched = |(name, table): (&String, &Arc<dyn Table>)| {
            let reads =
                |node: &wasmill_sql::Node| matches!(&node.op, Op::Table(input) if input.name == *name);
            Ok(Watched {
                name: name.clone(),
                table: graph.plan.nodes.iter().any(reads).then(|| table.clone()),
                interval: specs[name].options.duration(REFRESH_INTERVAL)?,
                asked_at: None,
                reading: Reading::default(),
            })
        };
        graph.tables.iter().map(watched).collect::<Result<_>>().map(Self)
    }

    /// Call it before each batch. A table with versions is read again when it has a new one, and
    /// any other when its interval has passed.
    pub fn refresh(&mut self, now: Micros) -> Result<()> {
        for watched in &mut self.0 {
            let waited =
                |(since, interval): (Micros, Duration)| now - since >= interval.as_micros() as Micros;
            let is_due = watched.asked_at.zip(watched.interval).is_none_or(waited);
            let Some(table) = watched.table.as_ref().filter(|_| is_due) else { continue };
            let version =
                table.newest_version().map_err(|error| error.context(format!("tables.{}", watched.name)))?;
            watched.asked_at = Some(now);
            if version != watched.reading.version || (version.is_none() && watched.interval.is_some()) {
                watched.reading = Reading { count: watched.reading.count + 1, version, outline: None };
            }
        }
        Ok(())
    }

    pub fn readings(&self) -> Vec<Reading> {
        self.0.iter().map(|watched| watched.reading.clone()).collect()
    }
}
