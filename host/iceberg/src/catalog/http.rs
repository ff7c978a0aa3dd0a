//! Requests to a REST catalog: credentials, time-outs, retries and errors.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::{
    Client, RequestBuilder, StatusCode, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use wasmill_cloud::block_on;
use wasmill_model::{Error, Options, Result, error::Cause, refuse};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 512 << 20;
const MAX_MESSAGE_CHARS: usize = 300;
/// The pauses before a request that changes nothing is sent again.
const RETRIES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// What the REST specification answers to a token that has expired.
const AUTHENTICATION_TIMEOUT: u16 = 419;

pub(super) struct Http {
    /// With no slash at its end.
    pub base: String,
    client: Client,
    headers: HeaderMap,
    login: Option<Login>,
}

/// OAuth's client credentials flow.
struct Login {
    url: String,
    form: Vec<(&'static str, String)>,
    /// With the time at which to get another.
    token: Mutex<Option<(HeaderValue, Option<Instant>)>>,
}

pub(super) struct Reply {
    pub status: StatusCode,
    body: Vec<u8>,
}

impl Http {
    pub fn new(options: &Options) -> Result<Self> {
        let base = address(options, "uri")?.unwrap_or_default().trim_end_matches('/').to_owned();
        let mut headers = HeaderMap::new();
        for (option, value) in options.iter() {
            let Some(name) = crate::strip_prefix(option, "header.") else { continue };
            let Ok(name) = HeaderName::try_from(name) else {
                refuse!("option `{option}` does not end with a header's name; correct it");
            };
            headers.insert(name, secret_header(option, value)?);
        }
        let login = match (options.get("token"), options.get("credential")) {
            (Some(_), Some(_)) => refuse!("options `token` and `credential` are both given; remove one"),
            (Some(token), None) => {
                headers.insert(AUTHORIZATION, secret_header("token", &format!("Bearer {}", token.trim()))?);
                None
            }
            (None, credential) => credential.map(|secret| Login::new(secret, options, &base)).transpose()?,
        };
        let uses_tls = [&base].into_iter().chain(login.as_ref().map(|login| &login.url));
        let uses_tls = uses_tls.into_iter().any(|url| url.starts_with("https:"));
        let _runtime = wasmill_cloud::runtime().enter();
        let client = Client::builder()
            .timeout(options.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT))
            // A server checks the addresses in the options, and no others.
            .redirect(Policy::none())
            .tls_built_in_root_certs(uses_tls)
            .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| Error::unavailable(format!("cannot make an HTTP client: {error}")))?;
        Ok(Self { base, client, headers, login })
    }

    pub fn get(&self, url: &str) -> Result<Reply> {
        retrying(|| self.authorised(|| self.client.get(url)))
    }

    /// Not repeated here, because only the caller can find out whether it took effect.
    pub fn post(&self, url: &str, body: &Value) -> Result<Reply> {
        self.authorised(|| {
            self.client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string())
        })
    }

    fn authorised(&self, request: impl Fn() -> RequestBuilder) -> Result<Reply> {
        let request = || request().headers(self.headers.clone());
        let Some(login) = &self.login else { return send(request()) };
        let reply = send(request().header(AUTHORIZATION, login.token(&self.client)?))?;
        if reply.status != StatusCode::UNAUTHORIZED && reply.status != AUTHENTICATION_TIMEOUT {
            return Ok(reply);
        }
        *login.token.lock() = None;
        send(request().header(AUTHORIZATION, login.token(&self.client)?))
    }
}

impl Login {
    fn new(credential: &str, options: &Options, base: &str) -> Result<Self> {
        let (id, secret) =
            credential.split_once(':').map_or((None, credential), |(id, rest)| (Some(id), rest));
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", options.get("scope").or(Some("catalog"))),
            ("audience", options.get("audience")),
            ("resource", options.get("resource")),
        ];
        Ok(Self {
            url: address(options, "oauth2-server-uri")?.unwrap_or_else(|| format!("{base}/v1/oauth/tokens")),
            form: form.into_iter().filter_map(|(name, value)| Some((name, value?.into()))).collect(),
            token: None.into(),
        })
    }

    fn token(&self, client: &Client) -> Result<HeaderValue> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: Option<u32>,
        }
        let mut held = self.token.lock();
        if let Some((token, _)) = held.as_ref().filter(|(_, end)| end.is_none_or(|end| Instant::now() < end))
        {
            return Ok(token.clone());
        }
        let reply = retrying(|| send(client.post(&self.url).form(&self.form)))?;
        // The reply is not quoted, because it may hold the secret or a token.
        let failed = || Error::unavailable(format!("{} gave no token ({})", self.url, reply.status));
        if is_passing(reply.status) {
            return Err(failed());
        }
        let grant = serde_json::from_slice::<Grant>(&reply.body).ok().filter(|_| reply.status.is_success());
        let Some(Grant { access_token, expires_in }) = grant else {
            return Err(failed().context("check `credential` and `scope`").because(Cause::Refused));
        };
        let token = secret_header("credential", &format!("Bearer {access_token}"))?;
        let end = expires_in.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()) * 9 / 10);
        Ok(held.insert((token, end)).0.clone())
    }
}

impl Reply {
    /// The body of a successful reply.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::invalid(format!("the reply is not a REST catalog's ({error}); check `uri`"))
        })
    }

    pub fn check(&self) -> Result<()> {
        if self.status.is_success() {
            return Ok(());
        }
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let reason = body["error"]["message"].as_str().unwrap_or("no reason was given");
        let reason: String = reason.chars().take(MAX_MESSAGE_CHARS).collect();
        let answer = format!("the catalog answered {}: {reason}", self.status);
        let refused = |advice: &str| Error::unavailable(format!("{answer}{advice}")).because(Cause::Refused);
        Err(match self.status.as_u16() {
            _ if is_passing(self.status) || self.status == StatusCode::CONFLICT => {
                Error::unavailable(&answer)
            }
            401 | 403 | AUTHENTICATION_TIMEOUT => refused("; check `token` or `credential`, and its rights"),
            300..=399 | 404 => refused("; check `uri`, `warehouse` and `prefix`"),
            _ => refused(""),
        })
    }
}

fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

fn retrying(request: impl Fn() -> Result<Reply>) -> Result<Reply> {
    for pause in RETRIES {
        match request() {
            Ok(reply) if is_passing(reply.status) => std::thread::sleep(pause),
            Err(error) if error.is_outage() => std::thread::sleep(pause),
            outcome => return outcome,
        }
    }
    request()
}

fn send(request: RequestBuilder) -> Result<Reply> {
    let failed = |error: reqwest::Error| {
        let place = error.url().map_or("the catalog".into(), |url| url.origin().ascii_serialization());
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        Error::unavailable(format!("no answer from {place}: {}", causes.last().unwrap_or(&error)))
    };
    block_on(async {
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                refuse!("the catalog's reply is over {} MiB; expire old snapshots", MAX_REPLY_BYTES >> 20);
            }
        }
        Ok(Reply { status: response.status(), body })
    })
}

fn address(options: &Options, name: &str) -> Result<Option<String>> {
    let Some(text) = options.get(name) else { return Ok(None) };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    };
    match Url::parse(text).ok().filter(is_plain) {
        Some(url) => Ok(Some(url.into())),
        None => refuse!("option `{name}` must be an http(s) URL with no user, password or query; correct it"),
    }
}

fn secret_header(option: &str, value: &str) -> Result<HeaderValue> {
    let Ok(mut value) = HeaderValue::try_from(value) else {
        refuse!("option `{option}` gives a character that no header may hold; remove it");
    };
    value.set_sensitive(true);
    Ok(value)
}
