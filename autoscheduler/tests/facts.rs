//! Holds the facts of the cost model to the counts of the compiler, on random schedules of random pipelines.
//!
//! With `--nocapture` it lists the stages that disagree, and `SEED=1000` makes it draw others.

use loopwright_autoscheduler::random;
use loopwright_autoscheduler::search::Explorer;
use loopwright_core::count::{CountError, Effort, StageCounts, count};
use loopwright_core::options::Options;
use loopwright_core::space::LoopNest;
use loopwright_core::target::{Isa, Profile, Target};
use loopwright_cost_model::StageFacts;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

const SCHEDULES: usize = 500;
const CHECKS: [&str; 4] = ["points", "allocations", "tasks", "operations"];

/// For each of `CHECKS`, whether it holds.
fn agree(facts: &StageCounts, counts: &StageCounts) -> [bool; 4] {
    let equal = |a: f64, b: f64| (a - b).abs() < 0.5;
    [
        equal(facts.points, counts.points),
        equal(facts.heap_allocations, counts.heap_allocations),
        equal(facts.tasks, counts.tasks),
        (facts.operations.total() - counts.operations.total()).abs() <= 0.25 * counts.operations.total(),
    ]
}

/// None if the schedule cannot be counted.
fn stages(seed: u64) -> Option<Vec<[bool; 4]>> {
    let pipeline = random::pipeline(seed).unwrap();
    // No tile divides the first, and many divide the second.
    let sizes = random::sizes(&pipeline, [523, 384][seed as usize % 2]).unwrap();
    let target =
        Target { threads: 4, ..Target::generic([Isa::Avx512, Isa::Avx512, Isa::Avx2][seed as usize % 3]) };
    let options = Options { target, strict_float: false };
    let explorer =
        Explorer::new(&pipeline, &sizes, &options, &Default::default(), &Default::default()).unwrap();
    let schedule = explorer.random(&mut ChaCha8Rng::seed_from_u64(seed));
    let nest = LoopNest::of(&pipeline, &sizes, &options, Profile::LOOPWRIGHT, &schedule).unwrap();
    let all = match count(&schedule.apply(&pipeline).unwrap(), &options, &sizes, Effort::Exact) {
        Err(CountError::DependsOnData(_)) => return None,
        counts => counts.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
    };
    let check = |facts: &StageFacts| {
        let stage = (nest.graph().buffer(facts.id.func).name, facts.id.index);
        let (facts, counts) = (facts.counts(), all.get(&stage).cloned().unwrap_or_default());
        let verdict = agree(&facts, &counts);
        if verdict.contains(&false) {
            println!("seed {seed}, {stage:?}: {verdict:?}\n  {facts:.0?}\n  {counts:.0?}");
        }
        verdict
    };
    Some(StageFacts::of_nest(&nest).iter().map(check).collect())
}

#[test]
fn the_facts_agree_with_the_counts() {
    let first: u64 = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut schedules: Vec<_> =
        (first..first + SCHEDULES as u64 * 11 / 10).into_par_iter().filter_map(stages).collect();
    assert!(schedules.len() >= SCHEDULES, "only {} could be counted", schedules.len());
    let verdicts: Vec<[bool; 4]> = schedules.drain(..SCHEDULES).flatten().collect();
    let share = |holds: &dyn Fn(&[bool; 4]) -> bool| {
        verdicts.iter().filter(|it| holds(it)).count() as f64 / verdicts.len() as f64
    };
    for (check, name) in CHECKS.iter().enumerate() {
        println!("{name}: {:.1}%", 100.0 * share(&|verdict| verdict[check]));
    }
    let all = share(&|verdict| !verdict.contains(&false));
    println!("all: {:.1}% of {} stages", 100.0 * all, verdicts.len());
    assert!(all >= 0.95);
}
