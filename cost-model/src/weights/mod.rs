//! The files that hold a network's weights. They outlast the features and the terms that they were trained with.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use loopwright_network::Parameter;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::features::input_names;
use crate::model::Model;
use crate::terms::TERMS;

const FORMAT_VERSION: u32 = 2;

/// The metadata is one entry, in JSON, so that equal models make equal files.
const METADATA_KEY: &str = "loopwright";

/// For each input that a file of version 1 may have, its mean over the logs that the shipped model is trained on.
const VERSION_1_MEANS: &str = include_str!("version-1-means.json");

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
    /// One for each of `features`.
    #[serde(default)]
    means: Vec<f32>,
    terms: Vec<String>,
    trained: bool,
    training: Vec<BTreeMap<String, serde_json::Value>>,
}

impl Model {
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
            means: self.means.clone(),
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
        let metadata = match serde_json::from_str::<Version>(text).context(FOREIGN)?.format_version {
            1 => from_version_1(serde_json::from_str(text).context(FOREIGN)?)?,
            FORMAT_VERSION => serde_json::from_str(text).context(FOREIGN)?,
            version => bail!(
                "the format has version {version}, and this Loopwright reads 1 to {FORMAT_VERSION}; update it"
            ),
        };
        let ends = (metadata.widths.first(), metadata.widths.last());
        let fits = metadata.widths.len() > 1
            && metadata.means.len() == metadata.features.len()
            && metadata.means.iter().all(|mean| mean.is_finite())
            && ends == (Some(&metadata.features.len()), Some(&metadata.terms.len()));
        ensure!(fits, "the network's widths do not match its features and terms");
        let tensors = SafeTensors::deserialize(bytes)?;
        let shapes = metadata.widths.windows(2).flat_map(|pair| [vec![pair[1], pair[0]], vec![pair[1]]]);
        let mut parameters = shapes
            .enumerate()
            .map(|(index, shape)| read(&tensors, index, shape))
            .collect::<Result<Vec<_>>>()?;
        let means = match_inputs(&mut parameters, &metadata, &input_names());
        match_terms(&mut parameters, &metadata);
        Ok(Model { parameters, means, training: metadata.training })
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

/// Version 1 has no means.
fn from_version_1(metadata: Metadata) -> Result<Metadata> {
    let known: HashMap<String, f32> = serde_json::from_str(VERSION_1_MEANS)?;
    let mean = |name: &String| {
        known.get(name).copied().with_context(|| format!("version 1 of the format has no `{name}`"))
    };
    Ok(Metadata { means: metadata.features.iter().map(mean).collect::<Result<_>>()?, ..metadata })
}

/// Gives the first layer a column for each of `inputs`, and returns their means. One that the file lacks has no
/// effect. One that only the file has is frozen at its mean.
fn match_inputs(parameters: &mut [Parameter], metadata: &Metadata, inputs: &[String]) -> Vec<f32> {
    let [weight, bias, ..] = parameters else { return Vec::new() };
    let places: Vec<Option<usize>> =
        inputs.iter().map(|name| metadata.features.iter().position(|it| it == name)).collect();
    let pick =
        |row: &[f32]| places.iter().map(|place| place.map_or(0.0, |place| row[place])).collect::<Vec<f32>>();
    for (row, bias) in weight.values.chunks(weight.shape[1]).zip(&mut bias.values) {
        let gone = (0..row.len()).filter(|&column| !places.contains(&Some(column)));
        gone.for_each(|column| *bias += row[column] * metadata.means[column]);
    }
    weight.values = weight.values.chunks(weight.shape[1]).flat_map(pick).collect();
    weight.shape[1] = inputs.len();
    pick(&metadata.means)
}

/// Gives the last layer a row for each of [`TERMS`]. One that the file lacks keeps its price.
fn match_terms(parameters: &mut [Parameter], metadata: &Metadata) {
    for last in parameters.iter_mut().rev().take(2) {
        let width = last.values.len() / last.shape[0];
        let row = |name: &str| match metadata.terms.iter().position(|it| it == name) {
            Some(place) => last.values[place * width..][..width].to_vec(),
            None => vec![0.0; width],
        };
        last.values = TERMS.iter().flat_map(|term| row(term.name)).collect();
        last.shape[0] = TERMS.len();
    }
}
