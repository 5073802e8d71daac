//! Python's functions, in the roles that the Rust API has traits for.

use std::sync::Arc;

use loopwright::experiment::{Arrays, CostModel, Example, Hosts, Space, Stage, Strategy, Trial};
use loopwright::{Error, Pipeline, Schedule, Target};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::research::{array, columns};
use crate::{from_json, raise, to_json};

/// A Python object, which only the waiting thread may use.
pub struct Callback {
    object: Arc<Py<PyAny>>,
    caller: Caller,
}

impl Callback {
    pub fn new(object: Py<PyAny>, caller: &Caller) -> Callback {
        Callback { object: object.into(), caller: caller.clone() }
    }

    fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Bound<PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Option<T> {
        let object = self.object.clone();
        self.caller.ask(move |py| call(object.bind(py)))
    }
}

impl CostModel for Callback {
    fn predict(&self, stages: &[Stage]) -> Vec<f64> {
        if stages.is_empty() {
            return Vec::new();
        }
        let arrays = Arrays::of([stages]);
        let seconds =
            self.ask(move |model| model.call_method1("predict", (columns(model.py(), &arrays),))?.extract());
        seconds.unwrap_or_else(|| vec![1.0; stages.len()])
    }

    fn learn(&mut self, examples: &[Example]) {
        let arrays = Arrays::of(examples.iter().map(|example| &example.stages[..]));
        let seconds: Vec<f64> = examples.iter().map(|example| example.seconds).collect();
        self.ask(move |model| {
            model.call_method1("learn", (columns(model.py(), &arrays), array(model.py(), &seconds))).map(drop)
        });
    }
}

pub struct Proposer(pub Callback, pub Pipeline);

impl Strategy for Proposer {
    fn propose(&mut self, space: &Space) -> Vec<Schedule> {
        let (trials, pipeline) = (to_json(&space.trials()), self.1.clone());
        let schedules = self.0.ask(move |propose| {
            let texts: Vec<String> = propose.call1((trials,))?.extract()?;
            texts.iter().map(|text| Schedule::parse(text, &pipeline).map_err(raise)).collect()
        });
        schedules.unwrap_or_default()
    }
}

pub struct Cluster {
    pub target: Target,
    pub count: usize,
    pub measure: Callback,
}

impl Hosts for Cluster {
    fn target(&self) -> Target {
        self.target.clone()
    }

    fn count(&self) -> usize {
        self.count
    }

    fn measure(&mut self, shards: Vec<Vec<String>>) -> loopwright::Result<Vec<Vec<Trial>>> {
        let trials = self.measure.ask(|measure| from_json(&measure.call1((shards,))?.extract::<String>()?));
        trials.ok_or_else(|| Error::other("the hosts did not answer"))
    }
}
