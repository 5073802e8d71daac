//! Tries rules on random types, lanes and values.

use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::instance::{CONSTANT, Instance, Sampler};
use super::{Rule, RuleSet};
use crate::ir::{Expr, Type};
use crate::simplify::testing::{Point, Undefined};

const LANES: [u16; 8] = [1, 1, 1, 1, 2, 3, 4, 6];
/// The choices of types and lanes for one rule.
const INSTANCES: usize = 40;
/// Every rule has the first number of trials, and up to the second until it has fired enough.
const TRIALS: [usize; 2] = [400, 40_000];
const FIRINGS: usize = 20;

/// What is wrong with `rules`. `observe` sees the first rewrites of each, and may object to it.
pub fn faults(
    rules: &RuleSet,
    mut observe: impl FnMut(&Expr, &Expr, &mut Point) -> Result<(), String>,
) -> Vec<String> {
    let mut sampler = Sampler::new(ChaCha8Rng::seed_from_u64(0), &Type::SCALARS);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut fuzz = |rule: &Rule| {
        let allowed = |instance: &Instance| rule.obligation(instance).is_some();
        let instances =
            sampler.instances(&rule.patterns, &LANES).filter(allowed).take(INSTANCES).collect_vec();
        let mut fired = 0;
        for trial in 0..TRIALS[1] {
            let Some(instance) = instances.choose(&mut rng).filter(|_| trial < TRIALS[0] || fired < FIRINGS)
            else {
                break;
            };
            let mut point = Point::random(&instance.pattern, &mut rng);
            if let Some((before, after)) = try_once(rule, instance, &mut point)? {
                if fired < FIRINGS {
                    observe(&before, &after, &mut point)
                        .map_err(|objection| format!("{before} => {after}: {objection}"))?;
                }
                fired += 1;
            }
        }
        if fired == 0 { Err("never fired".to_string()) } else { Ok(()) }
    };
    rules
        .rules
        .iter()
        .filter_map(|rule| fuzz(rule).err().map(|fault| format!("{rule}\n    {fault}")))
        .collect()
}

/// The rewrite, if the rule fired and no side overflowed.
fn try_once(rule: &Rule, instance: &Instance, point: &mut Point) -> Result<Option<(Expr, Expr)>, String> {
    let mut constants = Vec::new();
    instance.pattern.visit(|e| {
        constants.extend(e.as_var().filter(|name| name.starts_with(CONSTANT)).map(|_| e.clone()));
        true
    });
    let before = point.fix(&instance.pattern, &constants);
    let Some(after) = rule.apply(&before, point) else { return Ok(None) };
    match (point.evaluate(&before), point.evaluate(&after)) {
        (Err(_), _) | (_, Err(Undefined::Overflow)) => Ok(None),
        (expected, actual) if expected == actual => Ok(Some((before, after))),
        (expected, actual) => {
            Err(format!("{before}: {} is {expected:?}, but {after} is {actual:?}, at {point:?}", before.ty()))
        }
    }
}
