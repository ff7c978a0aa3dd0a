//! What the tests share. `make test` builds the binary and the guests that they use.

mod bucket;
mod faults;
mod scenario;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use bucket::Bucket;
pub use faults::{Fault, FaultyStore};
pub use scenario::{Run, Scenario, sorted};

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

/// `$WASMILL`, or else the binary that was built beside the tests.
pub fn binary() -> PathBuf {
    let beside = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("wasmill");
    let path = std::env::var_os("WASMILL").map_or_else(beside, PathBuf::from);
    assert!(path.exists(), "{} is missing; run `make build`", path.display());
    path
}

/// `reference-rust`, or one of the other test guests.
pub fn guest(name: &str) -> PathBuf {
    let folder = if name.starts_with("reference-") { "dist" } else { "dist/guests" };
    let path = checkout().join(folder).join(name).with_extension("wasm");
    assert!(path.exists(), "{} is missing; run `tests/guests/build.sh rust`", path.display());
    path
}

/// Waits for something that is bound to happen. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
