//! What a user may change about the space: who will compile, which moves are on, and how far they go.

use std::fmt;

use itertools::Itertools;

use super::moves::{MOVES, Move};
use crate::target::Profile;

#[derive(Clone)]
pub struct SpaceConfig {
    pub profile: &'static Profile,
    pub limits: Limits,
    moves: Vec<&'static Move>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("there is no move `{0}`; the moves are {names}", names = MOVES.iter().map(|it| it.name).join(", "))]
    UnknownMove(String),
    #[error("there is no limit `{0}`; the limits are {names}", names = LIMITS.iter().map(|it| it.name).join(", "))]
    UnknownLimit(String),
    #[error("the limit `{name}` must be from 1 to {most}, not {value}")]
    OutOfRange { name: &'static str, most: u32, value: u32 },
}

/// One field of [`Limits`].
pub struct Limit {
    pub name: &'static str,
    pub meaning: &'static str,
    pub default: u32,
    /// The most that it can be set to.
    pub most: u32,
    field: fn(&mut Limits) -> &mut u32,
}

macro_rules! limits {
    ($(#[doc = $meaning:literal] $name:ident: $default:literal, at most $most:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Limits {
            $(#[doc = $meaning] pub $name: u32,)*
        }

        const DEFAULTS: Limits = Limits { $($name: $default),* };

        pub const LIMITS: &[Limit] = &[$(Limit {
            name: stringify!($name),
            meaning: $meaning.trim_ascii(),
            default: $default,
            most: $most,
            field: |limits| &mut limits.$name,
        }),*];
    };
}

limits! {
    /// Distinct calls in a stage after inlining
    calls: 160, at most 10_000;
    /// Operations in a stage after inlining
    operations: 1200, at most 100_000;
    /// Unrolled copies in a block
    copies: 100, at most 4096;
    /// Unrolled copies along one variable
    rows: 16, at most 256;
    /// Operations in a block, over all its copies
    block_operations: 2400, at most 100_000;
    /// Trips of a reduction that is unrolled whole
    unrolled_trips: 49, at most 1024;
    /// Native vectors in one vector of the stored type
    vectors: 4, at most 16;
    /// Loops around a Func
    depth: 20, at most 64;
    /// Funcs in one outermost loop nest
    funcs_per_nest: 48, at most 1000;
    /// Times that a Func's place makes it compute each point
    recomputation: 12, at most 1_000_000;
    /// Tasks for each thread, before other numbers are tried
    tasks_per_thread: 16, at most 1024;
    /// Operations on points below which a Func starts out serial
    serial_work: 200_000, at most 1_000_000_000;
    /// Trips below which a reduction is not factored, and its operands are not packed
    short_reduction: 16, at most 1_000_000;
}

impl Default for SpaceConfig {
    fn default() -> SpaceConfig {
        SpaceConfig { profile: Profile::LOOPWRIGHT, limits: DEFAULTS, moves: MOVES.to_vec() }
    }
}

impl SpaceConfig {
    pub fn with_profile(self, profile: &'static Profile) -> SpaceConfig {
        SpaceConfig { profile, ..self }
    }

    /// Switches a move off, and with it those that need it.
    pub fn without(self, name: &str) -> Result<SpaceConfig, ConfigError> {
        if MOVES.iter().all(|each| each.name != name) {
            return Err(ConfigError::UnknownMove(name.into()));
        }
        let mut moves: Vec<&Move> = Vec::new();
        for each in self.moves.into_iter().filter(|each| each.name != name) {
            if each.needs.iter().all(|needed| moves.iter().any(|earlier| earlier.name == *needed)) {
                moves.push(each);
            }
        }
        Ok(SpaceConfig { moves, ..self })
    }

    pub fn with_limit(mut self, name: &str, value: u32) -> Result<SpaceConfig, ConfigError> {
        let limit = LIMITS.iter().find(|limit| limit.name == name);
        let &Limit { name, most, field, .. } = limit.ok_or_else(|| ConfigError::UnknownLimit(name.into()))?;
        if !(1..=most).contains(&value) {
            return Err(ConfigError::OutOfRange { name, most, value });
        }
        *field(&mut self.limits) = value;
        Ok(self)
    }

    /// Those that are on, in the order of [`MOVES`].
    pub fn moves(&self) -> impl Iterator<Item = &'static Move> {
        self.moves.iter().copied()
    }
}

impl fmt::Debug for SpaceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (profile, moves) = (self.profile.name, self.moves().map(|each| each.name).collect_vec());
        f.debug_struct("SpaceConfig")
            .field("profile", &profile)
            .field("moves", &moves)
            .field("limits", &self.limits)
            .finish()
    }
}
