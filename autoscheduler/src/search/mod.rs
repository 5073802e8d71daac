//! Finds schedules without running any code.
//!
//! Ensures: every schedule is complete, legal and right at every size. Without a time limit the
//! result depends on the arguments alone, and not on how many threads do the searching.

mod beam;
mod finalists;
mod lookahead;
mod refine;
mod scorer;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::schedule::Schedule;
use loopwright_core::space::{FuncId, LoopNest, Space, SpaceConfig};
use loopwright_cost_model::Cost;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

pub use refine::changes;
use scorer::{Scored, Scorer};

use crate::deadline::Deadline;

/// A space is searched in full if a greedy pass through it comes this close to the best such pass.
const PROMISING: f64 = 1.5;

/// How many Funcs one request for neighbours looks at: so many, or so many for each outermost loop nest.
const FUNCS_TO_MUTATE: [usize; 2] = [24, 2];

/// The share of a Func's time that the model may be wrong by, once the Func has changed. A neighbour is given the
/// benefit of that doubt, so that trials go where there is something to gain.
const OPTIMISM: f64 = 0.1;

/// Beyond this many stages, the beam narrows in proportion.
const FULL_BEAM_STAGES: usize = 128;

/// Moves that redo every Func are tried in pipelines up to this size.
const MOST_FUNCS_TO_REBUILD: usize = 160;

/// The width of a quick pass through a space.
const NARROW_BEAM: usize = 4;

/// A narrower beam asks for a quick answer.
const LEAST_BEAM_TO_LOOK_AHEAD: usize = 16;

/// How many nests are lowered before the best of those is taken, however it surprised.
const MOST_CHECKS: usize = 4;

#[derive(Clone, Debug)]
pub struct SearchOptions {
    /// How many partial schedules survive each step.
    pub beam: usize,
    /// Picks the noise.
    pub seed: u64,
    /// Each Func's cost is off by a factor of about `exp(noise)`, which varies the result.
    pub noise: f64,
    /// After this the rest is decided greedily.
    pub time_limit: Option<Duration>,
    /// The most candidates to return.
    pub count: usize,
}

impl Default for SearchOptions {
    fn default() -> SearchOptions {
        SearchOptions { beam: 32, seed: 0, noise: 0.0, time_limit: None, count: 1 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub schedule: Schedule,
    /// Without noise.
    pub predicted_seconds: f64,
}

/// Each step takes longer the more stages there are, so the beam narrows to keep the time in hand.
fn width(beam: usize, space: &Space) -> usize {
    (beam.saturating_mul(FULL_BEAM_STAGES) / space.root().graph().stage_count().max(FULL_BEAM_STAGES)).max(1)
}

/// The complete nests that the beam, the lookahead and the descent end with.
fn search_space(
    space: &Space,
    scorer: &mut Scorer,
    options: &SearchOptions,
    deadline: Deadline,
) -> Vec<Scored> {
    let width = width(options.beam, space);
    let mut finalists = beam::search(space.root(), scorer, width, deadline);
    if width >= LEAST_BEAM_TO_LOOK_AHEAD && finalists[0].nest.nodes().len() <= MOST_FUNCS_TO_REBUILD {
        finalists.insert(0, lookahead::look_ahead(finalists[0].clone(), scorer, deadline));
        // A wide beam may fill with nests that only look good so far, and end worse than a narrow one.
        finalists.insert(1, beam::search(space.root(), scorer, NARROW_BEAM, deadline).swap_remove(0));
        finalists.dedup_by(|a, b| a.seconds == b.seconds);
    }
    refine::refine(finalists, scorer, width.div_ceil(12), options.count.max(1), deadline)
}

/// The search space of one pipeline, for proposing many schedules.
pub struct Explorer {
    pipeline: Pipeline,
    sizes: Sizes,
    options: Options,
    spaces: Vec<Space>,
}

impl Explorer {
    /// Every schedule will start with `kept`, and add only what that leaves open.
    pub fn new(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
        config: &SpaceConfig,
        kept: &Schedule,
    ) -> Result<Explorer> {
        let spaces = Space::all(pipeline, sizes, options, config, kept)?;
        Ok(Explorer { pipeline: pipeline.clone(), sizes: sizes.clone(), options: options.clone(), spaces })
    }

    /// The best schedules that the search finds, best first. There is at least one.
    pub fn search(&self, cost: &dyn Cost, options: &SearchOptions) -> Result<Vec<Candidate>> {
        let deadline = Deadline::after(options.time_limit.unwrap_or(Duration::MAX));
        let (mut spaces, mut found) = (self.promising(cost, options, deadline), Vec::new());
        for (space, scorer) in &mut spaces {
            if found.is_empty() || !deadline.has_passed() {
                found.extend(search_space(space, scorer, options, deadline));
            }
        }
        // Noisy searches are for the tuner, which measures what they find.
        let mut checked: Vec<Scored> = Vec::new();
        while options.noise == 0.0 && checked.len() < MOST_CHECKS && !deadline.has_passed() {
            let Some(best) = found.iter().position_min_by(|a, b| a.order(b)).map(|best| found.remove(best))
            else {
                break;
            };
            let (space, scorer) =
                spaces.iter_mut().find(|(space, _)| space.contains(&best.nest)).expect("it is of one");
            let Some(surprise) = self.surprise(space, &best.nest, cost) else {
                checked.push(best);
                break;
            };
            surprise.funcs.iter().for_each(|&(func, factor)| scorer.correct(&best.nest, func, factor));
            let mut checked_one = scorer.score(vec![best.nest]).remove(0);
            if surprise.funcs.is_empty() {
                checked_one.seconds *= surprise.factor;
            } else {
                found.retain(|other| !space.contains(&other.nest));
                found.extend(search_space(space, scorer, options, deadline));
            }
            let is_still_best = found.iter().all(|other| checked_one.seconds <= other.seconds);
            checked.push(checked_one);
            if is_still_best {
                break;
            }
        }
        let ranked =
            checked.into_iter().sorted_by(Scored::order).chain(found.into_iter().sorted_by(Scored::order));
        // Schedules that the model cannot tell apart differ in nothing that matters.
        let distinct = ranked.unique_by(|scored| scored.seconds.to_bits()).take(options.count.max(1));
        let (legal, illegal): (Vec<_>, Vec<_>) =
            distinct.map(|scored| self.candidate(&scored.nest, cost)).partition_result();
        // Kept directives may contradict each other, which shows only in a whole schedule.
        illegal.into_iter().next().filter(|_| legal.is_empty()).map_or(Ok(legal), Err)
    }

    /// The spaces that are worth a full search, best first.
    fn promising<'a>(
        &self,
        cost: &'a dyn Cost,
        options: &SearchOptions,
        deadline: Deadline,
    ) -> Vec<(&Space, Scorer<'a>)> {
        let mut spaces = Vec::new();
        for space in &self.spaces {
            let mut scorer = Scorer::new(cost, options.noise, options.seed);
            let seconds = match self.spaces.len() > 1 && !deadline.has_passed() {
                true => {
                    beam::search(
                        space.root(),
                        &mut scorer,
                        width(options.beam, space).min(NARROW_BEAM),
                        deadline,
                    )[0]
                    .seconds
                }
                false => f64::INFINITY,
            };
            spaces.push((seconds, space, scorer));
        }
        spaces.sort_by(|a, b| a.0.total_cmp(&b.0));
        let limit = PROMISING * spaces[0].0;
        spaces
            .into_iter()
            .filter(|entry| entry.0 <= limit)
            .map(|(_, space, scorer)| (space, scorer))
            .collect()
    }

    pub fn spaces(&self) -> &[Space] {
        &self.spaces
    }

    /// A schedule made of random moves. It is far cheaper than a search, and usually slow.
    pub fn random(&self, rng: &mut impl Rng) -> Schedule {
        let space = &self.spaces[rng.random_range(0..self.spaces.len())];
        space.schedule(&space.root().completed_at_random(rng))
    }

    /// The nest of a schedule that a search of this pipeline, sizes and target might give.
    pub fn recover(&self, schedule: &Schedule) -> Option<LoopNest> {
        self.spaces.iter().find_map(|space| space.recover(schedule, &self.sizes))
    }

    /// The seconds of one run under any legal schedule.
    pub fn predict(&self, schedule: &Schedule, cost: &dyn Cost) -> Result<f64> {
        let profile = self.spaces[0].root().graph().config.profile;
        Ok(cost.nest_seconds(&LoopNest::of(&self.pipeline, &self.sizes, &self.options, profile, schedule)?))
    }

    /// The schedule of a nest that this explorer made or recovered.
    pub fn candidate(&self, nest: &LoopNest, cost: &dyn Cost) -> Result<Candidate> {
        let space = self.spaces.iter().find(|space| space.contains(nest));
        let schedule = space.ok_or_else(|| anyhow!("the nest is of another search"))?.schedule(nest);
        schedule.apply(&self.pipeline)?;
        Ok(Candidate { schedule, predicted_seconds: cost.nest_seconds(nest) })
    }
}

/// Up to `options.count` nests that differ from `nest` in one decision, such as a tile size or the
/// place of a Func: the best by `cost` under the noise of `options`.
pub fn neighbours(nest: &LoopNest, cost: &dyn Cost, options: &SearchOptions) -> Vec<LoopNest> {
    let mut scorer = Scorer::new(cost, options.noise, options.seed);
    let own = scorer.score(vec![nest.clone()])[0].seconds;
    // A Func that costs little, or is inline, may still decide the loops of the nest that it is in.
    let host = |func: FuncId| match (nest[func].placement(), nest[func].readers.first()) {
        (None, Some(reader)) => nest.root_of(reader.func),
        _ => nest.root_of(func),
    };
    let by_root =
        nest.funcs().map(|func| (host(func), scorer.seconds_of(nest, func))).into_grouping_map().sum();
    let (mut rng, mut funcs) = (ChaCha8Rng::seed_from_u64(options.seed), nest.funcs().collect_vec());
    // Each waits at random, the less the more time its nest takes, and the first to come are chosen.
    let waits = funcs.iter().map(|&func| -rng.random::<f64>().ln() / by_root[&host(func)]).collect_vec();
    funcs.sort_by(|a, b| waits[a.position()].total_cmp(&waits[b.position()]));
    funcs.truncate(FUNCS_TO_MUTATE[0].max(FUNCS_TO_MUTATE[1] * nest.roots().count()));
    let mut found = scorer.score(funcs.par_iter().flat_map_iter(|&func| changes(nest, func, true)).collect());
    found.retain(|scored| scored.seconds != own);
    found.sort_by(Scored::order);
    found.dedup_by(|a, b| a.seconds == b.seconds);
    for Scored { nest: other, seconds } in &mut found {
        let changed = nest.funcs().filter(|&func| other[func].key != nest[func].key);
        *seconds -= OPTIMISM * changed.map(|func| scorer.seconds_of(nest, func)).sum::<f64>();
    }
    found.into_iter().sorted_by(Scored::order).take(options.count).map(|scored| scored.nest).collect()
}
