//! Stands in for the probes of a machine whose log has none, with those that explain its times best.

use std::collections::BTreeMap;
use std::iter::zip;

use anyhow::Result;
use loopwright_core::space::key_of;
use loopwright_core::target::{Probe, Probes};
use loopwright_network::{Example, Part};

use crate::model::Model;
use crate::sample::{Sample, groups};
use crate::terms::TERMS;

/// A few numbers need no more samples than this.
const MOST_SAMPLES: usize = 1000;
const STEPS: usize = 500;
/// Errors of the logarithm count by their square up to this, and beyond it by their size.
const SMALL_ERROR: f64 = 0.2;
/// The belief that a machine is typical but for its overall speed weighs as much as this many pipelines.
const PRIOR: f64 = 2.0;

/// A machine's pipelines are in two halves, and each half gets the probes under which `model` fits the other, so that
/// no pipeline is scored with what was learned from it. If the other is empty, typical probes stand in.
pub fn with_probes(model: &Model, samples: &[Sample]) -> Result<Vec<Sample>> {
    let half = |sample: &Sample| key_of(&sample.group).count_ones() % 2;
    let mut halves: BTreeMap<(&str, u32), Vec<&Sample>> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| sample.target.probes.is_none()) {
        halves.entry((&sample.machine, half(sample))).or_default().push(sample);
    }
    let fits = halves.into_iter().map(|(key, samples)| Ok((key, fit(model, &samples)?)));
    let fits: BTreeMap<_, Probes> = fits.collect::<Result<_>>()?;
    let probed = |sample: &Sample| {
        let mut sample = sample.clone();
        let fitted = fits.get(&(&sample.machine, 1 - half(&sample))).copied();
        sample.target.probes = sample.target.probes.or(fitted);
        sample
    };
    Ok(samples.iter().map(probed).collect())
}

/// A loop nest that was timed.
struct Observation {
    /// The predicted seconds that are priced by each probe, over the measured seconds.
    shares: Vec<f64>,
    /// Those of a pipeline add up to one.
    weight: f64,
}

fn fit(model: &Model, samples: &[&Sample]) -> Result<Probes> {
    let some: Vec<Sample> =
        samples.iter().step_by(samples.len().div_ceil(MOST_SAMPLES)).map(|&it| it.clone()).collect();
    let groups = groups(&some)?;
    let observations: Vec<Observation> = groups.iter().flat_map(|group| observe(model, group)).collect();
    let mut probes = Probes::typical(samples[0].target.isa);
    for (probe, logarithm) in zip(Probe::all(), descend(&observations, groups.len() as f64)) {
        let is_priced = TERMS.iter().any(|term| term.price.1 == probe);
        for probe in [probe].into_iter().chain(probe.shared()).filter(|_| is_priced) {
            probes.nanoseconds[probe] *= logarithm.exp();
        }
    }
    Ok(probes)
}

fn observe(model: &Model, group: &[Example]) -> Vec<Observation> {
    let observation = |part: &Part, example: &Example| {
        let mut shares = vec![0.0; Probe::all().count()];
        for (term, seconds) in model.row_terms(&part.rows).iter().flat_map(|row| zip(TERMS, row)) {
            shares[term.price.1 as usize] += seconds / part.seconds;
        }
        Observation { shares, weight: part.seconds / example.seconds / group.len() as f64 }
    };
    let parts = group.iter().flat_map(|example| example.parts.iter().map(move |part| (part, example)));
    let timed = parts.filter(|(part, _)| part.seconds > 0.0 && !part.rows.is_empty());
    timed.map(|(part, example)| observation(part, example)).collect()
}

/// The logarithm of the factor on each probe.
fn descend(observations: &[Observation], pipelines: f64) -> Vec<f64> {
    let mut logarithms = vec![0.0_f64; Probe::all().count()];
    for _ in 0..STEPS {
        let factors: Vec<f64> = logarithms.iter().map(|it| it.exp()).collect();
        let mean = logarithms.iter().sum::<f64>() / logarithms.len() as f64;
        let mut gradient: Vec<f64> = logarithms.iter().map(|it| PRIOR * (it - mean)).collect();
        for Observation { shares, weight } in observations {
            let ratio: f64 = zip(shares, &factors).map(|(share, factor)| share * factor).sum();
            let pull = weight * (ratio.ln() / SMALL_ERROR).clamp(-1.0, 1.0) / ratio;
            zip(&mut gradient, zip(shares, &factors))
                .for_each(|(sum, (share, factor))| *sum += pull * share * factor);
        }
        zip(&mut logarithms, gradient)
            .for_each(|(it, slope)| *it -= SMALL_ERROR * slope / (pipelines + PRIOR));
    }
    logarithms
}
