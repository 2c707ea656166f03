//! Sends one HTTP request, and gives up on it when nothing moves. A limit on its whole time would fail on a slow line.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream;
use http::header::{CONTENT_LENGTH, HeaderMap};
use http_body_util::{BodyExt, StreamBody};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use reqwest::redirect::{Attempt, Policy};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::failure::Failure;
use super::settings::ClientSettings;

const MAX_REDIRECTS: usize = 10;

tokio::task_local! {
    /// Headers for the request that completes an upload, which `object_store` cannot make conditional.
    pub static CONDITION: HeaderMap;
}

/// A pool of connections.
#[derive(Clone, Debug)]
pub struct Transport {
    pub client: reqwest::Client,
    timeout: Duration,
}

impl Transport {
    pub fn new(settings: &ClientSettings) -> Result<Self, Failure> {
        // This fails only if it has been done already.
        #[allow(deprecated, reason = "the library has `ring` already, and the alternative takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let redirect = |attempt: Attempt| match attempt.previous() {
            [.., last] if last.scheme() == "https" && attempt.url().scheme() != "https" => {
                attempt.error("the server redirects from HTTPS to plain HTTP")
            }
            earlier if earlier.len() > MAX_REDIRECTS => attempt.error("the server redirects too often"),
            _ => attempt.follow(),
        };
        let unusable = |cause: &dyn std::fmt::Display| {
            Failure::permanent(ErrorKind::Other, format!("the trusted certificates cannot be loaded: {cause}"))
        };
        let bundle = settings.aws.get("AWS_CA_BUNDLE").map(std::fs::read).transpose();
        let bundle = bundle.map_err(|error| unusable(&format_args!("AWS_CA_BUNDLE: {error}")))?.unwrap_or_default();
        let client = reqwest::Certificate::from_pem_bundle(&bundle).and_then(|certificates| {
            reqwest::Client::builder()
                .user_agent(concat!("warpack/", env!("CARGO_PKG_VERSION")))
                .redirect(Policy::custom(redirect))
                // The header would pass a signed URL on to the next server.
                .referer(false)
                .tls_certs_merge(certificates)
                .build()
        });
        let client = client.map_err(|error| unusable(std::error::Error::source(&error).unwrap_or(&error)))?;
        Ok(Self { client, timeout: settings.timeout })
    }

    /// `sending` is notified whenever a part of the request's body is taken.
    pub async fn send(&self, request: reqwest::RequestBuilder, sending: &Notify) -> Result<HttpResponse, Failure> {
        let limit = self.timeout;
        let stall = async { while timeout(limit, sending.notified()).await.is_ok() {} };
        let reply = tokio::select! {
            reply = request.send() => reply.map_err(Failure::of_request)?,
            () = stall => return Err(stalled(limit)),
        };
        let (head, body) = http::Response::from(reply).into_parts();
        let frames = stream::try_unfold(body, move |mut body| async move {
            let frame = timeout(limit, body.frame()).await.map_err(|_| wrapped(stalled(limit)))?;
            Ok(frame.transpose().map_err(|error| wrapped(Failure::of_request(error)))?.map(|frame| (frame, body)))
        });
        Ok(HttpResponse::from_parts(head, HttpResponseBody::new(StreamBody::new(frames))))
    }
}

fn stalled(limit: Duration) -> Failure {
    Failure::transient(ErrorKind::TimedOut, format!("nothing has moved for {} s", limit.as_secs_f64()))
}

fn wrapped(failure: Failure) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, failure)
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let ((mut head, body), sending) = (request.into_parts(), Arc::new(Notify::new()));
        if head.uri.query().is_some_and(|query| query.starts_with("uploadId=")) {
            head.headers.extend(CONDITION.try_with(HeaderMap::clone).unwrap_or_default());
        }
        let mut request = self.client.request(head.method.clone(), head.uri.to_string());
        if !head.method.is_safe() {
            head.headers.insert(CONTENT_LENGTH, body.content_length().into());
            let sending = Arc::clone(&sending);
            request = request.body(reqwest::Body::wrap(body.map_frame(move |frame| {
                sending.notify_one();
                frame
            })));
        }
        self.send(request.headers(head.headers), &sending).await.map_err(wrapped)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
