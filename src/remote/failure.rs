//! Words the failures of requests, and repeats the requests that may yet succeed.
//!
//! The messages of the crates below hold URLs and the bodies of replies, which may hold secrets. So a message here is
//! made only of a status, an S3 error code, or the innermost cause.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::iter;
use std::time::Duration;

use http::StatusCode;
use object_store::RetryError;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// S3 gives these with the status 200 or 400.
const TRANSIENT_CODES: [&str; 5] =
    ["InternalError", "SlowDown", "ServiceUnavailable", "RequestTimeout", "IncompleteBody"];

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: ErrorKind,
    pub message: String,
    pub status: Option<StatusCode>,
    is_transient: bool,
}

impl Failure {
    pub fn permanent(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, is_transient: false }
    }

    pub fn transient(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { is_transient: true, ..Self::permanent(kind, message) }
    }

    pub fn replaced() -> Self {
        Self::permanent(ErrorKind::Other, "it was replaced or removed while it was being read")
    }

    /// `body` is that of a reply from S3, or empty.
    pub fn of_status(status: StatusCode, body: &str) -> Self {
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
        let code = code.filter(|code| code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let kind = match status.as_u16() {
            404 | 410 => ErrorKind::NotFound,
            401 | 403 => ErrorKind::PermissionDenied,
            _ => ErrorKind::Other,
        };
        let message = format!("the server says {status}{}", code.map_or(String::new(), |code| format!(" ({code})")));
        let is_transient = matches!(status.as_u16(), 408 | 429 | 500 | 502..)
            || code.is_some_and(|code| TRANSIENT_CODES.contains(&code));
        Self { kind, message, status: Some(status), is_transient }
    }

    pub fn of_request(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let message = innermost(&error).to_string();
        if error.is_builder() {
            return Self::permanent(ErrorKind::InvalidInput, format!("the URL is not valid: {message}"));
        }
        let is_permanent = error.is_redirect() || causes(&error).any(|cause| cause.is::<rustls::Error>());
        Self { is_transient: !is_permanent, ..Self::permanent(ErrorKind::Other, message) }
    }

    pub fn of_store(error: impl Error + 'static) -> Self {
        if let Some(own) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return own.clone();
        }
        match causes(&error).find_map(|cause| cause.downcast_ref::<RetryError>()) {
            Some(reply) if let Some(status) = reply.status() => {
                Self::of_status(status, reply.body().unwrap_or_default())
            }
            _ => Self::permanent(ErrorKind::Other, innermost(&error).to_string()),
        }
    }

    pub fn has_status(&self, status: StatusCode) -> bool {
        self.status == Some(status)
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, failure.message)
    }
}

/// An `io::Error` does not give the error that it wraps as its source.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

fn innermost<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    causes(error).last().unwrap_or(error)
}

/// Counts the failures in a row, and pauses for longer after each.
pub struct Backoff {
    retries: u32,
    failures: u32,
}

impl Backoff {
    pub fn new(retries: u32) -> Self {
        Self { retries, failures: 0 }
    }

    /// Notes that some bytes have come.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Returns when it is time to try again, or gives the failure back.
    pub async fn pause(&mut self, mut failure: Failure) -> Result<(), Failure> {
        if !failure.is_transient || self.failures == self.retries {
            if failure.is_transient && self.failures > 0 {
                failure.message += &format!("; tried {} times", u64::from(self.failures) + 1);
            }
            return Err(failure);
        }
        let longest = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures)).min(LONGEST_PAUSE);
        // Requests that were throttled together must not come back together.
        let share = 0.5 + f64::from(RandomState::new().hash_one(0) as u8) / 512.0;
        tokio::time::sleep(longest.mul_f64(share)).await;
        self.failures += 1;
        Ok(())
    }

    pub async fn retry<T, F: Future<Output = Result<T, Failure>>>(
        mut self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => self.pause(failure).await?,
            }
        }
    }
}
