//! Asks S3 or a web server for bytes of an object.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::StatusCode;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE, TRANSFER_ENCODING};
use object_store::{GetOptions, GetRange, ObjectStore};
use tokio::sync::Notify;
use warpack::Url;

use super::failure::{Backoff, Failure};
use super::s3;
use super::session::Session;
use super::settings::ClientSettings;

/// What tells one version of an object from the next.
#[derive(Clone, Default, PartialEq)]
pub struct ObjectVersion {
    /// The entity tag, or else the time as the server words it.
    pub tag: String,
    /// `None` if the server ignores ranges.
    pub size: Option<u64>,
}

pub struct Reply {
    pub version: ObjectVersion,
    pub modified: Option<SystemTime>,
    /// The offset of the body's first byte.
    pub start: u64,
    /// Whether the body would give an error if it were cut short.
    pub is_delimited: bool,
    pub body: BoxStream<'static, Result<Bytes, Failure>>,
}

/// An object's URL, and how to reach it.
pub struct Fetcher {
    pub url: Url,
    pub settings: Arc<ClientSettings>,
}

impl Fetcher {
    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.settings.retries)
    }

    /// Makes one request. A range that starts beyond the end gives a reply of size 0.
    pub async fn request(&self, session: &Session, range: GetRange) -> Result<Reply, Failure> {
        let reply = match s3::locate(&self.url)? {
            Some((bucket, key)) => {
                let options = GetOptions { range: Some(range), ..GetOptions::default() };
                let got = session.bucket(bucket, &self.settings)?.get_opts(&key, options).await;
                got.map_err(|error| s3::explain(Failure::of_store(error), &self.settings)).map(|got| Reply {
                    version: ObjectVersion {
                        tag: got.meta.e_tag.clone().unwrap_or_default(),
                        size: Some(got.meta.size),
                    },
                    modified: Some(got.meta.last_modified.into()),
                    start: got.range.start,
                    is_delimited: true,
                    body: got.into_stream().map_err(Failure::of_store).boxed(),
                })
            }
            None => self.request_from_web(session, range).await,
        };
        match reply {
            Err(failure) if failure.has_status(StatusCode::RANGE_NOT_SATISFIABLE) => {
                let version = ObjectVersion { size: Some(0), ..ObjectVersion::default() };
                Ok(Reply {
                    version,
                    modified: None,
                    start: 0,
                    is_delimited: true,
                    body: futures_util::stream::empty().boxed(),
                })
            }
            reply => reply,
        }
    }

    /// The crate's own `HttpStore` discards a reply that ignores the range, and cannot read one of unknown length.
    async fn request_from_web(&self, session: &Session, range: GetRange) -> Result<Reply, Failure> {
        let transport = session.transport(&self.settings)?;
        let request = transport.client.get(self.url.expose()).header(RANGE, range.to_string());
        let (head, body) =
            transport.send(request.header(ACCEPT_ENCODING, "identity"), &Notify::new()).await?.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let (start, size) = match head.status {
            StatusCode::OK => (0, None),
            StatusCode::PARTIAL_CONTENT => header(CONTENT_RANGE).and_then(start_and_size).ok_or_else(no_size)?,
            status => return Err(Failure::of_status(status, "")),
        };
        Ok(Reply {
            version: ObjectVersion { tag: header(ETAG).or(header(LAST_MODIFIED)).unwrap_or_default().into(), size },
            modified: header(LAST_MODIFIED).and_then(|text| httpdate::parse_http_date(text).ok()),
            start,
            is_delimited: header(CONTENT_LENGTH).or(header(TRANSFER_ENCODING)).is_some(),
            body: body.bytes_stream().map_err(Failure::of_store).boxed(),
        })
    }

    /// Like `request`, for an object that was of this `version` before.
    pub async fn request_again(
        &self,
        session: &Session,
        version: &ObjectVersion,
        range: GetRange,
    ) -> Result<Reply, Failure> {
        match self.request(session, range).await {
            Ok(reply) if reply.version == *version => Ok(reply),
            Ok(reply) if reply.version.tag == version.tag && reply.version.size.is_none() => Err(wrong_range()),
            Err(failure) if failure.kind != ErrorKind::NotFound => Err(failure),
            _ => Err(Failure::replaced()),
        }
    }

    /// Gets all of `range`, and asks again for the rest whenever a reply ends early.
    pub async fn fetch(
        &self,
        session: &Session,
        version: &ObjectVersion,
        range: Range<u64>,
    ) -> Result<Vec<u8>, Failure> {
        let size = (range.end - range.start) as usize;
        let (mut bytes, mut backoff) = (Vec::with_capacity(size), self.backoff());
        while bytes.len() < size {
            let (had, start) = (bytes.len(), range.start + bytes.len() as u64);
            let attempt = async {
                let reply = self.request_again(session, version, (start..range.end).into()).await?;
                if reply.start == start { reply.read_into(&mut bytes, size).await } else { Err(wrong_range()) }
            };
            let outcome = attempt.await;
            match outcome {
                _ if bytes.len() > had => backoff.reset(),
                outcome => backoff.pause(outcome.err().unwrap_or_else(ended_early)).await?,
            }
        }
        Ok(bytes)
    }
}

impl Reply {
    /// Appends the body to `bytes`, until those have `max_size`.
    pub async fn read_into(mut self, bytes: &mut Vec<u8>, max_size: usize) -> Result<(), Failure> {
        // Only a body that is read to its end leaves its connection for the next request.
        while let Some(chunk) = self.body.try_next().await? {
            let room = max_size - bytes.len();
            bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
            if chunk.len() > room {
                break;
            }
        }
        Ok(())
    }
}

/// Parses `bytes START-LAST/SIZE`.
fn start_and_size(content_range: &str) -> Option<(u64, Option<u64>)> {
    let (range, size) = content_range.trim().strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, Some(size.parse().ok()?)))
}

fn no_size() -> Failure {
    Failure::permanent(ErrorKind::Other, "the server gives a range, but not the size of the whole")
}

fn wrong_range() -> Failure {
    Failure::transient(ErrorKind::Other, "the server does not give the range that was asked for")
}

fn ended_early() -> Failure {
    Failure::transient(ErrorKind::Other, "the server's reply is empty")
}
