//! The WASI that a guest sees: no files, sockets or environment, and the batch's time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_model::time::Micros;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::{
    HostWallClock, WasiCtx, WasiCtxView, WasiView, async_trait,
    cli::{IsTerminal, StdoutStream},
    p2::{
        self, DynPollable, OutputStream, Pollable, StreamResult, bindings::clocks::monotonic_clock,
        pipe::MemoryOutputPipe,
    },
};

use crate::{
    console::{Console, Stream},
    host::Host,
};

const MOST_RESOURCES: usize = 10_000;
const MOST_RANDOM_BYTES: u64 = 1 << 20;
const LONGEST_WRITE: usize = 1 << 20;

pub fn add_to_linker(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<Host, HasSelf<Wasi>>(linker, |host| &mut host.wasi)
}

pub struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    wall: WallClock,
    /// In nanoseconds.
    monotonic: u64,
}

impl Wasi {
    pub fn new(console: &Arc<Mutex<Console>>) -> Self {
        let wall = WallClock::default();
        let context = WasiCtx::builder()
            .stdout(Pipe(console.clone(), Stream::Output))
            .stderr(Pipe(console.clone(), Stream::Error))
            .wall_clock(wall.clone())
            .max_random_size(MOST_RANDOM_BYTES)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MOST_RESOURCES);
        // Go's runtime takes a clock at 0 for a broken one.
        Self { context, table, wall, monotonic: 1 }
    }

    pub fn set_time(&mut self, time: Micros) {
        let nanos = (time.max(0) as u64).saturating_mul(1000);
        let before = self.wall.0.swap(nanos, Relaxed);
        self.monotonic = self.monotonic.saturating_add(nanos.saturating_sub(before));
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.context, table: &mut self.wasi.table }
    }
}

/// A real sleep could not be interrupted. So a sleep ends at once, and moves this clock instead.
impl monotonic_clock::Host for Wasi {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(self.monotonic)
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.monotonic = self.monotonic.max(when);
        let elapsed = self.table.push(Elapsed)?;
        p2::subscribe(&mut self.table, elapsed)
    }

    fn subscribe_duration(&mut self, length: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_instant(self.monotonic.saturating_add(length))
    }
}

struct Elapsed;

#[async_trait]
impl Pollable for Elapsed {
    async fn ready(&mut self) {}
}

/// In nanoseconds since 1970.
#[derive(Clone, Default)]
struct WallClock(Arc<AtomicU64>);

impl HostWallClock for WallClock {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

#[derive(Clone)]
struct Pipe(Arc<Mutex<Console>>, Stream);

impl IsTerminal for Pipe {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Pipe {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(MemoryOutputPipe::new(0))
    }
}

#[async_trait]
impl Pollable for Pipe {
    async fn ready(&mut self) {}
}

impl OutputStream for Pipe {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.lock().write(self.1, &bytes[..bytes.len().min(LONGEST_WRITE)]);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(LONGEST_WRITE)
    }

    /// The default would allocate as many bytes as the guest names.
    fn write_zeroes(&mut self, _count: usize) -> StreamResult<()> {
        Ok(())
    }
}
