//! Keeps the modules of this crate in layers, and so out of cycles.

use std::fs;
use std::path::Path;

/// Each may use only those before it.
const LAYERS: &[&str] = &[
    "diagnostic",
    "ir",
    "source",
    "target",
    "options",
    "runtime",
    "pipeline",
    "analysis",
    "policy",
    "simplify",
    "bounds",
    "interpret",
    "compare",
    "schedule",
    "lang",
    "lower",
    "count",
    "codegen",
    "compile",
    "aot",
    "space",
    "halide",
];

/// The code at `path`, without its comments and its tests.
fn code(path: &Path) -> String {
    let is_test = ["tests", "testing"].iter().any(|name| path.file_stem().unwrap() == *name);
    if path.is_dir() && !is_test {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    if is_test || path.extension().is_none_or(|extension| extension != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).map(|line| format!("{line}\n")).collect()
}

/// What `code` names of the crate's root that is not in the module `layer` or before it.
fn upward_uses(layer: &str, code: &str) -> Vec<String> {
    let allowed = &LAYERS[..=LAYERS.iter().position(|known| *known == layer).expect(layer)];
    let first_word = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    code.split("crate::")
        .skip(1)
        .map(first_word)
        .filter(|used: &String| !allowed.contains(&&**used))
        .collect()
}

#[test]
fn each_module_uses_only_those_below_it() {
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let layer = path.file_stem().unwrap().to_str().unwrap();
        if layer != "lib" {
            // From the top of a module, `super` is the crate.
            let top = code(&if path.is_dir() { path.join("mod.rs") } else { path.clone() });
            let code = code(&path) + &top.replace("use super::", "use crate::");
            assert_eq!(upward_uses(layer, &code), [""; 0], "in `{layer}`");
        }
    }
}

#[test]
fn an_upward_use_is_found() {
    assert_eq!(
        upward_uses("ir", "use crate::ir::Expr; use crate::runtime::Kernel; crate::{a, b}"),
        ["runtime", ""]
    );
}
