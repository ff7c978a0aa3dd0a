//! What a failed request means, and trying again when that may help.

use std::time::{Duration, Instant};

use hdfs_native::HdfsError;
use wasmill_model::{Error, duration, error::Cause};

use crate::block_on;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// No retry starts later than this many time-outs after the first try, or than [`LEAST_PATIENCE`].
const TIMEOUTS: u32 = 3;
const LEAST_PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Missing,
    Refused,
    /// The request's condition does not hold.
    Conflict,
    /// Throttling, a time-out or a broken connection. The request may have been carried out.
    Passing,
}

#[derive(Debug)]
pub struct Failure {
    pub verdict: Verdict,
    pub message: String,
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn new(verdict: Verdict, message: impl ToString) -> Self {
        Self { verdict, message: message.to_string() }
    }

    /// Keeps the status, the code and the message. The rest of a reply can echo a session token.
    fn of_reply(status: u16, reply: &str) -> Self {
        let element = |name: &str| reply.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
        let code = element("Code");
        let verdict = match status {
            404 => Verdict::Missing,
            304 | 409 | 412 => Verdict::Conflict,
            408 | 429 | 500 | 502.. => Verdict::Passing,
            _ if code == Some("RequestTimeout") => Verdict::Passing,
            _ => Verdict::Refused,
        };
        let details: String =
            [code, element("Message")].into_iter().flatten().map(|text| format!(", {text:.300}")).collect();
        let advice = match status {
            401 | 403 => "; check the credentials and their permissions",
            _ => "",
        };
        Self::new(verdict, format!("the store answered {status}{}{advice}", details.trim_end_matches('.')))
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::*;
        let chain = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        if let Some(hdfs) = chain().find_map(|error| error.downcast_ref::<HdfsError>()) {
            return hdfs.into();
        }
        // object_store keeps the type that holds the status to itself.
        let text = error.to_string();
        if let Some((_, reply)) = text.split_once("status code: ")
            && let Some(status) = reply.get(..3).and_then(|digits| digits.parse().ok())
        {
            return Self::of_reply(status, reply);
        }
        let root = chain().last().map(ToString::to_string).unwrap_or_default();
        let verdict = match error {
            NotFound { .. } => Verdict::Missing,
            AlreadyExists { .. } | Precondition { .. } | NotModified { .. } => Verdict::Conflict,
            InvalidPath { .. } => {
                return Self::new(
                    Verdict::Refused,
                    format!("{text}; rename the object, as such a key cannot be read"),
                );
            }
            Generic { .. } if text.contains("redirect without LOCATION") => {
                return Self::new(Verdict::Refused, "the bucket is in another region; set `region`");
            }
            Generic { .. } if !text.contains("AccessDenied") => Verdict::Passing,
            _ => Verdict::Refused,
        };
        Self::new(verdict, root)
    }
}

impl From<&HdfsError> for Failure {
    fn from(error: &HdfsError) -> Self {
        use HdfsError::*;
        const REFUSALS: [&str; 5] =
            ["AccessControl", "ParentNotDirectory", "InvalidPath", "TooLong", "Authorization"];
        let verdict = match error {
            FileNotFound(_) | IsADirectoryError(_) => Verdict::Missing,
            RPCError(class, _) if class.contains("FileNotFound") => Verdict::Missing,
            RPCError(class, _) | FatalRPCError(class, _)
                if REFUSALS.iter().any(|name| class.contains(name)) =>
            {
                Verdict::Refused
            }
            InvalidPath(_) | InvalidArgument(_) | UnsupportedFeature(_) => Verdict::Refused,
            SASLError(_) | GSSAPIError(..) | NoSASLMechanism => Verdict::Refused,
            AlreadyExists(_) => Verdict::Conflict,
            _ => Verdict::Passing,
        };
        // The other lines are the name node's stack.
        Self::new(verdict, error.to_string().lines().next().unwrap_or_default())
    }
}

impl From<HdfsError> for Failure {
    fn from(error: HdfsError) -> Self {
        (&error).into()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let error = Self::unavailable(failure.message);
        match failure.verdict {
            Verdict::Missing => error.because(Cause::Missing),
            Verdict::Refused => error.because(Cause::Refused),
            Verdict::Conflict | Verdict::Passing => error,
        }
    }
}

/// `None` in place of a failure with this verdict.
pub fn unless<T>(verdict: Verdict, outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(failure) if failure.verdict == verdict => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone, Copy)]
pub struct Patience {
    /// For one request, with its body.
    pub timeout: Duration,
    pub retries: u32,
}

impl Patience {
    pub fn run<T>(self, mut request: impl AsyncFnMut() -> Outcome<T>) -> Outcome<T> {
        let (began, mut retries, mut pause) = (Instant::now(), 0, FIRST_PAUSE);
        let limit = LEAST_PATIENCE.max(self.timeout.saturating_mul(TIMEOUTS));
        loop {
            let late = |_| {
                Failure::new(
                    Verdict::Passing,
                    format!("no answer within {}", duration::describe(self.timeout)),
                )
            };
            let failure = match block_on(async {
                tokio::time::timeout(self.timeout, request()).await.map_err(late)?
            }) {
                Err(failure) if failure.verdict == Verdict::Passing => failure,
                settled => return settled,
            };
            if retries == self.retries || began.elapsed() > limit {
                let tries =
                    if retries == 0 { String::new() } else { format!(" (tried {} times)", retries + 1) };
                return Err(Failure { message: failure.message + &tries, ..failure });
            }
            tracing::debug!("{}; trying again", failure.message);
            // Writers that were throttled together should not come back together.
            tokio::task::block_in_place(|| std::thread::sleep(pause.mul_f64(rand::random_range(0.5..1.0))));
            (retries, pause) = (retries + 1, LONGEST_PAUSE.min(pause * 2));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_judged_by_its_status_and_is_not_repeated() {
        let reply = "<Code>SignatureDoesNotMatch</Code><Message>Wrong.</Message><CanonicalRequest>token";
        let failure = Failure::of_reply(403, reply);
        assert_eq!(failure.verdict, Verdict::Refused);
        assert!(
            failure.message.contains("403, SignatureDoesNotMatch, Wrong;")
                && !failure.message.contains("token")
        );
        assert_eq!(Failure::of_reply(400, "<Code>RequestTimeout</Code>").verdict, Verdict::Passing);
        assert_eq!(Failure::of_reply(501, "").verdict, Verdict::Refused);
    }
}
