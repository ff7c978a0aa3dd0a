//! The function's log. `println!` and `eprintln!` reach it too, as `info` and `warn`.

use std::fmt::Display;

use crate::abi::{Level, host};

pub fn debug(message: impl Display) {
    write(Level::Debug, &message);
}

pub fn info(message: impl Display) {
    write(Level::Info, &message);
}

pub fn warn(message: impl Display) {
    write(Level::Warn, &message);
}

pub fn error(message: impl Display) {
    write(Level::Error, &message);
}

fn write(level: Level, message: &dyn Display) {
    if cfg!(target_family = "wasm") {
        host::log(level, &message.to_string());
    } else {
        eprintln!("{message}");
    }
}
