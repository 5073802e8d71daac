//! The type in which a filter's scans run.
//!
//! Each step's rounding error is fed back too. With poles near 1, it is summed over so many later points
//! that an `f32` has no digit left.

use super::{Filter, Scan};
use crate::ir::{Kind, Type};

/// The most by which a scan in `f32` may magnify an error.
const MOST_NOISE_GAIN: f64 = 32.0;
/// A response that keeps within that gain has died away long before this many points.
const RESPONSE_LENGTH: usize = 2048;

impl Filter {
    /// Integers must wrap on overflow, for tiles to agree with the serial form. Floats are `f64`, unless the
    /// coefficients are known to need no more than the source has.
    pub fn state_type(&self) -> Type {
        let is_quiet = |scan: &Scan| noise_gain(scan).is_some_and(|gain| gain <= MOST_NOISE_GAIN);
        match self.element {
            Type::F32 if !self.scans.iter().all(is_quiet) => Type::F64,
            element if element.is_float() => element,
            element => element.with_kind(Kind::UInt),
        }
    }
}

/// The sum of the magnitudes of the response to one error, if the feedback is constant.
fn noise_gain(scan: &Scan) -> Option<f64> {
    let feedback: Vec<f64> =
        scan.feedback.iter().map(|a| Some(a.as_const()?.to_f64())).collect::<Option<_>>()?;
    let mut response = vec![1.0];
    for _ in 0..RESPONSE_LENGTH {
        response.push(feedback.iter().zip(response.iter().rev()).map(|(a, earlier)| a * earlier).sum());
    }
    Some(response.into_iter().map(f64::abs).sum())
}
