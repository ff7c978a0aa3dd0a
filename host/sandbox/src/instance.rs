//! One instance of a module, and the ways in which a call to it can go wrong.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use wasmill_model::{Error, ErrorKind, signal::Signal, time::Micros};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::{
    Module, abi,
    console::{Console, printable},
    host::{Host, Limit},
    limits::size,
};

/// The most that an instance may grow after its first call before it is taken to be leaking.
const MOST_GROWTH: usize = 96 << 20;
const SHOWN_FRAMES: usize = 16;

/// Why a call gave no result.
pub enum Fault {
    /// The guest said that it failed. The instance is still sound.
    Reported(abi::Failure),
    /// The guest trapped or broke the rules. The instance must not be used again.
    Broken { message: String, limit: Option<Limit> },
    /// Not the guest's doing.
    Host(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Guest => Self::Broken { message: error.message, limit: None },
            _ => Self::Host(error),
        }
    }
}

impl From<abi::Failure> for Fault {
    fn from(failure: abi::Failure) -> Self {
        Self::Reported(failure)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reported(failure) => f.write_str(&printable(&failure.message)),
            Self::Broken { message, .. } => f.write_str(message),
            Self::Host(error) => error.fmt(f),
        }
    }
}

pub struct Instance {
    store: Store<Host>,
    guest: abi::Guest,
    sandbox: Arc<crate::Sandbox>,
    /// Its memory after its first rows.
    settled: Option<usize>,
}

impl Instance {
    pub fn new(
        module: &Module,
        signal: Arc<Signal>,
        console: Arc<Mutex<Console>>,
        time: Micros,
    ) -> Result<Self, Fault> {
        let sandbox = module.sandbox.clone();
        let mut store = Store::new(&sandbox.engine, Host::new(sandbox.clone(), signal, console));
        store.limiter(|host| host);
        store.set_hostcall_fuel(sandbox.limits.output_bytes.max(sandbox.limits.memory_bytes));
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().check_time()?;
            Ok(UpdateDeadline::Continue(1))
        });
        let guest = run(&sandbox, &mut store, time, |store| module.linked.instantiate(store))?;
        Ok(Self { store, guest, sandbox, settled: None })
    }

    pub fn host(&mut self) -> &mut Host {
        self.store.data_mut()
    }

    /// Calls an export within the limits, with the guest's clocks at `time`.
    pub fn call<T>(
        &mut self,
        time: Micros,
        export: impl FnOnce(&abi::Exports, &mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let exports = self.guest.wasmill_abi_functions();
        run(&self.sandbox, &mut self.store, time, |store| export(exports, store))
    }

    pub fn has_had_rows(&self) -> bool {
        self.settled.is_some()
    }

    /// To be asked after each call with rows. Memory never shrinks, so only a new instance frees it.
    pub fn has_grown(&mut self) -> bool {
        let memory = self.store.data().memory;
        let settled = *self.settled.get_or_insert(memory);
        memory - settled > MOST_GROWTH.min((self.sandbox.limits.memory_bytes - settled) / 2)
    }
}

fn run<T>(
    sandbox: &crate::Sandbox,
    store: &mut Store<Host>,
    time: Micros,
    action: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
) -> Result<T, Fault> {
    let host = store.data_mut();
    host.wasi.set_time(time);
    host.restart_clock();
    host.reached = None;
    store.set_epoch_deadline(1);
    let ticking = sandbox.ticker.hold();
    let result = action(store);
    drop(ticking);
    store.data_mut().hurried = false;
    let last_words = store.data().console.lock().end_call();
    result.map_err(|error| explain(&error, store.data(), &String::from_utf8_lossy(&last_words)))
}

/// The cause, then the guest's own message, then its stack.
fn explain(error: &wasmtime::Error, host: &Host, last_words: &str) -> Fault {
    let mut message = match (error.downcast_ref::<Error>(), error.downcast_ref::<Trap>()) {
        (Some(ours), _) if ours.kind != ErrorKind::Guest => return Fault::Host(ours.clone()),
        (Some(ours), _) => ours.message.clone(),
        _ if host.reached == Some(Limit::Memory) => {
            format!("it needed more than the memory limit of {}", size(host.sandbox.limits.memory_bytes))
        }
        (_, Some(Trap::StackOverflow)) => "it overflowed its stack".into(),
        (_, Some(Trap::UnreachableCodeReached)) => "it aborted".into(),
        // Languages that keep their stack at the start of memory run off it into this trap.
        (_, Some(Trap::MemoryOutOfBounds)) => "it overflowed its stack or used a bad pointer".into(),
        _ if error.is::<I32Exit>() => "it exited".into(),
        _ => printable(&error.root_cause().to_string()),
    };
    // Rust's hint to set a variable cannot be followed here.
    let last_words = last_words.split("note: run with `RUST_BACKTRACE").next().unwrap_or_default();
    if !last_words.trim().is_empty() {
        message = format!("{message}: {}", printable(last_words.trim()));
    }
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let mut names: Vec<String> = frames.iter().map(frame_name).collect();
    names.dedup();
    for name in names.iter().skip_while(|name| is_unwinding(name)).take(SHOWN_FRAMES) {
        message = format!("{message}\n    at {}", printable(name));
    }
    Fault::Broken { message, limit: host.reached }
}

fn frame_name(frame: &wasmtime::FrameInfo) -> String {
    match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
        None => format!("function {}", frame.func_index()),
    }
}

/// Whether a frame is part of a runtime's way from a panic to a trap, which tells the reader nothing.
fn is_unwinding(name: &str) -> bool {
    let prefixes =
        ["abort", "std::sys::", "std::process::abort", "std::panicking::", "core::panicking::", "__rust"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}
