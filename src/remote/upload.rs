//! Streams a new object to S3 in parts, which grow so that 10,000 of them suffice.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{IF_MATCH, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, StatusCode};
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{GetRange, PutPayloadMut};
use tokio::task::JoinHandle;
use warpack::{Control, Replace, Upload, Url};

use super::failure::{Backoff, Failure};
use super::fetch::Fetcher;
use super::s3;
use super::session::{Session, locked};
use super::settings::ClientSettings;
use super::transport::CONDITION;

/// These two limits are S3's.
const MAX_PARTS: usize = 10_000;
const MAX_PART_SIZE: u64 = 5 << 30;
const MIN_PART_SIZE: u64 = 8 << 20;
/// A part is this fraction of all before it.
const PART_SHARE: u64 = 1024;
/// Parts that grow so reach 16 TiB. A job that expects more than half of that starts with large ones.
const MAX_GROWN_SIZE: u64 = 8 << 40;
/// A part is made of chunks of this size, and each that is sent shows that the request has not stalled.
const CHUNK_SIZE: usize = 128 << 10;
/// More parts are sent at once only while they are quick, since on a slow line each would seem to stall.
const PARTS_AT_ONCE: [usize; 2] = [2, 16];
const QUICK_PART: Duration = Duration::from_secs(10);
/// Once parts outgrow the memory limit, this many are still held.
const MIN_PARTS_HELD: u64 = 3;
const ABORT_RETRIES: u32 = 3;
const MAX_ABORT_TIME: Duration = Duration::from_secs(10);
/// This much of the end, where an archive has its checksums, shows whether an object is the one that was sent.
const TAIL_SIZE: usize = 4096;

/// An upload that the server knows of.
pub struct OpenUpload {
    bucket: AmazonS3,
    key: Path,
    id: String,
}

impl OpenUpload {
    /// If this fails there is nobody to tell, and the bucket's lifecycle rule must do it.
    async fn abort(&self) {
        let attempt = || async { self.bucket.abort_multipart(&self.key, &self.id).await.map_err(Failure::of_store) };
        let _ = tokio::time::timeout(MAX_ABORT_TIME, Backoff::new(ABORT_RETRIES).retry(attempt)).await;
    }
}

/// Aborts all unfinished uploads, for a process that is about to end without dropping them.
#[allow(dead_code, reason = "Python drops its uploads instead")]
pub fn abort_uploads() {
    let Some(session) = Session::existing() else { return };
    let uploads = locked(&session.uploads).clone();
    session.runtime.block_on(futures_util::future::join_all(uploads.iter().map(|upload| upload.abort())));
}

pub struct MultipartUpload {
    session: &'static Session,
    fetcher: Fetcher,
    open: Arc<OpenUpload>,
    replace: Replace,
    memory: u64,
    control: Control,
    /// The part that is being filled, and the size that it is to have.
    part: PutPayloadMut,
    part_size: u64,
    sending: VecDeque<JoinHandle<Result<(PartId, Duration), Failure>>>,
    parts_at_once: usize,
    sent: Vec<PartId>,
    size: u64,
    tail: Vec<u8>,
    is_published: bool,
}

fn part_size(written: u64, expected: u64) -> u64 {
    // A fifth is kept in reserve, for parity and for data that grows.
    let for_expected = if expected > MAX_GROWN_SIZE { expected / (MAX_PARTS as u64 * 4 / 5) } else { 0 };
    (written / PART_SHARE).max(for_expected).clamp(MIN_PART_SIZE, MAX_PART_SIZE)
}

fn empty_part() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(CHUNK_SIZE)
}

impl MultipartUpload {
    pub fn begin(
        url: &Url,
        replace: Replace,
        settings: Arc<ClientSettings>,
        memory: u64,
        control: &Control,
    ) -> io::Result<Self> {
        let (session, fetcher) = (Session::get()?, Fetcher { url: url.clone(), settings });
        let (name, key) = s3::locate(url)?.ok_or(ErrorKind::Unsupported)?;
        let bucket = session.bucket(name, &fetcher.settings)?;
        let explain = |error| s3::explain(Failure::of_store(error), &fetcher.settings);
        let create = || async { bucket.create_multipart(&key).await.map_err(explain) };
        let id = session.wait(control, fetcher.backoff().retry(create))?;
        let open = Arc::new(OpenUpload { bucket, key, id });
        locked(&session.uploads).push(Arc::clone(&open));
        Ok(Self {
            session,
            fetcher,
            open,
            replace,
            memory,
            control: control.clone(),
            part: empty_part(),
            part_size: MIN_PART_SIZE,
            sending: VecDeque::new(),
            parts_at_once: PARTS_AT_ONCE[0],
            sent: Vec::new(),
            size: 0,
            tail: Vec::new(),
            is_published: false,
        })
    }

    fn send_part(&mut self) -> io::Result<()> {
        let number = self.sent.len() + self.sending.len();
        if number == MAX_PARTS {
            return Err(io::Error::new(
                ErrorKind::FileTooLarge,
                "it needs more parts than S3 takes; cut it into volumes",
            ));
        }
        let (payload, open, backoff) =
            (mem::replace(&mut self.part, empty_part()).freeze(), Arc::clone(&self.open), self.fetcher.backoff());
        self.sending.push_back(self.session.runtime.spawn(async move {
            let put = || async {
                open.bucket.put_part(&open.key, &open.id, number, payload.clone()).await.map_err(Failure::of_store)
            };
            let start = Instant::now();
            backoff.retry(put).await.map(|part| (part, start.elapsed()))
        }));
        self.part_size = part_size(self.size, self.control.progress().total_bytes.unwrap_or(0));
        let held = (self.memory / self.part_size).max(MIN_PARTS_HELD) as usize;
        self.wait_until_sending(self.parts_at_once.min(held - 1))
    }

    fn wait_until_sending(&mut self, max_count: usize) -> io::Result<()> {
        while self.sending.len() > max_count || self.sending.front().is_some_and(JoinHandle::is_finished) {
            let oldest = &mut self.sending[0];
            let lost = |_| Failure::permanent(ErrorKind::Other, "the task that sends a part has ended");
            let outcome = self.session.wait(&self.control, async { Ok(oldest.await.map_err(lost)) })?;
            self.sending.pop_front();
            let (part, time) = outcome??;
            self.sent.push(part);
            let wanted = if time < QUICK_PART { self.parts_at_once + 1 } else { self.parts_at_once - 1 };
            self.parts_at_once = wanted.clamp(PARTS_AT_ONCE[0], PARTS_AT_ONCE[1]);
        }
        Ok(())
    }

    /// The tag of the object that has the name now, and whether it has the size and the end of this upload.
    async fn occupant(&self) -> Result<Option<(String, bool)>, Failure> {
        let look = || async {
            let (reply, mut tail) =
                (self.fetcher.request(self.session, GetRange::Suffix(TAIL_SIZE as u64)).await?, Vec::new());
            let version = reply.version.clone();
            reply.read_into(&mut tail, TAIL_SIZE).await?;
            Ok((version.tag, version.size == Some(self.size) && tail == self.tail))
        };
        match self.fetcher.backoff().retry(look).await {
            Err(failure) if failure.kind == ErrorKind::NotFound => Ok(None),
            Err(failure) if failure.kind == ErrorKind::PermissionDenied && self.replace == Replace::Anything => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    async fn complete(&self) -> Result<(), Failure> {
        let taken = || Failure::permanent(ErrorKind::AlreadyExists, "another object has taken its name");
        // Not every server heeds the condition, so it is checked here too.
        let old = self.occupant().await?.map(|(tag, _)| tag);
        let condition = match (&self.replace, &old) {
            (Replace::Anything, _) => None,
            (Replace::Nothing, None) => Some((IF_NONE_MATCH, HeaderValue::from_static("*"))),
            (Replace::Version(read), Some(tag)) if read == tag => {
                HeaderValue::from_str(tag).ok().map(|tag| (IF_MATCH, tag))
            }
            _ => return Err(taken()),
        };
        let OpenUpload { bucket, key, id } = &*self.open;
        let attempt =
            || async { bucket.complete_multipart(key, id, self.sent.clone()).await.map_err(Failure::of_store) };
        let completed =
            match CONDITION.scope(HeaderMap::from_iter(condition), self.fetcher.backoff().retry(attempt)).await {
                Err(failure) if failure.has_status(StatusCode::NOT_IMPLEMENTED) => {
                    self.fetcher.backoff().retry(attempt).await
                }
                completed => completed,
            };
        let Err(failure) = completed else { return Ok(()) };
        // If only the reply was lost, the retry has failed because the upload is complete.
        match self.occupant().await {
            Ok(Some((tag, true))) if Some(&tag) != old.as_ref() => Ok(()),
            _ if failure.has_status(StatusCode::PRECONDITION_FAILED) => Err(taken()),
            _ => Err(failure),
        }
    }
}

impl Write for MultipartUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.content_length() as u64 == self.part_size {
            self.send_part()?;
        }
        let room = self.part_size as usize - self.part.content_length();
        let bytes = &bytes[..bytes.len().min(room).min(CHUNK_SIZE)];
        self.part.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL_SIZE)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_SIZE));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for MultipartUpload {
    fn finish(&mut self) -> io::Result<()> {
        self.send_part()?;
        self.wait_until_sending(0)
    }

    fn publish(&mut self) -> io::Result<()> {
        self.session.wait(&self.control, self.complete())?;
        self.is_published = true;
        Ok(())
    }
}

impl Drop for MultipartUpload {
    fn drop(&mut self) {
        // In the child of a `fork`, the upload and its tasks belong to the parent.
        if !self.session.is_own() {
            return mem::forget(mem::take(&mut self.sending));
        }
        if !self.is_published {
            self.session.runtime.block_on(async {
                // A part that arrived after the abort would be kept.
                self.sending.iter().for_each(JoinHandle::abort);
                futures_util::future::join_all(self.sending.drain(..)).await;
                self.open.abort().await;
            });
        }
        locked(&self.session.uploads).retain(|open| !Arc::ptr_eq(open, &self.open));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(expected: u64) -> u64 {
        (1..MAX_PARTS).fold(MIN_PART_SIZE, |written, _| written + part_size(written, expected))
    }

    #[test]
    fn parts_are_small_for_long_and_yet_reach_as_far_as_s3_allows() {
        assert_eq!([0, 8 << 30, 20 << 30].map(|written| part_size(written, 0) >> 20), [8, 8, 20]);
        assert_eq!(reach(0) >> 40, 16);
        for expected in [1 << 30, MAX_GROWN_SIZE, MAX_GROWN_SIZE + 1, 30 << 40, 48 << 40] {
            assert!(reach(expected) > expected, "{expected}");
        }
    }
}
