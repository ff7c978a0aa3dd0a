//! What a driver and its workers say to each other. None of it is stored, and both run one version.

use std::{collections::BTreeMap, ops::Range, path::PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_model::{Error, time::Micros};
use wasmill_sandbox::Limits;
use wasmill_sql::NodeId;
use wasmill_state::{Manifest, Usage};
use wasmill_storage::Grants;

use crate::dataflow::{Staged, Step, Tally};

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Followed by an empty batch for each of [`Opening::shipped_sources`], then any components.
    Open(Box<Opening>),
    /// Answered with a [`Parting`].
    Close { has_failed: bool },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Opening {
    pub name: String,
    pub document: Value,
    pub secrets: BTreeMap<String, String>,
    /// Each alias with its component's digest.
    pub modules: IndexMap<String, String>,
    /// The sources that the driver reads, each with its number of hidden columns.
    pub shipped_sources: IndexMap<String, usize>,
    /// The first handover of each sink that workers write. The driver writes the others.
    pub handovers: BTreeMap<String, Value>,
    /// By the name of a source or table.
    pub outlines: BTreeMap<String, Value>,
    /// A line for each node of the driver's plan.
    pub plan: Vec<String>,

    pub base: PathBuf,
    pub grants: Vec<Grants>,
    pub limits: Limits,
    pub query_memory: u64,
    pub warehouse: Option<PathBuf>,

    pub checkpoint: PathBuf,
    pub query_id: String,
    pub epoch: u64,
    pub attempt: String,

    /// Each seat's partitions.
    pub seats: Vec<Range<usize>>,
    pub seat: usize,
    /// The state as it is stored, and with the running query's tables.
    pub stored: Manifest,
    pub manifest: Manifest,
    /// The operators that have been through a committed batch.
    pub have_run: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Opened {
    Ready(Outlook),
    /// Open it again with the components that have these digests.
    Lacks(Vec<String>),
    Failed(Error),
}

/// When the state next needs a batch without input.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Outlook {
    pub next_wake: Option<Micros>,
    pub earliest_expiry: Micros,
}

impl Outlook {
    pub const NOTHING: Self = Self { next_wake: None, earliest_expiry: wasmill_state::NEVER };

    pub fn merge(self, other: Self) -> Self {
        Self {
            next_wake: self.next_wake.into_iter().chain(other.next_wake).min(),
            earliest_expiry: self.earliest_expiry.min(other.earliest_expiry),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Parting {
    pub error: Option<Error>,
    pub lines: Vec<Line>,
}

/// Of the query's log.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub level: String,
    pub origin: String,
    pub message: String,
}

/// One seat's part in a wave. It is followed by the rows of its [`Input::Shipped`] splits.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// In a step's first wave.
    pub beginning: Option<Beginning>,
    /// For each of the seat's partitions.
    pub shares: Vec<Vec<Assignment>>,
    /// In a step's last wave, the state as last committed.
    pub ending: Option<Manifest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Beginning {
    pub step: Step,
    /// Of the sources that workers read.
    pub ranges: IndexMap<String, wasmill_connectors::Range>,
    /// For each target that workers write.
    pub handovers: Vec<Option<Value>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub order: usize,
    pub node: NodeId,
    pub input: Input,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Input {
    /// One of the source's splits. The other figures prove that the worker sees the same ones.
    Split {
        index: usize,
        of: usize,
        weight: u64,
    },
    Shipped(Vec<Event>),
}

/// What a split gave when the driver read it.
#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Rows { lane: Option<std::sync::Arc<str>> },
    Malformed(wasmill_connectors::Malformed),
}

/// A parcel's place among those of one stage: its split or partition, then its turn there.
pub(super) type Place = (usize, usize);

/// Followed by rows for a keyed node.
#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub place: Place,
    pub node: NodeId,
    pub input: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToDriver {
    /// Followed by rows for a sink that the driver writes. Those of static nodes have no stage.
    Rows { stage: Option<usize>, place: Place, target: usize },
    /// Each seat sends one for each wave.
    Report(Box<Report>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub seat: usize,
    pub lines: Vec<Line>,
    /// In a step's last wave.
    pub ending: Option<Ending>,
}

/// Followed by the batches of the sinks' tails.
#[derive(Serialize, Deserialize)]
pub(super) struct Ending {
    pub tally: Tally,
    /// By source.
    pub findings: IndexMap<String, Value>,
    /// For each of those batches, its target.
    pub tails: Vec<usize>,
    pub staged: Staged,
    pub usage: Vec<Usage>,
    pub outlook: Outlook,
}
