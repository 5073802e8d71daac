use loopwright_core::compare::compare;
use loopwright_core::interpret::interpret;
use loopwright_core::options::Options;
use loopwright_core::runtime::RunError;
use loopwright_core::{compile, schedule};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::data::{output_buffers, random_arguments};

fn elements(shape: &[Range]) -> i64 {
    shape.iter().map(|range| i64::from(range.extent)).product()
}

#[test]
fn every_seed_gives_a_pipeline_of_a_reasonable_size() {
    let mut stages = Vec::new();
    for seed in 0..300 {
        assert_eq!(source(seed), source(seed));
        let pipeline = pipeline(seed).unwrap_or_else(|error| panic!("{error}"));
        let sizes = sizes(&pipeline, i32::MAX).unwrap_or_else(|error| panic!("{error}\n{}", source(seed)));
        assert_eq!(sizes.buffers.len(), pipeline.inputs.len() + pipeline.outputs.len(), "{}", source(seed));
        assert!(
            sizes.buffers.values().all(|shape| (1..50_000_000).contains(&elements(shape))),
            "seed {seed}"
        );
        let is_copy = |name: &str| name.starts_with("edge") || name.starts_with("out");
        assert!(!pipeline.funcs.keys().all(|name| is_copy(name)), "seed {seed} computes nothing");
        stages.push(pipeline.funcs.len());
    }
    stages.sort_unstable();
    assert!(stages[0] <= 2 && (45..=MOST_STAGES).contains(&stages[299]), "{stages:?}");
}

#[test]
fn every_seed_gives_a_network_of_a_reasonable_size() {
    for seed in 0..200 {
        let pipeline = Draw::Network(seed).pipeline().unwrap_or_else(|error| panic!("{error}"));
        let sizes = sizes(&pipeline, i32::MAX).unwrap();
        assert_eq!(sizes.buffers.len(), pipeline.inputs.len() + 1);
        assert!(
            sizes.buffers.values().all(|shape| (16..50_000_000).contains(&elements(shape))),
            "seed {seed}"
        );
    }
}

#[test]
fn random_schedules_of_random_pipelines_match_the_interpreter() {
    // Many channels or many stages take the interpreter too long.
    let is_small = |pipeline: &Pipeline| {
        pipeline.funcs.len() <= 10
            && sizes(pipeline, 1).unwrap().buffers.values().all(|shape| elements(shape) < 1000)
    };
    let small = (0..).map(|seed| (seed, pipeline(seed).unwrap())).filter(|case| is_small(&case.1));
    let mut refused = 0;
    for (seed, pipeline) in small.take(40) {
        let schedule = schedule::random(&pipeline, &Default::default(), &mut ChaCha8Rng::seed_from_u64(seed));
        let options = Options { strict_float: seed % 2 == 0, ..Options::default() };
        let case = format!("seed {seed}\n{}\n{schedule}", source(seed));
        let kernel =
            compile(&pipeline, &schedule, &options).unwrap_or_else(|error| panic!("{error}\n{case}"));
        for most in [1, if pipeline.inputs[0].dims.len() > 3 { 5 } else { 13 }] {
            let sizes = sizes(&pipeline, most).unwrap();
            let arguments = random_arguments(&pipeline, &sizes, seed).unwrap();
            let mut expected = output_buffers(&pipeline, &sizes).unwrap();
            let mut actual = expected.clone();
            interpret(&pipeline, &arguments, &mut expected).unwrap_or_else(|error| panic!("{error}\n{case}"));
            if let Err(RunError(message)) = kernel.run(&arguments, &mut actual) {
                // A random schedule may round up past the end of a buffer, as a manual one may.
                assert!(message.contains("with this schedule"), "{message} at {most}\n{case}");
                refused += 1;
                continue;
            }
            let verdict = compare(&pipeline, options.strict_float, &expected, &actual);
            verdict.unwrap_or_else(|mismatch| panic!("{mismatch} at {most}\n{case}"));
        }
    }
    assert!(refused <= 16, "{refused} of 80 runs were refused");
}
