//! Puts the emitted functions and the helpers that they need into one file.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Language::{self, Cpp, Python};
use super::scope::{Helper, Scope};

pub fn assemble(language: Language, algorithm: Option<Scope>, schedule: Scope) -> String {
    let what = if algorithm.is_some() { "A pipeline and its schedule" } else { "A schedule" };
    let title = format!("{what} for Halide 21, written by Loopwright.");
    match language {
        Cpp => header(&title, algorithm, schedule),
        Python => module(&title, algorithm, schedule),
    }
}

fn header(title: &str, algorithm: Option<Scope>, schedule: Scope) -> String {
    let function = |signature: &str, scope: &Scope| format!("inline {signature} {{\n{}}}\n", cpp_body(scope));
    let mut text = format!("// {title}\n#pragma once\n\n#include \"Halide.h\"\n\n");
    if let Some(algorithm) = algorithm {
        text += "struct DefinedPipeline {\n    Halide::Pipeline pipeline;\n";
        text += "    std::map<std::string, Halide::ImageParam> inputs;\n";
        text += "    std::map<std::string, Halide::Param<>> params;\n};\n\n";
        text += &function("DefinedPipeline define_pipeline()", &algorithm);
        text += "\n";
    }
    text + &function("void apply_schedule(Halide::Pipeline pipeline)", &schedule)
}

pub fn cpp_body(scope: &Scope) -> String {
    let helpers = scope.helpers.iter().map(|helper| source(*helper, Cpp)).join("");
    let helpers = if helpers.is_empty() { helpers } else { format!("\n{helpers}") };
    format!(
        "    using namespace Halide;\n    using namespace Halide::ConciseCasts;\n{helpers}\n{}",
        body(scope)
    )
}

fn module(title: &str, algorithm: Option<Scope>, schedule: Scope) -> String {
    let helpers: BTreeSet<Helper> =
        algorithm.iter().chain([&schedule]).flat_map(|scope| scope.helpers.clone()).collect();
    let (imports, helpers): (Vec<&str>, Vec<&str>) = helpers
        .into_iter()
        .filter_map(|helper| source(helper, Python).split_once("import halide as hl\n\n\n"))
        .unzip();
    let imports =
        imports.into_iter().flat_map(str::lines).filter(|line| !line.is_empty()).sorted().dedup().join("\n");
    let gap = if imports.is_empty() { "" } else { "\n\n" };
    let mut sections = vec![format!("\"\"\"{title}\"\"\"\n\n{imports}{gap}import halide as hl\n")];
    if let Some(algorithm) = algorithm {
        let about =
            "\"\"\"Returns the unscheduled pipeline, its inputs by name and its parameters by name.\"\"\"";
        sections.push(format!("def define_pipeline():\n    {about}\n{}", body(&algorithm)));
    }
    let finder =
        if schedule.helpers.contains(&Helper::Lookup) { "    find = _finder(pipeline)\n" } else { "" };
    let about = "\"\"\"Schedules a pipeline that has no schedule yet.\"\"\"";
    sections.push(format!("def apply_schedule(pipeline):\n    {about}\n{finder}{}", body(&schedule)));
    sections.into_iter().chain(helpers.into_iter().map(String::from)).join("\n\n")
}

fn body(scope: &Scope) -> String {
    let text = scope.statements.join("\n");
    text.trim_end()
        .lines()
        .map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") })
        .collect()
}

fn source(helper: Helper, language: Language) -> &'static str {
    match helper {
        Helper::Lookup => language.pick(include_str!("lookup.h"), include_str!("lookup.py")),
        Helper::Parameter => language.pick(include_str!("parameter.h"), include_str!("parameter.py")),
        Helper::Table => language.pick(include_str!("table.h"), include_str!("table.py")),
    }
}
