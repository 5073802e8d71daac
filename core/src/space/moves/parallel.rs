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
    if applies(tiler) && points(tiler.ranges) * (tiler.body.size + 1.0) > limits.serial_work.into() {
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
}
