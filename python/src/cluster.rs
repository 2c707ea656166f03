//! The steps of a job on a cluster, which `warpack/dask.py` schedules.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use warpack::{
    ClusterTask, Control, CreateOptions, CreatePlan, EngineOptions, ExtractOptions, ExtractPlan, Input, ReadOptions,
    Summary,
};

use crate::engine::{engine, locked};
use crate::options::{Keywords, path_list};
use crate::rows::{SummaryRow, summary_row};
use crate::watch::Watch;

/// A job's archive and options, on the client or on a worker. A passphrase is derived once for each.
#[pyclass(frozen, module = "warpack._native")]
pub struct ClusterJob {
    archive: PathBuf,
    kind: JobKind,
    engine: EngineOptions,
    control: Control,
}

enum JobKind {
    Create(Box<CreateOptions>),
    Extract(ExtractOptions, PathBuf),
    Verify(ReadOptions),
}

#[pymethods]
impl ClusterJob {
    /// `directory` is the destination of an extraction.
    #[new]
    fn new(
        verb: &str,
        archive: PathBuf,
        directory: PathBuf,
        keywords: &Bound<PyDict>,
        notices: &Bound<PyList>,
    ) -> PyResult<Self> {
        let kind = Keywords::parse(keywords, notices, |keywords| match verb {
            "create" => keywords.creating_with(&[], true).map(Box::new).map(JobKind::Create),
            "extract" => keywords.extracting().map(|options| JobKind::Extract(options, directory)),
            "verify" => keywords.reading().map(JobKind::Verify),
            _ => Err(PyValueError::new_err(format!("a cluster cannot {verb}"))),
        })?;
        let (control, engine) = match &kind {
            JobKind::Create(options) => (options.control.clone(), options.engine),
            JobKind::Extract(ExtractOptions { read, .. }, _) | JobKind::Verify(read) => {
                (read.control.clone(), read.engine)
            }
        };
        Ok(Self { archive, kind, control, engine })
    }

    /// `paths` and `part_size` are for creating, and `count` is for reading.
    fn plan(
        &self,
        paths: &Bound<PyAny>,
        part_size: Option<u64>,
        count: NonZeroUsize,
        notices: &Bound<PyList>,
    ) -> PyResult<Plan> {
        let (paths, engine, archive) = (path_list(paths)?, engine(notices.py(), self.engine), &self.archive);
        let (tasks, rest) = Watch::new(&self.control, None).run_with_notices(notices, |notify| match &self.kind {
            JobKind::Create(options) => {
                let plan = engine.plan_create(archive, &paths, part_size, options, notify)?;
                Ok((plan.tasks().collect(), Remainder::Create(Box::new(plan))))
            }
            JobKind::Extract(options, directory) => {
                let plan = engine.plan_extract(Input::path(archive), directory, count, options, notify)?;
                Ok((plan.tasks().collect(), Remainder::Extract(Box::new(plan))))
            }
            JobKind::Verify(options) => {
                let (tasks, summary) = engine.plan_verify(Input::path(archive), count, options, notify)?;
                Ok((tasks, Remainder::Verify(summary)))
            }
        })?;
        Ok(Plan { tasks, rest: Mutex::new(Some(rest)), control: self.control.clone() })
    }

    /// Returns the name of a part, and the devices that have coded blocks.
    fn run(&self, task: &[u8], notices: &Bound<PyList>) -> PyResult<(String, Vec<String>)> {
        let (engine, input) = (engine(notices.py(), self.engine), || Input::path(&self.archive));
        let unnamed = |summary| (String::new(), Some(summary));
        let (name, summary) = Watch::new(&self.control, None).run_with_notices(notices, |notify| match &self.kind {
            JobKind::Create(options) => engine.write_part(task, options, notify),
            JobKind::Extract(options, directory) => {
                engine.extract_share(input(), directory, task, options, notify).map(unnamed)
            }
            JobKind::Verify(options) => engine.verify_share(input(), task, options, notify).map(unnamed),
        })?;
        Ok((name, summary.map(|summary| summary_row(summary, notices)).transpose()?.unwrap_or_default().3))
    }

    fn cancel(&self) {
        self.control.cancel();
    }
}

#[pyclass(frozen, module = "warpack._native")]
pub struct Plan {
    tasks: Vec<ClusterTask>,
    rest: Mutex<Option<Remainder>>,
    control: Control,
}

/// What is left to do once the tasks have run.
enum Remainder {
    Create(Box<CreatePlan>),
    Extract(Box<ExtractPlan>),
    Verify(Summary),
}

#[pymethods]
impl Plan {
    /// Each task, and the size of its data.
    fn tasks(&self) -> Vec<(&[u8], u64)> {
        self.tasks.iter().map(|task| (&task.description[..], task.size)).collect()
    }

    /// `names` has what each task has returned, or `None` if it has not succeeded. Then no archive is written.
    fn finish(&self, names: Vec<Option<String>>, notices: &Bound<PyList>) -> PyResult<Option<SummaryRow>> {
        let rest = locked(&self.rest).take().ok_or_else(|| PyValueError::new_err("the job has ended"))?;
        let succeeded = Vec::from_iter((0..names.len()).filter(|&place| names[place].is_some()));
        let summary = Watch::new(&self.control, None).run_with_notices(notices, |notify| match rest {
            Remainder::Create(plan) => {
                Option::from_iter(names).map(|names: Vec<_>| plan.finish(&names, notify)).transpose()
            }
            Remainder::Extract(plan) => plan.finish(&succeeded, notify).map(Some),
            Remainder::Verify(summary) => Ok(Some(summary)),
        })?;
        summary.map(|summary| summary_row(summary, notices)).transpose()
    }
}
