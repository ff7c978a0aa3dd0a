//! Looking at queries: their history, output, state and events.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    extract::{Path, Query as Params, State},
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{self, KeepAlive, Sse},
    },
};
use serde::Deserialize;
use tokio_stream::{StreamExt, wrappers::BroadcastStream};
use utoipa::IntoParams;
use wasmill_engine::{Column, checkpoint::BatchSummary};
use wasmill_model::{DeadLetter, progress::Progress};

use super::{Named, Reply, Shared};
use crate::{
    app::App,
    http::{access, body::JsonBody},
    problem::Outcome,
    rows,
    store::history::Series,
    wire::{Event, LogEntry, Rows, SinkRows, StateRequest, Table},
};

const DEFAULT_ENTRIES: usize = 100;

fn history<T: serde::de::DeserializeOwned>(
    app: &App,
    name: &str,
    series: Series,
    after: Option<u64>,
    limit: Option<usize>,
) -> Outcome<Vec<(u64, T)>> {
    app.queries.find(name)?;
    Ok(app.services.history.read(name, series, after, rows::limit(limit, DEFAULT_ENTRIES)?)?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Last {
    /// 100 by default. The last 1,000 are kept.
    limit: Option<usize>,
}

/// Gives the progress of the last batches.
#[utoipa::path(get, path = "/queries/{name}/progress", tag = "observe", params(Named, Last),
    responses((status = OK, description = "Oldest first", body = Vec<Progress>)))]
pub async fn get_progress(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    Params(Last { limit }): Params<Last>,
) -> Reply<Vec<Progress>> {
    let reports = app.blocking(move |app| history(app, &name, Series::Progress, None, limit)).await?;
    Ok(Json(reports.into_iter().map(|(_, progress)| progress).collect()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct After {
    /// Gives the entries that follow this id, instead of the last ones.
    after: Option<u64>,
    /// 100 by default. The last 1,000 are kept.
    limit: Option<usize>,
}

/// Gives what the query's functions, its connectors and the server have logged.
#[utoipa::path(get, path = "/queries/{name}/logs", tag = "observe", params(Named, After),
    responses((status = OK, description = "Oldest first", body = Vec<LogEntry>)))]
pub async fn get_logs(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    Params(After { after, limit }): Params<After>,
) -> Reply<Vec<LogEntry>> {
    let entries = app.blocking(move |app| history(app, &name, Series::Log, after, limit)).await?;
    Ok(Json(entries.into_iter().map(|(id, entry)| LogEntry { id, ..entry }).collect()))
}

/// Gives the last rows that each sink has got since the server started.
#[utoipa::path(get, path = "/queries/{name}/output", tag = "observe", params(Named),
    responses((status = OK, description = "Oldest first", body = Vec<SinkRows>)))]
pub async fn get_output(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Vec<SinkRows>> {
    app.blocking(move |app| Ok(Json(app.queries.find(&name)?.output()))).await
}

/// Gives the last 100 dead letters. All of them are in the `deadLetters` sink.
#[utoipa::path(get, path = "/queries/{name}/dead-letters", tag = "observe", params(Named),
    responses((status = OK, description = "Oldest first", body = Rows)))]
pub async fn get_dead_letters(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Rows> {
    let all = Some(Series::DeadLetters.capacity());
    let letters = app.blocking(move |app| history(app, &name, Series::DeadLetters, None, all)).await?;
    Ok(Json(Rows {
        columns: Column::all(&DeadLetter::schema()),
        truncated: letters.first().is_some_and(|(id, _)| *id > 1),
        rows: letters.into_iter().map(|(_, row)| row).collect(),
    }))
}

/// Lists the batches to which the query can be rewound, and whose state can be read.
#[utoipa::path(get, path = "/queries/{name}/batches", tag = "observe", params(Named),
    responses((status = OK, description = "Oldest first", body = Vec<BatchSummary>)))]
pub async fn list_batches(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Vec<BatchSummary>> {
    app.blocking(move |app| Ok(Json(app.queries.find(&name)?.checkpoint()?.batches()?))).await
}

/// Lists the tables of the query's state.
#[utoipa::path(get, path = "/queries/{name}/state", tag = "observe", params(Named),
    responses((status = OK, description = "As of the last batch", body = Vec<Table>)))]
pub async fn list_state_tables(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Vec<Table>> {
    app.blocking(move |app| Ok(Json(rows::describe(app.queries.find(&name)?.state_tables(None)?)))).await
}

/// Runs read-only SQL over the query's state and timers, without pausing it.
#[utoipa::path(post, path = "/queries/{name}/state", tag = "observe", params(Named), request_body = StateRequest,
    responses((status = OK, description = "The result", body = Rows)))]
pub async fn query_state(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(request): JsonBody<StateRequest>,
) -> Reply<Rows> {
    app.interactive(move |app, signal| Ok(Json(app.queries.find(&name)?.state_sql(request, signal)?))).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Only this query's events.
    query: Option<String>,
}

/// Streams listener events as server-sent events, each named by its `event`.
#[utoipa::path(get, path = "/events", tag = "observe", params(Filter),
    responses((status = OK, description = "Events from now on", content_type = "text/event-stream", body = Event)))]
pub async fn stream_events(
    State(app): Shared,
    Params(Filter { query }): Params<Filter>,
    headers: HeaderMap,
) -> impl IntoResponse {
    // The stream ends for a caller who has fallen behind, or whose token has been revoked.
    let events = BroadcastStream::new(app.services.events.subscribe())
        .map_while(move |event| event.ok().filter(|_| access::identify(&app, &headers).is_ok()))
        .filter(move |event| query.as_ref().is_none_or(|name| *name == event.query))
        .map(|event| sse::Event::default().event(event.kind.name()).data(&event.json));
    let opening = tokio_stream::once(sse::Event::default().comment("listening"));
    let stream = Sse::new(opening.chain(events).map(Ok::<_, Infallible>));
    ([("x-accel-buffering", "no")], stream.keep_alive(KeepAlive::new().interval(Duration::from_secs(15))))
}
