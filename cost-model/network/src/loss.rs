//! The constants of the loss, which training and refitting both minimize.

/// The weights of the parts of the loss, beside the error of each sample's time.
pub const NESTS: f64 = 1.0;
pub const ORDER: f64 = 0.5;
/// An error that a whole group shares misleads no search, and is often the machine's mood.
pub const OFFSET: f64 = 0.25;

/// A nest that takes less than this share of its group's best time hardly counts.
pub const NEGLIGIBLE: f64 = 0.05;

/// Errors of the logarithm count by their square up to this, and beyond it by their size.
pub const SMALL_ERROR: f64 = 0.05;

/// A pair in the right order costs little once the logarithms of its predictions are one over this apart.
pub const SHARPNESS: f64 = 8.0;

pub const SAMPLES_PER_GROUP: usize = 32;

/// How much it matters that the time `faster` is predicted to be less than `slower`. A search needs the order
/// right among schedules near the `best`, and small differences are noise.
pub fn importance(faster: f64, slower: f64, best: f64) -> f64 {
    (slower / faster).ln().clamp(0.0, 0.5) * best / faster
}
