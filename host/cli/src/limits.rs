//! The operator's limits and grants, which every command that runs a function or a query takes.

use std::{path::PathBuf, sync::Arc, time::Duration};

use wasmill_engine::{Budget, Runtime};
use wasmill_model::{Result, duration, options::parse_bytes};
use wasmill_sandbox::{Limits, Sandbox};

#[derive(clap::Args)]
#[group(id = "limits")]
#[command(next_help_heading = "Limits")]
pub struct Args {
    /// An origin that functions may call, such as https://api.example.com (repeatable)
    #[arg(long, global = true, value_name = "ORIGIN")]
    allow_http: Vec<String>,
    /// Memory of one instance of a function [default: 256m]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    function_memory: Option<usize>,
    /// Time of one call to a function, without its waits for HTTP [default: 10s]
    #[arg(long, global = true, value_name = "TIME", value_parser = time)]
    function_timeout: Option<Duration>,
    /// Output and state changes of one call [default: 256m]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    function_output: Option<usize>,
    /// What one instance may log in a second [default: 64k]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    function_log: Option<usize>,
    /// Time that one call may spend waiting for HTTP [default: 30s]
    #[arg(long, global = true, value_name = "TIME", value_parser = time)]
    http_timeout: Option<Duration>,
    /// Body of an HTTP response to a function [default: 16m]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    http_body: Option<usize>,
    /// How long a function's retryable error is retried before the query fails [default: 1h]
    #[arg(long, global = true, value_name = "TIME", value_parser = time)]
    retry_timeout: Option<Duration>,
    /// Size of a component [default: 128m]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    module_size: Option<usize>,
    /// Memory for all queries' state; the rest spills to disk [default: 1g]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size, env = "WASMILL_STATE_MEMORY")]
    state_memory: Option<usize>,
    /// Memory for one query's rows in flight and static tables [default: 4g]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    query_memory: Option<usize>,
    /// Where state spills to [default: `spill` in the cache folder]
    #[arg(long, global = true, value_name = "DIR", env = "WASMILL_SPILL_DIR")]
    spill_dir: Option<PathBuf>,
    /// Where compiled functions are kept [default: ~/.cache/wasmill]
    #[arg(long, global = true, value_name = "DIR", env = "WASMILL_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

fn size(text: &str) -> Result<usize, &'static str> {
    parse_bytes(text).and_then(|bytes| bytes.try_into().ok()).ok_or("give a size above 0, such as 64m or 1g")
}

fn time(text: &str) -> Result<Duration> {
    duration::parse(text)
}

impl Args {
    fn cache(&self) -> Option<PathBuf> {
        let variable =
            |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user = variable("XDG_CACHE_HOME").or_else(|| variable("HOME").map(|home| home.join(".cache")));
        self.cache_dir.clone().or(user.map(|cache| cache.join("wasmill")))
    }

    /// Where compiled code and spilled state are kept, which a server's queries must not reach.
    pub fn private_folders(&self) -> Vec<PathBuf> {
        let cached = self.cache().into_iter().flat_map(|cache| [cache.join("compiled"), cache.join("spill")]);
        cached.chain(self.spill_dir.clone()).collect()
    }

    pub fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let default = Limits::default();
        let limits = Limits {
            memory_bytes: self.function_memory.unwrap_or(default.memory_bytes),
            call_time: self.function_timeout.unwrap_or(default.call_time),
            component_bytes: self.module_size.unwrap_or(default.component_bytes),
            output_bytes: self.function_output.unwrap_or(default.output_bytes),
            log_bytes_per_second: self.function_log.unwrap_or(default.log_bytes_per_second),
            http_time: self.http_timeout.unwrap_or(default.http_time),
            http_body_bytes: self.http_body.unwrap_or(default.http_body_bytes),
            retry_time: self.retry_timeout.unwrap_or(default.retry_time),
            allow_http: self.allow_http.clone(),
        };
        Sandbox::new(limits, self.cache().map(|cache| cache.join("compiled")))
    }

    pub fn runtime(&self) -> Result<Arc<Runtime>> {
        // The temporary folder comes last, because it is often in memory itself.
        let spill = self
            .spill_dir
            .clone()
            .or(self.cache().map(|cache| cache.join("spill")))
            .unwrap_or_else(std::env::temp_dir);
        let bytes = |given: Option<usize>, default: u64| given.map_or(default, |bytes| bytes as u64);
        Ok(Arc::new(Runtime {
            state_budget: Budget::new(bytes(self.state_memory, Runtime::DEFAULT_STATE_MEMORY), spill),
            query_memory: bytes(self.query_memory, Runtime::DEFAULT_QUERY_MEMORY),
            ..Runtime::new(self.sandbox()?)
        }))
    }
}
