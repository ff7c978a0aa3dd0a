//! One error type, sorted by what the caller does next.

use std::fmt::{self, Display};

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The query or the call is wrong, and nothing was written.
    Invalid,
    /// A value cannot be processed. Running again meets the same value.
    Data,
    /// A user function failed, trapped or broke a limit.
    Guest,
    /// A disk, a socket or a service failed. Trying again may help.
    Unavailable,
    /// Another process has taken over the checkpoint.
    Fenced,
    /// A stored file is damaged or of an unknown version.
    Corrupt,
    /// The work was abandoned because the query was told to stop.
    Stopped,
    Bug,
}

/// Why a store that did answer could not do what was asked. Waiting is unlikely to change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The file, or its bucket, is not there.
    Missing,
    /// The credentials, the permissions or the name are wrong.
    Refused,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: Option<Cause>,
    pub message: String,
    /// The field of the query file at fault, such as `steps[1].sql`.
    pub field: Option<String>,
    /// Line and column, from 1: within the field's text if there is a field, else within the file.
    pub position: Option<(u64, u64)>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),*) => {$(
        pub fn $name(message: impl Display) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, cause: None, message: message.to_string(), field: None, position: None }
    }

    constructors!(invalid => Invalid, data => Data, guest => Guest, unavailable => Unavailable,
        fenced => Fenced, corrupt => Corrupt, bug => Bug);

    pub fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "the query was stopped")
    }

    /// Says where the error happened, in front of its message.
    pub fn context(mut self, place: impl Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Names the field at fault, unless a more exact one is already known.
    pub fn in_field(mut self, field: impl Display) -> Self {
        self.field.get_or_insert_with(|| field.to_string());
        self
    }

    pub fn at(mut self, line: u64, column: u64) -> Self {
        self.position.get_or_insert((line, column));
        self
    }

    pub fn because(mut self, cause: Cause) -> Self {
        self.cause = Some(cause);
        self
    }

    pub fn is_missing(&self) -> bool {
        self.cause == Some(Cause::Missing)
    }

    /// A disk or a service is out of order, through no fault of the query.
    pub fn is_outage(&self) -> bool {
        self.kind == ErrorKind::Unavailable && self.cause.is_none()
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => match inner.downcast::<Error>() {
                Ok(ours) => *ours,
                Err(other) => Self::data(other),
            },
            ArrowError::IoError(message, _) => Self::unavailable(message),
            other => Self::data(other),
        }
    }
}

/// Returns an [`ErrorKind::Invalid`] error with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::invalid(format!($($message)*))) };
}
