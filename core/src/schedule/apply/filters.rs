//! Follows the directives that rewrite recursive filters, and puts the resulting pieces in the pipeline.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::ir::Name;
use crate::pipeline::filter::{Expansion, Filter, MAX_TILE, Piece, Tiles};
use crate::pipeline::{Parts, Pipeline};
use crate::schedule::error::{Checked, Position, Refusal, distinct, listed};
use crate::schedule::{Directive, FilterRewrite, Schedule, ScheduleError};

/// A filter as a schedule leaves it.
#[derive(Clone, Debug)]
pub struct Expanded {
    pub filter: Filter,
    pub tiles: Tiles,
    pub pieces: Vec<Piece>,
}

impl Schedule {
    /// `pipeline` with its filters as ordinary Funcs, and those filters.
    pub fn expand_filters(
        &self,
        pipeline: &Pipeline,
        strict: bool,
    ) -> Result<(Pipeline, Vec<Expanded>), ScheduleError> {
        let declared = pipeline.filters.iter().map(|filter| (filter.name, (filter.clone(), Tiles::new())));
        let (mut filters, mut last) = (Filters { all: declared.collect(), strict }, Position::default());
        for (chain, given) in self.chains.iter().enumerate() {
            for (index, directive) in given.directives.iter().enumerate() {
                let Directive::Filter(rewrite) = directive else { break };
                last = Position { chain, directive: Some(index) };
                filters.rewrite(given.func, rewrite).map_err(|refusal| refusal.at(last))?;
            }
        }
        match pipeline.filters.is_empty() {
            true => Ok((pipeline.clone(), Vec::new())),
            false => filters.expand(pipeline).map_err(|refusal| refusal.at(last)),
        }
    }
}

struct Filters {
    all: IndexMap<Name, (Filter, Tiles)>,
    /// Floats must be rounded exactly as written.
    strict: bool,
}

impl Filters {
    fn rewrite(&mut self, name: Name, rewrite: &FilterRewrite) -> Checked {
        let Some((filter, tiles)) = self.all.get(&name) else {
            return Err(not_a_filter(name, self.all.keys().copied()));
        };
        if self.strict && filter.element.is_float() {
            return Err(Refusal::new(format!("cannot rewrite the filter `{name}`"))
                .note("that would change how floats are rounded, which strict float arithmetic forbids"));
        }
        if !tiles.is_empty() {
            return Err(Refusal::new(format!("`{name}` has its tiles already"))
                .help("regroup the scans first, and then give all tiles in one `tile_scans`"));
        }
        let filters = match rewrite {
            FilterRewrite::Tile(widths) => {
                self.all[&name].1 = tiles_of(filter, widths)?;
                return Ok(());
            }
            FilterRewrite::Cascade(grouping) => filter.cascade(grouping)?,
            FilterRewrite::MergeScans => vec![filter.merge_scans()],
            FilterRewrite::Overlap => {
                let first = self.all.get(&filter.source).ok_or_else(|| {
                    Refusal::new(format!("the source of `{name}` is `{}`, which is no filter", filter.source))
                })?;
                vec![filter.overlap(&first.0)?]
            }
        };
        for filter in filters {
            let new = filter.name;
            if self.all.insert(new, (filter, Tiles::new())).is_some() && new != name {
                return Err(taken(new));
            }
        }
        Ok(())
    }

    fn expand(self, pipeline: &Pipeline) -> Checked<(Pipeline, Vec<Expanded>)> {
        let mut parts = Parts { filters: Vec::new(), ..Parts::clone(pipeline) };
        for filter in &pipeline.filters {
            let (pieces, result) = Expansion::new(filter, &Tiles::new()).funcs();
            for func in pieces.iter().map(|piece| &piece.func).chain([&result]) {
                parts.funcs.swap_remove(&func.name);
            }
        }
        let mut all = Vec::new();
        for (filter, tiles) in self.all.into_values() {
            let (pieces, result) = Expansion::new(&filter, &tiles).funcs();
            for func in pieces.iter().map(|piece| piece.func.clone()).chain([result]) {
                if let Some(other) = parts.funcs.insert(func.name, Arc::new(func)) {
                    return Err(taken(other.name));
                }
            }
            all.push(Expanded { filter, tiles, pieces });
        }
        let pipeline = Pipeline::new(parts).map_err(|error| Refusal::new(error.message))?;
        all.retain(|expanded| pipeline.funcs.contains_key(&expanded.filter.name));
        Ok((pipeline, all))
    }
}

fn tiles_of(filter: &Filter, widths: &[(Name, usize)]) -> Checked<Tiles> {
    distinct(widths.iter().map(|entry| entry.0))?;
    let scanned = || filter.ranges.keys().copied();
    let tile = |&(label, width): &(Name, usize)| {
        let dim = scanned().find(|&dim| filter.labels[dim] == label).ok_or_else(|| {
            Refusal::new(format!("`{}` has no scan along `{label}`", filter.name))
                .note(format!("it has scans along {}", listed(scanned().map(|dim| filter.labels[dim]))))
        })?;
        if !filter.can_tile(dim) {
            return Err(Refusal::new(format!(
                "the sums along `{label}` are in blocks, and cannot have tiles too"
            )));
        }
        let least = filter.least_tile(dim);
        match u32::try_from(width).ok().filter(|width| (least..=MAX_TILE).contains(width)) {
            Some(width) => Ok((dim, width)),
            None => Err(Refusal::new(format!(
                "the tiles along `{label}` must be {least} to {MAX_TILE} wide, not {width}"
            ))
            .note("a tile is at least as wide as the order of its scans")),
        }
    };
    widths.iter().map(tile).try_collect()
}

pub(super) fn not_a_filter(name: Name, filters: impl Iterator<Item = Name>) -> Refusal {
    Refusal::new(format!("`{name}` is not a recursive filter"))
        .note(format!("the filters: {}", listed(filters)))
}

fn taken(name: Name) -> Refusal {
    Refusal::new(format!("a piece of this filter would be called `{name}`, and that name is taken"))
        .help("rename the other")
}
