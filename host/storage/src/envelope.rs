//! The frame around every small stored file: a line with its kind, version, length and checksum.
//!
//! The line is text, so that a log entry can be read with `cat`.

use std::path::Path;

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use wasmill_model::{Error, Result};

use crate::Store;

#[derive(Clone, Copy)]
pub struct Format {
    pub kind: &'static str,
    pub version: u32,
}

pub fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::corrupt(format!(
        "{} is damaged ({how}); restore it from a backup, or start again with a new checkpoint location",
        path.display()
    ))
}

/// For the error from opening a file that has to be there.
pub fn missing_is_damage(path: &Path) -> impl Fn(Error) -> Error {
    move |error| match error.is_missing() {
        true => Error { cause: error.cause, ..damaged(path, "it is missing") },
        false => error,
    }
}

impl Format {
    pub fn seal(self, body: &[u8]) -> Vec<u8> {
        let head =
            format!("wasmill {} v{} {} {:08x}\n", self.kind, self.version, body.len(), crc32fast::hash(body));
        [head.as_bytes(), body].concat()
    }

    pub fn unseal(self, path: &Path, file: Bytes) -> Result<Bytes> {
        let end = file
            .iter()
            .take(100)
            .position(|byte| *byte == b'\n')
            .ok_or_else(|| damaged(path, "no header"))?;
        let head = String::from_utf8_lossy(&file[..end]);
        let ["wasmill", kind, version, length, checksum] = head.split(' ').collect::<Vec<_>>()[..] else {
            return Err(damaged(path, "a broken header"));
        };
        let body = file.slice(end + 1..);
        if kind != self.kind {
            return Err(damaged(path, format!("it holds `{kind}`, not `{}`", self.kind)));
        }
        if version != format!("v{}", self.version) {
            return Err(Error::corrupt(format!(
                "{} has format {version} and this wasmill reads v{}; use the wasmill that wrote it, or a newer one",
                path.display(),
                self.version
            )));
        }
        if length != body.len().to_string() {
            return Err(damaged(path, format!("{} of {length} bytes", body.len())));
        }
        if checksum != format!("{:08x}", crc32fast::hash(&body)) {
            return Err(damaged(path, "wrong checksum"));
        }
        Ok(body)
    }

    pub fn read(self, store: &dyn Store, path: &Path) -> Result<Bytes> {
        self.unseal(path, store.read(path).map_err(missing_is_damage(path))?)
    }

    pub fn seal_json(self, value: &impl Serialize) -> Result<Vec<u8>> {
        Ok(self.seal(&serde_json::to_vec(value).map_err(Error::bug)?))
    }

    pub fn read_json<T: DeserializeOwned>(self, store: &dyn Store, path: &Path) -> Result<T> {
        serde_json::from_slice(&self.read(store, path)?).map_err(|error| damaged(path, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_every_flipped_byte_is_noticed() {
        let format = Format { kind: "test", version: 1 };
        let file = format.seal(b"{\"a\":1}");
        let open = |bytes: Vec<u8>| format.unseal(Path::new("log/7"), bytes.into());
        assert_eq!(open(file.clone()).unwrap(), "{\"a\":1}");
        for i in 0..file.len() {
            let mut flipped = file.clone();
            flipped[i] ^= 1;
            for broken in [flipped, file[..i].to_vec()] {
                assert!(open(broken).unwrap_err().message.contains("log/7"));
            }
        }
    }
}
