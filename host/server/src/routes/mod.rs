//! The table of routes, from which come the router, each route's access rule and the OpenAPI document.

mod admin;
mod modules;
mod observe;
mod queries;
mod streams;
mod tables;

use std::sync::Arc;

use axum::{Router, extract::State, http::header, middleware, routing::get};
use serde::Deserialize;
use utoipa::{
    IntoParams, OpenApi,
    openapi::{
        self, Content, Ref, ResponseBuilder, Server,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

use crate::{
    app::App,
    http::access::{self, Rule},
    problem::{self, Outcome, Problem},
    wire::Role::{self, Admin, Deployer, Viewer},
};

type Shared = State<Arc<App>>;
type Reply<T> = Outcome<axum::Json<T>>;
type Route = UtoipaMethodRouter<Arc<App>>;

const SCHEME: &str = "token";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "wasmill",
        description = "Deploys and observes streaming queries. Each operation's security requirement names the least role that may call it."
    ),
    components(schemas(Problem))
)]
struct Document;

/// For the paths that end in a name, or pass through one.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Named {
    #[param(pattern = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length = 128)]
    name: String,
}

fn table() -> (Router<Arc<App>>, openapi::OpenApi) {
    let v1 = [
        allow(Viewer, routes!(admin::get_server)),
        allow(Viewer, routes!(admin::list_workers)),
        allow(Viewer, routes!(observe::stream_events)),
        allow(Viewer, routes!(modules::list_modules)),
        allow(Viewer, routes!(modules::get_module)),
        audit(Deployer, routes!(modules::upload_module)),
        audit(Deployer, routes!(modules::delete_module)),
        audit(Deployer, routes!(modules::delete_module_version)),
        allow(Viewer, routes!(queries::list_queries)),
        allow(Viewer, routes!(queries::get_query)),
        audit(Deployer, routes!(queries::create_query)),
        audit(Deployer, routes!(queries::upgrade_query)),
        audit(Deployer, routes!(queries::delete_query)),
        audit(Deployer, routes!(queries::stop_query)),
        audit(Deployer, routes!(queries::start_query)),
        audit(Deployer, routes!(queries::rewind_query)),
        audit(Deployer, routes!(queries::reset_query)),
        allow(Deployer, routes!(queries::validate_query)),
        allow(Deployer, routes!(queries::preview_query)),
        allow(Viewer, routes!(observe::get_progress)),
        allow(Viewer, routes!(observe::get_logs)),
        allow(Viewer, routes!(observe::get_output)),
        allow(Viewer, routes!(observe::get_dead_letters)),
        allow(Viewer, routes!(observe::list_batches)),
        allow(Viewer, routes!(observe::list_state_tables)),
        allow(Viewer, routes!(observe::query_state)),
        allow(Viewer, routes!(tables::list_tables)),
        allow(Viewer, routes!(tables::query_tables)),
        allow(Viewer, routes!(tables::get_table)),
        allow(Viewer, routes!(tables::query_table)),
        audit(Deployer, routes!(tables::configure_table)),
        audit(Deployer, routes!(tables::maintain_table)),
        audit(Deployer, routes!(tables::drop_table)),
        allow(Viewer, routes!(streams::list_streams)),
        allow(Viewer, routes!(streams::get_stream)),
        allow(Viewer, routes!(streams::read_stream)),
        allow(Deployer, routes!(streams::append_rows)),
        audit(Deployer, routes!(streams::configure_stream)),
        audit(Deployer, routes!(streams::delete_stream)),
        allow(Admin, routes!(admin::list_tokens)),
        audit(Admin, routes!(admin::create_token)),
        audit(Admin, routes!(admin::revoke_token)),
        allow(Deployer, routes!(admin::list_secrets)),
        audit(Admin, routes!(admin::set_secret)),
        audit(Admin, routes!(admin::delete_secret)),
        allow(Admin, routes!(admin::list_listeners)),
        audit(Admin, routes!(admin::set_listener)),
        audit(Admin, routes!(admin::delete_listener)),
        allow(Admin, routes!(admin::get_audit_log)),
    ];
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(admin::get_health))
        .routes(allow(Viewer, routes!(admin::get_metrics)))
        .nest("/api/v1", v1.into_iter().fold(OpenApiRouter::new(), OpenApiRouter::routes))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(SCHEME, bearer);
    (router, document)
}

pub fn router(base_path: Option<&str>) -> Router<Arc<App>> {
    let (router, mut document) = table();
    document.servers = base_path.map(|path| vec![Server::new(path)]);
    let json = bytes::Bytes::from(render(&document));
    router.route("/api/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], json)))
}

fn render(document: &openapi::OpenApi) -> String {
    document.to_pretty_json().expect("the document is plain JSON") + "\n"
}

fn allow(role: Role, route: Route) -> Route {
    guarded(Rule { role, audited: false }, route)
}

/// As [`allow`], and each call goes into the audit log.
fn audit(role: Role, route: Route) -> Route {
    guarded(Rule { role, audited: true }, route)
}

fn guarded(rule: Rule, (schemas, mut paths, handler): Route) -> Route {
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal =
        ResponseBuilder::new().description("A problem").content(problem::MEDIA_TYPE, problem).build();
    for item in paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten()
        {
            operation.security = Some(vec![SecurityRequirement::new(SCHEME, [rule.role.name()])]);
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    (schemas, paths, handler.route_layer(middleware::from_fn_with_state(rule, access::guard)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_document_in_docs_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
        let current = super::render(&super::table().1);
        if std::env::var_os("WASMILL_BLESS").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == current,
            "docs/openapi.json is out of date; run `WASMILL_BLESS=1 cargo test -p wasmill-server`"
        );
    }
}
