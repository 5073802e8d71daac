//! Gives a reduction its own copy of a large producer, so that each copy can be computed in its reader's tiles.

use super::Move;
use crate::schedule::{Chain, Directive};
use crate::space::steps::Rewriting;
use crate::space::{FuncId, SHORT, points};

pub const MOVE: Move = Move {
    name: "clone_in",
    summary: "Clones a large Func for a reduction over all of it, if a stencil reads it too, so that it need not be at root",
    needs: &["compute_at"],
    rewrites,
    ..Move::IDLE
};

fn rewrites(at: &Rewriting) -> Vec<Vec<Chain>> {
    let clones: Vec<Chain> = at.graph.funcs().filter_map(|func| clone(at, func)).collect();
    // Clones of two Funcs may be for the same reduction, or may want one name.
    clones.into_iter().take(1).map(|chain| vec![chain]).collect()
}

fn clone(at: &Rewriting, func: FuncId) -> Option<Chain> {
    let (graph, info, buffer) = (at.graph, &at.graph[func], at.graph.buffer(func));
    let is_summary = |&&reader: &&FuncId| {
        points(&graph.buffer(reader).region) * f64::from(SHORT) < points(&buffer.region)
            && graph[reader].stages.iter().any(|stage| at.is_long_reduction(stage))
    };
    let summary = *info.consumers.iter().find(is_summary)?;
    // Where each point is read once, inlining does as well.
    let is_stencil = |&reader: &FuncId| {
        reader != summary && graph[reader].stages.iter().any(|it| it.body.sites(func).len() > 1)
    };
    let is_open = [func, summary].iter().all(|&it| !at.mentioned.contains(&graph[it].func.name));
    let is_large = buffer.total_bytes() > graph.target.caches[1] as f64;
    let computes = !info.is_output
        && !info.func.has_updates()
        && info.stages[0].body.work.iter().any(|it| !it.is_at_borders);
    (is_open && is_large && computes && info.consumers.iter().any(is_stencil)).then(|| {
        let name = at.fresh_func(&format!("{}_clone", buffer.name), |_| false);
        Chain {
            func: buffer.name,
            directives: vec![Directive::CloneIn { consumers: vec![graph[summary].func.name], name }],
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_sum_gets_a_clone_only_if_a_stencil_reads_the_original() {
        let source = "input a: f32[x, y] estimate [1024, 514]
            f(x, y) = sqrt(a(x, y))
            total() += f(i, j) over i in 0..1024, j in 0..512
            output g(x, y) estimate [1024, 512] = total() * f(x, y)";
        offers(&MOVE, &format!("{source} + f(x, y + 2)"), "f.clone_in(total as f_clone)");
        is_idle(&MOVE, source);
    }
}
