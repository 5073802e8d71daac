//! Gives interleaved buffers a branch in which the compiler knows their strides.

use super::Move;
use crate::policy::MOST_CHANNELS;
use crate::schedule::{Chain, Directive};
use crate::space::steps::Rewriting;
use crate::space::{BufferInfo, SHORT};

pub const MOVE: Move = Move {
    name: "specialize_layout",
    summary: "Compiles for the strides of the inputs and outputs whose first dimension is a few channels",
    opening,
    ..Move::IDLE
};

fn opening(at: &Rewriting) -> Vec<Chain> {
    let specialized = |buffer: &BufferInfo| {
        let [channels, pixels, ..] = buffer.region[..] else { return None };
        let is_interleaved =
            channels.min == 0 && (2..=MOST_CHANNELS).contains(&channels.extent()) && pixels.extent() > SHORT;
        let directives = vec![Directive::SpecializeLayout(vec![channels.extent() as usize])];
        (is_interleaved && buffer.strides[1].is_none()).then_some(Chain { func: buffer.name, directives })
    };
    let is_given =
        |it: &&BufferInfo| at.pipeline.input(it.name).is_some() || at.pipeline.output(it.name).is_some();
    let buffers = at.graph.buffers().iter().filter(|_| at.graph.config.profile.specializes_layouts);
    buffers.filter(is_given).filter_map(specialized).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn interleaved_buffers_get_a_branch_unless_their_strides_are_required() {
        offers(&MOVE, INTERLEAVED, "g.specialize_layout(3) a.specialize_layout(3)");
        is_idle(&MOVE, &format!("{INTERLEAVED} require a.x.stride == 3 && g.1.stride == 3"));
        is_idle(&MOVE, POINTWISE);
    }
}
