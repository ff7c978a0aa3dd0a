//! The one node of our own in a distributed plan: a stage of a wave, run by the worker's engine.

use std::{fmt, sync::Arc};

use arrow::{array::RecordBatch, buffer::Buffer};
use datafusion::{
    common::{DataFusionError, Result, internal_datafusion_err, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext, runtime_env::RuntimeEnv},
    physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties,
        common::collect,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
    prelude::SessionConfig,
};
use datafusion_distributed::{DistributedExt, DistributedTaskContext};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::{TryFutureExt, stream};
use prost::{Message, bytes::Bytes};
use wasmill_engine::cluster::Workshop;

use crate::{links::Links, packets};

#[derive(Clone, Message)]
pub(crate) struct Stage {
    #[prost(string, tag = "1")]
    pub session: String,
    #[prost(uint32, tag = "2")]
    pub index: u32,
    #[prost(bool, tag = "3")]
    pub is_last: bool,
    /// A task beyond these has nothing to do.
    #[prost(uint32, tag = "4")]
    pub seats: u32,
    /// The first stage's input.
    #[prost(bytes = "bytes", tag = "5")]
    pub order: Bytes,
}

#[derive(Debug)]
pub(crate) struct StageExec {
    stage: Stage,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    pub fn plan(stage: Stage, input: Option<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(packets::SCHEMA.clone()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            // A shuffle would gather bounded input into batches of thousands of rows, and each of ours is large.
            Boundedness::Unbounded { requires_infinite_memory: false },
        );
        Arc::new(Self { stage, input, properties: properties.into() })
    }
}

/// A stage starts once the one before has ended on every seat, so a session runs one at a time.
async fn run(
    stage: Stage,
    input: Option<SendableRecordBatchStream>,
    context: Arc<TaskContext>,
) -> Result<Vec<RecordBatch>> {
    let (task, seats) = (DistributedTaskContext::from_ctx(&context), stage.seats as usize);
    let batches = match input {
        Some(input) => Some(collect(input).await?),
        None => None,
    };
    if task.task_index >= seats {
        return Ok(Vec::new());
    }
    let inbound = match batches {
        Some(batches) => packets::unpack(&batches, seats)?,
        None => vec![Buffer::from(stage.order)],
    };
    let workshop = context.session_config().get_extension::<Workshop>();
    let workshop = workshop.ok_or_else(|| internal_datafusion_err!("a stage must run on a worker"))?;
    let work = move || workshop.run_stage(&stage.session, stage.index as usize, inbound);
    let outcome =
        tokio::task::spawn_blocking(work).await.map_err(|error| DataFusionError::External(error.into()))?;
    let sent = outcome.map_err(|error| DataFusionError::Execution(error.message))?;
    let tokens = if stage.is_last { vec![0] } else { packets::tokens(task.task_count)?[..seats].to_vec() };
    packets::pack(sent, &tokens)
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "StageExec: index={}", self.stage.index)
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        "StageExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(self.stage.clone(), children.pop()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.as_ref().map(|input| input.execute(partition, context.clone())).transpose()?;
        let batches = run(self.stage.clone(), input, context)
            .map_ok(|batches| stream::iter(batches.into_iter().map(Ok)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten_stream())))
    }
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let stage = Stage::decode(bytes).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(StageExec::plan(stage, inputs.first().cloned()))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node = node.downcast_ref::<StageExec>().ok_or_else(|| internal_datafusion_err!("not a stage"))?;
        node.stage.encode(bytes).map_err(|error| DataFusionError::External(error.into()))
    }
}

/// A session for one plan. It has no functions, rules or file systems: our plans need none, and a
/// plan that asks for them must not get round the worker's grants.
pub(crate) fn session(config: SessionConfig, links: &Links) -> SessionStateBuilder {
    static RUNTIME: std::sync::LazyLock<Arc<RuntimeEnv>> = std::sync::LazyLock::new(|| {
        let runtime = RuntimeEnv::default();
        let files = datafusion::execution::object_store::ObjectStoreUrl::local_filesystem();
        runtime.deregister_object_store(files.as_ref()).expect("a new runtime has the local file system");
        runtime.into()
    });
    let config = config.with_create_default_catalog_and_schema(false);
    SessionStateBuilder::new()
        .with_config(
            config.with_distributed_user_codec(Codec).with_distributed_channel_resolver(links.clone()),
        )
        .with_runtime_env(RUNTIME.clone())
        .with_analyzer_rules(Vec::new())
        .with_optimizer_rules(Vec::new())
        .with_physical_optimizer_rules(Vec::new())
}
