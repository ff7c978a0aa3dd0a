//! `/tables` and `/sql`.

use axum::{
    Json,
    extract::{Path, Query as Params, State},
    http::StatusCode,
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Named, Reply, Shared};
use crate::{
    http::body::JsonBody,
    problem::{Code, Outcome},
    wire::{ListedTable, NamedTable, Rows, SqlRequest, TableSettings, TableSqlRequest, Upkeep},
};

const DEFAULT_COMMITS: usize = 20;
const MOST_COMMITS: usize = 1000;

/// Lists the tables of `memory` sinks, and the named tables.
#[utoipa::path(get, path = "/tables", tag = "tables",
    responses((status = OK, description = "Memory tables by query, then named tables by name", body = Vec<ListedTable>)))]
pub async fn list_tables(State(app): Shared) -> Reply<Vec<ListedTable>> {
    app.blocking(|app| Ok(Json(app.tables.list(&app.queries)?))).await
}

/// Runs read-only SQL over all tables.
#[utoipa::path(post, path = "/sql", tag = "tables", request_body = SqlRequest,
    responses((status = OK, description = "The result", body = Rows)))]
pub async fn query_tables(State(app): Shared, JsonBody(request): JsonBody<SqlRequest>) -> Reply<Rows> {
    app.interactive(move |app, signal| Ok(Json(app.tables.sql(&app.queries, &request, signal)?))).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Depth {
    /// How many commits to give: 20 by default.
    #[param(maximum = 1000)]
    history: Option<usize>,
}

/// Describes a named table: its schema, size and history, and the queries that use it.
#[utoipa::path(get, path = "/tables/{name}", tag = "tables", params(Named, Depth),
    responses((status = OK, description = "The table", body = NamedTable)))]
pub async fn get_table(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    Params(Depth { history }): Params<Depth>,
) -> Reply<NamedTable> {
    let commits = history.unwrap_or(DEFAULT_COMMITS);
    if commits > MOST_COMMITS {
        return Err(
            Code::InvalidRequest.because(format!("`history` is {commits}; give at most {MOST_COMMITS}"))
        );
    }
    app.blocking(move |app| app.tables.show(&app.queries, &name, commits).map(Json)).await
}

/// Runs read-only SQL over one named table, as it is or as it was at a version.
#[utoipa::path(post, path = "/tables/{name}/sql", tag = "tables", params(Named), request_body = TableSqlRequest,
    responses((status = OK, description = "The result", body = Rows)))]
pub async fn query_table(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(request): JsonBody<TableSqlRequest>,
) -> Reply<Rows> {
    app.interactive(move |app, signal| app.tables.sql_over_one(&name, request, signal).map(Json)).await
}

/// Sets how long a named table keeps files that have been replaced.
#[utoipa::path(put, path = "/tables/{name}", tag = "tables", params(Named), request_body = TableSettings,
    responses((status = OK, description = "The table", body = NamedTable)))]
pub async fn configure_table(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(settings): JsonBody<TableSettings>,
) -> Reply<NamedTable> {
    app.blocking(move |app| {
        app.tables.configure(&name, settings)?;
        app.tables.show(&app.queries, &name, DEFAULT_COMMITS).map(Json)
    })
    .await
}

/// Compacts, checkpoints and vacuums a named table now. Its queries go on meanwhile.
#[utoipa::path(post, path = "/tables/{name}/maintain", tag = "tables", params(Named),
    responses((status = OK, description = "What was done", body = Upkeep)))]
pub async fn maintain_table(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Upkeep> {
    app.blocking(move |app| app.tables.maintain_now(&app.queries, &name).map(Json)).await
}

/// Drops a named table and deletes its files, unless a query writes or reads it.
#[utoipa::path(delete, path = "/tables/{name}", tag = "tables", params(Named),
    responses((status = NO_CONTENT, description = "Dropped")))]
pub async fn drop_table(State(app): Shared, Path(Named { name }): Path<Named>) -> Outcome<StatusCode> {
    app.blocking(move |app| app.tables.drop_table(&app.queries, &name).map(|()| StatusCode::NO_CONTENT)).await
}
