//! Cost functions.

use std::collections::BTreeMap;
use std::iter::zip;
use std::time::Duration;

use anyhow::Result;
use loopwright_core::space::{LoopNest, key_of};
use loopwright_network::{self as network, Parameter, Row};
use rayon::prelude::*;
use serde_json::json;

use crate::facts::StageFacts;
use crate::features::{FEATURES, INPUTS, row, row_of};
use crate::sample::Sample;
use crate::terms::TERMS;

const SHIPPED: &[u8] = include_bytes!("../../weights/model.safetensors");
const FOR_HALIDE: &[u8] = include_bytes!("../../weights/halide.safetensors");

/// What the search minimizes.
pub trait Cost: Sync {
    /// The seconds that each stage adds to a run.
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64>;

    /// The seconds of one run.
    fn nest_seconds(&self, nest: &LoopNest) -> f64 {
        self.stage_seconds(&StageFacts::of_nest(nest)).iter().sum()
    }
}

/// A cost that measurements improve.
pub trait Learned: Cost {
    /// `samples` are of one pipeline.
    fn learn(&mut self, samples: &[Sample], seed: u64, time_limit: Duration) -> Result<()>;
}

impl Learned for Model {
    fn learn(&mut self, samples: &[Sample], seed: u64, time_limit: Duration) -> Result<()> {
        let examples: Vec<_> = samples.par_iter().map(Sample::example).collect::<Result<_>>()?;
        let steps = network::refit(&mut self.parameters, &[&examples], seed, time_limit);
        self.record([
            ("samples", json!(samples.len())),
            ("last_layer_steps", json!(steps)),
            ("seed", json!(seed)),
        ]);
        Ok(())
    }
}

/// The prices of [`TERMS`], with no learning.
#[derive(Clone, Copy, Debug)]
pub struct Analytic;

impl Cost for Analytic {
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
        stages.iter().map(|stage| stage.term_seconds().iter().sum()).collect()
    }
}

/// The prices of [`TERMS`], corrected by a network.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) parameters: Vec<Parameter>,
    /// Of each input, over what it was last trained on.
    pub(crate) means: Vec<f32>,
    /// How it was trained: one entry per round, oldest first.
    pub(crate) training: Vec<BTreeMap<String, serde_json::Value>>,
}

impl Cost for Model {
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
        self.row_seconds(&stages.iter().map(row).collect::<Vec<_>>())
    }
}

impl Model {
    /// The one that is built in.
    pub fn shipped() -> Model {
        Model::from_bytes(SHIPPED).expect("a test loads the shipped weights")
    }

    /// The one that is built in for Halide's code, which is slow on some schedules that the other has learned to like.
    pub fn for_halide() -> Model {
        Model::from_bytes(FOR_HALIDE).expect("a test loads the shipped weights")
    }

    /// Tells the built-in weights of one release from those of another.
    pub fn shipped_id() -> u64 {
        key_of(SHIPPED)
    }

    /// One that predicts what [`Analytic`] does.
    pub fn untrained() -> Model {
        Model {
            parameters: network::initial(INPUTS, TERMS.len()),
            means: vec![0.0; INPUTS],
            training: Vec::new(),
        }
    }

    /// The seconds of each of [`TERMS`], at its corrected price.
    pub fn term_seconds(&self, stage: &StageFacts) -> Vec<f64> {
        self.row_terms(&[row(stage)]).remove(0)
    }

    /// The seconds of stages, from the values of their [`FEATURES`] and [`TERMS`], row by row.
    pub fn seconds_from(&self, features: &[f64], terms: &[f64]) -> Vec<f64> {
        let rows = zip(features.chunks_exact(FEATURES.len()), terms.chunks_exact(TERMS.len()));
        self.row_seconds(
            &rows.map(|(features, terms)| row_of(features.iter().copied(), terms)).collect::<Vec<_>>(),
        )
    }

    /// How often it has been trained or refitted.
    pub fn rounds(&self) -> usize {
        self.training.len()
    }

    pub(crate) fn row_terms(&self, rows: &[Row]) -> Vec<Vec<f64>> {
        network::predict_terms(&self.parameters, rows)
    }

    pub(crate) fn row_seconds<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> Vec<f64> {
        network::predict(&self.parameters, rows)
    }
}
