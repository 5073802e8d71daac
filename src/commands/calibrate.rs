//! `loopwright calibrate`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use loopwright_autoscheduler::collect::Collector;
use loopwright_autoscheduler::deadline::Deadline;
use loopwright_autoscheduler::lab::Counts;
use loopwright_autoscheduler::machine;
use loopwright_autoscheduler::random::Draw;
use loopwright_autoscheduler::samples::samples;
use loopwright_core::options::Options;
use loopwright_core::target::{Profile, Target};
use loopwright_cost_model::{Calibration, calibrate};
use serde_json::json;

use super::evaluate::table;
use super::flags::{ReportFlags, duration};
use super::trials::{open_lab, progress_bar, warn_if_interrupted};

/// Many pipelines with a few trials each say more of a machine than a few with many.
const TRIALS_EACH: usize = 12;
const BUDGET_EACH: Duration = Duration::from_millis(800);
/// The share of the budget for trials. The rest is for fitting.
const TIMING: f64 = 0.93;

/// Adapt the cost model to this machine, for all later searches
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright calibrate --budget 60s")]
pub struct Calibrate {
    /// How long to take, as in 60s or 10m
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "60s")]
    budget: Duration,

    #[command(flatten)]
    report: ReportFlags,
}

impl Calibrate {
    pub fn execute(self) -> Result<()> {
        let (deadline, mut target) = (Deadline::after(self.budget.mul_f64(TIMING)), Target::host());
        target.probes = Some(machine::kept_probes().map_or_else(machine::probe_anew, Ok)?);
        let (start, path) = (machine::model(&target, Profile::LOOPWRIGHT), machine::model_path()?);
        // Far from any that a model was trained on, and others after each calibration that was kept.
        let seed = (1 + start.rounds() as u64) << 40;
        let mut collector = Collector {
            lab: open_lab(None)?,
            model: &start,
            seed,
            trials_each: TRIALS_EACH,
            deadline,
            budget_each: BUDGET_EACH,
            counts: Counts::default(),
        };
        let (options, progress) =
            (Options { target, strict_float: false }, progress_bar(self.budget.as_secs()));
        for draw in Draw::all(seed..u64::MAX, seed..u64::MAX).take_while(|_| !deadline.has_passed()) {
            collector.collect(&draw.problem(&options, &Default::default())?)?;
            progress.set_position(progress.elapsed().as_secs());
        }
        let samples = samples(collector.lab.log.history(), |_| true)?;
        let calibration = calibrate(&start, &samples, seed)?;
        drop(progress);
        warn_if_interrupted();
        let kept = calibration.is_better().then(|| calibration.model.save(&path).map(|()| path));
        self.print(&calibration, samples.len(), kept.transpose()?)
    }

    fn print(&self, calibration: &Calibration, trials: usize, kept: Option<PathBuf>) -> Result<()> {
        let Calibration { pipelines, before, after, .. } = *calibration;
        let kept = kept.map(|path| path.display().to_string());
        let verdict = match &kept {
            Some(path) => format!("Searches for this machine will use the adapted model, in {path}"),
            None => "The adapted model is no better, so it was not kept.".into(),
        };
        let text = format!(
            "{trials} trials of {pipelines} pipelines, each scored by a model that had not seen it\n{}{verdict}\n",
            table([("before", before), ("adapted", after)])
        );
        let fields = json!({ "trials": trials, "pipelines": pipelines, "before": before, "after": after, "kept": kept });
        self.report.print(&fields, &text)
    }
}
