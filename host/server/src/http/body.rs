//! Reads requests' bodies within limits, whatever their `Content-Type` says.

use std::time::Duration;

use axum::{
    body::HttpBody,
    extract::{FromRequest, Request},
    http::header,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use wasmill_model::{Error, document};

use crate::problem::{Code, Outcome, Problem};

const JSON_BYTES: usize = 4 << 20;
/// The longest wait for the next piece of a body.
const PATIENCE: Duration = Duration::from_secs(30);
const DRAIN_TIME: Duration = Duration::from_secs(5);

pub async fn read(request: Request, limit: usize) -> Outcome<Vec<u8>> {
    let too_large = || Code::TooLarge.because(format!("the body is over this call's limit of {limit} bytes"));
    if request.body().size_hint().lower() > limit as u64 {
        discard(request);
        return Err(too_large());
    }
    let (mut pieces, mut body) = (request.into_body().into_data_stream(), Vec::new());
    loop {
        let stalled = |_| Code::InvalidRequest.because("the body stopped arriving");
        let Some(piece) = tokio::time::timeout(PATIENCE, pieces.next()).await.map_err(stalled)? else {
            return Ok(body);
        };
        let piece =
            piece.map_err(|error| Code::InvalidRequest.because(format!("the body broke off: {error}")))?;
        if body.len() + piece.len() > limit {
            drain(pieces);
            return Err(too_large());
        }
        body.extend_from_slice(&piece);
    }
}

/// Answers without using the body.
pub fn refuse(request: Request, problem: Box<Problem>) -> Response {
    discard(request);
    problem.into_response()
}

fn discard(request: Request) {
    // A client that awaits `100 Continue` has sent nothing.
    if !request.headers().contains_key(header::EXPECT) {
        drain(request.into_body().into_data_stream());
    }
}

/// A client that is cut off while it sends sees a broken pipe instead of the refusal.
fn drain(mut pieces: axum::body::BodyDataStream) {
    tokio::spawn(tokio::time::timeout(
        DRAIN_TIME,
        async move { while let Some(Ok(_)) = pieces.next().await {} },
    ));
}

/// A JSON body. An empty one counts as `{}`.
pub struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Box<Problem>;

    async fn from_request(request: Request, _: &S) -> Outcome<Self> {
        Ok(Self(document::deserialize(read_object(request).await?)?))
    }
}

async fn read_object(request: Request) -> Outcome<serde_json::Value> {
    let body = read(request, JSON_BYTES).await?;
    let object = if body.is_empty() { Ok(serde_json::Map::new()) } else { serde_json::from_slice(&body) };
    // Only the place is given, since the body may be a secret.
    let malformed = |error: serde_json::Error| {
        Error::invalid("the body is not a JSON object nested at most 128 deep; see /api/openapi.json")
            .at(error.line() as u64, error.column() as u64)
    };
    Ok(object.map_err(malformed)?.into())
}
