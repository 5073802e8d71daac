//! Any text gives a schedule that prints, reads back and is judged, or an error that can be shown.
#![no_main]

use std::sync::LazyLock;

use loopwright_core::lang;
use loopwright_core::pipeline::Pipeline;

static PIPELINE: LazyLock<Pipeline> =
    LazyLock::new(|| lang::parse(include_str!("../tests/cli/fixtures/version-1/all.lw")).unwrap().pipeline);

libfuzzer_sys::fuzz_target!(|text: &str| {
    let judged = lang::parse_schedule(text, &PIPELINE).and_then(|parsed| {
        let printed = parsed.schedule.to_string();
        let again = lang::parse_schedule(&printed, &PIPELINE)
            .unwrap_or_else(|error| panic!("{}", error.render("printed", &printed)));
        assert_eq!(again.schedule.to_string(), printed);
        parsed.apply(&PIPELINE)
    });
    drop(judged.map_err(|error| error.render("text", text)));
});
