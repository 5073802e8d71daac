//! Pipelines, schedules and kernels.

use std::path::PathBuf;

use loopwright::{Cache, Number, Schedule, SpaceConfig, Target, View};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;

use crate::caller::wait_for;
use crate::{from_json, raise, to_json};

#[pyclass(frozen)]
pub struct Pipeline(pub loopwright::Pipeline);

#[pymethods]
impl Pipeline {
    #[new]
    fn parse(py: Python, text: &str) -> PyResult<Pipeline> {
        py.detach(|| loopwright::Pipeline::parse(text)).map(Pipeline).map_err(raise)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Pipeline> {
        py.detach(|| loopwright::Pipeline::load(path)).map(Pipeline).map_err(raise)
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn signature(&self) -> String {
        to_json(&self.0.signature())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn own_schedule(&self) -> PyResult<Option<String>> {
        Ok(self.0.schedule().map_err(raise)?.map(|schedule| schedule.to_string()))
    }
}

/// The JSON of a target.
#[pyfunction]
pub fn target(name: PathBuf, threads: Option<usize>) -> PyResult<String> {
    Ok(to_json(&threads.into_iter().fold(Target::named(name).map_err(raise)?, Target::with_threads)))
}

/// With the cache that it uses.
#[pyclass(frozen)]
pub struct Autoscheduler(pub loopwright::Autoscheduler, Cache);

#[pymethods]
impl Autoscheduler {
    #[new]
    fn new(
        target: &str,
        strict_float: bool,
        weights: Option<PathBuf>,
        without: Vec<String>,
        cache: PathBuf,
        cache_bytes: u64,
    ) -> PyResult<Autoscheduler> {
        let space =
            without.iter().try_fold(SpaceConfig::new(), |space, name| space.without(name)).map_err(raise)?;
        let inner = loopwright::Autoscheduler::new(from_json(target)?)
            .with_strict_float(strict_float)
            .with_space(space);
        let inner =
            weights.into_iter().try_fold(inner, loopwright::Autoscheduler::with_weights).map_err(raise)?;
        Ok(Autoscheduler(inner, Cache::new(cache).with_limit(cache_bytes)))
    }

    fn schedule(&self, py: Python, pipeline: &Pipeline, bindings: &Bindings) -> PyResult<String> {
        wait_for(py, |_| Ok(self.1.schedule(&self.0, &pipeline.0, &bindings.0)?.to_string()))
    }

    fn keep(&self, py: Python, pipeline: &Pipeline, bindings: &Bindings, schedule: &str) -> PyResult<()> {
        wait_for(py, |_| {
            self.1.keep(&self.0, &pipeline.0, &bindings.0, &Schedule::parse(schedule, &pipeline.0)?)
        })
    }

    fn compile(&self, py: Python, pipeline: &Pipeline, schedule: &str) -> PyResult<Kernel> {
        wait_for(py, |_| {
            self.1.compile(&self.0.compiler(), &pipeline.0, &Schedule::parse(schedule, &pipeline.0)?)
        })
        .map(Kernel)
    }
}

#[pyclass(frozen)]
pub struct Bindings(pub loopwright::Bindings);

#[pymethods]
impl Bindings {
    /// `shapes` are numpy's. The inputs in `data` are copied.
    #[new]
    fn new(
        pipeline: &Pipeline,
        shapes: Vec<(String, Vec<usize>)>,
        params: Vec<(String, Value)>,
        data: Vec<(String, Array)>,
    ) -> PyResult<Bindings> {
        let mut bindings = loopwright::Bindings::new(&pipeline.0);
        for (name, shape) in shapes {
            bindings.array(&name, &reversed(&shape)).map_err(raise)?;
        }
        for (name, value) in params {
            bindings.param(&name, value.number()).map_err(raise)?;
        }
        for (name, array) in data {
            bindings.copy(&name, &array.view()?).map_err(raise)?;
        }
        Ok(Bindings(bindings))
    }
}

#[pyclass(frozen)]
pub struct Kernel(loopwright::Kernel);

#[pymethods]
impl Kernel {
    fn at(&self, bindings: &Bindings) -> PyResult<Call> {
        self.0.at(&bindings.0).map(Call).map_err(raise)
    }
}

#[pyclass(frozen)]
pub struct Call(loopwright::Call);

#[pymethods]
impl Call {
    fn output_shapes(&self) -> Vec<Vec<usize>> {
        self.0.output_extents().iter().map(|extents| reversed(extents)).collect()
    }

    fn run(&self, py: Python, inputs: Vec<Array>, params: Vec<Value>, outputs: Vec<Array>) -> PyResult<()> {
        let [inputs, outputs] =
            [&inputs, &outputs].map(|arrays| arrays.iter().map(Array::view).collect::<PyResult<Vec<_>>>());
        let (inputs, mut outputs) = (inputs?, outputs?);
        let params: Vec<Number> = params.into_iter().map(Value::number).collect();
        py.detach(|| self.0.run(&inputs, &params, &mut outputs)).map_err(raise)
    }
}

/// Whether code can run on `array` where it lies.
#[pyfunction]
pub fn is_usable(array: Array) -> PyResult<bool> {
    Ok(array.try_view()?.is_some())
}

/// A parameter's.
enum Value {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl FromPyObject<'_, '_> for Value {
    type Error = PyErr;

    fn extract(value: Borrowed<PyAny>) -> PyResult<Value> {
        if value.is_instance_of::<pyo3::types::PyFloat>() {
            return value.extract().map(Value::Float);
        }
        let integer = value.extract().map(Value::Signed).or_else(|_| value.extract().map(Value::Unsigned));
        integer.or_else(|_| value.extract().map(Value::Float))
    }
}

impl Value {
    fn number(self) -> Number {
        match self {
            Value::Signed(value) => value.into(),
            Value::Unsigned(value) => value.into(),
            Value::Float(value) => value.into(),
        }
    }
}

/// A numpy array, which cannot be freed or resized while this lasts.
pub struct Array {
    buffer: PyUntypedBuffer,
    rank: usize,
}

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(array: Borrowed<PyAny>) -> PyResult<Array> {
        match PyUntypedBuffer::get(&array) {
            Ok(buffer) => Ok(Array { rank: buffer.dimensions(), buffer }),
            // PyO3 takes no buffer without axes.
            Err(_) if array.getattr("ndim")?.eq(0)? => {
                Ok(Array { buffer: PyUntypedBuffer::get(&array.call_method1("reshape", (1,))?)?, rank: 0 })
            }
            Err(error) => Err(error),
        }
    }
}

impl Array {
    fn view(&self) -> PyResult<View<'_>> {
        self.try_view()?.ok_or_else(|| raise("an array needs a dense copy"))
    }

    fn try_view(&self) -> PyResult<Option<View<'_>>> {
        let Array { buffer, rank } = self;
        let (extents, strides) = (reversed(&buffer.shape()[..*rank]), reversed(&buffer.strides()[..*rank]));
        // SAFETY: the exporter keeps this memory until the buffer is released. `_calling.py` has checked the type, and
        // has kept outputs apart from all else.
        unsafe {
            View::from_raw_parts(
                buffer.buf_ptr().cast(),
                buffer.item_size(),
                &extents,
                &strides,
                !buffer.readonly(),
            )
        }
        .map_err(raise)
    }
}

fn reversed<T: Copy>(axes: &[T]) -> Vec<T> {
    axes.iter().rev().copied().collect()
}
