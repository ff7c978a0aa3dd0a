//! The files that `build.rs` put into the binary.

use std::path::Path;

use wasmill_model::{Error, Result};

use crate::{files, language::Language};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The files below a folder, by their paths within it.
pub fn folder(name: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter_map(move |(path, text)| Some((path.strip_prefix(name)?.strip_prefix('/')?, *text)))
}

pub fn file(name: &str) -> Result<&'static str> {
    let found = FILES.iter().find(|(path, _)| *path == name);
    found.map(|(_, text)| *text).ok_or_else(|| Error::bug(format!("`{name}` is not embedded")))
}

pub fn unpack(name: &str, destination: &Path) -> Result<()> {
    folder(name).try_for_each(|(path, text)| files::write(&destination.join(path), text.as_bytes()))
}

pub fn unpack_sdk(language: Language, destination: &Path) -> Result<()> {
    unpack(&format!("sdk/{language}"), destination)?;
    unpack("wit", &destination.join("wit"))
}
