//! A cost model of your own in the tuning loop: one price for each term, fitted by multiplicative updates.
//!
//! `cargo run --release --example own_cost_model -- FILE.lw SECONDS LOG`

use std::collections::HashMap;
use std::time::Duration;

use loopwright::experiment::{CostModel, Example, Stage, Tuner};
use loopwright::{Bindings, Pipeline, Target};

/// A factor on the price of each term.
#[derive(Default)]
struct Prices(HashMap<&'static str, f64>);

impl Prices {
    fn terms(&self, stage: &Stage) -> impl Iterator<Item = (&'static str, f64)> {
        stage.terms().map(|(name, seconds)| (name, seconds * self.0.get(name).unwrap_or(&1.0)))
    }
}

impl CostModel for Prices {
    fn predict(&self, stages: &[Stage]) -> Vec<f64> {
        stages.iter().map(|stage| self.terms(stage).map(|(_, seconds)| seconds).sum()).collect()
    }

    /// Each term takes the blame for an error in proportion to its share of the prediction.
    fn learn(&mut self, examples: &[Example]) {
        for Example { stages, seconds, .. } in examples {
            let predicted: f64 = self.predict(stages).iter().sum();
            let terms: Vec<_> = stages.iter().flat_map(|stage| self.terms(stage)).collect();
            for (name, part) in terms {
                *self.0.entry(name).or_insert(1.0) *= (seconds / predicted).powf(0.3 * part / predicted);
            }
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tuner = Tuner::new(Target::host()).with_cost_model(Prices::default());
    let [_, file, seconds, log] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a pipeline's file, a number of seconds and a log".into());
    };
    let pipeline = Pipeline::load(file)?;
    let mut tuner = tuner.with_budget(Duration::from_secs(seconds.parse()?)).with_log(log, file);
    let tuned = tuner.tune(&pipeline, &Bindings::new(&pipeline))?;
    println!("# {:.3} ms after {} trials\n{}", tuned.seconds * 1e3, tuned.trials, tuned.schedule);
    Ok(())
}
