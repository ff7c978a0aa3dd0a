//! A worker's server: datafusion-distributed's service, and the driver's calls, behind one guard.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Json,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Request, State},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::post,
};
use datafusion_distributed::{Worker, WorkerQueryContext};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use rustix::time::{ClockId, clock_gettime};
use subtle::ConstantTimeEq;
use tokio::time::{sleep, timeout};
use tonic::{
    service::Routes,
    transport::{Server, ServerTlsConfig, server::TcpIncoming},
};
use wasmill_engine::cluster::Workshop;
use wasmill_model::{Error, Result};

use crate::{
    Access,
    links::{FRAME_BYTES, Links, VERSION, VERSION_HEADER, WINDOW_BYTES, explain},
    peer::{HEARTBEAT, Pulse},
    stage,
};

/// How long a worker that is told to stop waits for the batches in hand. Kubernetes allows 30 seconds.
const LEAVING_TIME: Duration = Duration::from_secs(25);

/// A certificate chain and its key, in PEM.
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

struct Shop {
    workshop: Arc<Workshop>,
    links: Links,
    id: String,
    is_leaving: AtomicBool,
}

/// Serves drivers until `stop` ends and the batches in hand are done.
pub async fn serve(
    workshop: Workshop,
    address: SocketAddr,
    (access, identity): (Access, Option<Identity>),
    listening: impl FnOnce(SocketAddr),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(2 * WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keepalive_interval(Some(access.timeout))
        .http2_keepalive_timeout(Some(6 * access.timeout));
    if let Some(Identity { certificate, key }) = identity {
        let config = ServerTlsConfig::new().identity(tonic::transport::Identity::from_pem(certificate, key));
        server = server.tls_config(config.timeout(access.timeout)).map_err(|error| {
            Error::invalid(format!(
                "cannot set up TLS: {}; check `--tls-cert` and `--tls-key`",
                explain(&error)
            ))
        })?;
    }
    let id = uuid::Uuid::new_v4().to_string();
    let shop = Arc::new(Shop {
        workshop: workshop.into(),
        links: Links::new(access)?,
        id,
        is_leaving: false.into(),
    });
    let cannot_listen =
        |error| Error::unavailable(format!("cannot listen on {address}: {error}; give another `--listen`"));
    let incoming = TcpIncoming::bind(address).map_err(cannot_listen)?.with_nodelay(Some(true));
    listening(incoming.local_addr().map_err(cannot_listen)?);
    tokio::select! {
        served = server.add_routes(routes(&shop)).serve_with_incoming(incoming) => {
            served.map_err(|error| Error::unavailable(explain(&error)))
        }
        () = tidy(&shop) => Ok(()),
        () = leave(&shop, stop) => Ok(()),
    }
}

fn routes(shop: &Arc<Shop>) -> Routes {
    let owner = shop.clone();
    let worker = Worker::from_session_builder(move |mut context: WorkerQueryContext| {
        let config =
            context.builder.config().take().unwrap_or_default().with_extension(owner.workshop.clone());
        std::future::ready(Ok(stage::session(config, &owner.links).build()))
    });
    let calls = axum::Router::new()
        .route("/pulse", post(pulse))
        .route("/reach", post(reach))
        .route("/sessions/{session}", post(answer));
    let router =
        Routes::new(worker.into_worker_server()).into_axum_router().merge(calls.with_state(shop.clone()));
    router.layer(DefaultBodyLimit::disable()).layer(from_fn_with_state(shop.clone(), guard)).into()
}

/// Comes before any body is read.
async fn guard(State(shop): State<Arc<Shop>>, request: Request, next: Next) -> Response {
    match refusal(&shop, request.headers()) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    }
}

fn refusal(shop: &Shop, headers: &HeaderMap) -> Option<(StatusCode, String)> {
    let header = |name: &str| headers.get(name).map(|value| value.as_bytes()).unwrap_or_default();
    if !bool::from(header(AUTHORIZATION.as_str()).ct_eq(shop.links.authorization.as_bytes())) {
        let message = "it has another token; give every machine the same WASMILL_CLUSTER_TOKEN";
        return Some((StatusCode::UNAUTHORIZED, message.into()));
    }
    let theirs = String::from_utf8_lossy(header(VERSION_HEADER));
    let message =
        || format!("it is wasmill {VERSION} and the driver is {theirs}; run one version on every machine");
    (theirs != VERSION).then(|| (StatusCode::CONFLICT, message()))
}

async fn pulse(State(shop): State<Arc<Shop>>, sessions: Bytes) -> Result<Json<Pulse>, StatusCode> {
    let sessions: Vec<String> = serde_json::from_slice(&sessions).map_err(|_| StatusCode::BAD_REQUEST)?;
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    Ok(Json(Pulse {
        id: shop.id.clone(),
        is_leaving: shop.is_leaving.load(Relaxed),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
        memory_bytes: wasmill_model::cluster::resident_bytes().unwrap_or(0),
        queries: shop.workshop.renew(&sessions),
    }))
}

/// For each of these workers, why this one cannot reach it.
async fn reach(State(shop): State<Arc<Shop>>, urls: Bytes) -> Result<Json<Vec<Option<String>>>, StatusCode> {
    let urls: Vec<String> = serde_json::from_slice(&urls).map_err(|_| StatusCode::BAD_REQUEST)?;
    let reach = async |url: String| {
        let url = url.parse().map_err(Error::bug)?;
        shop.links.pulse(&url, b"[]".into()).await.inspect_err(|_| shop.links.hang_up(&url))
    };
    let outcomes = futures::future::join_all(urls.into_iter().map(reach)).await;
    Ok(Json(outcomes.into_iter().map(|outcome| outcome.err().map(|error| error.message)).collect()))
}

async fn answer(State(shop): State<Arc<Shop>>, Path(session): Path<String>, request: Bytes) -> Response {
    let answer = tokio::task::spawn_blocking(move || shop.workshop.answer(&session, request.into())).await;
    let answer = answer.map_err(Error::bug).flatten();
    answer.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.message)).into_response()
}

async fn tidy(shop: &Shop) {
    loop {
        sleep(5 * HEARTBEAT).await;
        let workshop = shop.workshop.clone();
        // Freeing a large state takes a while.
        let _ = tokio::task::spawn_blocking(move || workshop.tidy()).await;
    }
}

/// Drivers learn of it from the next heartbeat, and move this worker's key groups between two batches.
async fn leave(shop: &Shop, stop: impl Future<Output = ()>) {
    stop.await;
    shop.is_leaving.store(true, Relaxed);
    let emptied = async {
        while !shop.workshop.is_empty() {
            sleep(HEARTBEAT / 20).await;
        }
        // The answer to the last closing is still on its way.
        sleep(HEARTBEAT / 20).await;
    };
    let _ = timeout(LEAVING_TIME, emptied).await;
}
