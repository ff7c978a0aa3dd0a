//! HTTP, to the origins that the operator has granted with `--allow-http`.

use crate::{Error, Result, abi, json};

const SHOWN_BODY: usize = 200;

pub fn get(url: impl Into<String>) -> Request {
    Request::new("GET", url)
}

pub fn post(url: impl Into<String>) -> Request {
    Request::new("POST", url)
}

#[must_use = "a request does nothing until it is sent"]
pub struct Request(abi::Request);

impl Request {
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self(abi::Request { method: method.into(), url: url.into(), headers: Vec::new(), body: Vec::new() })
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = body.into();
        self
    }

    pub fn json(self, body: &json::Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Any status is a response. A lost connection or a time-out is a retryable error.
    pub fn send(self) -> Result<Response> {
        if !cfg!(target_family = "wasm") {
            return Err(Error::new("HTTP works only inside wasmill; test this with `wasmill test`"));
        }
        let abi::Response { status, headers, body } =
            abi::host::fetch(&self.0).map_err(abi::Failure::into_error)?;
        Ok(Response { status, headers, body })
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    /// Fails unless the status is 2xx. 408, 429 and 5xx are retryable.
    pub fn error_for_status(self) -> Result<Self> {
        let message = || {
            let body = String::from_utf8_lossy(&self.body[..self.body.len().min(SHOWN_BODY)]);
            format!("HTTP {} {body}", self.status).trim_end().to_owned()
        };
        match self.status {
            200..300 => Ok(self),
            408 | 429 | 500.. => Err(Error::retryable(message())),
            _ => Err(Error::new(message())),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(&self.body)?)
    }

    pub fn json(&self) -> Result<json::Value> {
        Ok(json::from_slice(&self.body)?)
    }
}
