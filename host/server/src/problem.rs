//! Every error of the API is an RFC 9457 problem document with a stable `code`.

use std::fmt::Display;

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;
use wasmill_model::{Error, ErrorKind, suggest};

pub const MEDIA_TYPE: &str = "application/problem+json";

pub type Outcome<T> = Result<T, Box<Problem>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    AlreadyExists,
    InUse,
    Incompatible,
    Conflict,
    TooLarge,
    TimedOut,
    BadData,
    GuestFailed,
    Fenced,
    Corrupt,
    Busy,
    Unavailable,
    Internal,
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::AlreadyExists
            | Self::InUse
            | Self::Incompatible
            | Self::Conflict
            | Self::Fenced
            | Self::Corrupt => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TimedOut | Self::BadData | Self::GuestFailed => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    pub fn because(self, detail: impl Display) -> Box<Problem> {
        let status = self.status();
        Box::new(Problem {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: self,
            detail: detail.to_string(),
            field: None,
            line: None,
            column: None,
            queries: Vec::new(),
            conflicts: Vec::new(),
        })
    }
}

impl From<ErrorKind> for Code {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Invalid => Self::InvalidRequest,
            ErrorKind::Data => Self::BadData,
            ErrorKind::Guest => Self::GuestFailed,
            ErrorKind::Unavailable => Self::Unavailable,
            ErrorKind::Fenced => Self::Fenced,
            ErrorKind::Corrupt => Self::Corrupt,
            ErrorKind::Stopped => Self::TimedOut,
            ErrorKind::Bug => Self::Internal,
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    pub code: Code,
    /// Names the thing, the value and the way out.
    pub detail: String,
    /// The field of the query file at fault, such as `steps[1].sql`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// From 1, in the text that was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
    /// For `in_use`: the queries that use it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<String>,
    /// For `incompatible`: how the query differs from its checkpoint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
}

impl Problem {
    pub fn not_found<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Box<Self> {
        let hint = suggest::closest(name, known).map(|close| format!("; did you mean `{close}`?"));
        Code::NotFound.because(format!("there is no {what} named `{name}`{}", hint.unwrap_or_default()))
    }

    /// Refuses to delete `what` if any query uses it.
    pub fn unless_unused(what: impl Display, queries: Vec<String>) -> Outcome<()> {
        if queries.is_empty() {
            return Ok(());
        }
        let users = queries.join("`, `");
        let mut problem =
            Code::InUse.because(format!("{what} is used by `{users}`; upgrade or delete them first"));
        problem.queries = queries;
        Err(problem)
    }
}

impl From<Error> for Box<Problem> {
    fn from(error: Error) -> Self {
        let mut problem = Code::from(error.kind).because(error.message);
        problem.field = error.field;
        (problem.line, problem.column) = error.position.unzip();
        problem
    }
}

impl IntoResponse for Box<Problem> {
    fn into_response(self) -> Response {
        if self.code.status().is_server_error() {
            tracing::error!("{}", self.detail);
        }
        let mut response = (self.code.status(), axum::Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
        match self.code {
            Code::Unauthorized => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            Code::Busy => headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1")),
            _ => None,
        };
        response
    }
}
