//! The `http` sink: rows are POSTed as JSON, in order and at least once.
//!
//! A request's `Idempotency-Key` is made of its place in the query's output and a hash of its body.
//! So a retry or a rerun batch repeats the key, and a key never stands for two different bodies.

use std::{sync::Arc, time::Duration};

use arrow::array::RecordBatch;
use serde_json::Value;
use twox_hash::XxHash3_128;
use ureq::{
    Agent,
    http::{HeaderName, HeaderValue, StatusCode},
};
use url::{Host, Url};
use wasmill_model::{Error, ErrorKind, Result, query::SinkSpec, refuse, signal::Signal};
use wasmill_text::json;

use crate::{Batch, BuildContext, Durable, RunContext, Sink, SinkWriter};

const HEADER_PREFIX: &str = "header.";
const OPTIONS: &[&str] =
    &["url", "body", "maxRowsPerRequest", "maxBytesPerRequest", "timeout", "maxRetries", HEADER_PREFIX];
const RESERVED_HEADERS: &[&str] =
    &["host", "content-length", "transfer-encoding", "connection", "upgrade", "idempotency-key"];
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Errors do not repeat the text, which may hold a secret.
pub fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(url) => refuse!("the URL starts with `{}:`; give an http or https URL", url.scheme()),
        Err(error) => refuse!("the URL is not valid ({error}); give one such as `https://example.com/hook`"),
    }
}

/// A client that follows no redirect, returns every status, and sends nothing for loopback to a proxy.
pub fn agent(url: &Url, timeout: Option<Duration>) -> Agent {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        other => other == Some(Host::Domain("localhost")),
    };
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(timeout)
        .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")));
    if is_local { config.proxy(None) } else { config }.build().new_agent()
}

/// A URL that takes POSTs. Messages name only its origin.
pub struct Webhook {
    agent: Agent,
    url: Url,
    headers: Vec<(HeaderName, HeaderValue)>,
    retries: u32,
}

impl Webhook {
    pub fn new(url: &str, timeout: Duration, retries: u32) -> Result<Self> {
        let url = parse_url(url)?;
        Ok(Self { agent: agent(&url, Some(timeout)), url, headers: Vec::new(), retries })
    }

    fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let (Ok(header), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            refuse!(
                "option `{HEADER_PREFIX}{name}` is not a valid HTTP header; keep it to one line of ASCII"
            );
        };
        if RESERVED_HEADERS.contains(&header.as_str()) {
            refuse!("option `{HEADER_PREFIX}{name}` names a header that wasmill sets itself; remove it");
        }
        self.headers.push((header, value));
        Ok(())
    }

    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Sends until the answer is a 2xx, a refusal that would repeat, or the retries are used up.
    pub fn post(
        &self,
        media_type: &str,
        key: &str,
        body: &[u8],
        signal: &Signal,
        warn: &dyn Fn(String),
    ) -> Result<()> {
        let (mut retries_left, mut pause) = (self.retries, FIRST_PAUSE);
        loop {
            match self.try_post(media_type, key, body) {
                Err((error, asked)) if error.kind == ErrorKind::Unavailable && retries_left > 0 => {
                    warn(format!("{error}; trying again"));
                    signal.sleep(asked.map_or(pause, |asked| asked.clamp(pause, LONGEST_PAUSE)))?;
                    (retries_left, pause) = (retries_left - 1, (pause * 2).min(LONGEST_PAUSE));
                }
                outcome => return outcome.map_err(|(error, _)| error),
            }
        }
    }

    /// An error comes with the pause that `Retry-After` asked for.
    fn try_post(&self, media_type: &str, key: &str, body: &[u8]) -> Result<(), (Error, Option<Duration>)> {
        let mut request = self.agent.post(self.url.as_str()).header("idempotency-key", key);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if !self.headers.iter().any(|(name, _)| name == "content-type") {
            request = request.content_type(media_type);
        }
        let unreachable =
            |error| (Error::unavailable(format!("{} did not answer: {error}", self.origin())), None);
        let mut response = request.send(body).map_err(unreachable)?;
        // Reading the reply to its end lets the connection be used again.
        let reply = response.body_mut().with_config().limit(1 << 16).lossy_utf8(true).read_to_string();
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let reply: String = reply.unwrap_or_default().trim().chars().take(200).collect();
        let message = format!("{} answered {status} {reply:?}", self.origin());
        let passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_EARLY, StatusCode::TOO_MANY_REQUESTS];
        if !status.is_server_error() && !passing.contains(&status) {
            return Err((Error::data(format!("{message}; check the URL, the headers and the rows")), None));
        }
        let asked = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err((Error::unavailable(message), asked.map(Duration::from_secs)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Body {
    Array,
    Lines,
    Object,
}

struct Settings {
    webhook: Webhook,
    name: String,
    body: Body,
    max_rows: u64,
    max_bytes: u64,
    json: json::WriteOptions,
}

struct WebhookSink {
    settings: Arc<Settings>,
    context: Option<RunContext>,
}

pub fn sink(spec: &SinkSpec, context: &BuildContext) -> Result<Box<dyn Sink>> {
    let options = &spec.options;
    options.allow_only(&[OPTIONS])?;
    let timeout = options.duration("timeout")?.unwrap_or(Duration::from_secs(30));
    if timeout.is_zero() {
        refuse!("option `timeout` is 0; give a length of time such as `30 seconds`");
    }
    let mut webhook =
        Webhook::new(options.require("url")?, timeout, options.number("maxRetries")?.unwrap_or(8))?;
    for (option, value) in options.iter() {
        if let Some((prefix, name)) = option.split_at_checked(HEADER_PREFIX.len())
            && prefix.eq_ignore_ascii_case(HEADER_PREFIX)
        {
            webhook.add_header(name, value)?;
        }
    }
    let bodies = [("array", Body::Array), ("lines", Body::Lines), ("object", Body::Object)];
    let body = options.choice("body", &bodies)?.unwrap_or(Body::Array);
    let max_rows = match (body, options.positive("maxRowsPerRequest")?) {
        (Body::Object, None | Some(1)) => 1,
        (Body::Object, Some(rows)) => {
            refuse!(
                "option `maxRowsPerRequest` is {rows}, and `body: object` sends one row; remove one of them"
            )
        }
        (_, rows) => rows.unwrap_or(500),
    };
    let settings = Settings {
        webhook,
        name: context.name.clone(),
        body,
        max_rows,
        max_bytes: options.bytes("maxBytesPerRequest")?.unwrap_or(1 << 20),
        json: json::WriteOptions::new(context.zone),
    };
    Ok(Box::new(WebhookSink { settings: Arc::new(settings), context: None }))
}

impl Sink for WebhookSink {
    fn description(&self) -> String {
        format!("HttpSink[{}]", self.settings.webhook.origin())
    }

    fn start(&mut self, context: &RunContext, _committed: Option<&Durable>) -> Result<()> {
        self.context = Some(context.clone());
        Ok(())
    }

    fn ordered(&self) -> bool {
        true
    }

    fn handover(&self) -> Option<Value> {
        Some(Value::Bool(true))
    }

    /// A writer needs nothing but the context.
    fn take_over(&mut self, context: &RunContext, _handover: &Value) -> Result<()> {
        self.start(context, None)
    }

    fn writer(&self, batch: Batch, _partition: usize) -> Result<Box<dyn SinkWriter>> {
        let context = self.context.clone().ok_or_else(|| Error::bug("the http sink was not started"))?;
        Ok(Box::new(Writer {
            settings: self.settings.clone(),
            context,
            batch,
            requests: 0,
            rows: 0,
            body: Vec::new(),
        }))
    }
}

struct Writer {
    settings: Arc<Settings>,
    context: RunContext,
    batch: Batch,
    requests: u64,
    /// The request being filled.
    rows: u64,
    body: Vec<u8>,
}

impl Writer {
    fn push(&mut self, row: &[u8]) -> Result<()> {
        // Two bytes for the separator and the closing bracket.
        if self.rows == self.settings.max_rows
            || (self.body.len() + row.len() + 2) as u64 > self.settings.max_bytes
        {
            self.send()?;
        }
        if self.settings.body == Body::Array {
            self.body.push(if self.rows == 0 { b'[' } else { b',' });
        }
        self.body.extend_from_slice(row);
        if self.settings.body == Body::Lines {
            self.body.push(b'\n');
        }
        self.rows += 1;
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let Self { settings, context, batch, requests, body, .. } = self;
        context.signal.check()?;
        if settings.body == Body::Array {
            body.push(b']');
        }
        let media_type =
            if settings.body == Body::Lines { "application/x-ndjson" } else { "application/json" };
        let hash =
            XxHash3_128::oneshot_with_seed(XxHash3_128::oneshot(settings.name.as_bytes()) as u64, body);
        let key = format!("{}-{}-{requests}-{hash:032x}", context.query_id, batch.id);
        settings.webhook.post(media_type, &key, body, &context.signal, &*context.warn)?;
        body.clear();
        (self.requests, self.rows) = (self.requests + 1, 0);
        Ok(())
    }
}

impl SinkWriter for Writer {
    fn write(&mut self, rows: RecordBatch) -> Result<()> {
        let settings = self.settings.clone();
        let writer = json::Writer::new(&rows, &settings.json);
        let mut text = Vec::new();
        for row in 0..rows.num_rows() {
            text.clear();
            writer.write_row(row, &mut text);
            self.push(text.trim_ascii_end())?;
        }
        Ok(())
    }

    fn end_step(&mut self) -> Result<()> {
        self.send()
    }

    fn finish(mut self: Box<Self>) -> Result<Value> {
        self.send().map(|()| Value::Null)
    }
}
