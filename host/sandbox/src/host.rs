//! The host's side of an instance: the imports, and the account of its time and memory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tracing::Level;
use wasmill_model::{Error, Result, signal::Signal};
use wasmtime::ResourceLimiter;

use crate::{Sandbox, abi, call::Call, console::Console, http, lent::Lent, wasi::Wasi};

/// The limit that a guest has run into.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Time,
    Memory,
}

pub struct Host {
    pub sandbox: Arc<Sandbox>,
    pub wasi: Wasi,
    pub console: Arc<Mutex<Console>>,
    pub call: Lent,
    /// False until `start`, so that loading a module or checking a query reaches nothing outside.
    pub online: bool,
    /// The bytes of all the instance's memories and tables.
    pub memory: usize,
    pub reached: Option<Limit>,
    /// The call's items can be sent again one by one, so it is not worth waiting for the whole limit.
    pub hurried: bool,
    /// When the call, or its latest page of input, began, and how much of that was spent on HTTP.
    began: Instant,
    waited: Duration,
    signal: Arc<Signal>,
}

impl Host {
    pub fn new(sandbox: Arc<Sandbox>, signal: Arc<Signal>, console: Arc<Mutex<Console>>) -> Self {
        Self {
            sandbox,
            wasi: Wasi::new(&console),
            console,
            call: Lent::default(),
            online: false,
            memory: 0,
            reached: None,
            hurried: false,
            began: Instant::now(),
            waited: Duration::ZERO,
            signal,
        }
    }

    pub fn restart_clock(&mut self) {
        (self.began, self.waited) = (Instant::now(), Duration::ZERO);
    }

    /// The larger of the shares of its two time limits that the call has used.
    pub fn time_used(&self) -> f64 {
        let limits = &self.sandbox.limits;
        self.running_time()
            .div_duration_f64(limits.call_time)
            .max(self.waited.div_duration_f64(limits.http_time))
    }

    fn running_time(&self) -> Duration {
        self.began.elapsed().saturating_sub(self.waited)
    }

    /// Called at each tick while the guest runs.
    pub fn check_time(&mut self) -> Result<()> {
        self.signal.check()?;
        let limit = self.sandbox.limits.call_time;
        if self.running_time() > if self.hurried { limit / 3 } else { limit } {
            self.reached = Some(Limit::Time);
            return Err(Error::guest(format!("it ran for longer than the time limit of {limit:?}")));
        }
        Ok(())
    }

    fn in_call<T>(&mut self, action: impl FnOnce(&mut Call<'_>) -> Result<T>) -> wasmtime::Result<T> {
        let outside = || Err(Error::guest("it used rows or state outside `transform` and `process`"));
        Ok(self.call.with(action).unwrap_or_else(outside)?)
    }

    fn grow(&mut self, bytes: usize) -> bool {
        let total = self.memory.saturating_add(bytes);
        let fits = total <= self.sandbox.limits.memory_bytes;
        if fits {
            self.memory = total;
        } else {
            self.reached = Some(Limit::Memory);
        }
        fits
    }
}

impl abi::types::Host for Host {}

impl abi::host::Host for Host {
    fn log(&mut self, level: abi::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            abi::Level::Debug => Level::DEBUG,
            abi::Level::Info => Level::INFO,
            abi::Level::Warn => Level::WARN,
            abi::Level::Error => Level::ERROR,
        };
        self.console.lock().log(level, &message);
        Ok(())
    }

    fn fetch(&mut self, request: abi::Request) -> wasmtime::Result<Result<abi::Response, abi::Failure>> {
        self.signal.check()?;
        if !self.online {
            return Ok(Err(http::refused("HTTP is not available until the function has started".into())));
        }
        let (asked, left) = (Instant::now(), self.sandbox.limits.http_time.saturating_sub(self.waited));
        let response = self.sandbox.http.fetch(request, left);
        // Once the allowance is spent, further tries count as running, so that a loop of them ends.
        if !left.is_zero() {
            self.waited += asked.elapsed();
        }
        Ok(response)
    }

    fn flush(&mut self, effects: abi::Effects) -> wasmtime::Result<()> {
        self.in_call(|call| call.accept(effects))
    }

    fn next_rows(&mut self) -> wasmtime::Result<Option<abi::Table>> {
        let page = self.in_call(|call| call.next_rows())?;
        if page.is_some() {
            self.restart_clock();
        }
        Ok(page)
    }

    fn read(&mut self, item: u32, variable: u32, cursor: Vec<u8>) -> wasmtime::Result<abi::Page> {
        self.in_call(|call| call.read(item, variable, &cursor))
    }

    fn lookup(&mut self, item: u32, variable: u32, key: abi::Table) -> wasmtime::Result<Option<abi::Table>> {
        self.in_call(|call| call.lookup(item, variable, key))
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(desired.saturating_sub(current)))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>())))
    }

    fn instances(&self) -> usize {
        256
    }

    /// Each reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        8
    }
}
