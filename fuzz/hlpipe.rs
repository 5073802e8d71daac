//! Any bytes give an error, or a pipeline that prints and a schedule that can be judged.
#![no_main]

use loopwright_core::{halide, lang};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(imported) = halide::import(bytes) {
        lang::print(&imported.pipeline);
        drop(imported.schedule.map(|schedule| schedule.apply(&imported.pipeline)));
    }
});
