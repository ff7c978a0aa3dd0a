//! What every request passes through: the path prefix, the checks on where it comes from, and the
//! form of errors.

pub mod access;
pub mod body;
mod ui;

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
};

use crate::{
    app::App,
    problem::{self, Code, Outcome},
    routes,
};

const SAFETY_HEADERS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
];

pub fn router(app: Arc<App>) -> Router {
    let routes = routes::router(app.config.base_path.as_deref()).fallback(ui::serve).with_state(app.clone());
    // An outer router, so that the prefix is gone before a route is chosen.
    Router::new().fallback_service(routes).layer(middleware::from_fn_with_state(app, front))
}

async fn front(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    let base = app.config.base_path.as_deref();
    let mut response = if let Err(problem) = check_provenance(&app, request.headers()) {
        body::refuse(request, problem)
    } else if let Some(base) = base.filter(|base| request.uri().path() == *base) {
        // The UI's relative URLs need the slash.
        Redirect::temporary(&format!("{base}/")).into_response()
    } else {
        if let Some(inner) = base.and_then(|base| strip_prefix(request.uri(), base)) {
            *request.uri_mut() = inner;
        }
        request.extensions_mut().insert(app.clone());
        as_problem(next.run(request).await).await
    };
    let headers = response.headers_mut();
    headers.extend(SAFETY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

fn strip_prefix(uri: &Uri, base: &str) -> Option<Uri> {
    uri.path_and_query()?.as_str().strip_prefix(base).filter(|rest| rest.starts_with('/'))?.parse().ok()
}

/// With no tokens, any page in the operator's browser could call the server: directly, which shows in
/// `Origin`, or by pointing its own name at loopback, which shows in `Host`. A page has no token to send.
fn check_provenance(app: &App, headers: &HeaderMap) -> Outcome<()> {
    if app.tokens.required() {
        return Ok(());
    }
    let text = |name| headers.get(name).map(|value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()));
    let is_listed = |authority: &Authority| {
        app.config.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(authority.host()))
    };
    let host = text(header::HOST).unwrap_or_default();
    let Some(host) = host.parse().ok().filter(|host| is_loopback(host) || is_listed(host)) else {
        return Err(Code::Forbidden.because(format!(
            "the host {host:?} is not this server's; call it as localhost, or start it with `--allow-host` or a token"
        )));
    };
    let Some(origin) = text(header::ORIGIN) else { return Ok(()) };
    match origin.split_once("://").and_then(|(_, authority)| authority.parse::<Authority>().ok()) {
        Some(origin) if origin == host || is_listed(&origin) => Ok(()),
        _ => Err(Code::Forbidden
            .because(format!("pages from {origin:?} may not call a server that has no tokens"))),
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Rewrites axum's own refusals, of a method, a path or a query string.
async fn as_problem(response: Response) -> Response {
    let is_problem =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == problem::MEDIA_TYPE);
    if is_problem || response.status().as_u16() < 400 {
        return response;
    }
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        let problem =
            Code::MethodNotAllowed.because("this path does not take that method; see /api/openapi.json");
        let allowed = response.headers().get(header::ALLOW).map(|methods| [(header::ALLOW, methods.clone())]);
        return (allowed, problem).into_response();
    }
    let reason = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Code::InvalidRequest.because(String::from_utf8_lossy(&reason)).into_response()
}
