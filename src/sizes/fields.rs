//! Solves for the minimums and extents that a pipeline's declarations tie together.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use loopwright_core::ir::{Expr, Field, Name, Op, Range, Scalar};
use loopwright_core::pipeline::{Pipeline, Sizes};

use super::{Given, dimensions};

pub struct Fields<'a> {
    pipeline: &'a Pipeline,
    /// Parameters, and the fields found so far.
    known: IndexMap<Expr, Scalar>,
    /// `field == value`. Requirements come first, so they win over an output's declared extents.
    equations: Vec<(Expr, Expr)>,
    /// Those of inputs, then those of outputs.
    estimates: IndexMap<Expr, i32>,
}

fn extent(buffer: Name, dim: usize) -> Expr {
    Expr::field(buffer, Field::Extent, dim)
}

fn min(buffer: Name, dim: usize) -> Expr {
    Expr::field(buffer, Field::Min, dim)
}

fn per_dimension<T>(buffer: Name, values: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Expr, T)> {
    values.into_iter().enumerate().map(move |(dim, value)| (extent(buffer, dim), value))
}

impl<'a> Fields<'a> {
    pub fn new(pipeline: &'a Pipeline, given: &Given, sizes: &Sizes) -> Fields<'a> {
        let params = pipeline.params.iter().map(|p| (Expr::param(p.name, p.ty), sizes.params[&p.name]));
        let mut known: IndexMap<Expr, Scalar> = params.collect();
        for (&buffer, extents) in &given.extents {
            known.extend(per_dimension(buffer, extents.iter().map(|&n| Scalar::Int(n.into()))));
        }

        let pinned = pipeline.pinned_fields();
        let inputs = pipeline.inputs.iter().map(|input| (input.name, &input.estimate));
        let outputs = pipeline.outputs.iter().map(|output| (output.func, &output.estimate));
        let mut estimates = IndexMap::new();
        for (buffer, estimate) in inputs.chain(outputs) {
            estimates.extend(per_dimension(buffer, estimate.iter().flatten().map(|range| range.extent)));
            estimates
                .extend(per_dimension(buffer, given.estimates.get(&buffer).into_iter().flatten().copied()));
            let generated = pipeline.input(buffer).is_some() && !given.extents.contains_key(&buffer);
            for dim in
                (0..dimensions(pipeline, buffer)).filter(|&dim| !pinned.contains_key(&min(buffer, dim)))
            {
                let mins = given.estimated_mins.get(&buffer).filter(|_| !given.extents.contains_key(&buffer));
                let declared = estimate.as_ref().filter(|_| generated).map_or(0, |shape| shape[dim].min);
                let start = mins.and_then(|mins| mins[dim]).unwrap_or(declared);
                known.insert(min(buffer, dim), Scalar::Int(start.into()));
            }
        }

        let mut equations: Vec<(Expr, Expr)> = pinned.into_iter().collect();
        for output in &pipeline.outputs {
            equations.extend(per_dimension(output.func, output.extents.iter().flatten().cloned()));
        }
        Fields { pipeline, known, equations, estimates }
    }

    /// Finds every field that can be found, and takes an estimate only where nothing else decides.
    pub fn complete(&mut self) {
        while let Some((field, value)) = self.implied().or_else(|| self.estimated()) {
            self.known.insert(field, value);
        }
    }

    pub fn min(&self, buffer: Name, dim: usize) -> i32 {
        self.get(&min(buffer, dim)).unwrap_or(0)
    }

    pub fn extent(&self, buffer: Name, dim: usize) -> Option<i32> {
        self.get(&extent(buffer, dim))
    }

    pub fn output_shape(&self, output: Name) -> Result<Option<Vec<Range>>> {
        let mut shape = Vec::new();
        for (dim, var) in self.pipeline.funcs[&output].args.iter().enumerate() {
            let Some(extent) = self.extent(output, dim) else { return Ok(None) };
            ensure!(
                extent >= 0,
                "the inputs are too small: the output `{output}` would have an extent of {extent} in `{var}`"
            );
            shape.push(Range { min: self.min(output, dim), extent });
        }
        Ok(Some(shape))
    }

    fn get(&self, field: &Expr) -> Option<i32> {
        self.known.get(field).map(|value| value.to_i128() as i32)
    }

    /// A field that one equation decides, read in either direction.
    fn implied(&self) -> Option<(Expr, Scalar)> {
        self.equations.iter().find_map(|(field, value)| match (self.get(field), &self.unknowns(value)[..]) {
            (None, []) => Some((field.clone(), value.evaluate(|leaf| self.known.get(leaf).copied())?)),
            (Some(target), [unknown]) => Some((unknown.clone(), self.solve(value, unknown, target)?)),
            _ => None,
        })
    }

    /// The next estimate to take. Where a known field depends on several unknown ones, as on an
    /// image and a kernel, the smaller keeps its estimate and the larger is left to follow.
    fn estimated(&self) -> Option<(Expr, Scalar)> {
        let blocked = self.equations.iter().filter(|(field, _)| self.known.contains_key(field));
        let blocking = blocked.flat_map(|(_, value)| self.unknowns(value));
        let smallest =
            blocking.filter_map(|field| self.estimates.get_key_value(&field)).min_by_key(|pair| pair.1);
        let first = || self.estimates.iter().find(|(field, _)| !self.known.contains_key(*field));
        smallest.or_else(first).map(|(field, &estimate)| (field.clone(), Scalar::Int(estimate.into())))
    }

    fn unknowns(&self, value: &Expr) -> Vec<Expr> {
        let mut unknowns = Vec::new();
        value.visit(|e| {
            if matches!(e.op(), Op::Field(..)) && !self.known.contains_key(e) {
                unknowns.push(e.clone());
            }
            true
        });
        unknowns
    }

    /// The least `unknown` at which `value`, taken to grow with it, reaches `target`.
    fn solve(&self, value: &Expr, unknown: &Expr, target: i32) -> Option<Scalar> {
        let at = |n: i128| {
            let leaf = |leaf: &Expr| {
                if leaf == unknown { Some(Scalar::Int(n)) } else { self.known.get(leaf).copied() }
            };
            value.evaluate(leaf).map(Scalar::to_i128)
        };
        let target = i128::from(target);
        let (mut low, mut high) = (target.clamp(0, 1), i128::from(i32::MAX));
        while low < high {
            let middle = (low + high) / 2;
            // No value means overflow, which is past the target too.
            if at(middle).is_none_or(|reached| reached >= target) { high = middle } else { low = middle + 1 }
        }
        (at(low)? >= target).then_some(Scalar::Int(low))
    }
}
