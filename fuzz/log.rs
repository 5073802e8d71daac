//! Any bytes give an error, or a history from which features can be derived.
#![no_main]

use std::io::Write;

use loopwright_autoscheduler::log::History;
use loopwright_autoscheduler::samples::samples;
use loopwright_cost_model::StageFacts;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    if let Ok(mut history) = History::read(&[file.path().into()]) {
        history.drop_unusable(None);
        for sample in samples(&history, |_| true).unwrap() {
            drop(sample.nest().map(|nest| StageFacts::of_nest(&nest)));
        }
    }
});
