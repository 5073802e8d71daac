//! Cost functions, and the files that hold a network's weights.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::schedule::Schedule;
use loopwright_core::space::LoopNest;
use loopwright_core::target::Target;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::facts::StageFacts;
use crate::features::{Row, input_names};
use crate::network::{self, Parameter};
use crate::sample::Sample;
use crate::terms::TERMS;
use crate::train::{TrainOptions, train};

const FORMAT_VERSION: u32 = 1;

/// The metadata is one entry, in JSON, so that equal models make equal files.
const METADATA_KEY: &str = "loopwright";

const SHIPPED: &[u8] = include_bytes!("../../weights/model.safetensors");

/// What the search minimizes.
pub trait Cost: Sync {
    /// The seconds that each stage adds to a run.
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64>;

    /// The seconds of one run.
    fn nest_seconds(&self, nest: &LoopNest) -> f64 {
        self.stage_seconds(&StageFacts::of_nest(nest)).iter().sum()
    }

    /// The seconds of one run under any legal schedule.
    fn predict(
        &self,
        pipeline: &Pipeline,
        sizes: &Sizes,
        target: &Target,
        schedule: &Schedule,
    ) -> Result<f64> {
        let options = Options { target: target.clone(), strict_float: false };
        Ok(self.nest_seconds(&LoopNest::of(pipeline, sizes, &options, schedule)?))
    }
}

/// A cost that measurements improve.
pub trait Learned: Cost {
    fn learn(&mut self, samples: &[Sample], options: &TrainOptions) -> Result<()>;
}

impl Learned for Model {
    fn learn(&mut self, samples: &[Sample], options: &TrainOptions) -> Result<()> {
        *self = train(self, samples, options)?.model;
        Ok(())
    }
}

/// The hand-set prices of [`TERMS`], with no learning.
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
    /// How it was trained: one entry per round, oldest first.
    pub(crate) training: Vec<BTreeMap<String, serde_json::Value>>,
}

#[derive(Deserialize)]
struct Version {
    format_version: u32,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    format_version: u32,
    /// From the inputs to the outputs.
    widths: Vec<usize>,
    features: Vec<String>,
    terms: Vec<String>,
    trained: bool,
    training: Vec<BTreeMap<String, serde_json::Value>>,
}

impl Cost for Model {
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
        self.row_seconds(&stages.iter().map(Row::of).collect::<Vec<_>>())
    }
}

impl Model {
    /// The one that is built in.
    pub fn shipped() -> Model {
        Model::from_bytes(SHIPPED).expect("a test loads the shipped weights")
    }

    /// One that predicts what [`Analytic`] does.
    pub fn untrained() -> Model {
        Model { parameters: network::initial(), training: Vec::new() }
    }

    /// The seconds of each of [`TERMS`], at its corrected price.
    pub fn term_seconds(&self, stage: &StageFacts) -> Vec<f64> {
        let mut rows = vec![Row::of(stage); TERMS.len()];
        for (term, row) in rows.iter_mut().enumerate() {
            row.seconds[..term].fill(0.0);
            row.seconds[term + 1..].fill(0.0);
        }
        self.row_seconds(&rows)
    }

    pub(crate) fn row_seconds<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> Vec<f64> {
        network::predict(&self.parameters, rows)
    }

    pub fn load(path: &Path) -> Result<Model> {
        let model = fs::read(path).map_err(anyhow::Error::from).and_then(|bytes| Model::from_bytes(&bytes));
        model.with_context(|| format!("cannot read the weights in {}", path.display()))
    }

    /// Leaves an existing file as it was on failure.
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let folder = std::path::absolute(path)?.with_file_name("");
            let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
            file.write_all(&self.to_bytes()?)?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let widths = self.parameters.iter().skip(1).step_by(2).map(|bias| bias.values.len());
        let metadata = Metadata {
            format_version: FORMAT_VERSION,
            widths: [input_names().len()].into_iter().chain(widths).collect(),
            features: input_names(),
            terms: TERMS.iter().map(|term| term.name.to_owned()).collect(),
            trained: !self.training.is_empty(),
            training: self.training.clone(),
        };
        let bytes =
            |parameter: &Parameter| parameter.values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let data: Vec<Vec<u8>> = self.parameters.iter().map(bytes).collect();
        let mut tensors = Vec::new();
        for (index, (parameter, data)) in self.parameters.iter().zip(&data).enumerate() {
            tensors.push((tensor_name(index), TensorView::new(Dtype::F32, parameter.shape.clone(), data)?));
        }
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(&metadata)?)]);
        Ok(safetensors::serialize(tensors, Some(metadata))?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Model> {
        const FOREIGN: &str = "this is not a file that `loopwright train` wrote, or it is damaged";
        let (_, header) = SafeTensors::read_metadata(bytes).context(FOREIGN)?;
        let text =
            header.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY)).context(FOREIGN)?;
        let version = serde_json::from_str::<Version>(text).context(FOREIGN)?.format_version;
        ensure!(
            version == FORMAT_VERSION,
            "the format has version {version}, and this Loopwright reads {FORMAT_VERSION}; update it"
        );
        let metadata: Metadata = serde_json::from_str(text).context(FOREIGN)?;
        let ends = (metadata.widths.first(), metadata.widths.last());
        let fits = metadata.widths.len() > 1
            && ends == (Some(&metadata.features.len()), Some(&metadata.terms.len()));
        ensure!(fits, "the network's widths do not match its features and terms");
        let tensors = SafeTensors::deserialize(bytes)?;
        let shapes = metadata.widths.windows(2).flat_map(|pair| [vec![pair[1], pair[0]], vec![pair[1]]]);
        let mut parameters = shapes
            .enumerate()
            .map(|(index, shape)| read(&tensors, index, shape))
            .collect::<Result<Vec<_>>>()?;
        rearrange(&mut parameters, &metadata)?;
        Ok(Model { parameters, training: metadata.training })
    }
}

fn tensor_name(index: usize) -> String {
    format!("layers.{}.{}", index / 2, ["weight", "bias"][index % 2])
}

fn read(tensors: &SafeTensors, index: usize, shape: Vec<usize>) -> Result<Parameter> {
    let name = tensor_name(index);
    let tensor = tensors.tensor(&name)?;
    ensure!(
        tensor.dtype() == Dtype::F32 && tensor.shape() == shape && !shape.contains(&0),
        "`{name}` is not f32 of shape {shape:?}"
    );
    let values: Vec<f32> =
        tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    ensure!(values.iter().all(|value| value.is_finite()), "`{name}` holds numbers that are not finite");
    Ok(Parameter { shape, values })
}

/// Matches the first and the last layer to today's features and terms by name. A feature that the
/// file lacks is ignored, and a term that it lacks keeps its hand-set price.
fn rearrange(parameters: &mut [Parameter], metadata: &Metadata) -> Result<()> {
    let places = |stored: &[String], known: Vec<String>| {
        let unknown = stored.iter().find(|name| !known.contains(name));
        ensure!(
            unknown.is_none(),
            "this Loopwright has no `{}`; update it, or train again",
            unknown.map_or("", String::as_str)
        );
        Ok(known.iter().map(|name| stored.iter().position(|other| other == name)).collect::<Vec<_>>())
    };
    let inputs = places(&metadata.features, input_names())?;
    let outputs = places(&metadata.terms, TERMS.iter().map(|term| term.name.to_owned()).collect())?;
    let first = &mut parameters[0];
    let rows = first.values.chunks(first.shape[1]);
    first.values =
        rows.flat_map(|row| inputs.iter().map(|place| place.map_or(0.0, |place| row[place]))).collect();
    first.shape[1] = inputs.len();
    for last in parameters.iter_mut().rev().take(2) {
        let width = last.values.len() / last.shape[0];
        let row = |place: &Option<usize>| {
            place.map_or(vec![0.0; width], |place| last.values[place * width..][..width].to_vec())
        };
        last.values = outputs.iter().flat_map(row).collect();
        last.shape[0] = outputs.len();
    }
    Ok(())
}
