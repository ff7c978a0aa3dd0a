//! `/streams`.

use axum::{
    Json,
    extract::{Path, Query as Params, Request, State},
    http::StatusCode,
};
use serde::Deserialize;
use utoipa::IntoParams;
use wasmill_model::Error;

use super::{Named, Reply, Shared};
use crate::{
    app::App,
    http::body::{self, JsonBody},
    problem::{Outcome, Problem},
    rows,
    streams::{Info, Lines},
    wire::{Appended, Stream, StreamRows, StreamSettings},
};

const APPEND_BYTES: usize = 16 << 20;
const DEFAULT_ROWS: usize = 100;

fn show(app: &App, info: Info) -> Stream {
    Stream {
        used_by: app.queries.using_stream(&info.name),
        name: info.name,
        start_offset: info.offsets.start,
        end_offset: info.offsets.end,
        bytes: info.bytes,
        retention_bytes: info.retention_bytes,
        retention_seconds: info.retention_seconds,
    }
}

/// Lists the streams.
#[utoipa::path(get, path = "/streams", tag = "streams", responses((status = OK, description = "By name", body = Vec<Stream>)))]
pub async fn list_streams(State(app): Shared) -> Reply<Vec<Stream>> {
    app.blocking(|app| {
        Ok(Json(app.services.streams.list()?.into_iter().map(|info| show(app, info)).collect()))
    })
    .await
}

/// Shows a stream's offsets and retention.
#[utoipa::path(get, path = "/streams/{name}", tag = "streams", params(Named),
    responses((status = OK, description = "The stream", body = Stream)))]
pub async fn get_stream(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Stream> {
    app.blocking(move |app| Ok(Json(show(app, app.services.streams.get(&name)?)))).await
}

/// Creates a stream, or changes its retention.
#[utoipa::path(put, path = "/streams/{name}", tag = "streams", params(Named), request_body = StreamSettings,
    responses((status = OK, description = "The stream", body = Stream)))]
pub async fn configure_stream(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(settings): JsonBody<StreamSettings>,
) -> Reply<Stream> {
    app.blocking(move |app| Ok(Json(show(app, app.services.streams.configure(&name, &settings)?)))).await
}

/// Appends rows, and answers once they are durable.
///
/// The stream is created if need be. Either all of the rows are appended or none.
#[utoipa::path(post, path = "/streams/{name}", tag = "streams",
    params(Named, ("Idempotency-Key" = Option<String>, Header, description = "For a day, a repeat of the call appends nothing")),
    request_body(content = String, content_type = "application/x-ndjson", description = "JSON lines, one object, or an array of objects"),
    responses((status = OK, description = "The rows' offsets", body = Appended)))]
pub async fn append_rows(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    request: Request,
) -> Reply<Appended> {
    let key = request.headers().get("idempotency-key").cloned();
    let body = body::read(request, APPEND_BYTES).await?;
    app.blocking(move |app| {
        let key = key.as_ref().map(|key| key.to_str()).transpose();
        let key = key.map_err(|_| Error::invalid("the `Idempotency-Key` is not ASCII; try a UUID"))?;
        app.services.streams.append(&name, &Lines::parse(&body)?, key).map(Json)
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// The first offset. By default, the last rows are given.
    from: Option<u64>,
    /// 100 by default.
    limit: Option<usize>,
}

/// Reads rows that are within retention.
#[utoipa::path(get, path = "/streams/{name}/rows", tag = "streams", params(Named, Window),
    responses((status = OK, description = "The rows as they were sent", body = StreamRows)))]
pub async fn read_stream(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    Params(Window { from, limit }): Params<Window>,
) -> Reply<StreamRows> {
    app.blocking(move |app| {
        app.services.streams.read(&name, from, rows::limit(limit, DEFAULT_ROWS)?).map(Json)
    })
    .await
}

/// Deletes a stream and its rows, unless a query reads it.
#[utoipa::path(delete, path = "/streams/{name}", tag = "streams", params(Named),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub async fn delete_stream(State(app): Shared, Path(Named { name }): Path<Named>) -> Outcome<StatusCode> {
    app.blocking(move |app| {
        let _admission = app.queries.admission();
        app.services.streams.get(&name)?;
        Problem::unless_unused(format!("stream `{name}`"), app.queries.using_stream(&name))?;
        app.services.streams.delete(&name)?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
