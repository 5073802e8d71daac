//! Shares the outer loops among threads.

use smallvec::smallvec;

use super::Move;
use crate::space::points;
use crate::space::steps::{Shaping, Tiler, Tiling, WHOLE};

pub const MOVE: Move = Move {
    name: "parallel",
    summary: "Cuts a Func at root into tasks, if there are several threads",
    usual,
    tilings,
    ..Move::IDLE
};

fn applies(tiler: &Tiler) -> bool {
    tiler.is_root && tiler.graph.target.threads > 1
}

fn usual(tiler: &Tiler, _: Option<usize>, tiling: &mut Tiling) {
    let limits = &tiler.graph.config.limits;
    let work = points(tiler.ranges) * (tiler.body.size + 1.0) + tiler.guest_work;
    if applies(tiler) && work > limits.serial_work.into() {
        *tiling = tiler.in_tasks(tiling.clone(), limits.tasks_per_thread);
    }
}

/// One task for each thread, a quarter and four times the usual number, and none.
fn tilings(&Shaping { tiler, usual, .. }: &Shaping) -> Vec<Tiling> {
    if !applies(tiler) {
        return Vec::new();
    }
    let tasks = tiler.graph.config.limits.tasks_per_thread;
    let serial = Tiling { parallel: false, tile: smallvec![WHOLE; tiler.dims()], ..usual.clone() };
    [1, tasks.div_ceil(4), 4 * tasks]
        .map(|it| tiler.in_tasks(usual.clone(), it))
        .into_iter()
        .chain([serial])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn rows_are_shared_among_threads_and_a_single_sum_is_not() {
        offers(&MOVE, POINTWISE, "parallel(y)");
        is_idle(&MOVE, &TOTAL.replace("1024, 512", "4, 3"));
    }

    #[test]
    fn the_register_tiles_of_a_small_result_are_shared_if_its_sums_are_long() {
        let source = "input a: f32[k, i] estimate [1024, 8]  input b: f32[j, k] estimate [2048, 1024]
            output c(j, i) estimate [2048, 8] = sum(k in 0..1024, a(k, i) * b(j, k))";
        offers(&MOVE, source, "unroll(ji).unroll(ii).parallel(j)");
    }
}
