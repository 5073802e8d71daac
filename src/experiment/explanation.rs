//! Where the time of a schedule goes.

use std::fmt;

use anyhow::Result;
use indicatif::HumanBytes;
use itertools::Itertools;
use loopwright_autoscheduler::data::output_buffers;
use loopwright_autoscheduler::explain::{Explanation as Stages, StageReport, Work};
use loopwright_core::policy::Accesses;
use loopwright_core::space::LoopNest;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::commands::show_seconds;
use crate::{Autoscheduler, Bindings, Schedule};

/// The summary names the slowest stages until they have this share of the time, and at most so many.
const SUMMARIZED: (f64, usize) = (0.85, 6);

const LEGEND: &str = "
predicted    by the cost model, for one run of the stage without those in its loops
measured     its share of a timed run, found by sampling
recomputed   points computed per point needed
working set  bytes that it touches each time that it is computed
vectors      their lanes, and the share of those that compute a point
";

/// A schedule's loops, and what each stage costs. It prints as `loopwright explain` does, and serializes as its JSON.
pub struct Explanation {
    stages: Stages,
    /// Of a run, if this machine can make one.
    seconds: Option<f64>,
}

impl Explanation {
    pub(crate) fn new(
        autoscheduler: &Autoscheduler,
        bindings: &Bindings,
        Schedule(schedule): &Schedule,
        with_counts: bool,
    ) -> Result<Explanation> {
        let (pipeline, sizes, options) =
            (&bindings.pipeline, bindings.sizes()?, autoscheduler.compiler().search_options());
        let nest = LoopNest::of(pipeline, &sizes, &options, autoscheduler.space.0.profile, schedule)?;
        let (mut stages, mut seconds) = (Stages::new(&nest, autoscheduler.model()), None);
        let plan = schedule.apply_under(pipeline, options.strict_float)?;
        if with_counts {
            stages.count(&plan, &options, &sizes)?;
        }
        if options.target.is_runnable() {
            let arguments = bindings.arguments(&sizes, autoscheduler.options.seed)?;
            seconds =
                Some(stages.measure(&plan, &options, &arguments, &mut output_buffers(pipeline, &sizes)?)?);
        }
        Ok(Explanation { stages, seconds })
    }

    fn predicted_seconds(&self) -> f64 {
        self.stages.stages.iter().map(|stage| stage.predicted_seconds).sum()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stages, predicted) = (&self.stages.stages, show_seconds(self.predicted_seconds()));
        writeln!(
            f,
            "{}\nOne run: predicted {predicted}, measured {}",
            table(&self.stages),
            show(self.seconds)
        )?;
        write!(f, "{}{}", summary(stages), stages.iter().filter_map(counts).format(""))
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Stages { stages, inline, .. }, predicted) = (&self.stages, self.predicted_seconds());
        json!({ "seconds": self.seconds, "predicted_seconds": predicted, "stages": stages, "inline": inline })
            .serialize(serializer)
    }
}

fn table(Stages { lines, stages, inline }: &Stages) -> String {
    let width = lines.iter().map(|line| 2 * line.depth + line.text.chars().count()).max().unwrap_or(0);
    let row = |text: &str, [a, b, c, d, e]: [&str; 5]| {
        format!("{text:width$}{a:>11}{b:>11}{c:>12}{d:>13}  {e}").trim_end().to_owned() + "\n"
    };
    let mut text = row("", ["predicted", "measured", "recomputed", "working set", "vectors"]);
    for line in lines {
        let cells = line.stage.map(|at| cells(&stages[at])).unwrap_or_default();
        text += &row(&("  ".repeat(line.depth) + &line.text), cells.each_ref().map(String::as_str));
    }
    text += LEGEND;
    if !inline.is_empty() {
        text += &format!("\nInline, and counted in their consumers: {}\n", inline.iter().format(", "));
    }
    text
}

fn cells(stage: &StageReport) -> [String; 5] {
    let vectors = format!("{} lanes, {:.0}% used", stage.lanes, 100.0 * stage.lane_use);
    [
        show_seconds(stage.predicted_seconds),
        show(stage.seconds),
        format!("{:.2}x", stage.recomputation),
        HumanBytes(stage.working_set as u64).to_string(),
        if stage.lanes > 1.0 { vectors } else { "none".into() },
    ]
}

/// The rows in which the facts or the counts of a stage have anything.
fn counts(stage: &StageReport) -> Option<String> {
    let rows = |work: &Work| {
        let kinds = |it: &Accesses| [it.scalar, it.dense, it.strided, it.stretched, it.lanes];
        let accesses =
            [("loads", &work.loads), ("stores", &work.stores)].into_iter().flat_map(|(what, accesses)| {
                let labels = ["scalar", "dense", "strided", "stretched", "lanes of"]
                    .map(|kind| format!("{kind} {what}"));
                labels.into_iter().zip(kinds(accesses))
            });
        let others = [
            ("points", work.points),
            ("heap allocations", work.heap_allocations),
            ("tasks", work.tasks),
            ("vector operations", work.vector_operations),
            ("scalar operations", work.scalar_operations),
        ];
        others.into_iter().map(|(label, count)| (label.to_owned(), count)).chain(accesses).collect_vec()
    };
    let both =
        rows(&stage.facts).into_iter().zip(rows(stage.counts.as_ref()?)).filter(|(a, b)| a.1 + b.1 > 0.0);
    let lines = both
        .map(|((label, foreseen), (_, counted))| format!("  {label:20}{foreseen:>14.0}{counted:>14.0}\n"));
    Some(format!("\n{:22}{:>14}{:>14}\n{}", stage.title(), "foreseen", "counted", lines.format("")))
}

fn summary(stages: &[StageReport]) -> String {
    let time = |stage: &StageReport| stage.seconds.unwrap_or(stage.predicted_seconds);
    let total = stages.iter().map(time).sum::<f64>().max(f64::MIN_POSITIVE);
    let (mut text, mut covered) = ("\nWhere the time goes, and what the model blames:\n".to_owned(), 0.0);
    for stage in stages.iter().sorted_by(|a, b| time(b).total_cmp(&time(a))).take(SUMMARIZED.1) {
        let terms = stage.terms.iter().take(3).format_with(", ", |(name, seconds), f| {
            f(&format_args!("{} {:.0}%", name.replace('_', " "), 100.0 * seconds / stage.predicted_seconds))
        });
        text += &format!("{:>4.0}%  {}: {terms}\n", 100.0 * time(stage) / total, stage.title());
        text.extend(stage.advice.iter().map(|advice| format!("         {advice}\n")));
        covered += time(stage) / total;
        if covered >= SUMMARIZED.0 {
            break;
        }
    }
    text
}

fn show(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), show_seconds)
}
