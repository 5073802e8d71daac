//! Reads the schedule: wrappers first, then for each Func its place, its storage and its stages.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::algorithm::definitions;
use super::flat::Table;
use super::stage::Stages;
use super::{Reader, Result};
use crate::ir::{Memory, Name};
use crate::pipeline::{Func, Pipeline};
use crate::schedule::{Chain, Directive, Level, Schedule};

const MEMORIES: [Memory; 4] = [Memory::Auto, Memory::Heap, Memory::Stack, Memory::Register];

/// For each Func, [`Stages::loop_names`].
pub type LoopNames = FxHashMap<Name, FxHashMap<Name, Name>>;

impl Reader {
    pub(super) fn schedule(
        &mut self,
        tables: &[Table],
        pipeline: &Pipeline,
    ) -> Result<(Schedule, LoopNames)> {
        let inputs = pipeline.inputs.iter().map(|input| input.name);
        let mut live: FxHashSet<Name> = pipeline.funcs.keys().copied().chain(inputs).collect();
        let mut chains = self.wrappers(tables, &mut live)?;

        // Consumers come first, as people write them, so that each loop is made before it is named.
        let named = self.funcs.values().zip(tables).filter(|(name, _)| live.contains(name));
        let mut funcs: Vec<_> =
            named.filter_map(|(name, &table)| Some((self.parts.funcs.get(name)?.clone(), table))).collect();
        funcs.sort_by_key(|(func, _)| std::cmp::Reverse(pipeline.funcs.get_index_of(&func.name)));

        let (mut loops, mut loop_names) = (IndexMap::new(), LoopNames::default());
        for (func, table) in &funcs {
            self.enter("Func", &func.name);
            let mut stages = Stages { func, chains: Vec::new(), loop_names: FxHashMap::default() };
            // The loops of an extern stage are its own affair.
            let definitions = if table.text(12)?.is_empty() { definitions(*table)? } else { Vec::new() };
            for (stage, definition) in definitions.into_iter().enumerate() {
                let update = stage.checked_sub(1).map(Directive::Update);
                self.stage(&mut stages, stage, definition, update.as_slice())?;
            }
            loops.insert(func.name, stages.chains);
            loop_names.insert(func.name, stages.loop_names);
        }
        for ((func, table), stages) in funcs.iter().zip(loops.into_values()) {
            self.enter("Func", &func.name);
            self.note_ignored(*table)?;
            let (schedule, is_output) = (table.table(6)?, pipeline.output(func.name).is_some());
            let mut directives = if is_output { Vec::new() } else { self.levels(schedule, &loop_names)? };
            directives.extend(self.storage(schedule, func)?);
            directives.extend(self.bounds(schedule, is_output)?);
            chains.extend(joined(Chain { func: func.name, directives }, stages));
        }
        Ok((Schedule { chains }, loop_names))
    }

    fn note_ignored(&mut self, func: Table) -> Result<()> {
        let schedule = func.table(6)?;
        let present = [
            (schedule.flag(8)?, "`memoize`"),
            (schedule.flag(9)?, "`async`"),
            (self.optional_expr(schedule, 10)?.is_some(), "`ring_buffer`"),
            (!func.text(9)?.is_empty(), "`debug_to_file`"),
            (func.flag(17)? || func.flag(18)? || func.flag(19)?, "tracing"),
        ];
        present.into_iter().filter(|(is_present, _)| *is_present).for_each(|(_, what)| self.ignore(what));
        Ok(())
    }

    fn levels(&self, schedule: Table, loop_names: &LoopNames) -> Result<Vec<Directive>> {
        let kinds =
            [(1, Directive::Compute as fn(_) -> _), (0, Directive::Store), (2, Directive::HoistStorage)];
        let (mut directives, mut inner) = (Vec::new(), Level::Inline);
        for (slot, directive) in kinds {
            let level = self.level(schedule.table(slot)?, loop_names)?;
            if level != Level::Inline && level != inner {
                directives.push(directive(level));
                inner = level;
            }
        }
        Ok(directives)
    }

    fn level(&self, table: Table, loop_names: &LoopNames) -> Result<Level> {
        Ok(match table.text(2)? {
            "" => Level::Inline,
            "__root" => Level::Root,
            var => {
                let (func, var) = (table.text(0)?, Name::from(var));
                let func = self.func_named(func).unwrap_or_else(|| func.into());
                let var = loop_names.get(&func).and_then(|names| names.get(&var)).copied().unwrap_or(var);
                Level::At { func, stage: table.number::<i32>(1)?.try_into().ok(), var }
            }
        })
    }

    fn storage(&mut self, schedule: Table, func: &Func) -> Result<Vec<Directive>> {
        let mut directives = Vec::new();
        match schedule.choice(7, &MEMORIES)? {
            None => return Err(self.unsupported("the memory of a GPU or another device")),
            Some(Memory::Auto) => {}
            Some(memory) => directives.push(Directive::StoreIn(memory)),
        }
        let mut order = Vec::new();
        for dim in schedule.tables(3)? {
            let var = Name::from(dim.text(0)?);
            order.push(var);
            directives.extend(
                self.optional_index(dim, 1)?.map(|alignment| Directive::AlignStorage { var, alignment }),
            );
            directives
                .extend(self.optional_index(dim, 3)?.map(|extent| Directive::BoundStorage { var, extent }));
            directives
                .extend(self.optional_index(dim, 5)?.map(|factor| Directive::FoldStorage { var, factor }));
        }
        if order != func.args {
            directives.push(Directive::ReorderStorage(order));
        }
        Ok(directives)
    }

    /// Those that fix the size of an output are requirements of the pipeline instead.
    fn bounds(&mut self, schedule: Table, is_output: bool) -> Result<Vec<Directive>> {
        let mut directives = Vec::new();
        for bound in schedule.tables(4)? {
            let var = Name::from(bound.text(0)?);
            directives.extend(match (self.optional_index(bound, 1)?, self.optional_index(bound, 3)?) {
                (Some(min), Some(extent)) if !is_output => Some(Directive::Bound { var, min, extent }),
                (None, Some(extent)) if !is_output => Some(Directive::BoundExtent { var, extent }),
                _ => None,
            });
            directives.extend(match (self.optional_index(bound, 5)?, self.optional_index(bound, 7)?) {
                (Some(modulus), Some(remainder)) => Some(Directive::AlignBounds { var, modulus, remainder }),
                (Some(modulus), None) => Some(Directive::AlignExtent { var, modulus }),
                (None, _) => None,
            });
        }
        Ok(directives)
    }
}

/// A Func's own directives, then its stages' chains, the first on the same line if it can be.
fn joined(mut own: Chain, mut stages: Vec<Chain>) -> Vec<Chain> {
    let changes_subject =
        |chain: &Chain| matches!(chain.directives[0], Directive::Update(_) | Directive::Specialize(_));
    if stages.first().is_some_and(|chain| !changes_subject(chain)) {
        own.directives.append(&mut stages.remove(0).directives);
    }
    [own].into_iter().filter(|own| !own.directives.is_empty()).chain(stages).collect()
}

/// Bounds and the like also occur in pipelines that are meant for an autoscheduler.
pub fn decides_loops_or_places(schedule: &Schedule) -> bool {
    use Directive::*;
    schedule.chains.iter().flat_map(|chain| &chain.directives).any(|directive| {
        matches!(
            directive,
            In { .. }
                | CloneIn { .. }
                | Split { .. }
                | Fuse { .. }
                | Reorder(_)
                | Mark { .. }
                | Compute(_)
                | Specialize(_)
        )
    })
}
