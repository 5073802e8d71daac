//! Blocks of sums that stay in registers while a reduction runs.

use itertools::Itertools;
use smallvec::SmallVec;

use super::{Move, VECTORS_IN_FLIGHT};
use crate::space::steps::{Around, Hosting, Shaping, Tiler, Tiling};
use crate::space::{FuncId, Placement, SHORT};

/// More rows than this leave no general registers for their addresses.
const MOST_ROWS: u32 = 12;

/// A block that nothing has costed yet takes at most this share of the limit on operations.
const USUAL_SHARE: f64 = 1.0 / 6.0;

pub const MOVE: Move = Move {
    name: "register_tile",
    summary: "Unrolls rows of vectors around a reduction, up to the size of the register file",
    needs: &["vectorize", "unroll"],
    usual,
    tilings,
    host_tilings,
    ..Move::IDLE
};

/// Makes the block the whole region if that fits in registers, or else a few vectors.
fn usual(tiler: &Tiler, _: Option<usize>, tiling: &mut Tiling) {
    if !tiler.accumulates() {
        return;
    }
    let limits = &tiler.graph.config.limits;
    let whole: SmallVec<[u32; 6]> = (0..tiler.dims()).map(|var| tiler.blocks(tiling, var)).collect();
    let copies: f64 = whole.iter().copied().map(f64::from).product();
    let fits = copies <= limits.copies.min(tiler.graph.target.vector_registers() as u32).into();
    if fits && copies * tiler.body.size <= USUAL_SHARE * f64::from(limits.block_operations) {
        tiling.unroll = whole;
        tiling.unroll_reduction &= copies <= VECTORS_IN_FLIGHT.into()
            && copies * tiler.stage.reduction_trips() <= limits.copies.into();
    } else if let Some((var, _)) = tiling.vector.filter(|_| !tiling.unroll_reduction) {
        tiling.unroll[var] = whole[var].min(VECTORS_IN_FLIGHT).min(limits.copies);
    }
}

fn tilings(&Shaping { tiler, along, .. }: &Shaping) -> Vec<Tiling> {
    let along = along.iter().filter(|_| tiler.stage.reduction_trips() > 1.0);
    along
        .flat_map(|(_, usual)| blocks(tiler, &Tiling { reduction: Around::Block, ..tiler.rolled(usual) }))
        .collect()
}

fn host_tilings(at: &Hosting) -> Vec<(FuncId, Placement)> {
    if is_for_sums(at) { at.retile(|tiler, present| blocks(tiler, &present)) } else { Vec::new() }
}

/// Whether the Func to be placed is a reduction, which can be computed for each block of its reader.
pub fn is_for_sums(at: &Hosting) -> bool {
    let info = &at.nest.graph()[at.func];
    info.func.is_pointwise() && info.stages.iter().any(|stage| stage.reduction_trips() >= SHORT.into())
}

/// Vectors by rows, up to those that fill the register file.
pub fn blocks(tiler: &Tiler, tiling: &Tiling) -> Vec<Tiling> {
    let Some((along, _)) = tiling.vector.filter(|vector| vector.0 < tiler.dims()) else { return Vec::new() };
    let target = &tiler.graph.target;
    let lanes = (target.vector_bytes() / tiler.stage.store.bytes.max(2)) as u32;
    let Some(vector @ (_, lanes)) = tiler.vector(along, lanes) else { return Vec::new() };
    let across = tiler.pure_vars().filter(|&var| var != along && tiler.extent(var) > 1).take(2).collect_vec();
    let mut all = Vec::new();
    for vectors in [1, 2, 4].into_iter().filter(|&vectors| (vectors - 1) * lanes < tiler.extent(along)) {
        let mut row = Tiling { vector: Some(vector), ..tiling.clone() };
        row.unroll.fill(1);
        row.unroll[along] = vectors;
        // Leave a register for each vector of one operand, and one for the other.
        let most = ((target.vector_registers() as u32 - vectors - 1) / vectors)
            .min(MOST_ROWS)
            .min(tiler.graph.config.limits.rows);
        for &var in &across {
            let divisor = (1..=most).rfind(|&rows| tiler.extent(var).is_multiple_of(rows)).unwrap_or(1);
            let even = tiler.extent(var).div_ceil(tiler.extent(var).div_ceil(most));
            for rows in [most, divisor, even, VECTORS_IN_FLIGHT]
                .map(|rows| rows.min(most).min(tiler.extent(var)))
                .into_iter()
                .unique()
            {
                let mut block = row.clone();
                block.unroll[var] = rows;
                all.push(block);
            }
        }
        // Rows that no two vectors divide, as those of 56 points, get their second vector from the next row.
        if let (&[first, second], 1) = (&across[..], vectors)
            && !tiler.extent(along).is_multiple_of(2 * lanes)
        {
            let most = ((target.vector_registers() as u32 - 3) / 2)
                .min(MOST_ROWS)
                .min(tiler.graph.config.limits.rows);
            for [pair, var] in [[first, second], [second, first]] {
                let mut block = row.clone();
                block.unroll[pair] = most.min(2);
                block.unroll[var] =
                    (1..=most).rfind(|&rows| tiler.extent(var).is_multiple_of(rows)).unwrap_or(1);
                all.push(block);
            }
        }
        all.push(row);
    }
    all.into_iter().map(|block| tiler.recut(block)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_product_gets_as_many_rows_as_leave_room_for_its_operands() {
        // Four vectors by six rows, four vectors of one operand and one of the other make 29 of 32 registers.
        offers(&MOVE, PRODUCT, "split(i, i, ii, 6, ");
        is_idle(&MOVE, STENCIL);
    }
}
