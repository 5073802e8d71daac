//! `loopwright._native`: the Rust API, type for type. `python/loopwright/` gives it the shape that users see.
//!
//! Schedules cross as their text, records as JSON, and arrays by the buffer protocol.

mod callbacks;
mod caller;
mod research;
mod running;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

pyo3::create_exception!(
    loopwright,
    Error,
    PyException,
    "Why something failed: the place, the cause and the way out."
);

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::Error;
    #[pymodule_export]
    use super::research::{Lab, Network, Problem, State, names, read_dataset, read_log};
    #[pymodule_export]
    use super::running::{Autoscheduler, Bindings, Call, Kernel, Pipeline, is_usable, target};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// With keywords in place of the command line's flags, where the message shows a way out.
fn raise(error: impl ToString) -> PyErr {
    let mut message = error.to_string().replace("`--param ", "`");
    if let Some((start, size)) = message.rsplit_once("`--size ")
        && let Some((name, extents)) = size.trim_end_matches('`').rsplit_once('=')
    {
        let shape: Vec<&str> = extents.rsplit('x').collect();
        message =
            format!("{start}`{name}=({}{})`", shape.join(", "), if shape.len() == 1 { "," } else { "" });
    }
    Error::new_err(message)
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only strings for keys")
}

fn from_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    serde_json::from_str(text).map_err(raise)
}
