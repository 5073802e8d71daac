//! Gives a reduction a Func that stores its results, so that the sums themselves can live in registers.

use itertools::Itertools;

use super::Move;
use crate::ir::calls_in;
use crate::pipeline::Definition;
use crate::space::steps::{Rewriting, Wrapper};
use crate::space::{FuncInfo, Graph};

pub const MOVE: Move = Move {
    name: "cache_write",
    summary: "Wraps a long reduction that no one reader copies, so that its sums can be computed block by block",
    needs: &["inline"],
    wrappers,
    ..Move::IDLE
};

fn wrappers(at: &Rewriting) -> Vec<Wrapper> {
    let sums = at
        .contractions()
        .map(|func| &at.graph[func])
        .filter(|info| !info.is_output && !is_copied_once(at.graph, info));
    sums.map(|info| Wrapper { producer: info.func.name, consumers: Vec::new(), suffix: "stored" }).collect()
}

/// Whether one stage reads the Func, point for point, and so can stand in for a wrapper.
fn is_copied_once(graph: &Graph, info: &FuncInfo) -> bool {
    let [consumer] = info.consumers[..] else { return false };
    let calls = calls_in(graph[consumer].func.stages.iter().flat_map(Definition::exprs));
    let mut sites = calls.iter().filter(|(callee, _)| *callee == info.func.name).map(|(_, call)| call.args());
    sites.all_equal_value().is_ok_and(|site| site.iter().all(|coordinate| coordinate.as_var().is_some()))
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_sum_is_wrapped_only_if_a_stencil_reads_it() {
        let source = "input a: f32[x] estimate [300] s(x) += a(x + k) over k in 0..32 output g(x) estimate [256] = s(x)";
        offers(&MOVE, &format!("{source} + s(x + 1)"), "s.in(as s_stored)");
        is_idle(&MOVE, source);
    }
}
