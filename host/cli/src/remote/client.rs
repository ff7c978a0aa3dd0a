//! Calls to a server's REST API.

use std::time::Duration;

use serde_json::Value;
use ureq::{
    Agent,
    http::{Method, Request, StatusCode},
};
use url::Url;
use wasmill_connectors::webhook;
use wasmill_model::{Error, ErrorKind, Result};

/// Compiling a large component takes minutes on a small machine.
const TIMEOUT: Duration = Duration::from_secs(900);

#[derive(clap::Args)]
#[group(id = "client")]
pub struct Args {
    /// The server's address. Its token, if it needs one, is read from WASMILL_TOKEN
    #[arg(long, value_name = "URL", env = "WASMILL_SERVER", default_value = "http://127.0.0.1:4040")]
    server: String,
}

pub struct Client {
    agent: Agent,
    base: Url,
    token: Option<String>,
}

/// A reply that is not yet known to be good.
pub struct Reply {
    pub status: u16,
    pub body: Value,
    /// The body as it came, in which numbers have all their digits.
    pub bytes: Vec<u8>,
}

impl Reply {
    /// The body, or the problem as an error.
    pub fn require(self) -> Result<Value> {
        let kind = match self.status {
            200..300 => return Ok(self.body),
            429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Invalid,
        };
        let Some(detail) = self.body["detail"].as_str() else {
            return Err(Error::new(kind, format!("the server answered {}; check `--server`", self.status)));
        };
        Err(match (self.status, self.body["line"].as_u64()) {
            (401, _) => Error::new(kind, "the server needs a valid token; set WASMILL_TOKEN"),
            (_, Some(line)) => Error::new(kind, detail).context(format!("line {line}")),
            (_, None) => Error::new(kind, detail),
        })
    }
}

impl Args {
    pub fn connect(&self) -> Result<Client> {
        let scheme = if self.server.contains("://") { "" } else { "http://" };
        let base = webhook::parse_url(&format!("{scheme}{}", self.server))
            .map_err(|error| error.context("--server"))?;
        Ok(Client { agent: webhook::agent(&base, Some(TIMEOUT)), base, token: crate::serve::token() })
    }
}

impl Client {
    /// `path` is below `/api/v1`, in segments, which are escaped here.
    pub fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, String)],
        body: &[u8],
    ) -> Result<Reply> {
        let mut url = self.base.clone();
        url.path_segments_mut()
            .expect("an http URL has a path")
            .pop_if_empty()
            .extend(["api", "v1"])
            .extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = Request::builder().method(&method).uri(url.as_str());
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let unusable = |error| Error::invalid(format!("WASMILL_TOKEN or `--server` cannot be sent: {error}"));
        let response = match method {
            Method::GET | Method::DELETE => self.agent.run(request.body(()).map_err(unusable)?),
            _ => self.agent.run(request.body(body).map_err(unusable)?),
        };
        let read = |mut response: ureq::http::Response<ureq::Body>| {
            let body = response.body_mut().with_config().limit(1 << 30).read_to_vec()?;
            Ok((response.status(), body))
        };
        let origin = self.base.origin().ascii_serialization();
        let (status, body) = response.and_then(read).map_err(|error| {
            Error::unavailable(format!(
                "cannot reach {origin}: {error}; start `wasmill serve`, or set `--server`"
            ))
        })?;
        match serde_json::from_slice(&body) {
            Err(_) if status.is_success() && status != StatusCode::NO_CONTENT => {
                Err(Error::invalid(format!("{origin} is not wasmill; check `--server`")))
            }
            parsed => Ok(Reply { status: status.as_u16(), body: parsed.unwrap_or_default(), bytes: body }),
        }
    }

    pub fn get(&self, path: &[&str]) -> Result<Value> {
        self.send(Method::GET, path, &[], &[])?.require()
    }

    pub fn post(&self, path: &[&str]) -> Result<Value> {
        self.send(Method::POST, path, &[], &[])?.require()
    }
}
