//! The pipelines in `datasets/pipelines` compute what their names say.

use std::fs;

use itertools::{Itertools, iproduct};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{elements, pipeline, run};
use crate::ir::{Buffer, Range, Scalar, Type};
use crate::pipeline::{Pipeline, Sizes};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../datasets/pipelines");

/// The name and the text of each pipeline.
pub fn sources() -> Vec<(String, String)> {
    let paths = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "lw")).sorted();
    paths
        .map(|path| (path.file_stem().unwrap().display().to_string(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn load(name: &str) -> Pipeline {
    pipeline(&fs::read_to_string(format!("{FOLDER}/{name}.lw")).unwrap())
}

fn buffer(ty: Type, extents: &[i32], mut value: impl FnMut(&[i64]) -> f64) -> Buffer {
    let mut buffer = Buffer::new(ty, &extents.iter().copied().map(Range::from_zero).collect_vec()).unwrap();
    (0..buffer.len())
        .for_each(|offset| buffer.set(offset, Scalar::Float(value(&buffer.coordinates(offset)))));
    buffer
}

fn noise(ty: Type, extents: &[i32]) -> Buffer {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let top = if ty.is_float() { 1.0 } else { ty.max_value() as f64 + 1.0 };
    buffer(ty, extents, |_| rng.random::<f64>() * top)
}

/// The output at its default extents.
fn apply(pipeline: &Pipeline, inputs: Vec<Buffer>) -> Buffer {
    let shapes = pipeline.inputs.iter().zip(&inputs).map(|(input, data)| (input.name, data.shape().to_vec()));
    let sizes = Sizes { buffers: shapes.collect(), ..Sizes::default() };
    let extents = pipeline.outputs[0].extents.iter().flatten();
    let shape = extents.map(|e| Range::from_zero(sizes.evaluate(e).unwrap().to_i128() as i32)).collect_vec();
    run(pipeline, inputs, &shape).remove(0)
}

fn at(buffer: &Buffer, coordinates: &[i64]) -> Option<f64> {
    Some(buffer.get(buffer.offset(coordinates)?).to_f64())
}

#[test]
fn all_are_finite_on_noise_at_the_smallest_size() {
    for (name, source) in sources() {
        let pipeline = pipeline(&source);
        let inputs = pipeline.inputs.iter().map(|input| {
            let smallest = input.estimate.iter().flatten().map(|range| if range.extent == 3 { 3 } else { 1 });
            noise(input.element, &smallest.collect_vec())
        });
        let output = elements(&apply(&pipeline, inputs.collect()));
        assert!(!output.is_empty() && output.iter().all(|value| value.is_finite()), "{name}: {output:?}");
    }
}

#[test]
fn smoothing_leaves_a_flat_photo_as_it_is() {
    let flat = buffer(Type::U8, &[3, 2, 3], |at| [200.0, 90.0, 40.0][at[2] as usize]);
    for name in ["blur", "iir_blur", "max_filter", "nl_means", "pyramid_interpolate"] {
        assert_eq!(apply(&load(name), vec![flat.clone()]), flat, "{name}");
    }
    assert_eq!(elements(&apply(&load("bilateral_grid"), vec![flat])), [117.0; 6]);
}

#[test]
fn local_laplacian_without_a_boost_rebuilds_its_input() {
    let mut parts = (*load("local_laplacian")).clone();
    parts.params[0].default = Some(Scalar::Float(0.0));
    let photo = noise(Type::U8, &[3, 2, 3]);
    assert_eq!(apply(&Pipeline::new(parts).unwrap(), vec![photo.clone()]), photo);
}

#[test]
fn max_filter_is_the_maximum_over_a_disc() {
    let spots = [(0, 0, 9.0), (31, 30, 5.0), (3, 59, 7.0)];
    let spot = |at: &[i64]| spots.iter().find(|spot| [spot.0, spot.1] == at[..2]).map_or(0.0, |spot| spot.2);
    let expected = buffer(Type::U8, &[32, 60, 1], |at| {
        let near = spots.iter().filter(|(x, y, _)| (at[0] - x).pow(2) + (at[1] - y).pow(2) <= 26 * 26 + 13);
        near.map(|spot| spot.2).fold(0.0, f64::max)
    });
    assert_eq!(apply(&load("max_filter"), vec![buffer(Type::U8, &[32, 60, 1], spot)]), expected);
}

#[test]
fn camera_pipe_finds_the_colour_of_a_flat_mosaic_with_a_hot_pixel() {
    let sample = |at: &[i64]| {
        if at == [3, 2] {
            60000.0
        } else {
            [[400.0, 600.0], [200.0, 400.0]][at[1] as usize % 2][at[0] as usize % 2]
        }
    };
    // The matrix turns (600, 400, 200) into (762, 390, 78).
    let level = |at: &[i64]| {
        (255.0 * (([762.0, 390.0, 78.0][at[2] as usize] - 25.0) / 998_f64).powf(1.0 / 2.2)).round()
    };
    let photo = apply(&load("camera_pipe"), vec![buffer(Type::U16, &[7, 6], sample)]);
    assert_eq!(photo, buffer(Type::U8, &[7, 6, 3], level));
}

#[test]
fn histogram_equalize_spreads_four_grays_evenly() {
    let photo = buffer(Type::U8, &[2, 2, 3], |at| (100 + at[0] + 2 * at[1]) as f64);
    assert_eq!(elements(&apply(&load("histogram_equalize"), vec![photo]))[..4], [64.0, 128.0, 191.0, 255.0]);
}

#[test]
fn harris_is_positive_at_a_corner_and_negative_on_an_edge() {
    let square = buffer(Type::U8, &[12, 12, 3], |at| if at[0] >= 4 && at[1] >= 4 { 255.0 } else { 0.0 });
    let response = apply(&load("harris"), vec![square]);
    assert!(at(&response, &[4, 4]) > Some(0.0) && at(&response, &[4, 9]) < Some(0.0));
}

#[test]
fn conv_layer_is_a_padded_convolution() {
    let [image, filter, bias] =
        [&[2, 4, 3, 1][..], &[3, 3, 3, 2], &[3]].map(|extents| noise(Type::F32, extents));
    let expected = buffer(Type::F32, &[3, 4, 3, 1], |p| {
        let tap = |(c, i, j)| {
            Some(at(&filter, &[p[0], i, j, c])? * at(&image, &[c, p[1] + i - 1, p[2] + j - 1, 0])?)
        };
        iproduct!(0..2, 0..3, 0..3).filter_map(tap).chain(at(&bias, &p[..1])).sum()
    });
    let actual = apply(&load("conv_layer"), vec![image, filter, bias]);
    assert!(elements(&actual).iter().zip_eq(elements(&expected)).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn matmul_is_row_major() {
    let a = Buffer::from_slice(&[3, 2], &[1_f32, 2., 3., 4., 5., 6.]).unwrap();
    let b = Buffer::from_slice(&[2, 3], &[7_f32, 8., 9., 10., 11., 12.]).unwrap();
    assert_eq!(elements(&apply(&load("matmul"), vec![a, b])), [58.0, 64.0, 139.0, 154.0]);
}
