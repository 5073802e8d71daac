//! One web page about some logs. It has no scripts, and loads nothing.

mod plot;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use loopwright_autoscheduler::log::{History, Machine, Outcome, Trial, Workload};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use crate::commands::show_seconds;
use plot::Series;

/// So that the page of a long collection stays small: pipelines with plots, points per log, and failures listed.
const MOST_PIPELINES: usize = 20;
const MOST_POINTS: usize = 3000;
const MOST_FAILURES: usize = 100;
/// A longer gap between two trials is taken for the time between two runs, and does not count.
const PAUSE_SECONDS: f64 = 120.0;

pub struct Run {
    pub name: String,
    pub history: History,
}

impl Run {
    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.history.groups().flat_map(|(_, _, trials)| trials)
    }
}

/// The trials of one pipeline on one machine in one log.
struct Track<'a> {
    log: usize,
    machine: &'a Machine,
    workload: &'a Workload,
    trials: &'a [Trial],
}

pub fn page(runs: &[Run]) -> Result<String> {
    let mut pipelines: IndexMap<&str, Vec<Track>> = IndexMap::new();
    for (log, run) in runs.iter().enumerate() {
        for (machine, workload, trials) in run.history.groups() {
            pipelines.entry(&workload.id).or_default().push(Track { log, machine, workload, trials });
        }
    }
    pipelines.sort_by_cached_key(|_, tracks| {
        std::cmp::Reverse(tracks.iter().map(|it| it.trials.len()).sum::<usize>())
    });
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Loopwright report" }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Loopwright report" }
                (overview(runs))
                @if pipelines.len() > MOST_PIPELINES {
                    p { "Of " (pipelines.len()) " pipelines, these " (MOST_PIPELINES) " have the most trials." }
                }
                @for tracks in pipelines.values().take(MOST_PIPELINES) { (pipeline(runs, tracks)?) }
                h2 { "Predicted against measured" }
                p { "Each prediction was made before its trial. Those on the line were right." }
                figure #predictions { (PreEscaped(plot::scatter(&runs.iter().enumerate().map(predictions).collect_vec())?)) }
                (failures(runs, pipelines.values().flatten()))
            }
        }
    };
    Ok(page.into_string())
}

fn legend(runs: &[Run], log: usize) -> Markup {
    let RGBColor(red, green, blue) = plot::colour(log);
    html! { span.swatch style=(format!("background: rgb({red}, {green}, {blue})")) {} (runs[log].name) }
}

fn overview(runs: &[Run]) -> Markup {
    html! {
        table #logs {
            tr { th { "Log" } th { "Pipelines" } th { "Trials" } th { "Timed out" } th { "Failed" } }
            @for (log, run) in runs.iter().enumerate() {
                @let count = |test: fn(Outcome) -> bool| run.trials().filter(|it| test(it.measurement.outcome)).count();
                tr {
                    td { (legend(runs, log)) }
                    td { (run.history.workloads.len()) }
                    td { (count(|_| true)) }
                    td { (count(|outcome| outcome == Outcome::Timeout)) }
                    td { (count(Outcome::is_failure)) }
                }
            }
        }
    }
}

fn pipeline(runs: &[Run], tracks: &[Track]) -> Result<Markup> {
    let by_trials = tracks.iter().map(|track| track.descent((1..).map(f64::from))).collect_vec();
    let by_seconds = tracks.iter().map(|track| track.descent(track.elapsed())).collect_vec();
    let Workload { name, sizes, .. } = tracks[0].workload;
    let shapes = sizes
        .buffers
        .iter()
        .map(|(name, shape)| format!("{name} {}", shape.iter().map(|it| it.extent).format("x")));
    Ok(html! {
        section.pipeline {
            h2 { (name) }
            p { (shapes.collect_vec().join(", ")) }
            figure { (PreEscaped(plot::descent("trials", &by_trials)?)) }
            figure { (PreEscaped(plot::descent("seconds of tuning", &by_seconds)?)) }
            @for track in tracks {
                @if let Some((best, seconds)) = track.best() {
                    details.best open[tracks.len() == 1] {
                        summary {
                            (legend(runs, track.log)) ": " b { (show_seconds(seconds)) } ", the best of " (track.trials.len())
                            " trials on " (track.machine.target.threads) " threads of " (track.machine.host)
                        }
                        pre { (best.schedule) }
                    }
                }
            }
        }
    })
}

impl Track<'_> {
    /// The fastest trial of a schedule that has never failed.
    fn best(&self) -> Option<(&Trial, f64)> {
        let failed = self
            .trials
            .iter()
            .filter(|trial| trial.measurement.outcome != Outcome::Ok)
            .map(|it| &it.schedule)
            .counts();
        let timed = self.trials.iter().filter_map(|trial| Some((trial, trial.measurement.best_seconds()?)));
        timed.filter(|(trial, _)| !failed.contains_key(&trial.schedule)).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The seconds from the first trial to each.
    fn elapsed(&self) -> impl Iterator<Item = f64> {
        self.trials.iter().scan((0.0, f64::NEG_INFINITY), |(total, last), trial| {
            let gap = trial.timestamp - std::mem::replace(last, trial.timestamp);
            *total += if (0.0..PAUSE_SECONDS).contains(&gap) { gap } else { 0.0 };
            Some(*total)
        })
    }

    /// Each improvement and the end, where `spent` says how far along each trial is.
    fn descent(&self, spent: impl Iterator<Item = f64>) -> Series {
        let (mut points, mut end) = (Vec::<(f64, f64)>::new(), 0.0);
        for (trial, at) in self.trials.iter().zip(spent) {
            let is_better = |seconds: &f64| points.last().is_none_or(|best| *seconds < best.1);
            let better = trial.measurement.best_seconds().filter(is_better);
            points.extend(better.map(|seconds| (at, seconds)));
            end = at;
        }
        points.extend(points.last().map(|&(_, best)| (end, best)));
        (self.log, points)
    }
}

fn predictions((log, run): (usize, &Run)) -> Series {
    let pair =
        |trial: &Trial| trial.measurement.best_seconds().zip(trial.predicted_seconds.filter(|&it| it > 0.0));
    let pairs = run.trials().filter_map(pair).collect_vec();
    (log, pairs.iter().copied().step_by(pairs.len().div_ceil(MOST_POINTS).max(1)).collect())
}

fn failures<'a>(runs: &[Run], tracks: impl Iterator<Item = &'a Track<'a>>) -> Markup {
    let all = tracks.flat_map(|track| track.trials.iter().map(move |trial| (track, trial)));
    let failed = all.filter(|(_, trial)| trial.measurement.outcome != Outcome::Ok);
    let failed = failed.sorted_by_key(|(_, trial)| !trial.measurement.outcome.is_failure()).collect_vec();
    html! {
        section #failures {
            h2 { "Failures and timeouts" }
            @if failed.is_empty() { p { "None." } }
            @for (track, Trial { schedule, measurement, .. }) in failed.iter().take(MOST_FAILURES) {
                details {
                    summary {
                        (legend(runs, track.log)) ", " (track.workload.name) ": " b { (format!("{:?}", measurement.outcome)) }
                        ": " (measurement.message.as_deref().unwrap_or_default())
                    }
                    pre { (schedule) }
                }
            }
            @if failed.len() > MOST_FAILURES { p { "And " (failed.len() - MOST_FAILURES) " more." } }
        }
    }
}
