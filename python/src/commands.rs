//! The jobs on a whole archive.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use warpack::{Notice, Severity};

use crate::engine::engine;
use crate::files::{Source, Target};
use crate::options::{Keywords, path_list};
use crate::rows::{DifferenceRow, SummaryRow, difference_row, report_devices, summary_row};
use crate::watch::Watch;

#[pyfunction]
pub fn create(
    target: &Target,
    paths: &Bound<PyAny>,
    keywords: &Bound<PyDict>,
    progress: Option<Py<PyAny>>,
    notices: &Bound<PyList>,
) -> PyResult<SummaryRow> {
    let paths = path_list(paths)?;
    let options = Keywords::parse(keywords, notices, |keywords| keywords.creating(&paths))?;
    let (engine, watch) = (engine(notices.py(), options.engine), Watch::new(&options.control, progress));
    let summary = watch.run_with_notices(notices, |notify| engine.create(target.output(), &paths, &options, notify))?;
    summary_row(summary, notices)
}

#[pyfunction]
pub fn extract(
    source: &Source,
    directory: PathBuf,
    keywords: &Bound<PyDict>,
    progress: Option<Py<PyAny>>,
    notices: &Bound<PyList>,
) -> PyResult<SummaryRow> {
    let options = Keywords::parse(keywords, notices, Keywords::extracting)?;
    let (engine, watch) = (engine(notices.py(), options.read.engine), Watch::new(&options.read.control, progress));
    let summary =
        watch.run_with_notices(notices, |notify| engine.extract(source.input(), &directory, &options, notify))?;
    summary_row(summary, notices)
}

#[pyfunction]
pub fn verify(
    source: &Source,
    keywords: &Bound<PyDict>,
    progress: Option<Py<PyAny>>,
    notices: &Bound<PyList>,
) -> PyResult<SummaryRow> {
    let options = Keywords::parse(keywords, notices, Keywords::reading)?;
    let (engine, watch) = (engine(notices.py(), options.engine), Watch::new(&options.control, progress));
    summary_row(watch.run_with_notices(notices, |notify| engine.verify(source.input(), &options, notify))?, notices)
}

#[pyfunction]
pub fn compare(
    source: &Source,
    directory: PathBuf,
    keywords: &Bound<PyDict>,
    progress: Option<Py<PyAny>>,
    notices: &Bound<PyList>,
) -> PyResult<Vec<DifferenceRow>> {
    let options = Keywords::parse(keywords, notices, Keywords::reading)?;
    let (engine, watch) = (engine(notices.py(), options.engine), Watch::new(&options.control, progress));
    let (mut rows, mut doubts) = (Vec::new(), Vec::new());
    let summary = watch.run_with_notices(notices, |notify| {
        // A program may delete the files when there are no rows, so whatever the command ends with status 1 for gets one.
        let notify = &mut |notice: Notice| match notice.severity() {
            Severity::Inexact => doubts.push((notice.path.clone().into(), "unproven", Vec::new(), notice.to_string())),
            _ => notify(notice),
        };
        engine.compare(source.input(), &directory, &options, notify, &mut |found| rows.push(difference_row(found)))
    })?;
    rows.append(&mut doubts);
    report_devices(&summary.usage, notices).map(|()| rows)
}
