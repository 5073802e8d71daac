//! Reads the loops of a stage, as directives that rebuild them: the splits in their order, then one
//! `reorder`, then the marks.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::flat::Table;
use super::{ImportError, Reader, Result};
use crate::halide::names::is_made_up_variable;
use crate::ir::{Expr, LoopKind, Name, Partition};
use crate::pipeline::Func;
use crate::schedule::{Alignment, Chain, ComputeWith, Directive, OUTERMOST, Prefetch, Tail};

const MAX_NESTED_SPECIALIZATIONS: usize = 64;
const MAX_LOOPS: usize = 1024;

/// In the order of Halide's enumerations.
const TAILS: [Tail; 9] = [
    Tail::RoundUp,
    Tail::GuardWithIf,
    Tail::Predicate,
    Tail::PredicateLoads,
    Tail::PredicateStores,
    Tail::ShiftInwards,
    Tail::ShiftInwardsAndBlend,
    Tail::RoundUpAndBlend,
    Tail::Auto,
];
const LOOP_KINDS: [LoopKind; 4] =
    [LoopKind::Serial, LoopKind::Parallel, LoopKind::Vectorized, LoopKind::Unrolled];
const PARTITIONS: [Partition; 3] = [Partition::Auto, Partition::Never, Partition::Always];
const ALIGNMENTS: [Alignment; 2] = [Alignment::Start, Alignment::End];
const HOST: u8 = 1;

/// The chains of one Func's stages.
pub struct Stages<'a> {
    pub func: &'a Func,
    pub chains: Vec<Chain>,
    /// Our name for each loop, by the unqualified name that a loop level has for it.
    pub loop_names: FxHashMap<Name, Name>,
}

/// The loops of a stage while its splits are replayed, innermost first.
struct Loops<'a>(Vec<Loop<'a>>);

#[derive(Clone, Copy)]
struct Loop<'a> {
    /// Halide's, such as `x.xo.xi`.
    qualified: &'a str,
    name: Name,
}

impl Reader {
    /// `subject` holds the `update` and `specialize` directives that lead to this definition.
    pub(super) fn stage(
        &mut self,
        stages: &mut Stages,
        stage: usize,
        table: Table,
        subject: &[Directive],
    ) -> Result<()> {
        if subject.len() > MAX_NESTED_SPECIALIZATIONS {
            return Err(self
                .unsupported(format_args!("more than {MAX_NESTED_SPECIALIZATIONS} nested specializations")));
        }
        // A branch starts as a copy of the stage, so the branches come first and start from nothing.
        let mut directives = subject.to_vec();
        for specialization in table.tables(8)? {
            match specialization.text(3)? {
                "" => {
                    let branch = [subject, &[Directive::Specialize(self.expr(specialization, 0)?)]].concat();
                    self.stage(stages, stage, specialization.table(2)?, &branch)?;
                }
                message => directives.push(Directive::SpecializeFail(message.into())),
            }
        }
        let schedule = table.table(7)?;
        if schedule.flag(8)? {
            directives.push(Directive::Atomic { trusted: schedule.flag(9)? });
        }
        if schedule.flag(7)? {
            directives.push(Directive::AllowRaceConditions);
        }
        let mut loops = Loops::of(stages.func, stage);
        let splits = schedule.tables(1)?;
        if splits.len() + loops.0.len() > MAX_LOOPS {
            return Err(self.unsupported(format_args!("more than {MAX_LOOPS} loops in a stage")));
        }
        for split in splits {
            directives.extend(self.split(split, &mut loops)?);
        }
        self.dims(schedule, &loops, &mut directives)?;
        for prefetch in schedule.tables(3)? {
            directives.extend(self.prefetch(prefetch, &loops)?);
        }
        directives.extend(self.compute_with(schedule.table(4)?, &loops)?);
        stages.loop_names.extend(loops.0.iter().map(|each| (unqualified(each.qualified).into(), each.name)));
        if directives.len() > subject.len() || matches!(subject.last(), Some(Directive::Specialize(_))) {
            stages.chains.push(Chain { func: stages.func.name, directives });
        }
        Ok(())
    }

    fn split<'a>(&mut self, table: Table<'a>, loops: &mut Loops<'a>) -> Result<Option<Directive>> {
        let (old, outer, inner) = (table.text(0)?, table.text(1)?, table.text(2)?);
        Ok(match table.number::<u8>(7)? {
            0 => {
                let (factor, tail) = (self.index(table, 3)?, known(table.choice(6, &TAILS)?)?);
                let (position, old) = loops.remove(old)?;
                let outer = loops.insert(position, outer, unqualified(outer));
                // `vectorize(x, 8)` makes up a name such as `v12` for the inner loop.
                let is_made_up = outer == old && is_made_up_variable(unqualified(inner));
                let wanted = if is_made_up { format!("{old}i") } else { unqualified(inner).into() };
                let inner = loops.insert(position, inner, &wanted);
                Some(Directive::Split { old, outer, inner, factor, tail })
            }
            1 => {
                let (position, old) = loops.remove(old)?;
                let new = loops.insert(position, outer, unqualified(outer));
                (new != old).then_some(Directive::Rename { old, new })
            }
            2 => {
                let (_, outer) = loops.remove(outer)?;
                let (position, inner) = loops.remove(inner)?;
                Some(Directive::Fuse { inner, outer, fused: loops.insert(position, old, unqualified(old)) })
            }
            _ => known(None)?,
        })
    }

    fn dims(&mut self, schedule: Table, loops: &Loops, directives: &mut Vec<Directive>) -> Result<()> {
        let (mut order, mut marks) = (Vec::new(), Vec::new());
        for dim in schedule.tables(2)? {
            let Some(kind) =
                dim.choice(1, &LOOP_KINDS)?.filter(|_| dim.number(2).is_ok_and(|api: u8| api <= HOST))
            else {
                return Err(self.unsupported("a loop on a GPU or another device"));
            };
            if unqualified(dim.text(0)?) == OUTERMOST {
                continue;
            }
            let var = loops.0[loops.position(dim.text(0)?)?].name;
            order.push(var);
            if kind != LoopKind::Serial {
                marks.push(Directive::Mark { kind, var, split: None });
            }
            match known(dim.choice(4, &PARTITIONS)?)? {
                Partition::Auto => {}
                policy => marks.push(Directive::Partition { var, policy }),
            }
        }
        if !order.iter().eq(loops.0.iter().map(|each| &each.name)) {
            directives.push(Directive::Reorder(order));
        }
        directives.extend(marks);
        Ok(())
    }

    fn prefetch(&mut self, table: Table, loops: &Loops) -> Result<Option<Directive>> {
        let source = table.text(0)?;
        let source =
            self.func_named(source).or_else(|| self.parts.input(source.into()).map(|input| input.name));
        let (Some(source), Some(at), Some(from)) =
            (source, loops.named(table.text(1)?), loops.named(table.text(2)?))
        else {
            self.ignore("a `prefetch` that names no loop or no source");
            return Ok(None);
        };
        let offset: Expr = self.index(table, 3)?;
        Ok(Some(Directive::Prefetch(Prefetch { source, at, from, offset })))
    }

    fn compute_with(&mut self, table: Table, loops: &Loops) -> Result<Option<Directive>> {
        let level = table.table(0)?;
        let (Some(func), Some(var)) = (self.func_named(level.text(0)?), loops.named(level.text(2)?)) else {
            return Ok(None);
        };
        let strategies =
            table.bytes(2)?.iter().map(|&strategy| ALIGNMENTS.get(usize::from(strategy)).copied());
        let alignments = table.texts(1)?.into_iter().zip(strategies);
        let alignments = alignments.filter_map(|(var, alignment)| loops.named(var).zip(alignment)).collect();
        let stage = usize::try_from(level.number::<i32>(1)?).unwrap_or(0);
        Ok(Some(Directive::ComputeWith(ComputeWith { func, stage, var, alignments })))
    }
}

impl<'a> Loops<'a> {
    fn of(func: &Func, stage: usize) -> Loops<'a> {
        let definition = &func.stages[stage];
        let pure = func.args.iter().zip(&definition.site).filter(|(arg, site)| site.as_var() == Some(**arg));
        let names = definition.domain.iter().map(|rvar| rvar.name).chain(pure.map(|(arg, _)| *arg));
        Loops(names.map(|name| Loop { qualified: name.as_str(), name }).collect_vec())
    }

    fn position(&self, qualified: &str) -> Result<usize> {
        let position = self.0.iter().position(|each| each.qualified == qualified);
        position.ok_or_else(|| {
            ImportError::damaged(format_args!("the loop `{}` is missing", qualified.escape_debug()))
        })
    }

    /// Our name for the loop that a user calls `name`.
    fn named(&self, name: &str) -> Option<Name> {
        self.0.iter().find(|each| unqualified(each.qualified) == unqualified(name)).map(|each| each.name)
    }

    fn remove(&mut self, qualified: &str) -> Result<(usize, Name)> {
        let position = self.position(qualified)?;
        Ok((position, self.0.remove(position).name))
    }

    /// Adds a loop called `wanted`, or as near to that as is free.
    fn insert(&mut self, position: usize, qualified: &'a str, wanted: &str) -> Name {
        let mut name = wanted.to_string();
        while self.0.iter().any(|each| each.name == name) {
            name.push('i');
        }
        self.0.insert(position, Loop { qualified, name: name.as_str().into() });
        name.into()
    }
}

fn unqualified(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

fn known<T>(choice: Option<T>) -> Result<T> {
    choice.ok_or_else(|| ImportError::damaged("a schedule has a setting of no known kind"))
}
