//! Connections to workers, from the driver and from each other.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use axum::body::{Body, Bytes};
use datafusion::error::DataFusionError;
use datafusion_distributed::{
    ChannelResolver, WorkerChannel,
    grpc::{BoxCloneSyncChannel, create_worker_client},
};
use http::{HeaderValue, Request, StatusCode, header::AUTHORIZATION};
use parking_lot::Mutex;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::Url;
use wasmill_model::{Error, Result};

pub(crate) const VERSION_HEADER: &str = "wasmill-version";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// HTTP/2's defaults suit small messages, and a shuffle's are large.
pub(crate) const WINDOW_BYTES: u32 = 16 << 20;
pub(crate) const FRAME_BYTES: u32 = 1 << 20;
/// Addresses come and go with their pods, and a connection that is dropped is simply made again.
const MOST_CHANNELS: usize = 1024;

/// How to reach workers.
#[derive(Clone)]
pub struct Access {
    pub token: String,
    pub tls: Option<Tls>,
    /// How long a worker may be silent before it counts as lost.
    pub timeout: Duration,
}

#[derive(Clone, Default)]
pub struct Tls {
    /// In PEM. Without it, the system's authorities are trusted.
    pub authority: Option<Vec<u8>>,
    /// The name in the workers' certificates, if it is not the one that they are listed under.
    pub name: Option<String>,
}

/// A worker's address, with the name that it was found under as the path.
pub(crate) fn worker_url(address: SocketAddr, name: &str) -> Url {
    let mut url = Url::parse("http://worker").expect("a URL");
    url.set_ip_host(address.ip())
        .and_then(|()| url.set_port(Some(address.port())))
        .expect("a URL with a host");
    url.set_path(name);
    url
}

#[derive(Clone)]
pub(crate) struct Links {
    pub authorization: HeaderValue,
    pub timeout: Duration,
    tls: Option<Tls>,
    channels: Arc<Mutex<HashMap<Url, Channel>>>,
}

/// An error with its causes, which is where a network library says what happened.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl Links {
    pub fn new(Access { token, tls, timeout }: Access) -> Result<Self> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
            Error::invalid("the cluster's token holds a control character; use printable ones")
        })?;
        authorization.set_sensitive(true);
        let links = Self { authorization, timeout, tls, channels: Arc::default() };
        // A bad certificate or name is better found now than when a worker first appears.
        links.endpoint(&worker_url(([127, 0, 0, 1], 1).into(), "worker")).map(|_| links)
    }

    fn endpoint(&self, url: &Url) -> Result<Endpoint> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let (host, port) =
            (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let endpoint = Endpoint::from_shared(format!("{scheme}://{host}:{port}"))
            .map_err(Error::bug)?
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(self.timeout / 4)
            .keep_alive_timeout(self.timeout)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(2 * WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let Some(Tls { authority, name }) = &self.tls else { return Ok(endpoint) };
        let config = ClientTlsConfig::new().domain_name(name.as_deref().unwrap_or(&url.path()[1..]));
        let config = match authority {
            Some(pem) => config.ca_certificate(Certificate::from_pem(pem)),
            None => config.with_native_roots(),
        };
        endpoint.tls_config(config.timeout(self.timeout)).map_err(|error| {
            Error::invalid(format!(
                "cannot set up TLS: {}; check `--cluster-ca` and `--cluster-tls-name`",
                explain(&error)
            ))
        })
    }

    fn channel(&self, url: &Url) -> Result<BoxCloneSyncChannel> {
        let mut channels = self.channels.lock();
        if !channels.contains_key(url) {
            if channels.len() >= MOST_CHANNELS {
                channels.clear();
            }
            channels.insert(url.clone(), self.endpoint(url)?.connect_lazy());
        }
        let authorization = self.authorization.clone();
        Ok(BoxCloneSyncChannel::new(channels[url].clone().map_request(move |mut request: Request<_>| {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
            request.headers_mut().entry(VERSION_HEADER).or_insert(HeaderValue::from_static(VERSION));
            request
        })))
    }

    /// The next call makes a new connection.
    pub fn hang_up(&self, url: &Url) {
        self.channels.lock().remove(url);
    }

    pub async fn post(&self, url: &Url, path: &str, body: Vec<u8>) -> Result<Bytes> {
        self.send(url, Request::post(path).body(body).map_err(Error::bug)?).await
    }

    /// The one call with a time limit, since it has no work to wait for.
    pub async fn pulse(&self, url: &Url, sessions: Vec<u8>) -> Result<Bytes> {
        let answer = tokio::time::timeout(self.timeout, self.post(url, "/pulse", sessions)).await;
        answer.map_err(|_| Error::unavailable(format!("it has not answered for {:?}", self.timeout)))?
    }

    /// `Invalid` if the worker will have nothing to do with us.
    pub async fn send(&self, url: &Url, request: Request<Vec<u8>>) -> Result<Bytes> {
        let request = request.map(|body| tonic::body::Body::new(Body::from(body)));
        let response =
            self.channel(url)?.oneshot(request).await.map_err(|error| Error::unavailable(explain(&error)))?;
        let status = response.status();
        let body = axum::body::to_bytes(Body::new(response.into_body()), usize::MAX).await;
        let body = body.map_err(|error| Error::unavailable(explain(&error)))?;
        let text = || format!("{:.1000}", String::from_utf8_lossy(&body));
        match status {
            StatusCode::OK => Ok(body),
            StatusCode::UNAUTHORIZED | StatusCode::CONFLICT => Err(Error::invalid(text())),
            _ => Err(Error::unavailable(format!("it answered {status}: {}", text()))),
        }
    }
}

#[async_trait::async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>, DataFusionError> {
        self.channel(url).map(create_worker_client).map_err(|error| DataFusionError::External(error.into()))
    }
}
