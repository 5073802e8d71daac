//! Draws the directives that add Funcs.

use super::Dice;
use crate::ir::Name;
use crate::pipeline::{Func, Pipeline};
use crate::schedule::{Chain, Directive, Plan, Schedule, Tail};

/// The most rewrites in one schedule. Each one checks the whole pipeline again.
const MOST_REWRITES: usize = 6;

/// Adds rewrites to `schedule`, and gives the plan with them, whose levels are not settled.
pub(super) fn draw(pipeline: &Pipeline, schedule: &mut Schedule, dice: &mut Dice) -> Option<Plan> {
    let mut plan = schedule.unsettled(pipeline, true).ok()?.0;
    let mut attempt = |chain: Option<Chain>, plan: &mut Plan| {
        let Some(chain) = chain.filter(|_| schedule.chains.len() < MOST_REWRITES) else { return };
        schedule.chains.push(chain);
        match schedule.unsettled(pipeline, true) {
            Ok((derived, _)) => *plan = derived,
            Err(_) => drop(schedule.chains.pop()),
        }
    };
    let updates =
        pipeline.funcs.values().flat_map(|func| (1..func.stages.len()).map(move |stage| (func, stage)));
    for (func, stage) in dice.some(&Vec::from_iter(updates), MOST_REWRITES) {
        if dice.percent(35) {
            attempt(rfactor(func, stage, dice), &mut plan);
        }
    }
    for _ in 0..dice.one_of([0, 0, 0, 1, 1, 2, 4]) {
        attempt(wrapper(&plan.pipeline, dice), &mut plan);
    }
    Some(plan)
}

fn rfactor(func: &Func, stage: usize, dice: &mut Dice) -> Option<Chain> {
    let mut rvars: Vec<Name> = func.stages[stage].domain.iter().map(|rvar| rvar.name).collect();
    let mut directives = Vec::new();
    for step in 0..dice.one_of([0, 1, 1, 1, 2, 3]) {
        dice.pick(&rvars)?;
        let (position, new) = (dice.below(rvars.len()), Name::from(&format!("r{step}")));
        let old = rvars[position];
        if position + 1 < rvars.len() && dice.percent(25) {
            directives.push(Directive::Fuse { inner: old, outer: rvars.remove(position + 1), fused: new });
            rvars[position] = new;
        } else {
            directives.push(Directive::Split {
                old,
                outer: old,
                inner: new,
                factor: dice.factor(),
                tail: Tail::Auto,
            });
            rvars.insert(position, new);
        }
    }
    let count = dice.one_of([1, 1, 1, 2]);
    // The outermost loops may be kept even where the operator is not commutative.
    let kept = if dice.percent(50) {
        dice.some(&rvars, count)
    } else {
        rvars.into_iter().rev().take(count).collect()
    };
    let preserved = kept.into_iter().zip(["u0", "u1"].map(Name::from)).collect();
    directives.push(Directive::Rfactor { preserved, name: Directive::partial_name(func.name, stage) });
    Chain::of_stage(func.name, stage, directives)
}

fn wrapper(pipeline: &Pipeline, dice: &mut Dice) -> Option<Chain> {
    let consumer = dice.pick(&Vec::from_iter(pipeline.funcs.values()))?;
    let producer = dice.pick(&consumer.callees())?;
    let count = dice.one_of([0, 1, 1, 2]);
    let consumers = dice.some(&pipeline.consumers()[&producer], count);
    let is_clone = count > 0 && dice.percent(30);
    let name = Directive::wrapper_name(producer, &consumers, is_clone);
    let directive =
        if is_clone { Directive::CloneIn { consumers, name } } else { Directive::In { consumers, name } };
    Some(Chain { func: producer, directives: vec![directive] })
}
