//! All the iterations of the loops around some place, with the ranges of some variables in each.
//!
//! Loops along different dimensions are independent, so each *axis* is listed alone. On an axis, a few
//! iterations stand for the rest: those that are alike in extent and phase, and are far from a border.

use std::sync::{Arc, Mutex, PoisonError};

use smallvec::{SmallVec, smallvec};

use crate::analysis::gcd;
use crate::space::{Access, Graph, Index, Span, StageInfo, key_of};

/// At most so many iterations near a border are each taken alone.
const MOST_ALONE: u32 = 8;

/// The least and the greatest coordinate. They cross where there are none.
pub type Ends = [i32; 2];

pub fn extent([min, max]: Ends) -> u32 {
    (i64::from(max) - i64::from(min) + 1).max(0) as u32
}

#[derive(Clone)]
pub struct Iterations {
    axes: Vec<Axis>,
    /// By variable of a stage, or by dimension of a Func.
    ranges: Vec<Ranges>,
    /// The axis of the innermost loop.
    moving: Option<usize>,
}

type Axis = SmallVec<[Sample; 3]>;

#[derive(Clone, Copy)]
struct Sample {
    /// The iterations that it stands for.
    weight: f64,
    /// Whether it starts the innermost loop of its axis.
    is_first: bool,
}

/// One for each sample of `axis`, or one in all.
#[derive(Clone)]
struct Ranges {
    axis: Option<usize>,
    samples: SmallVec<[Step; 3]>,
}

#[derive(Clone, Copy)]
struct Step {
    now: Ends,
    /// One iteration of the innermost loop earlier.
    before: Ends,
}

impl Step {
    fn still(now: Ends) -> Step {
        Step { now, before: now }
    }

    fn map(self, change: impl Fn(Ends) -> Ends) -> Step {
        Step { now: change(self.now), before: change(self.before) }
    }
}

impl Ranges {
    fn constant(span: Span) -> Ranges {
        Ranges { axis: None, samples: smallvec![Step::still([span.min, span.max])] }
    }
}

impl Iterations {
    /// Outside all loops.
    pub fn once(region: &[Span]) -> Iterations {
        Iterations {
            axes: Vec::new(),
            ranges: region.iter().copied().map(Ranges::constant).collect(),
            moving: None,
        }
    }

    /// The sum over all iterations of the product over all variables of what `size` makes of their extents.
    pub fn total(&self, size: impl Fn(usize, u32) -> f64) -> f64 {
        let product = |axis: Option<usize>, sample: usize| -> f64 {
            let on_axis = self.ranges.iter().enumerate().filter(|(_, ranges)| ranges.axis == axis);
            on_axis.map(|(var, ranges)| size(var, extent(ranges.samples[sample].now))).product()
        };
        let sum = |(axis, samples): (usize, &Axis)| -> f64 {
            samples.iter().enumerate().map(|(sample, it)| it.weight * product(Some(axis), sample)).sum()
        };
        self.axes.iter().enumerate().map(sum).product::<f64>() * product(None, 0)
    }

    pub fn count(&self) -> f64 {
        self.axes.iter().map(|axis| axis.iter().map(|sample| sample.weight).sum::<f64>()).product()
    }

    /// The mean of what `size` makes of the extent of `var`.
    pub fn mean(&self, var: usize, size: impl Fn(u32) -> f64) -> f64 {
        let Ranges { axis, samples } = &self.ranges[var];
        let weight = |sample: usize| axis.map_or(1.0, |axis| self.axes[axis][sample].weight);
        let sum: f64 =
            samples.iter().enumerate().map(|(sample, it)| weight(sample) * size(extent(it.now))).sum();
        sum / (0..samples.len()).map(weight).sum::<f64>()
    }

    /// The step of `var` in a sample of `axis`. On another axis, that of its most common iterations stands in.
    fn step(&self, ranges: &Ranges, axis: Option<usize>, sample: usize) -> Step {
        let Some(own) = ranges.axis else { return ranges.samples[0] };
        if ranges.axis == axis {
            return ranges.samples[sample];
        }
        let weights = self.axes[own].iter().map(|sample| sample.weight).enumerate();
        Step::still(ranges.samples[weights.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |most| most.0)].now)
    }

    /// A range for each sample of the longest of `axes`.
    fn tabulate(
        &self,
        axes: impl Iterator<Item = usize>,
        step: impl Fn(Option<usize>, usize) -> Step,
    ) -> Ranges {
        let axis = axes.max_by_key(|&axis| self.axes[axis].len());
        Ranges {
            axis,
            samples: (0..axis.map_or(1, |axis| self.axes[axis].len())).map(|it| step(axis, it)).collect(),
        }
    }

    fn through(&self, index: &Index) -> Ranges {
        self.tabulate(index.variables().filter_map(|var| self.ranges[var].axis), |axis, sample| {
            let step = |var: usize| self.step(&self.ranges[var], axis, sample);
            let now = index.required_ends(|var| step(var).now);
            Step {
                now,
                before: if axis == self.moving { index.required_ends(|var| step(var).before) } else { now },
            }
        })
    }

    /// Grows `region`, which is in the same loops, to cover what `access` requires.
    pub fn include(&self, access: &Access, region: &mut Option<Iterations>) {
        let more = access.indices.iter().map(|index| self.through(index));
        let Some(region) = region else {
            *region =
                Some(Iterations { axes: self.axes.clone(), ranges: more.collect(), moving: self.moving });
            return;
        };
        let hull = |a: Ends, b: Ends| [a[0].min(b[0]), a[1].max(b[1])];
        for (known, more) in region.ranges.iter_mut().zip(more) {
            *known = self.tabulate(known.axis.into_iter().chain(more.axis), |axis, sample| {
                let [a, b] = [&*known, &more].map(|ranges| self.step(ranges, axis, sample));
                Step { now: hull(a.now, b.now), before: hull(a.before, b.before) }
            });
        }
    }

    /// The variables of `stage`, given the dimensions of its Func.
    pub fn of_stage(&self, stage: &StageInfo) -> Iterations {
        let ranges = stage.vars.iter().enumerate().map(|(var, variable)| match variable {
            Some(variable) => variable.domain.map_or_else(|| self.ranges[var].clone(), Ranges::constant),
            None => Ranges::constant(Span::POINT),
        });
        Iterations { axes: self.axes.clone(), ranges: ranges.collect(), moving: self.moving }
    }

    pub fn widen(&mut self, var: usize, change: impl Fn(Ends) -> Ends) {
        self.ranges[var].samples.iter_mut().for_each(|step| *step = step.map(&change));
    }

    /// Leaves of `var` what the iteration before has not had.
    pub fn slide(&mut self, var: usize) {
        let Ranges { axis: Some(axis), samples } = &mut self.ranges[var] else { return };
        for (Step { now, before }, sample) in samples.iter_mut().zip(&self.axes[*axis]) {
            *now = match sample.is_first {
                true => *now,
                false if now[0] < before[0] => [now[0], before[0] - 1],
                false => [before[1] + 1, now[1]],
            };
        }
    }

    /// Inside one more loop, which takes `var` by `size` points. Its last tile has at least `least`.
    pub fn tiled(&self, var: usize, size: u32, least: u32, graph: &Graph) -> Iterations {
        let (whole, axis) = (&self.ranges[var], self.ranges[var].axis.unwrap_or(self.axes.len()));
        let hull = whole
            .samples
            .iter()
            .fold([i32::MAX, i32::MIN], |all, it| [all[0].min(it.now[0]), all[1].max(it.now[1])]);
        let margin = graph.margin.min(size.saturating_mul(MOST_ALONE).min(1 << 20) as i32);
        let others =
            || self.ranges.iter().enumerate().filter(|&(other, it)| other != var && it.axis == Some(axis));
        // Each with its key, and the sample that it lies in.
        let mut tiles = SmallVec::<[(u64, usize, Sample, Step); 8]>::new();
        for (parent, &Step { now: [min, max], .. }) in whole.samples.iter().enumerate() {
            let tile = |number: i64| {
                let start = i64::from(min) + number * i64::from(size);
                let ends = [
                    start.min(i64::from(max) + 1 - i64::from(least)),
                    (start + i64::from(size) - 1).min(max.into()),
                ];
                ends.map(|end| end.max(i32::MIN.into()) as i32)
            };
            let outer = whole.axis.map_or(1.0, |axis| self.axes[axis][parent].weight);
            let start = if others().next().is_some() { parent } else { 0 };
            for (number, weight) in numbers(extent([min, max]).div_ceil(size), size, margin, graph.cycle) {
                let (step, is_first) = (Step { now: tile(number), before: tile(number - 1) }, number == 0);
                let near = [step.now[0].saturating_sub(hull[0]), hull[1].saturating_sub(step.now[1])]
                    .map(|it| it.min(margin));
                let key = key_of((
                    start,
                    is_first,
                    extent(step.now),
                    step.now[0].rem_euclid(graph.cycle as i32),
                    near,
                ));
                match tiles.iter_mut().find(|tile| tile.0 == key) {
                    Some(known) => {
                        // The one that stands for the most is the farthest from a border.
                        if outer * weight > known.2.weight {
                            (known.1, known.3) = (parent, step);
                        }
                        known.2.weight += outer * weight;
                    }
                    None => tiles.push((key, parent, Sample { weight: outer * weight, is_first }, step)),
                }
            }
        }
        if tiles.is_empty() {
            tiles.push((0, 0, Sample { weight: 0.0, is_first: true }, whole.samples[0]));
        }
        let mut inner = Iterations { moving: Some(axis), ..self.clone() };
        inner.axes.resize_with(self.axes.len().max(axis + 1), Axis::new);
        inner.axes[axis] = tiles.iter().map(|tile| tile.2).collect();
        for (other, ranges) in others() {
            inner.ranges[other].samples =
                tiles.iter().map(|tile| Step::still(ranges.samples[tile.1].now)).collect();
        }
        inner.ranges[var] = Ranges { axis: Some(axis), samples: tiles.iter().map(|tile| tile.3).collect() };
        inner
    }
}

/// The tiles that stand for `count` of them, each with its weight: all near the ends, and one of each phase between.
fn numbers(count: u32, size: u32, margin: i32, cycle: u32) -> impl Iterator<Item = (i64, f64)> {
    let (count, alone) = (i64::from(count), i64::from((margin as u32).div_ceil(size)) + 1);
    let (head, phases) = (alone.min(count), i64::from(cycle) / gcd(cycle.into(), size.into()));
    let tail = (count - alone).max(head);
    let middle = (head..tail.min(head + phases)).map(move |first| {
        let alike = (tail - first + phases - 1) / phases;
        (first + alike / 2 * phases, alike as f64)
    });
    (0..head).chain(tail..count).map(|number| (number, 1.0)).chain(middle)
}

/// Those of a Func that have been asked for, by the number of a stage and the position of a frame.
#[derive(Default)]
pub struct IterationCache(Mutex<Vec<([usize; 2], Arc<Iterations>)>>);

impl IterationCache {
    pub fn get(&self, key: [usize; 2], make: impl FnOnce() -> Iterations) -> Arc<Iterations> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = entries().iter().find(|entry| entry.0 == key).map(|entry| entry.1.clone());
        known.unwrap_or_else(|| {
            let made = Arc::new(make());
            entries().push((key, made.clone()));
            made
        })
    }
}
