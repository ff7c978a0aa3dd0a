//! File access whose errors name the file.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use wasmill_model::{Error, Result, document, refuse};
use wasmill_sandbox::{Module, Sandbox};

pub fn failed<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| Error::invalid(format!("cannot {action} `{}`: {error}", path.display()))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(failed("read", path))
}

pub fn read_text(path: &Path) -> Result<String> {
    document::decode(&read(path)?).map_err(|error| error.context(path.display()))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, bytes))
        .map_err(failed("write", path))
}

pub fn load_module(sandbox: &Arc<Sandbox>, path: &Path) -> Result<Arc<Module>> {
    if !path.exists() {
        refuse!("there is no module `{}`; make it with `wasmill build`", path.display());
    }
    sandbox.load(&read(path)?).map_err(|error| error.context(path.display()))
}

/// Writes to standard output. A reader that has gone, as `head` does, is not an error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::unavailable(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}
