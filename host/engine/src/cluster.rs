//! What the engine asks of a cluster.

use wasmill_model::cluster::WorkerStatus;

pub trait Cluster: Send + Sync {
    fn workers(&self) -> Vec<WorkerStatus>;
}
