//! `/modules`.

use axum::{
    Json,
    extract::{Path, Request, State},
    http::StatusCode,
};
use tokio::sync::oneshot;

use super::{Named, Reply, Shared};
use crate::{
    app::App,
    http::body,
    names,
    problem::{Code, Outcome},
    threads,
    wire::{Module, ModuleVersion},
};

/// Lists the modules.
#[utoipa::path(get, path = "/modules", tag = "modules", responses((status = OK, description = "By name", body = Vec<Module>)))]
pub async fn list_modules(State(app): Shared) -> Reply<Vec<Module>> {
    app.blocking(|app| Ok(Json(app.services.modules.list(&|pin| app.queries.using_module(pin))))).await
}

/// Shows a module's versions, their functions and who uses them.
#[utoipa::path(get, path = "/modules/{name}", tag = "modules", params(Named),
    responses((status = OK, description = "The module", body = Module)))]
pub async fn get_module(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Module> {
    app.blocking(move |app| app.services.modules.get(&name, &|pin| app.queries.using_module(pin)).map(Json))
        .await
}

/// Uploads a component as the module's next version.
///
/// No running query changes.
#[utoipa::path(put, path = "/modules/{name}", tag = "modules", params(Named),
    request_body(content = String, content_type = "application/wasm", description = "The component's bytes"),
    responses(
        (status = CREATED, description = "A new version", body = ModuleVersion),
        (status = OK, description = "The newest version already has these bytes", body = ModuleVersion)))]
pub async fn upload_module(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    request: Request,
) -> Outcome<(StatusCode, Json<ModuleVersion>)> {
    let slot = app.upload_slots.clone().acquire_owned().await;
    let bytes = body::read(request, app.services.runtime.sandbox.limits().component_bytes).await?;
    names::check("module", &name)?;
    let (reply, replied) = oneshot::channel();
    threads::spawn("upload", move || {
        let _slot = slot;
        drop(reply.send(app.services.modules.upload(&name, &bytes, &|pin| app.queries.using_module(pin))));
    })?;
    let (version, is_new) =
        replied.await.map_err(|_| Code::Internal.because("the upload met a bug in wasmill"))??;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(version)))
}

fn delete(app: &App, name: &str, version: Option<u64>) -> Outcome<StatusCode> {
    let _admission = app.queries.admission();
    app.services.modules.delete(name, version, &|pin| app.queries.using_module(pin))?;
    Ok(StatusCode::NO_CONTENT)
}

/// Deletes all of a module's versions.
///
/// If a query uses one, the answer is a 409 that names the queries.
#[utoipa::path(delete, path = "/modules/{name}", tag = "modules", params(Named),
    responses((status = NO_CONTENT, description = "Deleted")))]
pub async fn delete_module(State(app): Shared, Path(Named { name }): Path<Named>) -> Outcome<StatusCode> {
    app.blocking(move |app| delete(app, &name, None)).await
}

/// Deletes one version, unless a query uses it.
#[utoipa::path(delete, path = "/modules/{name}/versions/{version}", tag = "modules",
    params(Named, ("version" = u64, Path)), responses((status = NO_CONTENT, description = "Deleted")))]
pub async fn delete_module_version(
    State(app): Shared,
    Path((name, version)): Path<(String, u64)>,
) -> Outcome<StatusCode> {
    app.blocking(move |app| delete(app, &name, Some(version))).await
}
