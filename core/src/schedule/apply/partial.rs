//! What an unfinished schedule has decided.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::Name;
use crate::pipeline::Pipeline;
use crate::schedule::{Directive, Level, Plan, Schedule, ScheduleError};

/// Which decisions for a Func some directive makes, even if only to repeat the default.
#[derive(Clone, Debug, Default)]
pub struct Given {
    /// Where it is computed.
    pub level: bool,
    /// Anything else about the whole Func, such as its layout or its bounds.
    pub storage: bool,
    /// The stages whose loops are given.
    pub loops: FxHashSet<usize>,
}

impl Schedule {
    /// The plan with its levels as they were given and not yet checked, and what was given for each Func.
    pub fn partial(
        &self,
        pipeline: &Pipeline,
        strict_float: bool,
    ) -> Result<(Plan, FxHashMap<Name, Given>), ScheduleError> {
        let (plan, history) = self.unsettled(pipeline, strict_float)?;
        let mut all = FxHashMap::<Name, Given>::default();
        for (func, stage, directive) in history.iter() {
            let given = all.entry(func).or_default();
            match directive {
                Directive::Update(_)
                | Directive::In { .. }
                | Directive::CloneIn { .. }
                | Directive::SpecializeLayout(_) => {}
                // The loops so far go to the new Func.
                Directive::Rfactor { .. } => drop(given.loops.remove(&stage)),
                Directive::Compute(_) => given.level = true,
                Directive::Store(_) | Directive::HoistStorage(_) => {}
                _ if directive.concerns_func() => given.storage = true,
                _ => drop(given.loops.insert(stage)),
            }
        }
        Ok((plan, all))
    }

    /// Every Func and buffer that a directive names, other than for its layout.
    pub fn mentions(&self) -> FxHashSet<Name> {
        let in_directive = |directive: &Directive| match (directive, directive.level()) {
            (Directive::In { consumers, name } | Directive::CloneIn { consumers, name }, _) => {
                consumers.iter().chain([name]).copied().collect()
            }
            (Directive::Rfactor { name, .. }, _) => vec![*name],
            (Directive::ComputeWith(with), _) => vec![with.func],
            (_, Some(Level::At { func, .. })) => vec![func],
            _ => Vec::new(),
        };
        let directives = self.chains.iter().flat_map(|chain| &chain.directives);
        let subjects =
            self.chains.iter().filter(|it| !matches!(it.directives[..], [Directive::SpecializeLayout(_)]));
        directives.flat_map(in_directive).chain(subjects.map(|chain| chain.func)).collect()
    }
}
