//! The integration tests share one binary, so that the engine is linked once.

mod support;

mod changes;
mod cli;
mod cloud;
mod cluster;
mod combining;
mod crashes;
mod delta;
mod fencing;
mod files;
mod iceberg;
mod kafka;
mod postgres;
mod properties;
mod real_time;
mod refresh;
mod releases;
mod sandbox;
mod server;
mod user_state;
mod watermarks;
