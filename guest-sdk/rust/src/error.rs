//! Why a row failed.

use std::fmt::{self, Debug, Display};

use crate::abi;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `?` makes one from any error, and `.into()` from a string.
pub struct Error(Box<abi::Failure>);

impl Error {
    /// Fails the row or the key: it becomes a dead letter, or else the query fails.
    pub fn new(message: impl Display) -> Self {
        abi::Failure { message: message.to_string(), retryable: false }.into_error()
    }

    /// Makes the host back off and send the row again.
    pub fn retryable(message: impl Display) -> Self {
        abi::Failure { message: message.to_string(), retryable: true }.into_error()
    }

    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    pub(crate) fn into_failure(self) -> abi::Failure {
        *self.0
    }
}

impl abi::Failure {
    pub(crate) fn into_error(self) -> Error {
        Error(Box::new(self))
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let causes = std::iter::successors(Some(&*error), |error| error.source());
        Self::new(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
