//! Reads one version of an object: at any offset through the cache, or in order if its server ignores ranges.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use object_store::GetRange;
use warpack::{Control, Object, Url};

use super::cache::{FetchedPiece, PieceCache, PieceContent};
use super::failure::Failure;
use super::fetch::{Fetcher, ObjectVersion, Reply};
use super::read_ahead::MAX_PIECE_SIZE;
use super::session::{Session, locked};
use super::settings::ClientSettings;

/// Opening an archive reads this much at each end, so both are asked for at once.
const HEAD_SIZE: u64 = 52;
const TAIL_SIZE: u64 = 64 << 10;

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

pub fn open(url: &Url, settings: Arc<ClientSettings>, memory: u64, control: &Control) -> io::Result<Box<dyn Object>> {
    let (session, fetcher) = (Session::get()?, Arc::new(Fetcher { url: url.clone(), settings }));
    let (head, tail) = session.wait(control, async {
        let head = fetcher.backoff().retry(|| fetcher.request(session, (0..HEAD_SIZE).into()));
        let tail = async { Ok(fetcher.request(session, GetRange::Suffix(TAIL_SIZE)).await.ok()) };
        tokio::try_join!(head, tail)
    })?;
    let (version, modified, control) = (head.version.clone(), head.modified, control.clone());
    let Some(size) = version.size else {
        let has_sure_end = head.is_delimited;
        let state = Mutex::new(StreamState { reply: Some(head), rest: Bytes::new(), reached: 0 });
        return Ok(Box::new(StreamedObject { session, fetcher, version, has_sure_end, state, control }));
    };
    let object =
        RangedObject { number: NEXT_NUMBER.fetch_add(1, Relaxed), fetcher, version, size, modified, memory, control };
    for reply in [tail, Some(head)].into_iter().flatten().filter(|reply| reply.version == object.version) {
        object.keep(session, reply)?;
    }
    Ok(Box::new(object))
}

/// This holds no lock and no connection, so it stays usable in the child of a `fork`.
struct RangedObject {
    number: u64,
    fetcher: Arc<Fetcher>,
    version: ObjectVersion,
    size: u64,
    modified: Option<SystemTime>,
    memory: u64,
    control: Control,
}

impl RangedObject {
    /// Caches as much of a reply's body as comes. The rest is asked for again if it is needed.
    fn keep(&self, session: &Session, reply: Reply) -> io::Result<()> {
        let (start, mut bytes) = (reply.start, Vec::new());
        let max_size = self.size.saturating_sub(start).min(TAIL_SIZE) as usize;
        session.wait(&self.control, async { Ok(reply.read_into(&mut bytes, max_size).await.ok()) })?;
        let mut cache = locked(&session.cache);
        if !bytes.is_empty()
            && let Err(range) = cache.find(self.number, start..start + bytes.len() as u64)
        {
            bytes.truncate((range.end - range.start) as usize);
            let content = Arc::new(PieceContent::new_with(Some(Ok(bytes))));
            cache.insert(self.number, FetchedPiece { range, content, request: None }, self.memory);
        }
        Ok(())
    }

    /// Returns the pieces that cover `range`, and whether any of them had to be asked for.
    fn cover(
        &self,
        session: &'static Session,
        cache: &mut PieceCache,
        mut range: Range<u64>,
        is_ahead: bool,
    ) -> (Vec<Arc<FetchedPiece>>, bool) {
        let (mut pieces, mut is_miss) = (Vec::new(), false);
        while !range.is_empty() {
            let piece = cache.find(self.number, range.start..range.end.min(range.start.saturating_add(MAX_PIECE_SIZE)));
            let piece = piece.unwrap_or_else(|missing| {
                is_miss = true;
                let piece = self.ask_for(session, missing, is_ahead.then(|| Arc::clone(&cache.requests)));
                cache.insert(self.number, piece, self.memory)
            });
            range.start = piece.range.end;
            pieces.push(piece);
        }
        (pieces, is_miss)
    }

    fn ask_for(
        &self,
        session: &'static Session,
        range: Range<u64>,
        queue: Option<Arc<tokio::sync::Semaphore>>,
    ) -> FetchedPiece {
        let content = Arc::new(PieceContent::new());
        let (fetcher, version, wanted, result) =
            (Arc::clone(&self.fetcher), self.version.clone(), range.clone(), Arc::clone(&content));
        let request = session.runtime.spawn(async move {
            let _turn = match &queue {
                Some(queue) => queue.acquire().await.ok(),
                None => None,
            };
            let fetched = fetcher.fetch(session, &version, wanted).await;
            // Only this task sets the content.
            let _ = result.set(fetched.map_err(|failure| (failure, Instant::now())));
        });
        FetchedPiece { range, content, request: Some(request.abort_handle()) }
    }

    /// The other half of the cache is for the threads that lag behind the foremost.
    fn window(&self) -> u64 {
        self.memory / 2
    }
}

impl Object for RangedObject {
    fn size(&self) -> Option<u64> {
        Some(self.size)
    }

    fn version(&self) -> &str {
        &self.version.tag
    }

    fn modified(&self) -> Option<SystemTime> {
        self.modified
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<usize> {
        let (session, range) = (Session::get()?, offset..offset.saturating_add(out.len() as u64).min(self.size));
        if range.is_empty() {
            return Ok(0);
        }
        let mut cache = locked(&session.cache);
        let (pieces, is_miss) = self.cover(session, &mut cache, range.clone(), false);
        for ahead in
            cache.read_ahead.entry(self.number).or_default().read(range.clone(), is_miss, self.size, self.window())
        {
            self.cover(session, &mut cache, ahead, true);
        }
        drop(cache);
        for piece in pieces {
            let content = match piece.content.get() {
                Some(content) => content,
                None => session.wait(&self.control, async { Ok(piece.content.wait().await) })?,
            };
            let bytes = content.as_ref().map_err(|(failure, _)| failure.clone())?;
            let (start, end) = (piece.range.start.max(range.start), piece.range.end.min(range.end));
            let within = |first: u64| (start - first) as usize..(end - first) as usize;
            out[within(offset)].copy_from_slice(&bytes[within(piece.range.start)]);
        }
        Ok((range.end - range.start) as usize)
    }

    fn will_read(&self, range: Range<u64>) {
        let Ok(session) = Session::get() else { return };
        let (mut cache, range) = (locked(&session.cache), range.start..range.end.min(self.size));
        for ahead in cache.read_ahead.entry(self.number).or_default().promise(range, self.window()) {
            self.cover(session, &mut cache, ahead, true);
        }
    }
}

impl Drop for RangedObject {
    fn drop(&mut self) {
        Session::existing().inspect(|session| locked(&session.cache).forget(self.number));
    }
}

struct StreamedObject {
    session: &'static Session,
    fetcher: Arc<Fetcher>,
    version: ObjectVersion,
    has_sure_end: bool,
    state: Mutex<StreamState>,
    control: Control,
}

struct StreamState {
    /// The reply that is being read. Its `start` is where it has come to.
    reply: Option<Reply>,
    /// The bytes that have come and have not been read, and the offset at which they end.
    rest: Bytes,
    reached: u64,
}

impl StreamedObject {
    /// Gives the next bytes, or none at the end. After a break it reads the object again from its start.
    async fn next_bytes(&self, state: &mut StreamState) -> Result<Bytes, Failure> {
        let mut reply = match state.reply.take() {
            Some(reply) => reply,
            // Without a tag, nothing would show that the second reply is of the same object.
            None if self.version.tag.is_empty() => {
                return Err(Failure::permanent(
                    io::ErrorKind::Other,
                    "the connection broke, and the server cannot resume",
                ));
            }
            None => self.fetcher.request_again(self.session, &self.version, (0..HEAD_SIZE).into()).await?,
        };
        let mut bytes = Bytes::new();
        while bytes.is_empty()
            && let Some(chunk) = reply.body.try_next().await?
        {
            bytes = chunk.slice(state.reached.saturating_sub(reply.start).min(chunk.len() as u64) as usize..);
            reply.start += chunk.len() as u64;
        }
        if bytes.is_empty() {
            reply.body = Box::pin(futures_util::stream::empty());
        }
        (state.reached, state.reply) = (state.reached + bytes.len() as u64, Some(reply));
        Ok(bytes)
    }
}

impl Object for StreamedObject {
    fn has_sure_end(&self) -> bool {
        self.has_sure_end
    }

    fn size(&self) -> Option<u64> {
        None
    }

    fn version(&self) -> &str {
        &self.version.tag
    }

    fn modified(&self) -> Option<SystemTime> {
        None
    }

    fn read_at(&self, _: u64, out: &mut [u8]) -> io::Result<usize> {
        let (state, mut backoff) = (&mut *locked(&self.state), self.fetcher.backoff());
        if state.rest.is_empty() {
            state.rest = self.session.wait(&self.control, async {
                loop {
                    match self.next_bytes(state).await {
                        Ok(bytes) => return Ok(bytes),
                        Err(failure) => backoff.pause(failure).await?,
                    }
                }
            })?;
        }
        let size = state.rest.len().min(out.len());
        state.rest.copy_to_slice(&mut out[..size]);
        Ok(size)
    }

    fn will_read(&self, _: Range<u64>) {}
}
