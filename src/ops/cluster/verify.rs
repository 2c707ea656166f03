//! Verifies an archive on a cluster.

use std::num::NonZeroUsize;
use std::sync::Arc;

use super::ClusterTask;
use super::share::{Share, ShareTask};
use super::survey::{Handling, IndexSurvey};
use crate::api::{Notice, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::ops::verify::{check_entries, reporting_repair};
use crate::storage::Input;

impl Engine {
    /// Divides what [`verify`](crate::verify) does into about `count` tasks for [`verify_share`](Self::verify_share).
    /// Returns them with the summary that holds once all have succeeded. The archive's index must be sound.
    pub fn plan_verify(
        &self,
        input: Input,
        count: NonZeroUsize,
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(Vec<ClusterTask>, Summary)> {
        let survey = IndexSurvey::of(input, options, notify, |_| Ok(()))?;
        let shares =
            survey.divide(count, |_, can_be_cut| if can_be_cut { Handling::InWindows } else { Handling::Whole })?;
        let frames = (!survey.selection.is_partial()).then_some((Share::Frames, 0));
        let task = |(share, size)| ShareTask { archive: survey.fingerprint, share, file_name: Vec::new() }.encode(size);
        Ok((frames.into_iter().chain(shares).map(task).collect(), survey.summary))
    }

    /// Runs a task of [`plan_verify`](Self::plan_verify), with the same archive and options.
    pub fn verify_share(
        &self,
        input: Input,
        description: &[u8],
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let job = ShareTask::decode(description)?.open(self, input, options, true)?;
        reporting_repair(&Arc::clone(&job.source), notify, |notify| check_entries(job, notify, &mut |_| {}))
    }
}
