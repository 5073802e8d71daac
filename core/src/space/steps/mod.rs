//! The steps of a search: where a nest asks the moves for their options, and what it shows them.

mod crossover;
mod edit;
mod place;
mod rebuild;
mod retile;
mod rewrite;
mod tiler;
mod twins;

pub(super) use edit::{Editing, LoopEditor};
pub(super) use place::Placing;
pub(super) use retile::Hosting;
pub(super) use rewrite::{Rewriting, Wrapper, fresh, nth_of_each};
pub(super) use tiler::{Around, Shaping, Tiler, Tiling, WHOLE};
