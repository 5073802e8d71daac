//! Makes a placement legal. Whatever a move offers passes through here, and is then what is costed and emitted.

use super::{Conditions, Frame, LoopNest, Loops, Placement, Site, position, sliding_dimension};
use crate::ir::LoopKind;
use crate::schedule::Tail;
use crate::space::{Certainty, FuncId, FuncInfo, Graph, StageId, bit};

/// A dimension along which the last block of a stage may reach past the region. A guard is always right there.
pub struct Overhang<'a> {
    pub graph: &'a Graph,
    pub stage: StageId,
    pub loops: &'a Loops,
    pub dim: usize,
    /// Whether the Func is a sliding window.
    pub slides: bool,
}

impl LoopNest {
    /// `placement` made legal where it now stands, with its steps and tails filled in.
    pub(crate) fn settled(&self, func: FuncId, mut placement: Placement, demand: &[Frame]) -> Placement {
        let wanted = position(demand, placement.compute);
        let compute = (0..=wanted).rfind(|&depth| self.can_hold(demand, depth)).unwrap_or(0);
        let slides = placement.store != placement.compute && self.can_slide(func, demand, compute);
        let [compute, store] = self.allowed_sites(func, demand, [compute, compute - usize::from(slides)]);
        let (info, slides) = (&self.graph[func], store < compute);
        (placement.compute, placement.store) = (demand[compute].site, demand[store].site);
        let hoist = placement.hoist.map(|site| position(demand, site));
        let hoist =
            self.kept_hoist(func, demand).unwrap_or(hoist.filter(|&it| self.can_hoist(demand, store, it)));
        placement.hoist = hoist.filter(|&hoist| hoist < store).map(|hoist| demand[hoist].site);
        placement
            .aligned
            .retain(|&mut (dim, _)| info.may_overcompute & bit(dim) != 0 && (dim == 0 || !slides));
        info.pin.impose(&mut placement);
        for (stage, loops) in self.graph.stages(func).zip(&mut placement.stages) {
            if info.pin.stages[stage.index].is_kept() {
                continue;
            }
            loops.list.retain(|each| each.factor.is_none() || self.graph[stage].tested & bit(each.var) == 0);
            loops.number_steps();
            for position in 0..loops.list.len() {
                loops.list[position].tail = self.tail(stage, loops, position, [compute, store]);
                if compute > 0 && loops.list[position].kind == LoopKind::Parallel {
                    loops.list[position].kind = LoopKind::Serial;
                }
            }
            loops.specialized = !Conditions::of(&self.graph, func, loops).is_empty();
        }
        let is_alike = |sibling: FuncId| *self.loops(sibling.stage(0)) == placement.stages[0];
        let can_join =
            || compute == 0 && !placement.stages[0].specialized && self.sibling(func).is_some_and(is_alike);
        placement.joins = placement.joins && can_join();
        placement
    }

    /// The stored Func that was decided last before `func`, if the two could share their loops at root.
    pub fn sibling(&self, func: FuncId) -> Option<FuncId> {
        let (graph, other) =
            (&*self.graph, FuncId::new(0).until(func).rfind(|&it| self[it].placement().is_some())?);
        let is_free = |it: FuncId| {
            let FuncInfo { func, pin, stages, is_constant, .. } = &graph[it];
            !func.has_updates()
                && !func.args.is_empty()
                && !stages[0].is_empty
                && !pin.is_scheduled()
                && !is_constant
        };
        let shape = |it: FuncId| {
            (
                &graph[it].func.args,
                graph.buffer(it).region.iter().map(|span| (span.min, span.max)).collect::<Vec<_>>(),
            )
        };
        let is_read = self.readers(func).iter().any(|reader| reader.func == other);
        (is_free(func)
            && is_free(other)
            && shape(func) == shape(other)
            && !is_read
            && self.root_of(other) == other)
            .then_some(other)
    }

    fn tail(&self, stage: StageId, loops: &Loops, position: usize, [compute, store]: [usize; 2]) -> Tail {
        let (graph, each) = (&*self.graph, &loops.list[position]);
        let is_dimension = graph[stage].vars[each.var].is_some_and(|variable| variable.domain.is_none());
        let chosen = match each.factor {
            None => return Tail::Auto,
            Some(_) if each.is_flat() && is_dimension => {
                let overhang = Overhang { graph, stage, loops, dim: each.var, slides: store < compute };
                graph.config.moves().find_map(|it| (it.tail)(&overhang))
            }
            Some(_) => {
                let is_kept =
                    each.tail == Tail::ShiftInwards && compute == 0 && self.can_shift(stage, loops, each.var);
                is_kept.then_some(each.tail)
            }
        };
        chosen.unwrap_or(Tail::GuardWithIf)
    }

    /// Whether the last tile along `var` of a Func at root may move back over the one before. An output's
    /// factor is cut to its extent, and any other Func must bear a tile that is longer than it.
    pub(crate) fn can_shift(&self, stage: StageId, loops: &Loops, var: usize) -> bool {
        let info = &self.graph[stage.func];
        let is_split_once = loops.list.iter().filter(|each| each.var == var).count() == 2;
        let may_repeat = stage.index == 0 && !info.may_be_in_place;
        may_repeat && is_split_once && (info.is_output || info.may_overcompute & bit(var) != 0)
    }

    /// Whether the frame is a loop that will exist, and is outside all straight-line code.
    pub(crate) fn can_hold(&self, demand: &[Frame], depth: usize) -> bool {
        let Some(frame) = demand.get(depth) else { return false };
        let Site::Loop(id) = frame.site else { return true };
        let loops = self.loops(id.stage);
        let (inside, outside) = loops.list.split_at(loops.position(id.depth));
        let has_name = match &self.graph[id.stage.func].pin.stages[id.stage.index] {
            pin if pin.is_kept() => pin.name_at(id.depth).is_some(),
            // Parallel loops are fused into the innermost of them.
            _ => inside.last().is_none_or(|inner| inner.kind != LoopKind::Parallel),
        };
        has_name && !outside.iter().any(|each| each.is_flat())
    }

    /// Whether memory for the frame `store` can be allocated at the frame `hoist`: no other task shares it,
    /// and each extent has a constant bound or stays as it is.
    pub(crate) fn can_hoist(&self, demand: &[Frame], store: usize, hoist: usize) -> bool {
        let mut spans = demand[store].region.iter().zip(&demand[hoist].region);
        // Halide would hoist to the loops of that name in every stage, and fail in those that do not use the Func.
        let is_sole_stage = |func: FuncId| self.graph[func].stages.len() == 1;
        hoist < store
            && demand[hoist].site.func().is_none_or(is_sole_stage)
            && self.can_hold(demand, hoist)
            && demand[hoist + 1..=store].iter().all(|frame| frame.kind == LoopKind::Serial)
            && spans.all(|(inner, outer)| inner == outer || inner.certainty > Certainty::Estimated)
    }

    /// Windows slide by whole rows, which keeps vectors full.
    pub(crate) fn can_slide(&self, func: FuncId, demand: &[Frame], depth: usize) -> bool {
        let is_row = |dim: usize| dim > 0 && self.graph[func].func.is_always_pure_in(dim);
        depth > 0
            && self.can_hold(demand, depth - 1)
            && sliding_dimension(&demand[depth - 1..=depth]).is_some_and(is_row)
    }
}
