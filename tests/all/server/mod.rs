//! `wasmill serve`, driven over loopback as a user would drive it.

mod harness;
mod receiver;

mod access;
mod commands;
mod inspection;
mod lifecycle;
mod recovery;
mod safety;
mod streams;
mod webhooks;
