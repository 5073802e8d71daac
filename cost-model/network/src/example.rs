//! What the network learns from.

use serde::{Deserialize, Serialize};

use crate::Parameter;

/// One stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub inputs: Vec<f32>,
    /// Of each term, at its price on the machine.
    pub seconds: Vec<f32>,
}

/// Stages that were timed together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub rows: Vec<Row>,
    pub seconds: f64,
}

/// A schedule that was timed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    /// The outermost loop nests or, if they were not timed apart, the whole as one.
    pub parts: Vec<Part>,
    pub seconds: f64,
}

impl Example {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.parts.iter().flat_map(|part| &part.rows)
    }
}

/// What `loopwright-train` reads on its standard input.
#[derive(Serialize, Deserialize)]
pub struct Lesson {
    pub start: Vec<Parameter>,
    /// The examples of a group are ranked against each other.
    pub groups: Vec<Vec<Example>>,
    /// How often each of those is drawn, in proportion.
    pub weights: Vec<f64>,
    /// Groups that only decide when to stop.
    pub held_out: Vec<Vec<Example>>,
    /// The most steps of the optimizer.
    pub steps: usize,
    pub learning_rate: f64,
    pub seed: u64,
}

/// What it writes in return.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    pub parameters: Vec<Parameter>,
    /// The steps that led to them. With none, they are the starting ones.
    pub steps: usize,
}
