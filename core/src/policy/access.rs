//! How a vector is loaded or stored.

use crate::ir::Type;
use crate::target::{Isa, Profile, Target};

/// Up to this stride, dense accesses and a shuffle beat an access per lane.
pub const MOST_SHUFFLED_STRIDE: i64 = 8;
/// Up to this stride, masked dense stores beat a store per lane.
const MOST_MASKED_STRIDE: i64 = 4;
/// Fewer stores side by side than this are not worth transposing.
const LEAST_TRANSPOSED: u16 = 4;
/// More of them, with the blends between, lose to a gather.
const MOST_PERMUTES: usize = 4;
/// The size and the alignment of a non-temporal store. `malloc` promises no more.
pub const STREAMED_BYTES: usize = 16;

/// How far apart in memory the elements of neighbouring lanes are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stride {
    Constant(i64),
    /// Each element fills a `run` of lanes, as in upsampling. It may be known where the first run ends.
    Fraction {
        run: i64,
        knows_phase: bool,
    },
    /// It is known only at run time, or differs from lane to lane.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessKind {
    /// Of one element, for all lanes.
    Scalar,
    /// Forwards or backwards.
    Dense,
    /// So many dense vectors, and shuffles.
    Strided(i64),
    /// Part of a dense vector, and a shuffle.
    Stretched,
    /// A gather, a scatter, or an access for each lane.
    ByLane,
}

/// Whether the target has masked loads and stores of `ty`.
pub fn has_masks(target: &Target, ty: Type) -> bool {
    match target.isa {
        Isa::Avx512 => true,
        Isa::Avx2 => ty.bits >= 32,
        Isa::Sse2 | Isa::Aarch64 => false,
    }
}

pub fn load_kind(
    target: &Target,
    profile: &Profile,
    ty: Type,
    stride: Stride,
    is_masked: bool,
) -> AccessKind {
    let lanes = i64::from(ty.lanes);
    match stride {
        Stride::Constant(0) => AccessKind::Scalar,
        Stride::Constant(-1 | 1) => AccessKind::Dense,
        _ if is_masked && profile.scalarizes_guards => AccessKind::ByLane,
        Stride::Constant(stride)
            if is_short(stride.abs(), MOST_SHUFFLED_STRIDE, ty)
                && ((!is_masked && stride.abs() <= lanes) || has_masks(target, ty)) =>
        {
            AccessKind::Strided(stride.abs())
        }
        Stride::Fraction { run, knows_phase }
            if !is_masked && (knows_phase || lanes % run == 0 || lanes <= run) =>
        {
            AccessKind::Stretched
        }
        _ => AccessKind::ByLane,
    }
}

/// Of a store that none of its [`joins`] takes in.
pub fn store_kind(target: &Target, ty: Type, stride: Stride) -> AccessKind {
    match stride {
        Stride::Constant(0) => AccessKind::Scalar,
        Stride::Constant(-1 | 1) => AccessKind::Dense,
        Stride::Constant(stride) if target.isa == Isa::Avx512 && is_short(stride, MOST_MASKED_STRIDE, ty) => {
            AccessKind::Strided(stride)
        }
        _ => AccessKind::ByLane,
    }
}

/// The dense vector behind the access must have a number of lanes that a type can hold.
fn is_short(stride: i64, most: i64, ty: Type) -> bool {
    (2..=most).contains(&stride) && stride * i64::from(ty.lanes) <= u16::MAX.into()
}

/// A way to make dense stores of so many strided ones, whose lanes lie side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    /// They leave no gap, and become one.
    Interleaved(u16),
    /// They become one for each lane.
    Transposed(u16),
}

impl Join {
    /// Whether the stores may read what they replace.
    pub fn suits_updates(self) -> bool {
        matches!(self, Join::Interleaved(_))
    }

    pub fn stores(self) -> u16 {
        let (Join::Interleaved(stores) | Join::Transposed(stores)) = self;
        stores
    }
}

/// What it would take to compute interleaved channels in the order of memory. Each is in bytes of a lane.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weaving {
    /// Loads that would need no shuffle any more.
    pub dense: f64,
    /// Values that differ by channel in some other way, and would have to be interleaved.
    pub interleaved: f64,
    /// Values that all channels share, and would have to be spread over them.
    pub spread: f64,
}

impl Weaving {
    /// Whether that is less than separating the channels, and interleaving results of `stored` bytes.
    pub fn pays(self, stored: usize) -> bool {
        self.interleaved + self.spread / 2.0 < self.dense + stored as f64
    }
}

/// Whether an unmasked access for each lane of `ty` is worth its code. Otherwise a loop takes the lanes through
/// the stack. Those of 32 and 64 bits take one instruction each.
pub fn is_unrolled(ty: Type) -> bool {
    ty.lanes <= if ty.bits >= 32 { 64 } else { 16 }
}

/// How many entries one permute chooses among, if a table of so many, of `bytes` each, is looked up that way.
pub fn permuted_entries(target: &Target, bytes: usize, entries: usize) -> Option<usize> {
    let per_register = if bytes == 1 { 16 } else { 8 };
    let has_permutes = matches!(target.isa, Isa::Avx2 | Isa::Avx512) && bytes <= 4;
    (has_permutes && (1..=MOST_PERMUTES * per_register).contains(&entries)).then_some(per_register)
}

pub fn has_streaming(target: &Target, profile: &Profile) -> bool {
    profile.streams_stores && target.isa != Isa::Aarch64
}

/// Whether a dense store of `ty`, with no mask and no shuffle in front, can be non-temporal.
pub fn can_stream(ty: Type) -> bool {
    !ty.is_bool() && (ty.bytes() * usize::from(ty.lanes)).is_multiple_of(STREAMED_BYTES)
}

/// How many elements of so many `bytes`, side by side, one lane of a gather brings.
pub fn gathered_together(bytes: usize) -> i64 {
    (4 / bytes as i64).max(1)
}

/// Whether a gather of `ty` can be a permute of two dense vectors, for each register of 32-bit lanes.
pub fn has_windows(target: &Target, ty: Type) -> bool {
    matches!(target.isa, Isa::Avx2 | Isa::Avx512)
        && ty.bits <= 32
        && usize::from(ty.lanes).is_multiple_of(target.vector_bytes() / 4)
}

/// The work of a window of `ty`, where that on AVX-512 is one. AVX2 has no permute of two registers, and no
/// funnel shift for the elements that straddle words.
pub fn window_work(target: &Target, ty: Type) -> f64 {
    match (target.isa, ty.bits) {
        (Isa::Avx512, _) => 1.0,
        (_, 32) => 2.0,
        _ => 6.0,
    }
}

/// The ways that suit stores of `lanes` at `stride`, best first. The first that finds its stores is taken.
pub fn joins(profile: &Profile, stride: Option<i64>, lanes: u16) -> impl Iterator<Item = Join> + use<> {
    let interleaved = stride.filter(|stride| (2..=MOST_SHUFFLED_STRIDE).contains(stride));
    let most = Some(lanes).filter(|lanes| profile.transposes_stores && lanes.is_power_of_two());
    let transposed = std::iter::successors(most, |count| Some(count / 2))
        .take_while(|&count| count >= LEAST_TRANSPOSED)
        .filter(move |&count| stride.is_none_or(|stride| stride >= count.into()));
    interleaved
        .map(|stride| Join::Interleaved(stride as u16))
        .into_iter()
        .chain(transposed.map(Join::Transposed))
}
