//! Any text gives a pipeline that prints and reads back, or an error that can be shown.
#![no_main]

use loopwright_core::lang;

libfuzzer_sys::fuzz_target!(|text: &str| match lang::parse(text) {
    Ok(program) => {
        let printed = lang::print(&program.pipeline);
        let again =
            lang::parse(&printed).unwrap_or_else(|error| panic!("{}", error.render("printed", &printed)));
        assert_eq!(lang::print(&again.pipeline), printed);
    }
    Err(error) => drop(error.render("text", text)),
});
