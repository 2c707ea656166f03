//! Verifies an archive on a cluster.

use std::num::NonZeroUsize;
use std::sync::Arc;

use super::ClusterTask;
use super::share::{Share, ShareTask};
use super::survey::{Handling, IndexSurvey};
use crate::api::{Notice, ReadOptions, Result, Summary};
use crate::engine::Engine;
use crate::frames::reader::FrameReader;
use crate::ops::verify::{check_entries, reporting_repair};
use crate::reader::damage_log::DamageLog;
use crate::storage::Input;

impl Engine {
    /// Divides what [`verify`](crate::verify) does into about `count` tasks for [`verify_share`](Self::verify_share).
    /// Returns them with the summary that holds once all have succeeded. The archive's index must be sound.
    ///
    /// Without a selection they also check all frames of the bases, since those may be the archive's own parts.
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
        let end = survey.source.base_list()?.len() + 1;
        let step = end.div_ceil(count.get());
        let bases = (1..end).step_by(step).map(|first| Share::Bases(first as u64..end.min(first + step) as u64));
        let frames =
            [Share::Frames].into_iter().chain(bases).filter(|_| !survey.selection.is_partial()).map(|share| (share, 0));
        let task = |(share, size)| ShareTask { archive: survey.fingerprint, share, file_name: Vec::new() }.encode(size);
        Ok((frames.chain(shares).map(task).collect(), survey.summary))
    }

    /// Runs a task of [`plan_verify`](Self::plan_verify), with the same archive and options.
    pub fn verify_share(
        &self,
        input: Input,
        description: &[u8],
        options: &ReadOptions,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<Summary> {
        let task = ShareTask::decode(description)?;
        let job = task.open(self, input, options, true)?;
        if let Share::Bases(numbers) = task.share {
            // A base that is missing is an error only for the tasks that need it.
            let bases = numbers.filter_map(|number| job.bases()?.get(&job.source, number as u32, 0).ok());
            let verdicts =
                Vec::from_iter(bases.map(|base| reporting_repair(base, notify, |notify| check_base(base, notify))));
            return verdicts.into_iter().try_fold(Summary::of_copy(0, 0, 0), |_, verdict| verdict);
        }
        reporting_repair(&Arc::clone(&job.source), notify, |notify| check_entries(job, notify, &mut |_| {}))
    }
}

fn check_base(base: &FrameReader, notify: &mut dyn FnMut(Notice)) -> Result<Summary> {
    let mut damage_log = DamageLog::new(&base.name, notify);
    base.check_frames(&mut |damage| damage_log.damage(damage))?;
    damage_log.verdict().map(|()| Summary::of_copy(0, 0, base.known_size()))
}
