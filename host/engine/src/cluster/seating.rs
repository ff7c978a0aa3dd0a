//! Which workers a query gets, and which partitions each of them has.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing::Level;
use wasmill_model::{Error, ErrorKind, Result, signal::Signal};
use wasmill_state::KEY_GROUPS;

use super::{Cluster, Member};
use crate::dataflow::Log;

/// How long a query waits when no worker answers.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a query keeps away from a worker that failed it, if there are others.
const SHUNNED: Duration = Duration::from_secs(60);
const MOST_TRIES: u32 = 8;

pub(crate) fn ready_members(cluster: &dyn Cluster, signal: &Signal, log: &Log) -> Result<Vec<Member>> {
    let (began, mut has_warned) = (Instant::now(), false);
    loop {
        match cluster.members() {
            Err(error) if error.is_outage() && began.elapsed() < PATIENCE => {
                if !std::mem::replace(&mut has_warned, true) {
                    log.write(
                        Level::WARN,
                        "cluster",
                        &format!("{error}; waiting up to {} seconds", PATIENCE.as_secs()),
                    );
                }
                signal.sleep(Duration::from_millis(50))?;
            }
            other => return other,
        }
    }
}

/// What a run remembers of its failed tries.
#[derive(Default)]
pub(crate) struct Setbacks(Mutex<Record>);

#[derive(Default)]
struct Record {
    /// Since the last batch that got through.
    tries: u32,
    is_pending: bool,
    /// Each with the time when it may be tried again. One that refused the query must be restarted first.
    shunned: Vec<(Member, Option<Instant>)>,
}

impl Record {
    fn shuns(&self, member: &Member) -> bool {
        self.shunned
            .iter()
            .any(|(other, until)| other == member && until.is_none_or(|until| Instant::now() < until))
    }
}

impl Setbacks {
    /// A batch has failed. It is worth another try after an outage, or if the workers that refuse
    /// the query, for want of a grant say, are not all of `members`.
    pub(super) fn note(
        &self,
        cause: ErrorKind,
        culprits: impl Iterator<Item = (Member, ErrorKind)>,
        members: Vec<Member>,
    ) {
        let mut record = self.0.lock();
        record.shunned.retain(|(member, _)| members.contains(member));
        let until = |kind| (kind != ErrorKind::Invalid).then(|| Instant::now() + SHUNNED);
        record.shunned.extend(culprits.map(|(member, kind)| (member, until(kind))));
        record.tries += 1;
        record.is_pending = cause == ErrorKind::Unavailable
            || (cause == ErrorKind::Invalid && members.iter().any(|member| !record.shuns(member)));
    }

    pub(super) fn forget_tries(&self) {
        self.0.lock().tries = 0;
    }

    /// How long to pause before trying again after this error, or else the error to end with.
    pub fn excuse(&self, error: &Error) -> Result<Duration> {
        let mut record = self.0.lock();
        match std::mem::take(&mut record.is_pending) {
            true if record.tries < MOST_TRIES => Ok(Duration::from_millis(25 << record.tries)),
            true => Err(error.clone().context(format!("the batch failed {MOST_TRIES} times"))),
            false => Err(error.clone()),
        }
    }

    pub(super) fn prefer(&self, members: Vec<Member>) -> Vec<Member> {
        let record = self.0.lock();
        let (shunned, others): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|member| record.shuns(member));
        if others.is_empty() { shunned } else { others }
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Seating {
    pub members: Vec<Member>,
    /// For each member.
    pub partitions: Vec<Range<usize>>,
}

impl Seating {
    /// By default there is a partition for each core. Each query ranks the workers in its own way,
    /// so that small queries spread out.
    pub fn new(mut members: Vec<Member>, query_id: &str, parallelism: Option<usize>) -> Self {
        members.sort_by_cached_key(|member| {
            let mut hasher = DefaultHasher::new();
            (query_id, &member.address).hash(&mut hasher);
            hasher.finish()
        });
        let total = parallelism.unwrap_or_else(|| cores(&members).min(KEY_GROUPS));
        members.truncate(total);
        let spare = total - members.len();
        let boundary = |seat: usize| seat + spare * cores(&members[..seat]) / cores(&members);
        let partitions = (0..members.len()).map(|seat| boundary(seat)..boundary(seat + 1)).collect();
        Self { members, partitions }
    }

    pub fn total(&self) -> usize {
        self.partitions.last().map_or(0, |last| last.end)
    }
}

fn cores(members: &[Member]) -> usize {
    members.iter().map(|member| member.cores.max(1)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_partition_has_one_worker_and_every_seated_worker_has_some() {
        for cores in [&[2, 2, 2][..], &[1, 8], &[64, 64, 64], &[1; 200], &[4]] {
            let member = |(index, cores): (usize, &usize)| Member {
                address: format!("w{index}:1").into(),
                incarnation: 0,
                cores: *cores,
            };
            for parallelism in [None, Some(1), Some(2), Some(7), Some(128)] {
                let seating = Seating::new(cores.iter().enumerate().map(member).collect(), "id", parallelism);
                let total = parallelism.unwrap_or(cores.iter().sum::<usize>().min(128));
                assert!(seating.partitions.iter().cloned().flatten().eq(0..total));
                assert!(seating.partitions.iter().all(|partitions| !partitions.is_empty()));
                assert_eq!(seating.members.len(), cores.len().min(total));
            }
        }
    }
}
