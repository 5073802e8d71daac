//! Takes the guard off a loop, for a back end that slides only a few windows under one.

use super::Move;
use crate::schedule::Tail;
use crate::space::steps::{Editing, Hosting};
use crate::space::{FuncId, LoopId, LoopNest, Placement, Site, StageId};

pub const MOVE: Move = Move {
    name: "even_tiles",
    summary: "Makes tiles equal and shifts the last inwards, where a guard would stop more windows from sliding",
    needs: &["slide"],
    host_tilings,
    edits,
    ..Move::IDLE
};

fn host_tilings(at: &Hosting) -> Vec<(FuncId, Placement)> {
    let Some(root) = at.occupied_root() else { return Vec::new() };
    shifted(at.nest, root).into_iter().map(|placement| (root.func, placement)).collect()
}

fn edits(at: &Editing) -> Vec<Placement> {
    shifted(at.nest, at.func.stage(0))
}

/// One for each loop of `stage` that has all the windows which its guard allows.
fn shifted(nest: &LoopNest, stage: StageId) -> Vec<Placement> {
    let Some(limits) = nest.graph().config.profile.windows else { return Vec::new() };
    let Some(old) = nest[stage.func].placement().filter(|old| old.compute == Site::Root) else {
        return Vec::new();
    };
    let (loops, ranges) = (nest.loops(stage), nest.graph().ranges(stage));
    let is_full = |&id: &LoopId| {
        nest[id].is_guarded()
            && nest.can_shift(stage, loops, nest[id].var)
            && nest.windows_along(id, nest.next_func()) >= limits.under_guard
    };
    let shift = |id: LoopId| {
        let (mut placement, extent) = (old.clone(), ranges[nest[id].var].extent());
        let each = &mut placement.stages[stage.index].list[loops.position(id.depth)];
        // Equal tiles hardly overlap.
        (each.factor, each.tail) =
            (each.factor.map(|it| extent.div_ceil(extent.div_ceil(it))), Tail::ShiftInwards);
        placement
    };
    (0..loops.list.len()).map(|depth| LoopId { stage, depth }).filter(is_full).map(shift).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;
    use crate::lang::parse_schedule;
    use crate::space::{Space, SpaceConfig};
    use crate::target::Profile;

    #[test]
    fn a_third_window_slides_in_halide_only_once_the_guard_is_gone() {
        let (pipeline, sizes) = parse(
            "input a: f32[x, y] estimate [64, 106]
            f[0](x, y) = a(x, y) * 3
            for s in 1..3 { f[s](x, y) = f[s - 1](x, y) - f[s - 1](x, y + 2) }
            output g(x, y) estimate [64, 100] = f[2](x, y) - f[2](x, y + 2)",
        );
        let windows =
            [2, 1, 0].map(|number| format!("f_{number}.store_at(g, y).compute_at(g, yi)")).join(" ");
        let schedule =
            parse_schedule(&format!("g.split(y, y, yi, 32, guard) {windows}"), &pipeline).unwrap().schedule;
        let slides = |nest: &LoopNest| {
            nest.nodes().iter().filter(|node| node.stored().unwrap().1.slides.is_some()).count()
        };
        let read = |profile| {
            let config = SpaceConfig::default().with_profile(profile);
            let space =
                Space::all(&pipeline, &sizes, &options(), &config, &Default::default()).unwrap().remove(0);
            (space.recover(&schedule, &sizes).unwrap(), space)
        };
        let (g, (ours, _), (theirs, space)) =
            (FuncId::new(0), read(Profile::LOOPWRIGHT), read(Profile::HALIDE));
        assert_eq!((slides(&ours), shifted(&ours, g.stage(0)).len(), slides(&theirs)), (3, 0, 2));
        let even =
            theirs.with_choice(g, crate::space::Choice::Stored(shifted(&theirs, g.stage(0)).remove(0)));
        assert_eq!(slides(&even), 3);
        assert!(
            space.schedule(&even).to_string().contains("max(min(g.1.extent, 25), 1), shift_inwards)"),
            "{}",
            space.schedule(&even)
        );
    }
}
