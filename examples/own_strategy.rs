//! A search strategy of your own in the tuning loop: a greedy start, and then hill climbing on measured times.
//!
//! `cargo run --release --example own_strategy -- FILE.lw SECONDS LOG`

use std::collections::HashSet;
use std::time::Duration;

use loopwright::experiment::{Nest, Space, Strategy, Tuner};
use loopwright::{Bindings, Pipeline, Schedule, Target};

#[derive(Default)]
struct HillClimbing {
    proposed: HashSet<Schedule>,
}

/// `nests`, with the one that the model likes best first.
fn ranked(space: &Space, nests: Vec<Nest>) -> impl Iterator<Item = Nest> + use<> {
    let mut costed: Vec<_> = nests.into_iter().map(|nest| (space.predict(&nest), nest)).collect();
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    costed.into_iter().map(|(_, nest)| nest)
}

fn descend(space: &Space, mut nest: Nest) -> Nest {
    while let Some(child) = ranked(space, nest.children()).next() {
        nest = child;
    }
    nest
}

impl Strategy for HillClimbing {
    fn propose(&mut self, space: &Space) -> Vec<Schedule> {
        let candidates = match space.measured().find_map(|(schedule, _)| space.nest(&schedule)) {
            Some(fastest) => fastest.neighbours(),
            None => space.roots().into_iter().map(|root| descend(space, root)).collect(),
        };
        let schedules = ranked(space, candidates).filter_map(|nest| space.schedule(&nest));
        schedules.filter(|schedule| self.proposed.insert(schedule.clone())).take(12).collect()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tuner = Tuner::new(Target::host()).with_strategy(HillClimbing::default());
    let [_, file, seconds, log] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give a pipeline's file, a number of seconds and a log".into());
    };
    let pipeline = Pipeline::load(file)?;
    let mut tuner = tuner.with_budget(Duration::from_secs(seconds.parse()?)).with_log(log, file);
    let tuned = tuner.tune(&pipeline, &Bindings::new(&pipeline))?;
    println!("# {:.3} ms after {} trials\n{}", tuned.seconds * 1e3, tuned.trials, tuned.schedule);
    Ok(())
}
