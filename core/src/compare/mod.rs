//! Decides whether two runs of a pipeline agree.
//!
//! Outputs that no rounded float feeds must be equal. The others get a tolerance, which
//! `docs/tuning.md` states, and which a wrong row, column or tail cannot hide in.

#[cfg(test)]
mod tests;
mod tolerance;

use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

use tolerance::{Tolerance, longest_sum, tolerances};

use crate::ir::{Buffer, Name, Range, Scalar, Type};
use crate::pipeline::{Pipeline, Sizes};

/// Rounding may move a float by this share of its own magnitude or of the output's typical one.
const SINGLE_TOLERANCE: f64 = 2e-4;
const DOUBLE_TOLERANCE: f64 = 1e-10;
/// Beyond this many terms, the rounding of a serial sum no longer averages out, and the tolerance grows in proportion.
const LONG_SUM: f64 = 1e5;
/// At most one element in this many may have flipped.
const ELEMENTS_PER_FLIP: usize = 100;
/// A shorter dimension is taken for channels, which flip together and have no border.
const SPATIAL_EXTENT: i32 = 8;
/// Fewer flips than this make no pattern.
const PATTERN: usize = 4;

/// How an output differs from what was expected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);

/// Compares two sets of output buffers. With `strict`, floats must have the same bits too, though
/// every NaN counts as the same.
pub fn compare(
    pipeline: &Pipeline,
    strict: bool,
    expected: &[Buffer],
    actual: &[Buffer],
) -> Result<(), Mismatch> {
    compare_at(pipeline, &Sizes::default(), strict, expected, actual)
}

/// As [`compare`], and allows for the sums that are very long at `sizes`.
pub fn compare_at(
    pipeline: &Pipeline,
    sizes: &Sizes,
    strict: bool,
    expected: &[Buffer],
    actual: &[Buffer],
) -> Result<(), Mismatch> {
    let (outputs, widening) = (tolerances(pipeline), (longest_sum(pipeline, sizes) / LONG_SUM).max(1.0));
    if expected.len() != outputs.len() || actual.len() != outputs.len() {
        let (wanted, expected, actual) = (outputs.len(), expected.len(), actual.len());
        return Err(Mismatch(format!(
            "the pipeline has {wanted} output buffers, not {expected} and {actual}"
        )));
    }
    izip!(outputs, expected, actual).try_for_each(|((name, tolerance), expected, actual)| {
        compare_buffers(name, if strict { Tolerance::Bits } else { tolerance }, widening, expected, actual)
    })
}

fn compare_buffers(
    name: Name,
    tolerance: Tolerance,
    widening: f64,
    expected: &Buffer,
    actual: &Buffer,
) -> Result<(), Mismatch> {
    if (expected.element(), expected.shape()) != (actual.element(), actual.shape()) {
        return Err(Mismatch(format!("`{name}` is {actual:?}, unlike {expected:?} in type or shape")));
    }
    let wrong = wrong_offsets(tolerance, widening, expected, actual);
    let Some(&first) = wrong.first() else { return Ok(()) };
    let pattern = match tolerance {
        Tolerance::Flips => match pattern(expected, &wrong) {
            Some(pattern) => format!(", {pattern}"),
            None => return Ok(()),
        },
        _ => String::new(),
    };
    Err(Mismatch(format!(
        "`{name}({})` is {} instead of {}; {} of {} elements differ{pattern}",
        expected.coordinates(first).iter().format(", "),
        actual.get(first),
        expected.get(first),
        wrong.len(),
        expected.len(),
    )))
}

/// The elements that differ by more than rounding.
fn wrong_offsets(tolerance: Tolerance, widening: f64, expected: &Buffer, actual: &Buffer) -> Vec<usize> {
    const BLOCK: usize = 64;
    let share = widening
        * match tolerance {
            Tolerance::Bits | Tolerance::Value => 0.0,
            Tolerance::Double if expected.element().bits == 64 => DOUBLE_TOLERANCE,
            _ => SINGLE_TOLERANCE,
        };
    let typical = typical_magnitude(expected);
    // The least error may round a half the other way.
    let last_place = match expected.element() {
        Type::F16 if share > 0.0 => half::f16::EPSILON.into(),
        Type::BF16 if share > 0.0 => half::bf16::EPSILON.into(),
        _ => 0.0,
    };
    let near = |a: f64, b: f64| a.is_finite() && (a - b).abs() <= (share + last_place) * a.abs().max(typical);
    let agree = |offset: usize| match (expected.get(offset), actual.get(offset)) {
        (Scalar::Float(a), Scalar::Float(b)) => {
            a.to_bits() == b.to_bits()
                || (a.is_nan() && b.is_nan())
                || (tolerance > Tolerance::Bits && near(a, b))
        }
        (a, b) if share == 0.0 || expected.element().is_bool() => a == b,
        // Large integers are further apart than one where an f32 has run out of digits.
        (a, b) => (a.to_i128() - b.to_i128()).abs() <= 1 + (a.to_i128().abs() >> 16),
    };
    // Tuning compares whole photographs in every trial, so the usual cases skip `agree`.
    let singles = expected.as_slice::<f32>().zip(actual.as_slice::<f32>()).filter(|_| share > 0.0);
    let bytes = BLOCK * expected.element().bytes();
    let blocks = expected.bytes().chunks(bytes).zip(actual.bytes().chunks(bytes));
    (blocks.positions(|(a, b)| a != b))
        .flat_map(|block| block * BLOCK..expected.len().min((block + 1) * BLOCK))
        .filter(|&at| !singles.is_some_and(|(a, b)| near(a[at].into(), b[at].into())) && !agree(at))
        .collect()
}

/// The median size of the finite, non-zero elements, which neither sparseness nor outliers move.
fn typical_magnitude(buffer: &Buffer) -> f64 {
    // An odd step, so that the sample does not keep to one column of a power-of-two width.
    let sample = (0..buffer.len()).step_by((buffer.len() / 1000) | 1);
    let magnitudes = sample.map(|offset| buffer.get(offset).to_f64().abs());
    let sorted = magnitudes.filter(|size| size.is_normal()).sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0.0)
}

/// Why the differences at `wrong` are not rare and scattered, if they are not.
fn pattern(buffer: &Buffer, wrong: &[usize]) -> Option<&'static str> {
    if wrong.len() > buffer.len().div_ceil(ELEMENTS_PER_FLIP) {
        return Some("too many for flipped comparisons");
    }
    let spatial: Vec<(usize, usize)> = (buffer.shape().iter().zip(buffer.strides()))
        .filter(|(range, _)| range.extent >= SPATIAL_EXTENT)
        .map(|(&Range { extent, .. }, stride)| (extent as usize, stride as usize))
        .collect();
    let fills_a_line = |&(extent, stride): &(usize, usize)| {
        let mut lines: FxHashMap<usize, usize> = FxHashMap::default();
        for offset in wrong {
            *lines.entry(offset - offset / stride % extent * stride).or_default() += 1;
        }
        lines.values().any(|&count| count >= PATTERN.max(extent / 4))
    };
    let edges = |offset: usize| {
        spatial
            .iter()
            .filter(|(extent, stride)| [0, extent - 1].contains(&(offset / stride % extent)))
            .count()
    };
    let on_border = wrong.iter().filter(|&&offset| edges(offset) > 0).count();
    if spatial.iter().any(fills_a_line) {
        Some("along a row or column")
    } else if wrong.iter().any(|&offset| edges(offset) == spatial.len()) {
        Some("one of them at a corner")
    } else if on_border >= PATTERN.max(wrong.len() / 3) {
        Some("many of them on the border")
    } else {
        None
    }
}
