//! From a plan to statements, by a list of passes.
//!
//! Until `hoist`, the only variables are loop counters and the temporaries of tuple updates: bounds
//! and indices are shared expressions over them, so no pass has to look through a name.

mod accumulate;
mod algorithm;
mod arguments;
mod confine;
mod expand;
mod flatten;
mod forward;
mod geometry;
mod hoist;
mod inspect;
mod interleave;
mod layouts;
mod nest;
mod partition;
mod per_call;
mod spill;
mod state;
mod storage;
mod unroll;
mod vectorize;
mod weave;

use std::time::{Duration, Instant};

use itertools::Itertools;

use self::state::{Lowering, Names};
use crate::bounds::BoundsError;
use crate::ir::{self, Module, Name};
use crate::options::Options;
use crate::schedule::Plan;

struct Pass {
    name: &'static str,
    run: fn(&mut Lowering) -> Result<(), LowerError>,
}

const LOWERING: &[Pass] = &[
    Pass { name: "inline", run: algorithm::inline },
    // After inlining, which decides whose values are read from memory.
    Pass { name: "bound-indices", run: algorithm::bound_indices },
    Pass { name: "build-loops", run: nest::build },
    Pass { name: "place-storage", run: storage::place },
    // Promises have served by now; without them, the simplifier can cancel more.
    Pass { name: "flatten", run: flatten::flatten },
    Pass { name: "simplify-scalars", run: state::simplify },
    // Before unrolling, which leaves more statements to widen.
    Pass { name: "vectorize", run: vectorize::vectorize },
    Pass { name: "unroll", run: unroll::unroll },
    Pass { name: "simplify-vectors", run: state::simplify },
    // After both, to see which guards and clamps are left and how many lanes they cover.
    Pass { name: "partition", run: partition::partition },
    Pass { name: "simplify-partitions", run: state::simplify },
    // After partitioning, which takes the guards from between the stores.
    Pass { name: "interleave", run: interleave::interleave },
    Pass { name: "forward", run: forward::forward },
    Pass { name: "accumulate", run: accumulate::accumulate },
    Pass { name: "lift", run: state::lift },
    // After the last rewriting, which takes data not to overflow.
    Pass { name: "confine", run: confine::confine },
    Pass { name: "check-coordinates", run: arguments::check_coordinates },
    // Those checks and all else may use what this finds.
    Pass { name: "inspect", run: inspect::inspect },
    Pass { name: "other-layouts", run: layouts::add_general_branch },
    // After the last simplification, which takes the requirements as true.
    Pass { name: "check-arguments", run: arguments::check },
    Pass { name: "hoist", run: hoist::hoist },
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LowerError {
    #[error(transparent)]
    Bounds(#[from] BoundsError),
    #[error(
        "cannot {verb} the loop `{var}` of `{func}`: its extent has no constant bound; split it first, or give a factor"
    )]
    UnboundedLoop { verb: &'static str, func: Name, var: Name },
    #[error(
        "cannot {verb} the loop `{var}` of `{func}`: it may run {extent} times, and the limit is {limit}"
    )]
    LongLoop { verb: &'static str, func: Name, var: Name, extent: i64, limit: i64 },
    #[error("{cause} makes more than {limit} {what}; {remedy}")]
    TooLarge { cause: String, what: &'static str, limit: usize, remedy: &'static str },
    #[error("the pass `{pass}` left faulty code: {faults}")]
    Faulty { pass: String, faults: String },
}

type CustomPass = Box<dyn Fn(&mut Module) + Send + Sync>;

/// The built-in passes, and then a user's own.
#[derive(Default)]
pub struct Passes {
    custom: Vec<(String, CustomPass)>,
    /// Whether the code should say which stage it is in, for [`Kernel::sample`](crate::runtime::Kernel::sample).
    pub marks_stages: bool,
    /// Whether to verify the result of every built-in pass, as a debug build always does.
    pub verifies: bool,
}

impl Passes {
    /// Adds a pass at the end, in place of any added before under that name.
    pub fn add(&mut self, name: impl Into<String>, pass: impl Fn(&mut Module) + Send + Sync + 'static) {
        let name = name.into();
        self.remove(&name);
        self.custom.push((name, Box::new(pass)));
    }

    /// Removes an added pass, and says whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        self.custom.extract_if(.., |(known, _)| known == name).count() > 0
    }

    pub fn names(&self) -> Vec<&str> {
        LOWERING
            .iter()
            .map(|pass| pass.name)
            .chain(self.custom.iter().map(|(name, _)| name.as_str()))
            .collect()
    }

    /// Lowers `plan`, and shows `observer` the name, the time and the result of each pass.
    pub fn run(
        &self,
        plan: &Plan,
        options: &Options,
        observer: &mut dyn FnMut(&str, Duration, &Module),
    ) -> Result<Module, LowerError> {
        let mut lowering = Lowering::new(plan, options, Names::default());
        lowering.marks_stages = self.marks_stages;
        for pass in LOWERING {
            let start = Instant::now();
            (pass.run)(&mut lowering)?;
            observer(pass.name, start.elapsed(), &lowering.module);
            if self.verifies || cfg!(debug_assertions) {
                verify(pass.name, ir::verify(&lowering.declared()))?;
            }
        }
        let mut module = lowering.module;
        if self.verifies || cfg!(debug_assertions) {
            verify("hoist", ir::verify_lowered(&module))?;
        }
        for (name, pass) in &self.custom {
            let start = Instant::now();
            pass(&mut module);
            verify(name, ir::verify_lowered(&module))?;
            observer(name, start.elapsed(), &module);
        }
        Ok(module)
    }
}

fn verify(pass: &str, verdict: Result<(), Vec<ir::Fault>>) -> Result<(), LowerError> {
    verdict
        .map_err(|faults| LowerError::Faulty { pass: pass.into(), faults: faults.iter().take(3).join("; ") })
}

/// Lowers a plan whose code will join that of another, as far as that has got when it inspects.
fn lower_part(part: &mut Lowering) -> Result<(), LowerError> {
    LOWERING.iter().take_while_inclusive(|pass| pass.name != "inspect").try_for_each(|pass| (pass.run)(part))
}

/// The code, with its stages marked, as each of the passes `after` leaves it. They are in their order.
pub(crate) fn snapshots<const N: usize>(
    plan: &Plan,
    options: &Options,
    after: [&str; N],
) -> Result<[Module; N], LowerError> {
    let (mut lowering, mut passes) = (Lowering::new(plan, options, Names::default()), LOWERING.iter());
    lowering.marks_stages = true;
    let mut modules = after.map(|_| Module::default());
    for (name, module) in after.into_iter().zip(&mut modules) {
        let mut next = passes.by_ref().take_while_inclusive(|pass| pass.name != name);
        next.try_for_each(|pass| (pass.run)(&mut lowering))?;
        module.clone_from(&lowering.module);
    }
    Ok(modules)
}

/// Runs the built-in passes.
pub fn lower(plan: &Plan, options: &Options) -> Result<Module, LowerError> {
    Passes::default().run(plan, options, &mut |_, _, _| {})
}
