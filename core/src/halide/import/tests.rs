use flatbuffers::{FlatBufferBuilder, field_index_to_field_offset as slot};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::expr::tag;
use super::*;
use crate::halide::{Language, emit};

/// Written by Halide 21 from `tests/halide/sample.py`.
const SAMPLE: &[u8] = include_bytes!("sample.hlpipe");

#[test]
fn the_algorithm_is_bare_and_the_schedule_has_the_rest() {
    let Imported { pipeline, schedule, warnings } = import(SAMPLE).unwrap();
    insta::assert_snapshot!(format!(
        "{}\n{}\n{warnings:?}",
        crate::lang::print(&pipeline),
        schedule.unwrap()
    ));
}

#[test]
fn a_truncated_file_is_an_error() {
    // Only padding follows the last string's terminator.
    for length in (0..SAMPLE.len() - 8).step_by(7) {
        assert!(import(&SAMPLE[..length]).is_err(), "{length} bytes");
    }
}

#[test]
fn a_corrupted_file_never_panics() {
    let mut refused = 0;
    for seed in 0..1500 {
        let (mut rng, mut bytes) = (ChaCha8Rng::seed_from_u64(seed), SAMPLE.to_vec());
        for _ in 0..rng.random_range(1..=3) {
            let byte = &mut bytes[rng.random_range(0..SAMPLE.len())];
            *byte = [rng.random(), rng.random_range(0..33), *byte ^ 1 << rng.random_range(0..8)]
                [seed as usize % 3];
        }
        let used = std::panic::catch_unwind(|| {
            let Imported { pipeline, schedule, .. } = import(&bytes).ok()?;
            emit(&pipeline, &schedule.unwrap_or_default(), Language::Python, true).ok()
        });
        refused += usize::from(used.unwrap_or_else(|_| panic!("seed {seed}")).is_none());
    }
    assert!(refused > 500, "only {refused} were refused");
}

/// Reads a chain of `depth` sums, each of a constant and the one before, or else of that one twice.
fn read_sums(depth: usize, is_shared: bool) -> Result<Expr> {
    let mut builder = FlatBufferBuilder::new();
    let ty = builder.start_table();
    builder.push_slot_always(slot(1), 32_u8);
    builder.push_slot_always(slot(2), 1_i32);
    let ty = builder.end_table(ty);
    let zero = builder.start_table();
    builder.push_slot_always(slot(1), ty);
    let zero = (tag::INT, builder.end_table(zero));
    let (_, root) = (0..depth).fold(zero, |below, _| {
        let sum = builder.start_table();
        for (first, (tag, table)) in [(0, below), (2, if is_shared { below } else { zero })] {
            builder.push_slot_always(slot(first), tag);
            builder.push_slot_always(slot(first + 1), table);
        }
        (tag::ADD, builder.end_table(sum))
    });
    builder.finish_minimal(root);
    flat::with_root(builder.finished_data(), |root| Reader::default().node((tag::ADD, root)))
}

#[test]
fn deep_tables_are_read_and_shared_ones_do_not_blow_up() {
    assert_eq!(read_sums(50_000, false).unwrap().depth(), 50_001);
    assert_eq!(
        read_sums(200, true),
        Err(ImportError::damaged("it refers to its own contents too many times"))
    );
}
