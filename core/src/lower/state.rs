//! What the passes hand to each other besides the statements.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::LowerError;
use super::flatten::Layout;
use super::nest::Placements;
use crate::bounds::{Check, Exposure, Window};
use crate::ir::{BufferArgument, Expr, Module, Name, map_exprs};
use crate::options::Options;
use crate::pipeline::Func;
use crate::schedule::Plan;
use crate::simplify::{self, Simplifier};

pub(super) struct Lowering<'a> {
    /// With a plan for each of `funcs`, some of which its pipeline lacks.
    pub plan: Plan,
    /// The plan as it was given, until the branch for other layouts than its own is added.
    pub general_plan: Option<Plan>,
    pub options: &'a Options,
    /// The Funcs that get loops, producers first.
    pub funcs: IndexMap<Name, Func>,
    /// Takes for granted what `check-arguments` checks. Its memo lasts from pass to pass.
    pub simplifier: Simplifier,
    pub names: Names,
    /// Takes in the copies of inline reductions among `funcs`.
    pub exposure: Exposure,
    /// By Func and stage.
    pub checks: FxHashMap<(Name, usize), Vec<Check>>,
    /// Those that `inspect` has yet to find, with `funcs` as they were before their accesses were guarded.
    pub windows: Option<(IndexMap<Name, Func>, Vec<Window>)>,
    /// What `check-coordinates` asserts.
    pub coordinates_fit: Expr,
    pub placements: Placements,
    /// By the name that calls use.
    pub layouts: FxHashMap<Name, Layout>,
    pub module: Module,
    /// Whether to fill [`Module::stages`].
    pub marks_stages: bool,
}

impl<'a> Lowering<'a> {
    pub fn new(plan: &Plan, options: &'a Options, mut names: Names) -> Lowering<'a> {
        let pipeline = &plan.in_layout();
        let mut simplifier = Simplifier::with_values(pipeline.pinned_fields());
        let requirements = pipeline.requirements.iter().map(|requirement| requirement.condition.clone());
        simplifier.assume(&Expr::all(requirements).and(super::arguments::has_work(pipeline)));

        names.taken.extend(pipeline.inputs.iter().map(|input| input.name));
        names.taken.extend(pipeline.tables.iter().map(|table| table.name));
        names.taken.extend(pipeline.outputs.iter().map(|output| output.func));
        names.reserved.extend(pipeline.funcs.keys());
        for func in pipeline.funcs.values() {
            names.taken.extend(&func.args);
            names.taken.extend(func.stages.iter().flat_map(|stage| &stage.domain).map(|rvar| rvar.name));
        }

        let mut module = Module {
            params: pipeline.params.iter().map(|param| (param.name, param.ty)).collect(),
            tables: pipeline.tables.iter().map(|table| (table.name, table.data.clone())).collect(),
            ..Module::default()
        };
        for input in &pipeline.inputs {
            let (name, element, dimensions) = (input.name, input.element, input.dims.len());
            module.inputs.push(BufferArgument { buffer: name, name, element, dimensions });
        }
        for func in pipeline.outputs.iter().map(|output| &pipeline.funcs[&output.func]) {
            let (name, dimensions) = (func.name, func.args.len());
            let elements = names.elements(name, func.types().len()).into_iter().zip(func.types());
            module.outputs.extend(elements.map(|(buffer, element)| BufferArgument {
                buffer,
                name,
                element,
                dimensions,
            }));
        }
        let streamed = module.outputs.iter().filter(|output| plan.funcs[&output.name].streams);
        module.streamed = streamed.map(|output| output.buffer).collect();
        let (funcs, checks, windows, placements, layouts) = Default::default();
        Lowering {
            exposure: Exposure::default(),
            plan: plan.clone(),
            general_plan: (!plan.layout.is_empty()).then(|| plan.clone()),
            options,
            funcs,
            simplifier,
            names,
            checks,
            windows,
            coordinates_fit: Expr::bool(true),
            placements,
            layouts,
            module,
            marks_stages: false,
        }
    }

    /// The module, with the limits of windows as parameters until they are found.
    pub fn declared(&self) -> Module {
        let windows = self.windows.iter().flat_map(|(_, windows)| windows);
        let limits = windows.flat_map(|window| [&window.limits.min, &window.limits.max]);
        let mut module = self.module.clone();
        module.params.extend(limits.map(|limit| (limit.to_string().into(), limit.ty())));
        module
    }

    pub fn take_body(&mut self) -> crate::ir::Block {
        std::mem::take(&mut self.module.body)
    }
}

/// Makes names that differ from each other and from the user's.
#[derive(Default)]
pub(super) struct Names {
    taken: FxHashSet<Name>,
    /// The Funcs, each of which is free to give its first buffer its own name.
    reserved: FxHashSet<Name>,
    counts: FxHashMap<Name, u32>,
}

impl Names {
    pub fn fresh(&mut self, stem: impl AsRef<str>) -> Name {
        let name = Name::from(stem.as_ref());
        if self.taken.insert(name) { name } else { self.numbered(&format!("{name}'")) }
    }

    pub fn numbered(&mut self, stem: &str) -> Name {
        let count = self.counts.entry(stem.into()).or_default();
        loop {
            *count += 1;
            let name = format!("{stem}{count}").into();
            if !self.reserved.contains(&name) && self.taken.insert(name) {
                return name;
            }
        }
    }

    /// The buffers that hold the `count` tuple elements of what calls know as `name`.
    pub fn elements(&mut self, name: Name, count: usize) -> Vec<Name> {
        if count == 1 {
            vec![name]
        } else {
            (0..count).map(|element| self.fresh(format!("{name}.{element}"))).collect()
        }
    }
}

pub(super) fn simplify(lowering: &mut Lowering) -> Result<(), LowerError> {
    let body = lowering.take_body();
    lowering.module.body = lowering.simplifier.block(body);
    Ok(())
}

/// Recognises fixed-point arithmetic, for instruction selection.
pub(super) fn lift(lowering: &mut Lowering) -> Result<(), LowerError> {
    let mut lifter = simplify::Lifter::default();
    map_exprs(&mut lowering.module.body, &mut |e| lifter.lift(e, &mut lowering.simplifier));
    Ok(())
}
