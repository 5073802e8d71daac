//! Our own cost model, for programs that hold stages as arrays.

use std::fmt;
use std::path::Path;

use anyhow::anyhow;
use loopwright_cost_model::{FEATURES, Model, TERMS};

use crate::{Error, Result};

/// The network that corrects the price of each term.
#[derive(Clone)]
pub struct Network(Model);

impl Network {
    /// With the weights that are built in, whether or not this machine is calibrated.
    pub fn built_in() -> Network {
        Network(Model::shipped())
    }

    /// From a file that `loopwright train` or `calibrate` wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Network> {
        Model::load(path.as_ref()).map(Network).map_err(Error::new)
    }

    /// The seconds of each stage. `features` and `terms` are laid out as in [`Arrays`](super::Arrays).
    pub fn predict(&self, features: &[f64], terms: &[f64]) -> Result<Vec<f64>> {
        let (stages, columns) = (terms.len() / TERMS.len(), [FEATURES.len(), TERMS.len()]);
        if [features.len(), terms.len()] != columns.map(|columns| stages * columns) {
            return Err(Error(anyhow!("each stage needs {} features and {} terms", columns[0], columns[1])));
        }
        Ok(self.0.seconds_from(features, terms))
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").finish_non_exhaustive()
    }
}
