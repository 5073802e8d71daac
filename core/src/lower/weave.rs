//! Computes interleaved channels in the order in which they lie in memory, where they are all treated alike.
//!
//! This is superword parallelism across the copies of an unrolled loop. The shuffle in front of a store sinks
//! through each operation that the copies have in common, and cancels against those behind their loads.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Linear;
use crate::ir::{Expr, Op, visit_all, with_stack};
use crate::policy::Weaving;

/// The interleaving of `channels`, cut into as many vectors, if it pays to compute it that way.
pub(super) fn weave(channels: &[Expr]) -> Option<Vec<Expr>> {
    let mut weaver = Weaver::default();
    let parts = weaver.parts(channels);
    let Weaver { mut weaving, dense, shuffled, .. } = weaver;
    let mut separated = FxHashSet::default();
    visit_all(&shuffled, |e| separated.insert(e) && e.reads_memory());
    weaving.dense = dense.iter().filter(|load| !separated.contains(load)).map(lane_bytes).sum();
    weaving.pays(channels[0].ty().bytes()).then_some(parts)
}

#[derive(Default)]
struct Weaver {
    done: FxHashMap<Vec<Expr>, Vec<Expr>>,
    weaving: Weaving,
    /// The first channel of each set of loads that became dense.
    dense: Vec<Expr>,
    /// The values that are still computed by channel.
    shuffled: Vec<Expr>,
}

impl Weaver {
    fn parts(&mut self, channels: &[Expr]) -> Vec<Expr> {
        if let Some(done) = self.done.get(channels) {
            return done.clone();
        }
        let parts = with_stack(|| self.node(channels));
        self.done.insert(channels.to_vec(), parts.clone());
        parts
    }

    fn node(&mut self, channels: &[Expr]) -> Vec<Expr> {
        let (first, count) = (&channels[0], channels.len());
        let (is_shared, is_uniform) = (
            channels.iter().all_equal(),
            channels.iter().all(|it| it.ty().is_scalar() || it.op() == Op::Broadcast),
        );
        if is_shared && is_uniform {
            return channels.to_vec();
        }
        if let Some(loads) = dense_loads(channels) {
            self.dense.push(first.clone());
            return loads;
        }
        // What all channels share is computed once, and spread where it is narrowest.
        let widens = first.op() == Op::Cast && first.args()[0].ty().bits < first.ty().bits;
        if are_alike(channels) && (!is_shared || widens) {
            let operand =
                |position: usize| channels.iter().map(|it| it.args()[position].clone()).collect_vec();
            let operands =
                (0..first.args().len()).map(|position| self.parts(&operand(position))).collect_vec();
            return (0..count)
                .map(|part| first.with_args(operands.iter().map(|it| it[part].clone()).collect()))
                .collect();
        }
        match (is_uniform, is_shared) {
            (true, _) => {}
            (_, true) => self.weaving.spread += lane_bytes(first),
            _ => self.weaving.interleaved += lane_bytes(first),
        }
        self.shuffled.extend_from_slice(channels);
        let (whole, lanes) = (Expr::join(Op::Interleave, channels), first.lanes());
        (0..count as u16).map(|part| whole.slice(part * lanes, 1, lanes)).collect()
    }
}

fn lane_bytes(e: &Expr) -> f64 {
    e.ty().bytes() as f64
}

/// Whether all are one operation on lanes, with the same types and the same scalar operands.
fn are_alike(channels: &[Expr]) -> bool {
    let first = &channels[0];
    let corresponds = |(a, b): (&Expr, &Expr)| a.ty() == b.ty() && (a.ty().is_vector() || a == b);
    let is_alike = |other: &Expr| {
        (other.op(), other.args().len()) == (first.op(), first.args().len())
            && other.args().iter().zip(first.args()).all(corresponds)
    };
    first.op().is_lanewise()
        && !matches!(first.op(), Op::Load(_) | Op::Var(_) | Op::Confine)
        && channels.iter().all(is_alike)
}

/// The dense loads of the same elements, if `channels` are strided loads that leave no gap.
fn dense_loads(channels: &[Expr]) -> Option<Vec<Expr>> {
    let (Op::Load(buffer), ty) = (channels[0].op(), channels[0].ty()) else { return None };
    let start = |load: &Expr| match load.args().first()?.view() {
        (Op::Ramp, [base, stride])
            if load.op() == Op::Load(buffer) && stride.as_i64() == Some(channels.len() as i64) =>
        {
            Some(base.clone())
        }
        _ => None,
    };
    let first = start(&channels[0])?;
    let part = |(load, channel): (&Expr, i64)| {
        let index = (&first + channel * i64::from(ty.lanes)).ramp(1, ty.lanes);
        (Linear::difference(&start(load)?, &first).as_constant()? == channel)
            .then(|| Expr::load(buffer, ty, index))
    };
    channels.iter().zip(0..).map(part).collect()
}
