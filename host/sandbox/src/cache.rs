//! Compiled code on disk.
//!
//! A file is wasmtime's image followed by its CRC-32. The name holds the component's hash, and a hash
//! of the compiler's version and settings. The cache only saves time, so its failures are not errors.

use std::{
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use wasmtime::{Engine, component::Component};

const EXTENSION: &str = "cwasm1";
const MOST_BYTES: u64 = 2 << 30;
/// The CRC-32 of any bytes followed by their own CRC-32.
const INTACT: u32 = 0x2144_df1c;

pub struct Cache {
    folder: PathBuf,
    compiler: u64,
}

impl Cache {
    pub fn open(folder: PathBuf, engine: &Engine) -> Option<Self> {
        let private = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .and_then(|()| fs::metadata(&folder))
            .and_then(|metadata| match metadata.mode() & 0o002 {
                0 => Ok(()),
                _ => Err(io::Error::other("every user may write there")),
            });
        if let Err(error) = private {
            tracing::warn!("compiled code is not cached in {}: {error}", folder.display());
            return None;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Some(Self { folder, compiler: hasher.finish() })
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.folder.join(format!("{sha256}-{:016x}.{EXTENSION}", self.compiler))
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check machine code")]
    pub fn get(&self, engine: &Engine, sha256: &str) -> Option<Component> {
        let path = self.path(sha256);
        let file = File::open(&path).ok()?;
        if checksum(&file).ok()? != INTACT {
            return None;
        }
        // The time of the last use decides what is evicted.
        file.set_modified(SystemTime::now()).ok();
        // SAFETY: only `put` writes here, with our own compiler's output, and never in place.
        unsafe { Component::deserialize_file(engine, path) }.ok()
    }

    pub fn put(&self, sha256: &str, component: &Component) {
        let write = || -> io::Result<()> {
            let image = component.serialize().map_err(io::Error::other)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&image)?;
            file.write_all(&crc32fast::hash(&image).to_le_bytes())?;
            file.persist(self.path(sha256))?;
            evict(&self.folder, MOST_BYTES)
        };
        if let Err(error) = write() {
            tracing::warn!("cannot cache compiled code in {}: {error}", self.folder.display());
        }
    }
}

fn checksum(file: &File) -> io::Result<u32> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, file), crc32fast::Hasher::new());
    loop {
        let bytes = reader.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok(hasher.finalize());
        }
        hasher.update(bytes);
        reader.consume(length);
    }
}

/// Keeps the most recently used files that fit.
fn evict(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder)?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
        .filter_map(|path| Some((fs::metadata(&path).ok()?, path)))
        .collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in files {
        total += metadata.len();
        if total > most_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_comes_back_unless_it_is_damaged_or_evicted() {
        let (folder, engine) = (tempfile::tempdir().unwrap(), Engine::default());
        let cache = Cache::open(folder.path().into(), &engine).unwrap();
        let component = Component::from_binary(&engine, b"\0asm\x0d\0\x01\0").unwrap();
        assert!(cache.get(&engine, "a").is_none());
        cache.put("a", &component);
        assert!(cache.get(&engine, "a").is_some());

        let mut bytes = fs::read(cache.path("a")).unwrap();
        bytes[100] ^= 1;
        fs::write(cache.path("a"), bytes).unwrap();
        assert!(cache.get(&engine, "a").is_none());

        cache.put("a", &component);
        evict(folder.path(), 10).unwrap();
        assert!(!cache.path("a").exists());
    }
}
