//! Flattens the library's values into the tuples from which `warpack/_values.py` makes its own.

use std::ffi::OsString;
use std::io;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};
use warpack::{Difference, DifferenceKind, Entry, EntryKind, FileState, Notice, NoticeKind, Severity, Summary, Usage};

use crate::errors::{os_error, remedy};

pub fn entry_row<'py>(py: Python<'py>, entry: &Entry) -> PyResult<Bound<'py, PyTuple>> {
    let (kind, target) = match &entry.kind {
        EntryKind::File => (intern!(py, "file"), None),
        EntryKind::Directory => (intern!(py, "directory"), None),
        EntryKind::Symlink(target) => (intern!(py, "symlink"), Some(target.as_os_str())),
        EntryKind::Fifo => (intern!(py, "fifo"), None),
        EntryKind::CharacterDevice(_) => (intern!(py, "character device"), None),
        EntryKind::BlockDevice(_) => (intern!(py, "block device"), None),
        _ => (intern!(py, "other"), None),
    };
    let state = match entry.state {
        FileState::Whole => intern!(py, "whole"),
        FileState::Changed => intern!(py, "changed"),
        _ => intern!(py, "incomplete"),
    };
    let nanoseconds = i128::from(entry.modified.seconds) * 1_000_000_000 + i128::from(entry.modified.nanoseconds);
    // The stable ABI makes a number of 128 bits in several steps.
    let nanoseconds =
        i64::try_from(nanoseconds).map_or_else(|_| nanoseconds.into_pyobject(py), |short| short.into_pyobject(py))?;
    let owner = entry.owner.as_ref().map(|owner| (owner.uid, owner.gid, &owner.user, &owner.group));
    let attributes = entry.attributes.iter().map(|attribute| (&attribute.name, PyBytes::new(py, &attribute.value)));
    let (name, hard_link) = (entry.path().as_os_str(), entry.hard_link().map(|first| first.as_os_str()));
    (name, kind, entry.size, entry.mode, nanoseconds, target, hard_link, state, owner, PyTuple::new(py, attributes)?)
        .into_pyobject(py)
}

/// The entries, the size of their data, the archive's size, and the devices that have coded blocks.
pub type SummaryRow = (u64, u64, u64, Vec<String>);

pub fn summary_row(summary: Summary, notices: &Bound<PyList>) -> PyResult<SummaryRow> {
    report_devices(&summary.usage, notices)?;
    let devices = summary.usage.devices.into_iter().filter(|device| device.blocks > 0).map(|device| device.name);
    Ok((summary.entries, summary.data_size, summary.archive_size, devices.collect()))
}

/// Appends the notice's path, severity and message. That of a failure also has the exception to raise for it.
pub fn report(notice: Notice, notices: &Bound<PyList>) -> PyResult<()> {
    let message = format!("{notice}{}", remedy(notice.setting()));
    let severity = match notice.severity() {
        Severity::Damage => "damage",
        Severity::Failure => "failure",
        _ if notice.is_warning() => "warning",
        _ => "remark",
    };
    let raised = |cause: io::Error| os_error(&notice.path, cause, message.clone()).into_value(notices.py());
    let failure = if let NoticeKind::WriteFailed(cause) = notice.kind { Some(raised(cause)) } else { None };
    notices.append((notice.path.as_os_str(), severity, &message, failure))
}

pub fn report_devices(usage: &Usage, notices: &Bound<PyList>) -> PyResult<()> {
    let mut failures = usage.devices.iter().filter_map(|device| device.failure.as_ref());
    failures.try_for_each(|reason| report_warning(format!("{reason}; its work was done elsewhere"), notices))
}

/// Appends a warning that is about no path.
pub fn report_warning(message: String, notices: &Bound<PyList>) -> PyResult<()> {
    notices.append(("", "warning", message, None::<()>))
}

/// The path, the kind of difference, the parts that differ, and a message.
pub type DifferenceRow = (OsString, &'static str, Vec<&'static str>, String);

pub fn difference_row(difference: Difference) -> DifferenceRow {
    let message = difference.to_string();
    let (kind, parts) = match difference.kind {
        DifferenceKind::Missing => ("missing", Vec::new()),
        DifferenceKind::NotArchived => ("not archived", Vec::new()),
        DifferenceKind::Differs { parts, .. } => ("differs", parts),
        _ => ("unreadable", Vec::new()),
    };
    (difference.path.into(), kind, parts, message)
}
