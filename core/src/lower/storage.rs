//! Allocates each realization to cover every access to it, and checks that the caller's buffers do.
//!
//! This pass alone keeps generated code inside its buffers: it reads the statements as they are,
//! and trusts nothing about them but their promises.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::arguments::check_coverage;
use super::flatten::{Layout, Part, Stride};
use super::nest::{Lookahead, Placements, Realization};
use super::state::Names;
use super::{LowerError, Lowering, spill};
use crate::bounds::{Accesses, BoundsError, Interval, Intervals, Region, Span, buffer_region};
use crate::ir::{
    Alias, Allocation, Block, BufferArgument, Expr, Field, Intrinsic, Loop, LoopKind, Message, Name,
    Partition, Stmt, Type, with_stack, without,
};
use crate::pipeline::Func;
use crate::policy::{CACHE_LINE, padded_row};
use crate::schedule::Plan;
use crate::simplify::Simplifier;
use crate::target::Profile;

/// Constant bounds stand in for varying extents unless they multiply to more than this.
const LARGEST_ROUNDED: i64 = 1 << 24;

type Result<T> = std::result::Result<T, LowerError>;

pub(super) fn place(lowering: &mut Lowering) -> Result<()> {
    let body = lowering.take_body();
    // The limits of a window come from data, and so may those of any region.
    let has_windows = lowering.windows.as_ref().is_some_and(|(_, windows)| !windows.is_empty());
    let kept = if has_windows { FxHashSet::default() } else { lowering.plan.kept_funcs() };
    let Lowering { plan, funcs, simplifier, names, placements, layouts, module, .. } = lowering;
    let outputs = &module.outputs;
    let mut placer = Placer {
        plan,
        funcs,
        outputs,
        placements,
        names,
        layouts,
        kept,
        producing: Name::default(),
        guard: Expr::bool(true),
    };
    let (body, footprint) = placer.block(body, simplifier)?;
    for (&name, touched) in &footprint.touched {
        let (role, held) = match plan.pipeline.tables.iter().find(|table| table.name == name) {
            Some(table) => ("table", table.data.shape().iter().map(Span::of_range).collect()),
            None if plan.pipeline.input(name).is_some() => ("input", buffer_region(name, touched.len())),
            None => ("output", buffer_region(name, touched.len())),
        };
        module.body.extend(check_coverage(role, name, &held, touched));
    }
    module.body.extend(body);
    Ok(())
}

/// What some code does to the buffers that are not allocated inside it.
#[derive(Default)]
struct Footprint {
    touched: IndexMap<Name, Region>,
    /// Storage that is still to be moved out of a loop.
    hoisted: Vec<Storage>,
}

impl Footprint {
    /// `guard` holds where the result is used.
    fn touch(&mut self, buffer: Name, region: Region, guard: &Expr, simplifier: &mut Simplifier) {
        let Some(known) = self.touched.get_mut(&buffer) else {
            return drop(self.touched.insert(buffer, region));
        };
        // Outside its guard a promise may be false, and then one span could swallow another that is really touched.
        let ends = known.iter().chain(&region).flat_map(|span| [&span.min, &span.max]);
        let mut intervals = Intervals::new(simplifier, []).doubting_beyond(guard, ends);
        for (span, more) in known.iter_mut().zip(region) {
            let [mut hull, more] = [span.clone(), more].map(|span| intervals.hull(&span).unwrap_or(span));
            hull.include(&more, intervals.simplifier());
            *span = hull;
        }
    }

    fn merge(&mut self, other: Footprint, guard: &Expr, simplifier: &mut Simplifier) {
        other.touched.into_iter().for_each(|(buffer, region)| self.touch(buffer, region, guard, simplifier));
        self.hoisted.extend(other.hoisted);
    }
}

/// The shape of a realization's memory.
struct Storage {
    name: Name,
    func: Name,
    hoist: Option<Name>,
    /// Innermost first.
    dims: Vec<StorageDim>,
    /// Of an output: the condition under which the caller's buffer serves.
    fits: Option<Expr>,
}

struct StorageDim {
    /// Its position among the Func's arguments.
    arg: usize,
    min: Expr,
    extent: Expr,
    part: Part,
}

struct Placer<'a> {
    plan: &'a Plan,
    funcs: &'a IndexMap<Name, Func>,
    outputs: &'a [BufferArgument],
    placements: &'a Placements,
    names: &'a mut Names,
    layouts: &'a mut FxHashMap<Name, Layout>,
    /// The Funcs whose results may outlast a run.
    kept: FxHashSet<Name>,
    /// Whose code this is, for errors.
    producing: Name,
    /// What the guards around the statement at hand ensure. The simplifier is not told, or it would drop their limits.
    guard: Expr,
}

impl Placer<'_> {
    /// Goes backwards, so that all uses of a realization are known on reaching its start.
    fn block(&mut self, block: Block, simplifier: &mut Simplifier) -> Result<(Block, Footprint)> {
        let mut total = Footprint::default();
        // Per statement, last first: what goes before it, itself, and what goes after it.
        let mut rows: Vec<[Block; 3]> = Vec::new();
        let mut last_use: FxHashMap<Name, usize> = FxHashMap::default();
        for mut stmt in block.into_iter().rev() {
            let mut footprint = with_stack(|| self.stmt(&mut stmt, simplifier))?;
            let label = match &stmt {
                Stmt::For(Loop { var: label, .. }) | Stmt::Produce { func: label, .. } => Some(*label),
                Stmt::Let { name, value } => {
                    let interval = Intervals::new(simplifier, []).of(value);
                    self.bound_over(&mut total, *name, interval, simplifier)?;
                    None
                }
                _ => None,
            };
            for &buffer in footprint.touched.keys() {
                last_use.entry(buffer).or_insert(rows.len());
            }
            let mut due: Vec<Storage> =
                footprint.hoisted.extract_if(.., |storage| storage.hoist == label).collect();
            total.merge(footprint, &self.guard, simplifier);
            let mut before = Block::new();
            for realization in
                label.and_then(|label| self.placements.realizations.get(&label)).into_iter().flatten()
            {
                if self.plan.pipeline.output(realization.func).is_some() {
                    let held = buffer_region(realization.func, self.funcs[&realization.func].args.len());
                    total.touch(realization.name, held, &self.guard, simplifier);
                }
                let Some(region) = total.touched.swap_remove(&realization.name) else { continue };
                let storage = self.shape(realization, &region, &mut before, simplifier);
                if storage.hoist.is_some() { &mut total.hoisted } else { &mut due }.push(storage);
            }
            rows.push([before, vec![stmt], Block::new()]);
            for storage in due {
                let (here, allocations) = (rows.len() - 1, self.allocate(&storage));
                let frees = allocations.iter().map(|allocation| Stmt::Free { buffer: allocation.buffer });
                rows[last_use.get(&storage.name).copied().unwrap_or(here)][2].extend(frees);
                rows[here][0].extend(allocations.into_iter().map(Stmt::Allocate));
                if let Storage { name, func, fits: Some(fits), .. } = &storage {
                    let output = &self.funcs[func];
                    if output.stages[0].values.iter().any(Expr::has_undef) {
                        rows[here][0].push(spill::copy(output, [*func, *name], fits, self.names));
                    }
                    rows[here][2].insert(0, spill::copy(output, [*name, *func], fits, self.names));
                }
            }
        }
        Ok((rows.into_iter().rev().flatten().flatten().collect(), total))
    }

    fn stmt(&mut self, stmt: &mut Stmt, simplifier: &mut Simplifier) -> Result<Footprint> {
        let mut accesses = Accesses::of(stmt.exprs());
        let mut footprint = match stmt {
            Stmt::For(each) => self.for_loop(each, simplifier)?,
            Stmt::If { condition, then, otherwise } => {
                self.branch(condition, [then, otherwise], simplifier)?
            }
            Stmt::Produce { func, body } => {
                let outer = std::mem::replace(&mut self.producing, *func);
                let footprint = self.in_place(body, None, simplifier)?;
                self.producing = outer;
                footprint
            }
            Stmt::Provide { func, coordinates, .. } => {
                accesses.add(*func, coordinates);
                Footprint::default()
            }
            _ => Footprint::default(),
        };
        for (buffer, region) in accesses.regions(self.producing, &mut Intervals::new(simplifier, []))? {
            footprint.touch(buffer, region, &self.guard, simplifier);
        }
        Ok(footprint)
    }

    /// `fact` holds in `block`.
    fn in_place(
        &mut self,
        block: &mut Block,
        fact: Option<&Expr>,
        simplifier: &mut Simplifier,
    ) -> Result<Footprint> {
        let inner = fact.map_or_else(|| self.guard.clone(), |fact| self.guard.and(fact));
        let outer = std::mem::replace(&mut self.guard, inner);
        let footprint;
        (*block, footprint) = self.block(std::mem::take(block), simplifier)?;
        self.guard = outer;
        Ok(footprint)
    }

    fn for_loop(&mut self, each: &mut Loop, simplifier: &mut Simplifier) -> Result<Footprint> {
        let Loop { var, min, extent, body, .. } = each;
        let limits = self.placements.limits.get(var);
        let mut footprint =
            simplifier.in_loop(*var, min, extent, |simplifier| self.in_place(body, limits, simplifier))?;
        for lookahead in self.placements.prefetches.get(var).into_iter().flatten() {
            body.splice(
                0..0,
                footprint.touched.get(&lookahead.source).map(|region| self.prefetch(lookahead, region)),
            );
        }
        self.bound_over(&mut footprint, *var, Span::from_extent(min, extent).interval(), simplifier)?;
        Ok(footprint)
    }

    fn branch(
        &mut self,
        condition: &Expr,
        [then, otherwise]: [&mut Block; 2],
        simplifier: &mut Simplifier,
    ) -> Result<Footprint> {
        // Without a variable it is a specialization, and each branch counts only when it is taken.
        let is_fixed = condition.var_filter().is_empty() && !condition.reads_memory();
        let assumed = if is_fixed { condition.clone() } else { Expr::bool(true) };
        let mut footprint =
            simplifier.assuming(&assumed, |simplifier| self.in_place(then, Some(condition), simplifier))?;
        let mut other = self.in_place(otherwise, None, simplifier)?;
        for (buffer, region) in footprint.touched.iter_mut().filter(|_| is_fixed) {
            for (span, other) in region.iter_mut().zip(other.touched.swap_remove(buffer).unwrap_or_default())
            {
                let either = Span {
                    min: condition.select(span.min.clone(), other.min),
                    max: condition.select(span.max.clone(), other.max),
                };
                *span = either.map(|end| simplifier.expr(end));
            }
        }
        footprint.merge(other, &self.guard, simplifier);
        Ok(footprint)
    }

    /// Widens `footprint` to hold for every value of `var`.
    fn bound_over(
        &self,
        footprint: &mut Footprint,
        var: Name,
        values: Interval,
        simplifier: &mut Simplifier,
    ) -> Result<()> {
        let unbounded = |buffer: Name, dim: usize| BoundsError { user: self.producing, buffer, dim };
        // Slack in scratch memory is harmless, but a caller's buffer would be refused for it.
        let pipeline = &self.plan.pipeline;
        let is_given = |buffer: Name| pipeline.input(buffer).is_some() || pipeline.output(buffer).is_some();
        for given in [true, false] {
            let intervals = Intervals::new(simplifier, [(var, values.clone())]);
            let mut intervals = if given { intervals.keeping_limits() } else { intervals };
            for (&buffer, region) in
                footprint.touched.iter_mut().filter(|(buffer, _)| is_given(**buffer) == given)
            {
                for (dim, span) in region.iter_mut().enumerate() {
                    *span = intervals.hull(span).ok_or(unbounded(buffer, dim))?;
                }
            }
        }
        let mut intervals = Intervals::new(simplifier, [(var, values)]);
        for storage in &mut footprint.hoisted {
            for dim in &mut storage.dims {
                dim.extent = intervals.of(&dim.extent).max.ok_or(unbounded(storage.func, dim.arg))?;
            }
        }
        Ok(())
    }

    /// Lays out `region` as the schedule asks, and adds to `checks` what that takes for granted.
    fn shape(
        &self,
        realization: &Realization,
        region: &Region,
        checks: &mut Block,
        simplifier: &mut Simplifier,
    ) -> Storage {
        let &Realization { name, func, fold, hoist } = realization;
        let constants = region.iter().filter_map(|span| simplifier.expr(&span.extent()).as_i64());
        let (mut rounded_size, mut dims, mut panels) =
            (constants.fold(1, i64::saturating_mul), Vec::new(), Vec::new());
        let is_output = self.plan.pipeline.output(func).is_some();
        for stored in &self.plan.funcs[&func].storage {
            let arg = self.funcs[&func].args.iter().position(|&arg| arg == stored.var);
            let arg = arg.expect("storage dimensions are the Func's arguments");
            let mut extent = simplifier.expr(&region[arg].extent());
            // Constant extents give constant strides, and let the buffer live on the stack or in registers.
            if let Some(bound) = simplifier.upper_bound(&extent).filter(|_| !extent.var_filter().is_empty()) {
                rounded_size = rounded_size.saturating_mul(bound.max(1));
                extent = if rounded_size <= LARGEST_ROUNDED { Expr::index(bound) } else { extent };
            }
            let factor = fold
                .filter(|&(dim, factor)| dim == arg && extent.as_i64().is_none_or(|extent| extent > factor));
            if let Some((_, factor)) = factor {
                dims.push(StorageDim {
                    arg,
                    min: region[arg].min.clone(),
                    extent: Expr::index(factor),
                    part: Part::Remainder(Expr::index(factor)),
                });
                continue;
            }
            if let Some(limit) = &stored.extent {
                let message = Message::new(format!(
                    "the schedule bounds the storage of `{}` of `{func}` to ",
                    stored.var
                ));
                let message =
                    message.then(limit, ", and the pipeline needs ").then(&region[arg].extent(), "");
                checks.push(Stmt::Assert { condition: region[arg].extent().le(limit), message });
                extent = limit.clone();
            }
            if let Some(width) =
                stored.panel.as_ref().filter(|_| !is_output).map(|width| simplifier.expr(&width.max(1)))
            {
                let count =
                    simplifier.expr(&without(Intrinsic::PromiseClamped)(&((extent.max(0) - 1) / &width + 1)));
                let dim = |extent, part| StorageDim { arg, min: region[arg].min.clone(), extent, part };
                dims.push(dim(width.clone(), Part::Remainder(width.clone())));
                panels.push(dim(count, Part::Quotient(width)));
                continue;
            }
            if let Some(alignment) = stored.alignment.as_ref().map(|alignment| alignment.max(1)) {
                extent = (extent + &alignment - 1) / &alignment * alignment;
            } else if dims.is_empty() && region.len() > 1 && stored.extent.is_none() {
                extent = padded_row(Profile::LOOPWRIGHT, extent, self.funcs[&func].types()[0].bytes());
            }
            let extent = simplifier.expr(&without(Intrinsic::PromiseClamped)(&extent.max(0)));
            dims.push(StorageDim { arg, min: region[arg].min.clone(), extent, part: Part::Whole });
        }
        dims.extend(panels);
        let fits = is_output.then(|| simplifier.expr(&spill::fits(func, region)));
        Storage { name, func, hoist, dims, fits }
    }

    /// Fixes the layout of `storage`, and returns an allocation for each tuple element.
    fn allocate(&mut self, storage: &Storage) -> Vec<Allocation> {
        let types = self.funcs[&storage.func].types();
        let extents: Vec<Expr> = storage.dims.iter().map(|dim| dim.extent.max(0)).collect();
        let (mut strides, mut step) = (Vec::new(), Expr::index(1));
        for (dim, extent) in storage.dims.iter().zip(&extents) {
            strides.push(Stride {
                arg: dim.arg,
                min: dim.min.clone(),
                step: step.clone(),
                part: dim.part.clone(),
            });
            step = step * extent;
        }
        for (stride, fits) in strides.iter_mut().zip(storage.fits.iter().cycle()) {
            let field = |field| Expr::field(storage.func, field, stride.arg);
            stride.min = fits.select(field(Field::Min), stride.min.clone());
            stride.step = if stride.arg == 0 {
                Expr::index(1)
            } else {
                fits.select(field(Field::Stride), stride.step.clone())
            };
        }
        let buffers = self.names.elements(storage.name, types.len());
        self.layouts.insert(storage.name, Layout { buffers: buffers.clone(), strides });
        let memory = self.plan.funcs[&storage.func].memory;
        let is_fixed = |dim: &StorageDim| !dim.min.reads_memory() && !dim.extent.reads_memory();
        let is_kept = self.kept.contains(&storage.func) && storage.dims.iter().all(is_fixed);
        let mut given = self.outputs.iter().filter(|output| output.name == storage.func);
        let allocation = |(buffer, element)| {
            let alias = storage
                .fits
                .clone()
                .zip(given.next())
                .map(|(condition, it)| Alias { condition, buffer: it.buffer });
            Allocation { buffer, element, extents: extents.clone(), memory, is_kept, alias }
        };
        buffers.into_iter().zip(types).map(allocation).collect()
    }

    /// Loops over the cache lines of `region`, some iterations ahead. Until it is flattened, the index
    /// of the `Prefetch` is a call that holds the coordinates.
    fn prefetch(&mut self, lookahead: &Lookahead, region: &Region) -> Stmt {
        let &Lookahead { source, element, var, ref offset } = lookahead;
        let vars: Vec<Name> = region.iter().map(|_| self.names.fresh(format!("{source}.prefetch"))).collect();
        let step = |dim: usize| if dim == 0 { CACHE_LINE / element.bytes() as i64 } else { 1 };
        let mut plain = without(Intrinsic::PromiseClamped);
        let ahead: Region = region
            .iter()
            .map(|span| span.map(|end| plain(end).substitute(var, &(Expr::var(var) + offset))))
            .collect();
        let coordinates = (0..vars.len()).map(|dim| &ahead[dim].min + Expr::var(vars[dim]) * step(dim));
        let fetch = Stmt::Prefetch { buffer: source, index: Expr::call(source, 0, Type::I32, coordinates) };
        (0..vars.len()).fold(fetch, |inner, dim| {
            let (min, extent) = (Expr::index(0), (ahead[dim].extent() - 1) / step(dim) + 1);
            Stmt::For(Loop {
                var: vars[dim],
                min,
                extent,
                kind: LoopKind::Serial,
                partition: Partition::Never,
                reduces: false,
                body: vec![inner],
            })
        })
    }
}
