//! What the operator allows a function.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_model::Result;

use crate::http::origin;

const MIB: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The memory of one instance.
    pub memory_bytes: usize,
    /// One call, without its waits for HTTP. It condemns a row only when that row is sent alone.
    pub call_time: Duration,
    /// The size of a component.
    pub component_bytes: usize,
    /// The output and state changes of one call, which the host holds until the call has succeeded.
    pub output_bytes: usize,
    /// What one partition of a function may log. The rest is dropped.
    pub log_bytes_per_second: usize,
    /// The time that one call may spend waiting for HTTP.
    pub http_time: Duration,
    /// The body of an HTTP response.
    pub http_body_bytes: usize,
    /// How long a retryable error is retried before the query fails.
    pub retry_time: Duration,
    /// The origins that functions may call, such as `https://api.example.com`.
    pub allow_http: Vec<String>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 256 * MIB,
            call_time: Duration::from_secs(10),
            component_bytes: 128 * MIB,
            output_bytes: 256 * MIB,
            log_bytes_per_second: 64 << 10,
            http_time: Duration::from_secs(30),
            http_body_bytes: 16 * MIB,
            retry_time: Duration::from_secs(3600),
            allow_http: Vec::new(),
        }
    }
}

impl Limits {
    /// What both allow.
    pub fn within(&self, other: &Self) -> Result<Self> {
        let theirs = other.allow_http.iter().map(|text| origin(text)).collect::<Result<Vec<_>>>()?;
        let is_shared = |text: &&String| origin(text).is_ok_and(|ours| theirs.contains(&ours));
        Ok(Self {
            memory_bytes: self.memory_bytes.min(other.memory_bytes),
            call_time: self.call_time.min(other.call_time),
            component_bytes: self.component_bytes.min(other.component_bytes),
            output_bytes: self.output_bytes.min(other.output_bytes),
            log_bytes_per_second: self.log_bytes_per_second.min(other.log_bytes_per_second),
            http_time: self.http_time.min(other.http_time),
            http_body_bytes: self.http_body_bytes.min(other.http_body_bytes),
            retry_time: self.retry_time.min(other.retry_time),
            allow_http: self.allow_http.iter().filter(is_shared).cloned().collect(),
        })
    }
}

/// A size as messages show it.
pub fn size(bytes: usize) -> String {
    if bytes >= MIB { format!("{} MiB", bytes.div_ceil(MIB)) } else { format!("{bytes} bytes") }
}
