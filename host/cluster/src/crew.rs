//! The workers of one query: requests to each, and a distributed plan for each wave.

use std::{sync::Arc, time::Duration};

use arrow::buffer::Buffer;
use datafusion::{
    catalog::Session,
    common::Result as PlanResult,
    execution::context::QueryPlanner,
    logical_expr::LogicalPlan,
    physical_plan::{
        ExecutionPlan, coalesce_partitions::CoalescePartitionsExec, collect, repartition::RepartitionExec,
    },
    prelude::SessionConfig,
};
use datafusion_distributed::{
    DistributedExt, DistributedLeafExec, NetworkCoalesceExec, NetworkShuffleExec, RouteTasksEvent,
    RouteTasksEventResponse, SessionStateBuilderExt,
};
use futures::future::{join_all, select_all};
use wasmill_engine::cluster::{Crew, Fault};
use wasmill_model::{Error, Result, signal::Signal};

use crate::{
    links::Links,
    packets,
    peer::Peer,
    stage::{self, Stage, StageExec},
};

pub(crate) struct Seats {
    session: String,
    /// Each with the incarnation that has the session.
    seats: Vec<(Arc<Peer>, u64)>,
    links: Links,
}

impl Seats {
    pub fn take(session: &str, seats: Vec<(Arc<Peer>, u64)>, links: Links) -> Self {
        for (peer, _) in &seats {
            peer.sessions.lock().insert(session.into());
        }
        Self { session: session.into(), seats, links }
    }

    async fn ask_one(&self, seat: usize, request: Vec<u8>, signal: &Signal) -> Result<Buffer> {
        let ((peer, incarnation), path) = (&self.seats[seat], format!("/sessions/{}", self.session));
        tokio::select! {
            biased;
            error = peer.lost(*incarnation) => Err(error),
            error = aborted(signal) => Err(error),
            answer = self.links.post(&peer.url, &path, request) => answer.map(Buffer::from).map_err(|error| {
                peer.give_up(&error);
                peer.loss(&error.message)
            }),
        }
    }

    /// After a failed plan, has every worker try to reach all the others. The one at the most broken links is at fault.
    async fn find_broken_link(&self) -> Option<Fault> {
        let urls =
            serde_json::to_vec(&Vec::from_iter(self.seats.iter().map(|(peer, _)| peer.url.as_str()))).ok()?;
        let answers =
            join_all(self.seats.iter().map(|(peer, _)| self.links.post(&peer.url, "/reach", urls.clone())))
                .await;
        let mut broken = Vec::new();
        for ((from, (peer, _)), answer) in self.seats.iter().enumerate().zip(answers) {
            let failures: Vec<Option<String>> = match answer {
                Ok(answer) => serde_json::from_slice(&answer).ok()?,
                Err(error) => {
                    peer.give_up(&error);
                    return Some(Fault { error: peer.loss(&error.message), seat: None });
                }
            };
            let failures = failures.into_iter().enumerate().filter(|(to, _)| *to != from);
            broken.extend(failures.filter_map(|(to, failure)| Some(([from, to], failure?))));
        }
        let links_of = |seat: usize| broken.iter().filter(move |(ends, _)| ends.contains(&seat));
        let seat = (0..self.seats.len()).max_by_key(|seat| links_of(*seat).count())?;
        let (ends, cause) = links_of(seat).next()?;
        let [from, to] = ends.map(|end| &self.seats[end].0.address);
        let message = format!(
            "{from} cannot reach {to} ({cause}); let the workers reach each other as the driver does"
        );
        Some(Fault { error: Error::unavailable(message), seat: Some(seat) })
    }

    /// The planner would run a stage with one task on the driver, so a lone seat gets an idle second task.
    fn tasks(&self) -> usize {
        self.seats.len().max(2)
    }

    fn plan(&self, mut orders: Vec<Vec<u8>>, stages: usize) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let stage = |index: usize, order: Vec<u8>| Stage {
            session: self.session.clone(),
            index: index as u32,
            is_last: index + 1 == stages,
            seats: self.seats.len() as u32,
            order: order.into(),
        };
        orders.resize(self.tasks(), Vec::new());
        let firsts = orders.into_iter().map(|order| StageExec::plan(stage(0, order), None));
        let mut plan: Arc<dyn ExecutionPlan> =
            Arc::new(DistributedLeafExec::try_new(StageExec::plan(stage(0, Vec::new()), None), firsts)?);
        for index in 1..stages {
            let routed = Arc::new(RepartitionExec::try_new(plan, packets::by_token(1))?);
            let shuffled = Arc::new(NetworkShuffleExec::try_new(routed, self.tasks())?);
            plan = StageExec::plan(stage(index, Vec::new()), Some(shuffled));
        }
        Ok(Arc::new(CoalescePartitionsExec::new(Arc::new(NetworkCoalesceExec::try_new(
            plan,
            self.tasks(),
            1,
        )?))))
    }

    async fn execute(&self, orders: Vec<Vec<u8>>, stages: usize) -> PlanResult<Vec<Buffer>> {
        let urls: Vec<_> =
            self.seats.iter().map(|(peer, _)| peer.url.clone()).cycle().take(self.tasks()).collect();
        let state = stage::session(SessionConfig::new(), &self.links)
            .with_distributed_route_tasks_handler(move |_: RouteTasksEvent| {
                Some(Ok(RouteTasksEventResponse::new(urls.clone())))
            })
            .with_distributed_metrics_collection(false)?
            .with_distributed_compression(None)?
            .with_query_planner(Arc::new(Ready(self.plan(orders, stages)?)))
            .with_distributed_planner()
            .build();
        let plan = state.query_planner().create_physical_plan(&LogicalPlan::default(), &state).await?;
        packets::unpack(&collect(plan, state.task_ctx()).await?, self.seats.len())
    }
}

async fn aborted(signal: &Signal) -> Error {
    loop {
        if let Err(error) = signal.check() {
            return error;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Crew for Seats {
    fn ask(&self, requests: Vec<(usize, Vec<u8>)>, signal: &Signal) -> Vec<Result<Buffer>> {
        wasmill_cloud::block_on(join_all(
            requests.into_iter().map(|(seat, request)| self.ask_one(seat, request, signal)),
        ))
    }

    fn run(&self, orders: Vec<Vec<u8>>, stages: usize, signal: &Signal) -> Result<Vec<Buffer>, Fault> {
        let run = async {
            let error = match self.execute(orders, stages).await {
                Ok(sent) => return Ok(sent),
                Err(error) => {
                    format!("the workers could not exchange their rows: {:.500}", error.find_root().message())
                }
            };
            Err(self
                .find_broken_link()
                .await
                .unwrap_or(Fault { error: Error::unavailable(error), seat: None }))
        };
        wasmill_cloud::block_on(async {
            let losses = self.seats.iter().map(|(peer, incarnation)| Box::pin(peer.lost(*incarnation)));
            tokio::select! {
                biased;
                (error, ..) = select_all(losses) => Err(Fault { error, seat: None }),
                error = aborted(signal) => Err(Fault { error, seat: None }),
                sent = run => sent,
            }
        })
    }
}

impl Drop for Seats {
    fn drop(&mut self) {
        for (peer, _) in &self.seats {
            peer.sessions.lock().remove(&self.session);
        }
    }
}

/// Hands the distributed planner a plan whose exchanges are in place already.
#[derive(Debug)]
struct Ready(Arc<dyn ExecutionPlan>);

#[async_trait::async_trait]
impl QueryPlanner for Ready {
    async fn create_physical_plan(
        &self,
        _: &LogicalPlan,
        _: &dyn Session,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        Ok(self.0.clone())
    }
}
