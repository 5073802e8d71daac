//! Problems, states, labs and logs.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use loopwright::Schedule;
use loopwright::experiment::{self, Arrays, CostModel, Dataset, Search, Strategy, Trial};
use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::callbacks::{Callback, Cluster, Proposer};
use crate::caller::{Caller, wait_for};
use crate::running::{Autoscheduler, Bindings, Pipeline};
use crate::{from_json, raise, to_json};

type Bytes<'py> = Bound<'py, PyByteArray>;
/// Features, terms and trials.
type Columns<'py> = [Bytes<'py>; 3];
/// Groups and schedules.
type Labels = [Vec<String>; 2];

pub fn array<'py, T: bytemuck::Pod>(py: Python<'py>, values: &[T]) -> Bytes<'py> {
    PyByteArray::new(py, bytemuck::cast_slice(values))
}

pub fn columns<'py>(py: Python<'py>, arrays: &Arrays) -> Columns<'py> {
    [array(py, &arrays.features), array(py, &arrays.terms), array(py, &arrays.trial)]
}

fn texts(schedules: Vec<Schedule>) -> Vec<String> {
    schedules.iter().map(Schedule::to_string).collect()
}

fn duration(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| raise(format!("{seconds} is no number of seconds")))
}

#[pyclass(frozen)]
pub struct Problem(experiment::Problem);

impl Problem {
    fn parse(&self, text: &str) -> loopwright::Result<Schedule> {
        Schedule::parse(text, self.0.pipeline())
    }

    fn parse_all(&self, texts: &[String]) -> loopwright::Result<Vec<Schedule>> {
        texts.iter().map(|text| self.parse(text)).collect()
    }
}

#[pymethods]
impl Problem {
    #[new]
    fn new(
        py: Python,
        name: &str,
        autoscheduler: &Autoscheduler,
        pipeline: &Pipeline,
        bindings: &Bindings,
    ) -> PyResult<Problem> {
        wait_for(py, |_| experiment::Problem::new(name, &autoscheduler.0, &pipeline.0, &bindings.0))
            .map(Problem)
    }

    fn search(
        &self,
        py: Python,
        options: (usize, usize, f64, u64),
        time_limit: Option<f64>,
        model: Option<Py<PyAny>>,
    ) -> PyResult<Vec<String>> {
        let ((count, beam, noise, seed), time_limit) = (options, time_limit.map(duration).transpose()?);
        wait_for(py, |caller| {
            let model = model.map(|model| Callback::new(model, caller));
            let model = model.as_ref().map(|model| model as &dyn CostModel);
            self.0.search(Search { count, beam, noise, seed, time_limit, model }).map(texts)
        })
    }

    fn sample(&self, py: Python, count: usize, seed: u64) -> PyResult<Vec<String>> {
        wait_for(py, |_| Ok(texts(self.0.sample(count, seed))))
    }

    fn neighbours(&self, py: Python, schedule: &str) -> PyResult<Vec<String>> {
        wait_for(py, |_| Ok(texts(self.0.neighbours(&self.parse(schedule)?))))
    }

    fn features<'py>(&self, py: Python<'py>, schedules: Vec<String>) -> PyResult<Columns<'py>> {
        let stages = wait_for(py, |_| self.0.stages(&self.parse_all(&schedules)?))?;
        Ok(columns(py, &Arrays::of(stages.iter().map(Vec::as_slice))))
    }

    fn predict(&self, py: Python, schedules: Vec<String>) -> PyResult<Vec<f64>> {
        wait_for(py, |_| self.0.predict(&self.parse_all(&schedules)?))
    }

    fn explain(&self, py: Python, schedule: &str) -> PyResult<(String, String)> {
        wait_for(py, |_| self.0.explain(&self.parse(schedule)?).map(|it| (it.to_string(), to_json(&it))))
    }

    fn start(&self) -> State {
        State(self.0.start())
    }
}

#[pyclass(frozen)]
pub struct State(experiment::State);

#[pymethods]
impl State {
    fn is_done(&self) -> bool {
        self.0.is_done()
    }

    fn children(&self, py: Python) -> Vec<State> {
        py.detach(|| self.0.children()).into_iter().map(State).collect()
    }

    fn last_move(&self) -> Option<&str> {
        self.0.last_move()
    }

    fn func(&self) -> Option<&str> {
        self.0.func()
    }

    fn predicted_seconds(&self, py: Python) -> f64 {
        py.detach(|| self.0.predicted_seconds())
    }

    fn features<'py>(&self, py: Python<'py>) -> Columns<'py> {
        columns(py, &Arrays::of([&self.0.stages()[..]]))
    }

    fn schedule(&self, py: Python) -> Option<String> {
        py.detach(|| self.0.schedule().as_ref().map(Schedule::to_string))
    }
}

/// The JSON of the hosts' target, their number, and a function from shards to the JSON of their trials.
type Remote = (String, usize, Py<PyAny>);

/// Starts its worker with the first trial that is made here.
#[pyclass(frozen)]
pub struct Lab {
    problem: experiment::Problem,
    worker: PathBuf,
    local: Mutex<Option<experiment::Lab>>,
}

impl Lab {
    fn with<T: Send>(
        &self,
        py: Python,
        (log, hosts): (Option<PathBuf>, Option<Remote>),
        work: impl FnOnce(&mut experiment::Lab, &Caller) -> loopwright::Result<T> + Send,
    ) -> PyResult<T> {
        let hosts = hosts
            .map(|(target, count, measure)| PyResult::Ok((from_json(&target)?, count, measure)))
            .transpose()?;
        wait_for(py, |caller| {
            let (mut local, mut remote) = (self.local.lock().unwrap_or_else(PoisonError::into_inner), None);
            let lab = match (hosts, &mut *local) {
                (Some((target, count, measure)), _) => {
                    let measure = Callback::new(measure, caller);
                    remote.insert(experiment::Lab::on(&self.problem, Cluster { target, count, measure }))
                }
                (None, Some(lab)) => lab,
                (None, none) => none.insert(experiment::Lab::new(&self.problem, &self.worker)?),
            };
            lab.log_to(log.as_deref())?;
            work(lab, caller)
        })
    }
}

#[pymethods]
impl Lab {
    #[new]
    fn new(problem: &Problem, worker: PathBuf) -> Lab {
        Lab { problem: problem.0.clone(), worker, local: Mutex::default() }
    }

    fn measure(
        &self,
        py: Python,
        place: (Option<PathBuf>, Option<Remote>),
        schedules: Vec<String>,
    ) -> PyResult<String> {
        self.with(py, place, |lab, _| Ok(to_json(&lab.measure(&schedules)?)))
    }

    fn race(
        &self,
        py: Python,
        log: Option<PathBuf>,
        schedules: Vec<String>,
        rounds: usize,
    ) -> PyResult<String> {
        self.with(py, (log, None), |lab, _| Ok(to_json(&lab.race(&schedules, rounds)?)))
    }

    /// The winner, its seconds, the counts of trials and of failures, and the JSON of the log's trials.
    fn tune(
        &self,
        py: Python,
        place: (Option<PathBuf>, Option<Remote>),
        budget: f64,
        seed: u64,
        model: Option<Py<PyAny>>,
        strategy: Option<Py<PyAny>>,
    ) -> PyResult<(String, f64, usize, usize, String)> {
        let budget = duration(budget)?;
        self.with(py, place, |lab, caller| {
            let mut model = model.map(|model| Callback::new(model, caller));
            let mut strategy =
                strategy.map(|it| Proposer(Callback::new(it, caller), self.problem.pipeline().clone()));
            let model = model.as_mut().map(|model| model as &mut dyn CostModel);
            let tuned = lab.tune(budget, seed, model, strategy.as_mut().map(|it| it as &mut dyn Strategy))?;
            Ok((
                tuned.schedule.to_string(),
                tuned.seconds,
                tuned.trials,
                tuned.failures,
                to_json(&lab.trials()),
            ))
        })
    }
}

#[pyclass(frozen)]
pub struct Network(experiment::Network);

#[pymethods]
impl Network {
    #[new]
    fn new(weights: Option<PathBuf>) -> PyResult<Network> {
        let network = weights.map_or_else(|| Ok(experiment::Network::built_in()), experiment::Network::load);
        network.map(Network).map_err(raise)
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        features: PyBuffer<f64>,
        terms: PyBuffer<f64>,
    ) -> PyResult<Bytes<'py>> {
        let (features, terms) = (features.to_vec(py)?, terms.to_vec(py)?);
        Ok(array(py, &py.detach(|| self.0.predict(&features, &terms)).map_err(raise)?))
    }
}

/// Those of the features, and those of the terms.
#[pyfunction]
pub fn names() -> [Vec<&'static str>; 2] {
    [Arrays::feature_names(), Arrays::term_names()]
}

#[pyfunction]
pub fn read_log(py: Python, logs: Vec<PathBuf>) -> PyResult<(String, Vec<String>)> {
    wait_for(py, |_| Trial::read(&logs).map(|(trials, warnings)| (to_json(&trials), warnings)))
}

#[pyfunction]
pub fn read_dataset(py: Python, logs: Vec<PathBuf>) -> PyResult<(Columns, [Bytes; 4], Labels)> {
    let data = wait_for(py, |_| Dataset::read(&logs))?;
    let times = [
        array(py, &data.nest),
        array(py, &data.nest_seconds),
        array(py, &data.seconds),
        array(py, &data.group),
    ];
    Ok((columns(py, &data.arrays), times, [data.groups, data.schedules]))
}
