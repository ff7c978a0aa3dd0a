//! `wasmill serve`, driven over loopback as a user would drive it.

pub mod harness;
pub mod receiver;

mod access;
mod commands;
mod inspection;
mod lifecycle;
mod network;
mod object_stores;
mod real_time;
mod recovery;
mod safety;
mod streams;
mod tables;
mod webhooks;
