//! Object stores: S3, Azure, GCS and HDFS.

mod runtime;

pub use runtime::{block_on, runtime};
