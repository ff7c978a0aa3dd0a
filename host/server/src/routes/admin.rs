//! The server itself: its health, workers, tokens, secrets, listeners and audit log.

use axum::{
    Extension, Json,
    extract::{Path, Query as Params, State},
    http::{StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;
use utoipa::IntoParams;
use wasmill_model::cluster::WorkerStatus;

use super::{Named, Reply, Shared};
use crate::{
    http::{access::Created, body::JsonBody},
    metrics,
    problem::Outcome,
    rows,
    tokens::Caller,
    wire::{
        AuditEntry, Health, Listener, ListenerSettings, NewToken, Secret, SecretValue, ServerInfo, Token,
    },
};

/// Answers while the server is up. It needs no token.
#[utoipa::path(get, path = "/healthz", tag = "server", responses((status = OK, description = "Up", body = Health)))]
pub async fn get_health() -> Json<Health> {
    Json(Health { status: "ok".into() })
}

/// Gives Prometheus metrics.
#[utoipa::path(get, path = "/metrics", tag = "server",
    responses((status = OK, description = "The text format", content_type = "text/plain", body = String)))]
pub async fn get_metrics(State(app): Shared) -> Outcome<impl IntoResponse> {
    let page = app.blocking(|app| Ok(metrics::render(app)?)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page))
}

/// Describes the server and the caller.
#[utoipa::path(get, path = "/server", tag = "server", responses((status = OK, description = "The server", body = ServerInfo)))]
pub async fn get_server(State(app): Shared, Extension(caller): Extension<Caller>) -> Json<ServerInfo> {
    Json(ServerInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        started_at: app.started_at.clone(),
        authentication: app.tokens.required(),
        caller: caller.name,
        role: caller.role,
        files_folder: app.files.display().to_string(),
        warehouse: app.services.warehouse.root().display().to_string(),
        cluster: app.services.runtime.cluster.is_some(),
        allowed_paths: app.config.allowed_paths.iter().map(|path| path.display().to_string()).collect(),
        allowed_addresses: app.config.allowed_addresses.iter().map(|rule| rule.text.clone()).collect(),
        allowed_origins: app.services.runtime.sandbox.limits().allow_http.clone(),
    })
}

/// Lists the workers, with their load and their part in each query.
#[utoipa::path(get, path = "/workers", tag = "server",
    responses((status = OK, description = "By address. Empty without `--workers`", body = Vec<WorkerStatus>)))]
pub async fn list_workers(State(app): Shared) -> Reply<Vec<WorkerStatus>> {
    app.blocking(|app| Ok(Json(app.workers()))).await
}

/// Lists the tokens, without their secrets.
#[utoipa::path(get, path = "/tokens", tag = "admin", responses((status = OK, description = "By name", body = Vec<Token>)))]
pub async fn list_tokens(State(app): Shared) -> Json<Vec<Token>> {
    Json(app.tokens.list())
}

/// Creates a token.
///
/// The first one must be an admin's, and from then on every call needs a token.
#[utoipa::path(post, path = "/tokens", tag = "admin", request_body = NewToken,
    responses((status = CREATED, description = "The token, with its secret", body = Token)))]
pub async fn create_token(
    State(app): Shared,
    JsonBody(wanted): JsonBody<NewToken>,
) -> Outcome<(StatusCode, Extension<Created>, Json<Token>)> {
    let token = app.blocking(|app| app.tokens.create(wanted)).await?;
    Ok((StatusCode::CREATED, Extension(Created(token.name.clone())), Json(token)))
}

/// Revokes a token, unless it is the last admin's.
#[utoipa::path(delete, path = "/tokens/{name}", tag = "admin", params(Named),
    responses((status = NO_CONTENT, description = "Revoked")))]
pub async fn revoke_token(State(app): Shared, Path(Named { name }): Path<Named>) -> Outcome<StatusCode> {
    app.blocking(move |app| app.tokens.revoke(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists the secrets' names.
#[utoipa::path(get, path = "/secrets", tag = "admin", responses((status = OK, description = "By name", body = Vec<Secret>)))]
pub async fn list_secrets(State(app): Shared) -> Reply<Vec<Secret>> {
    app.blocking(|app| Ok(Json(app.services.secrets.list()))).await
}

/// Sets a secret. A query gets the new value at its next start.
#[utoipa::path(put, path = "/secrets/{name}", tag = "admin", params(Named), request_body = SecretValue,
    responses((status = NO_CONTENT, description = "Set")))]
pub async fn set_secret(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(SecretValue { value }): JsonBody<SecretValue>,
) -> Outcome<StatusCode> {
    app.blocking(|app| app.services.secrets.set(name, value)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Deletes a secret. A query that needs it fails at its next start.
#[utoipa::path(delete, path = "/secrets/{name}", tag = "admin", params(Named),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub async fn delete_secret(State(app): Shared, Path(Named { name }): Path<Named>) -> Outcome<StatusCode> {
    app.blocking(move |app| app.services.secrets.delete(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Lists the webhooks that get listener events.
#[utoipa::path(get, path = "/listeners", tag = "admin", responses((status = OK, description = "By name", body = Vec<Listener>)))]
pub async fn list_listeners(State(app): Shared) -> Json<Vec<Listener>> {
    Json(app.services.events.listeners())
}

/// Adds or replaces a webhook that gets listener events.
#[utoipa::path(put, path = "/listeners/{name}", tag = "admin", params(Named), request_body = ListenerSettings,
    responses((status = OK, description = "The listener", body = Listener)))]
pub async fn set_listener(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(settings): JsonBody<ListenerSettings>,
) -> Reply<Listener> {
    app.blocking(|app| Ok(Json(app.services.events.set_listener(name, settings)?))).await
}

/// Deletes a webhook, with the events that it has not been sent.
#[utoipa::path(delete, path = "/listeners/{name}", tag = "admin", params(Named),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub async fn delete_listener(State(app): Shared, Path(Named { name }): Path<Named>) -> Outcome<StatusCode> {
    app.blocking(move |app| app.services.events.delete_listener(&name)).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Before {
    /// Gives the entries that precede this id.
    before: Option<u64>,
    /// 100 by default.
    limit: Option<usize>,
}

/// Gives the calls that changed something, or tried to.
#[utoipa::path(get, path = "/audit", tag = "admin", params(Before),
    responses((status = OK, description = "Newest first", body = Vec<AuditEntry>)))]
pub async fn get_audit_log(
    State(app): Shared,
    Params(Before { before, limit }): Params<Before>,
) -> Reply<Vec<AuditEntry>> {
    app.blocking(move |app| Ok(Json(app.services.catalog.audit_log(before, rows::limit(limit, 100)?)?))).await
}
