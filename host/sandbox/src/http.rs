//! A guest's HTTP requests, to the origins that the operator granted and no others.

use std::time::{Duration, Instant};

use ureq::{
    Agent,
    http::{self, Method},
};
use url::{Origin, Url};
use wasmill_model::{Result, refuse};

use crate::{
    Limits,
    abi::{Failure, Request, Response},
    limits::size,
};

const MOST_REDIRECTS: usize = 10;
/// These could make a granted server treat the request as another's, or as two.
const RESERVED_HEADERS: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];

pub struct Http {
    agent: Agent,
    granted: Vec<Origin>,
    body_bytes: usize,
}

impl Http {
    pub fn new(limits: &Limits) -> Result<Self> {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")))
            .build();
        let granted = limits.allow_http.iter().map(|text| origin(text)).collect::<Result<_>>()?;
        Ok(Self { agent: config.new_agent(), granted, body_bytes: limits.http_body_bytes })
    }

    /// Messages name only the origin, since the rest of a URL may hold a secret.
    pub fn fetch(&self, mut request: Request, time: Duration) -> Result<Response, Failure> {
        let started = Instant::now();
        let mut url = Url::parse(&request.url).map_err(|error| refused(format!("bad URL: {error}")))?;
        request.method.make_ascii_uppercase();
        drop_headers(&mut request, &RESERVED_HEADERS);
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(&request, &url, time.saturating_sub(started.elapsed()))?;
            let location = response.headers.iter().find(|(name, _)| name == "location");
            let (301..=303 | 307 | 308, Some((_, location))) = (response.status, location) else {
                return Ok(response);
            };
            let next = url.join(location).map_err(|error| refused(format!("bad redirect: {error}")))?;
            if next.origin() != url.origin() {
                drop_headers(&mut request, &CREDENTIAL_HEADERS);
            }
            if matches!((response.status, &*request.method), (301 | 302, "POST") | (303, _)) {
                (request.method, request.body) = ("GET".into(), Vec::new());
            }
            url = next;
        }
        Err(refused(format!("more than {MOST_REDIRECTS} redirects")))
    }

    fn send(&self, request: &Request, url: &Url, time: Duration) -> Result<Response, Failure> {
        let origin = url.origin().ascii_serialization();
        if !self.granted.contains(&url.origin()) {
            return Err(refused(match url.scheme() {
                "http" | "https" => format!(
                    "HTTP to {origin} is not allowed; the operator can grant it with `--allow-http {origin}`"
                ),
                other => format!("`{other}:` URLs are not allowed; use http or https"),
            }));
        }
        if request.method == Method::CONNECT.as_str() {
            return Err(refused("the method CONNECT is not allowed".into()));
        }
        let mut builder = http::Request::builder().method(&*request.method).uri(url.as_str());
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let outcome = if time.is_zero() {
            Err(ureq::Error::Timeout(ureq::Timeout::Global))
        } else if request.body.is_empty() && !matches!(&*request.method, "POST" | "PUT" | "PATCH") {
            self.exchange(builder, (), time)
        } else {
            self.exchange(builder, &request.body, time)
        };
        outcome.map_err(|error| match error {
            ureq::Error::BodyExceedsLimit(_) => {
                refused(format!("the response from {origin} is over the limit of {}", size(self.body_bytes)))
            }
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => {
                refused(format!("bad request to {origin}: {error}"))
            }
            ureq::Error::Timeout(_) => retryable(format!("{origin} did not answer within the time limit")),
            _ => retryable(format!("the request to {origin} failed: {error}")),
        })
    }

    fn exchange(
        &self,
        request: http::request::Builder,
        body: impl ureq::AsSendBody,
        time: Duration,
    ) -> Result<Response, ureq::Error> {
        let request = self.agent.configure_request(request.body(body)?).timeout_global(Some(time)).build();
        let (head, body) = self.agent.run(request)?.into_parts();
        // The limit is put on the decompressed bytes.
        let mut bytes = Vec::new();
        let mut reader = std::io::Read::take(body.into_reader(), self.body_bytes as u64 + 1);
        if std::io::Read::read_to_end(&mut reader, &mut bytes)? > self.body_bytes {
            return Err(ureq::Error::BodyExceedsLimit(self.body_bytes as u64));
        }
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
        Ok(Response { status: head.status.as_u16(), headers, body: bytes })
    }
}

pub fn origin(text: &str) -> Result<Origin> {
    match Url::parse(text) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && !text.contains('*')
                && url.as_str() == url.origin().ascii_serialization() + "/" =>
        {
            Ok(url.origin())
        }
        _ => refuse!(
            "`{text}` is not an origin; give a scheme, a host and perhaps a port, as in `https://api.example.com`"
        ),
    }
}

fn drop_headers(request: &mut Request, names: &[&str]) {
    request.headers.retain(|(name, _)| !names.iter().any(|dropped| name.eq_ignore_ascii_case(dropped)));
}

pub fn refused(message: String) -> Failure {
    Failure { message, retryable: false }
}

fn retryable(message: String) -> Failure {
    Failure { message, retryable: true }
}

#[cfg(test)]
mod tests {
    use super::origin;

    #[test]
    fn a_grant_is_exactly_an_origin() {
        assert_eq!(
            origin("https://API.example.com:443/").unwrap(),
            origin("https://api.example.com").unwrap()
        );
        for text in ["example.com", "https://a.example/v1", "https://*.example.com", "ftp://a.example", ""] {
            assert!(origin(text).unwrap_err().message.contains("not an origin"), "{text}");
        }
    }
}
