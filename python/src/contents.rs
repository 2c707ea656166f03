//! Reads an archive's files in order on a thread of its own, and hands them over in batches.

use std::io::Read;
use std::mem;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use warpack::{Archive, Control, Engine, Entries, Entry, EntryKind, Error, FileState, Notice, ReadOptions};

use crate::calls::{Held, in_python, wait_for_job};
use crate::engine::{OfProcess, locked};
use crate::errors::OrRaise;
use crate::memory::NewBytes;
use crate::rows::{entry_row, report};
use crate::watch::TICK;

/// A batch of this size stays in the processor's cache. A file that is larger is read straight into its object.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_FILES: usize = 1024;

/// Small files, and their content in a row.
#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    data: Vec<u8>,
}

enum Message {
    Small(Batch),
    Large(Entry, Held<Py<PyBytes>>),
    Notice(Notice),
    End(warpack::Result<()>),
}

/// The thread's end of the channel closes when its job has ended.
struct Reading {
    messages: Arc<Mutex<Receiver<Message>>>,
    control: Control,
}

#[pyclass(frozen, module = "warpack._native")]
pub struct Contents(Mutex<OfProcess<Reading>>);

impl Contents {
    pub fn start(engine: Engine, archive: Archive, options: ReadOptions) -> PyResult<Self> {
        // The channel holds nothing, so that at most one large file is read ahead.
        let ((sender, messages), control) = (mpsc::sync_channel(0), options.control.clone());
        thread::Builder::new().spawn(move || {
            let notify = &mut |notice| drop(sender.send(Message::Notice(notice)));
            let outcome = engine.read_archive(&archive, &options, notify, |entries| send_files(entries, &sender));
            drop((engine, archive));
            drop(sender.send(Message::End(outcome)));
        })?;
        Ok(Self(Mutex::new(OfProcess::new(Reading { messages: Arc::new(Mutex::new(messages)), control }))))
    }
}

fn send_files(entries: &mut Entries, sender: &SyncSender<Message>) -> warpack::Result<()> {
    let send = |message| sender.send(message).map_err(|_| Error::Cancelled);
    let mut batch = Batch::default();
    let mut read_all = || {
        while let Some(entry) = entries.next_entry()? {
            // An incomplete file gets a notice instead.
            if entry.kind != EntryKind::File || entry.state == FileState::Incomplete {
                continue;
            }
            if entry.size > (BATCH_BYTES - batch.data.len()) as u64 || batch.entries.len() == BATCH_FILES {
                send(Message::Small(mem::replace(
                    &mut batch,
                    Batch { entries: Vec::new(), data: Vec::with_capacity(BATCH_BYTES) },
                )))?;
            }
            if entry.size > BATCH_BYTES as u64 {
                let content =
                    in_python(|py| NewBytes::new(py, entry.size))?.filled_by(|out| entries.read_exact(out))?;
                send(Message::Large(entry, content))?;
            } else {
                let start = batch.data.len();
                batch.data.resize(start + entry.size as usize, 0);
                entries.read_exact(&mut batch.data[start..])?;
                batch.entries.push(entry);
            }
        }
        Ok(())
    };
    // The files before a damaged one are still delivered.
    let outcome = read_all();
    send(Message::Small(batch)).and(outcome)
}

type File<'py> = (Bound<'py, PyTuple>, Bound<'py, PyBytes>);

#[pymethods]
impl Contents {
    /// The next files, of which there may be none. `None` at the end.
    fn next_files<'py>(&self, notices: &Bound<'py, PyList>) -> PyResult<Option<Vec<File<'py>>>> {
        let py = notices.py();
        let messages = locked(&self.0).own().map(|reading| Arc::clone(&reading.messages));
        let messages =
            messages.ok_or_else(|| PyRuntimeError::new_err("contents() cannot go on after a fork; call it again"))?;
        let message = loop {
            match py.detach(|| locked(&messages).recv_timeout(TICK)) {
                Ok(message) => break message,
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("the reading has stopped")),
            }
        };
        Ok(Some(match message {
            Message::Small(Batch { entries, data }) => {
                let mut rest = &data[..];
                let file = |entry: &Entry| {
                    let content = rest.split_off(..entry.size as usize).expect("the batch holds each file's content");
                    Ok((entry_row(py, entry)?, PyBytes::new(py, content)))
                };
                entries.iter().map(file).collect::<PyResult<_>>()?
            }
            Message::Large(entry, content) => vec![(entry_row(py, &entry)?, content.into_inner().into_bound(py))],
            Message::Notice(notice) => report(notice, notices).map(|()| Vec::new())?,
            Message::End(outcome) => return outcome.or_raise(py).map(|()| None),
        }))
    }

    /// Stops the job, and waits until its threads no longer need Python.
    fn close(&self, py: Python) -> PyResult<()> {
        let Some(messages) = locked(&self.0).own().map(|reading| {
            reading.control.cancel();
            Arc::clone(&reading.messages)
        }) else {
            return Ok(());
        };
        Ok(wait_for_job(py, move || locked(&messages).iter().for_each(drop))?)
    }
}
