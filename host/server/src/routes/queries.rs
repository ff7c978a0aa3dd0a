//! Deploying queries and changing them.

use std::collections::BTreeMap;

use axum::{
    Extension, Json,
    extract::{Path, Query as Params, Request, State},
    http::StatusCode,
};
use serde::Deserialize;
use utoipa::IntoParams;
use wasmill_model::{Error, document};

use super::{Named, Reply, Shared};
use crate::{
    http::{
        access::Created,
        body::{self, JsonBody},
    },
    problem::Outcome,
    queries::Submission,
    wire::{Deleted, Preview, PreviewRequest, Query, QueryDetail, Rewind, Validation},
};

/// A query string as pairs, since `var` may be repeated.
type Pairs = Vec<(String, String)>;

fn take(pairs: &mut Pairs, wanted: &str) -> Option<String> {
    pairs.extract_if(.., |(key, _)| key == wanted).last().map(|(_, value)| value)
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
struct Vars {
    /// `NAME=VALUE`, for `${var:NAME}`. May be repeated.
    var: Option<Vec<String>>,
}

impl Vars {
    fn from_pairs(pairs: Pairs) -> Result<Self, Error> {
        let value = |(key, value): (String, String)| match &*key {
            "var" => Ok(value),
            _ => Err(Error::invalid(format!(
                "unknown parameter `{key}`; a variable is given as `var={key}=VALUE`"
            ))),
        };
        Ok(Self { var: Some(pairs.into_iter().map(value).collect::<Result<_, _>>()?) })
    }

    fn by_name(self) -> Result<BTreeMap<String, String>, Error> {
        let split = |pair: String| match pair.split_once('=') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Err(Error::invalid(format!("`var` is `{pair}`; give NAME=VALUE"))),
        };
        self.var.into_iter().flatten().map(split).collect()
    }
}

async fn submission(request: Request, pairs: Pairs) -> Outcome<Submission> {
    let text = document::decode(&body::read(request, document::MAX_BYTES).await?)?;
    Ok(Submission { text, vars: Vars::from_pairs(pairs)?.by_name()? })
}

/// Lists the queries.
#[utoipa::path(get, path = "/queries", tag = "queries", responses((status = OK, description = "By name", body = Vec<Query>)))]
pub async fn list_queries(State(app): Shared) -> Reply<Vec<Query>> {
    app.blocking(|app| {
        Ok(Json(app.queries.handles().iter().map(|handle| app.queries.show(handle)).collect()))
    })
    .await
}

/// Shows a query with its definition and plan.
#[utoipa::path(get, path = "/queries/{name}", tag = "queries", params(Named),
    responses((status = OK, description = "The query", body = QueryDetail)))]
pub async fn get_query(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<QueryDetail> {
    app.blocking(move |app| Ok(Json(app.queries.detail(&*app.queries.find(&name)?)))).await
}

/// Deploys a query and starts it.
///
/// An invalid query is a 400 and leaves nothing behind. A name in use is a 409.
#[utoipa::path(post, path = "/queries", tag = "queries",
    params(Vars, ("name" = Option<String>, Query, description = "The name, for a document that has none")),
    request_body(content = String, content_type = "application/yaml", description = "A query file, in YAML or JSON"),
    responses((status = CREATED, description = "Deployed", body = QueryDetail)))]
pub async fn create_query(
    State(app): Shared,
    Params(mut pairs): Params<Pairs>,
    request: Request,
) -> Outcome<(StatusCode, Extension<Created>, Json<QueryDetail>)> {
    let name = take(&mut pairs, "name");
    let submission = submission(request, pairs).await?;
    let detail = app.blocking(move |app| app.queries.create(&submission, name.as_deref())).await?;
    Ok((StatusCode::CREATED, Extension(Created(detail.query.name.clone())), Json(detail)))
}

/// Upgrades a query between two batches, keeping its state.
///
/// A version that cannot use the checkpoint is a 409 with the difference, and the old one keeps running.
/// A failed or finished query runs again, and a stopped one stays stopped.
#[utoipa::path(put, path = "/queries/{name}", tag = "queries", params(Named, Vars),
    request_body(content = String, content_type = "application/yaml", description = "A query file, in YAML or JSON"),
    responses((status = OK, description = "Upgraded, or the same as before", body = QueryDetail)))]
pub async fn upgrade_query(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    Params(pairs): Params<Pairs>,
    request: Request,
) -> Reply<QueryDetail> {
    let submission = submission(request, pairs).await?;
    app.blocking(move |app| app.queries.upgrade(&name, &submission).map(Json)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Purge {
    /// Also deletes the checkpoint. It works on a query that was deleted earlier, too.
    purge: Option<bool>,
}

/// Stops and deletes a query.
#[utoipa::path(delete, path = "/queries/{name}", tag = "queries", params(Named, Purge),
    responses((status = OK, description = "What became of the checkpoint", body = Deleted)))]
pub async fn delete_query(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    Params(Purge { purge }): Params<Purge>,
) -> Reply<Deleted> {
    app.blocking(move |app| app.queries.delete(&name, purge.unwrap_or(false)).map(Json)).await
}

/// Stops a query, and answers once it has stopped.
#[utoipa::path(post, path = "/queries/{name}/stop", tag = "queries", params(Named),
    responses((status = OK, description = "The query", body = Query)))]
pub async fn stop_query(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Query> {
    app.blocking(move |app| app.queries.stop(&name).map(Json)).await
}

/// Starts a query from its checkpoint, unless it is running.
#[utoipa::path(post, path = "/queries/{name}/start", tag = "queries", params(Named),
    responses((status = OK, description = "The query", body = Query)))]
pub async fn start_query(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Query> {
    app.blocking(move |app| app.queries.start(&name).map(Json)).await
}

/// Takes a query's state and offsets back to a retained batch.
///
/// Output that was written stays. The query then runs, unless it was stopped.
#[utoipa::path(post, path = "/queries/{name}/rewind", tag = "queries", params(Named), request_body = Rewind,
    responses((status = OK, description = "The query", body = Query)))]
pub async fn rewind_query(
    State(app): Shared,
    Path(Named { name }): Path<Named>,
    JsonBody(Rewind { batch_id }): JsonBody<Rewind>,
) -> Reply<Query> {
    app.blocking(move |app| app.queries.rewind(&name, Some(batch_id)).map(Json)).await
}

/// Drops a query's state and reads its sources from their start.
///
/// Output that was written stays. The query then runs, unless it was stopped.
#[utoipa::path(post, path = "/queries/{name}/reset", tag = "queries", params(Named),
    responses((status = OK, description = "The query", body = Query)))]
pub async fn reset_query(State(app): Shared, Path(Named { name }): Path<Named>) -> Reply<Query> {
    app.blocking(move |app| app.queries.rewind(&name, None).map(Json)).await
}

/// Checks a query without deploying it.
#[utoipa::path(post, path = "/validate", tag = "queries",
    params(Vars, ("upgrade" = Option<String>, Query, description = "The query that it is to replace")),
    request_body(content = String, content_type = "application/yaml", description = "A query file, in YAML or JSON"),
    responses((status = OK, description = "The verdict, also on an invalid query", body = Validation)))]
pub async fn validate_query(
    State(app): Shared,
    Params(mut pairs): Params<Pairs>,
    request: Request,
) -> Reply<Validation> {
    let upgrade = take(&mut pairs, "upgrade");
    let submission = submission(request, pairs).await?;
    app.interactive(move |app, _| app.queries.validate(&submission, upgrade.as_deref()).map(Json)).await
}

/// Runs a query on a few rows, touching no sink and no checkpoint.
#[utoipa::path(post, path = "/preview", tag = "queries", request_body = PreviewRequest,
    responses((status = OK, description = "What each sink would get", body = Preview)))]
pub async fn preview_query(
    State(app): Shared,
    JsonBody(request): JsonBody<PreviewRequest>,
) -> Reply<Preview> {
    app.interactive(|app, signal| Ok(Json(app.queries.preview(request, signal)?))).await
}
