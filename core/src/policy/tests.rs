use itertools::Itertools;

use super::*;
use crate::ir::{Expr, Memory, Type};
use crate::target::{Isa, Profile, Target};

#[test]
fn a_load_depends_on_its_stride_its_mask_and_who_compiles_it() {
    let kind = |isa, profile, stride, is_masked| {
        load_kind(&Target::generic(isa), profile, Type::U8.with_lanes(16), stride, is_masked)
    };
    let (ours, three) = (Profile::LOOPWRIGHT, Stride::Constant(-3));
    assert_eq!(kind(Isa::Avx2, ours, three, false), AccessKind::Strided(3));
    assert_eq!(kind(Isa::Avx2, ours, three, true), AccessKind::ByLane);
    assert_eq!(kind(Isa::Avx512, ours, three, true), AccessKind::Strided(3));
    assert_eq!(kind(Isa::Avx512, Profile::HALIDE, three, true), AccessKind::ByLane);
    assert_eq!(kind(Isa::Avx512, ours, Stride::Constant(9), false), AccessKind::ByLane);
    let stretched = |run, knows_phase| kind(Isa::Avx2, ours, Stride::Fraction { run, knows_phase }, false);
    assert_eq!([stretched(2, false), stretched(3, true)], [AccessKind::Stretched; 2]);
    assert_eq!(stretched(3, false), AccessKind::ByLane);
}

#[test]
fn stores_are_interleaved_before_they_are_transposed() {
    let ways = |profile, stride| joins(profile, stride, 8).collect_vec();
    assert_eq!(ways(Profile::LOOPWRIGHT, Some(4)), [Join::Interleaved(4), Join::Transposed(4)]);
    assert_eq!(ways(Profile::LOOPWRIGHT, None), [Join::Transposed(8), Join::Transposed(4)]);
    assert_eq!(ways(Profile::HALIDE, None), []);
}

#[test]
fn a_row_is_padded_alike_as_a_number_and_as_an_expression() {
    for (extent, padded) in [(32, 32), (33, 48), (128, 128), (129, 144), (256, 272), (1000, 1008)] {
        assert_eq!(padded_row(Profile::LOOPWRIGHT, extent, 4), padded);
        let value = padded_row(Profile::LOOPWRIGHT, Expr::index(extent), 4).evaluate(|_| None);
        assert_eq!(value.unwrap().to_i128(), padded.into());
        assert_eq!(padded_row(Profile::HALIDE, extent, 4), extent);
    }
}

#[test]
fn the_stack_takes_what_is_small_and_always_a_register_tile() {
    let on_stack = |profile, bytes, used| is_on_stack(profile, Memory::Auto, bytes, used);
    assert!(on_stack(Profile::LOOPWRIGHT, 65536, 0) && !on_stack(Profile::LOOPWRIGHT, 65537, 0));
    assert!(on_stack(Profile::HALIDE, 16384, 0) && !on_stack(Profile::HALIDE, 16385, 0));
    assert!(on_stack(Profile::LOOPWRIGHT, 2048, 1 << 30) && !on_stack(Profile::LOOPWRIGHT, 2049, 1 << 30));
}
