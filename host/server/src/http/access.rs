//! Who may call a route, and the audit log's record of it.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::body;
use crate::{
    app::App,
    problem::{Code, Outcome},
    tokens::Caller,
    wire::Role,
};

const LONGEST_AUDITED_PATH: usize = 512;

#[derive(Clone, Copy)]
pub struct Rule {
    pub role: Role,
    pub audited: bool,
}

pub fn identify(app: &App, headers: &HeaderMap) -> Outcome<Caller> {
    let credentials =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    app.tokens.identify(bearer.map(|(_, token)| token.trim()))
}

/// Runs before the request's body is read.
pub async fn guard(
    State(rule): State<Rule>,
    Extension(app): Extension<Arc<App>>,
    request: Request,
    next: Next,
) -> Response {
    let caller = match identify(&app, request.headers()) {
        Ok(caller) => caller,
        Err(problem) => return body::refuse(request, problem),
    };
    if !rule.audited {
        return admit(rule, caller, request, next).await;
    }
    let (name, method) = (caller.name.clone(), request.method().clone());
    // The values of variables are the query's business.
    let purge =
        request.uri().query().filter(|query| query.starts_with("purge=")).map(|query| format!("?{query}"));
    let mut path = request.uri().path().to_owned() + &purge.unwrap_or_default();
    path.truncate(path.floor_char_boundary(LONGEST_AUDITED_PATH));
    // A task of its own, so that a caller cannot avoid the log by hanging up.
    let audited = tokio::spawn(async move {
        let response = admit(rule, caller, request, next).await;
        // A call that creates something names it in its reply.
        if let Some(Created(created)) = response.extensions().get() {
            path = format!("{path}/{created}");
        }
        let status = response.status().as_u16();
        let record =
            move |app: &App| Ok(app.services.catalog.audit(&name, method.as_str(), &path, status)?);
        if let Err(problem) = app.blocking(record).await {
            tracing::error!("the audit log was not written: {}", problem.detail);
        }
        response
    });
    audited.await.unwrap_or_else(|error| Code::Internal.because(error).into_response())
}

/// On a reply: the name of what a POST to a collection has made.
#[derive(Clone)]
pub struct Created(pub String);

async fn admit(rule: Rule, caller: Caller, mut request: Request, next: Next) -> Response {
    if caller.role < rule.role {
        let problem = Code::Forbidden.because(format!(
            "this call needs the role `{}`, and the token `{}` has `{}`; ask an admin for another",
            rule.role.name(),
            caller.name,
            caller.role.name()
        ));
        return body::refuse(request, problem);
    }
    request.extensions_mut().insert(caller);
    next.run(request).await
}
