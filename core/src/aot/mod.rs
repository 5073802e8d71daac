//! The parts of a C library for one pipeline: its machine code, a header, a wrapper and a small runtime.
//!
//! The runtime is a member of its own, so a program that links several libraries gets one set of threads.

use itertools::Itertools;

use crate::codegen::{self, CodegenError};
use crate::ir::{BufferArgument, Module};
use crate::options::Options;
use crate::runtime::Interface;
use crate::source::{Identifiers, c_string, c_type};

/// What users see of the runtime. Each header has a copy.
const PUBLIC: &str = include_str!("loopwright.h");

const RUNTIME: [(&str, &str); 6] = [
    ("loopwright.h", PUBLIC),
    ("runtime.h", include_str!("runtime.h")),
    ("buffers.c", include_str!("buffers.c")),
    ("cores.c", include_str!("cores.c")),
    ("scratch.c", include_str!("scratch.c")),
    ("threads.c", include_str!("threads.c")),
];

pub struct Library {
    pub header: String,
    pub object: Vec<u8>,
    /// C files to compile, and the headers that they include, by name.
    pub sources: Vec<(&'static str, String)>,
}

/// The library whose one function is called `function`, which must be a C identifier.
pub fn library(module: &Module, options: &Options, function: &str) -> Result<Library, CodegenError> {
    let entry = format!("loopwright_entry_{function}");
    let (object, interface) = codegen::object(module, options, &entry)?;
    let runtime = RUNTIME.map(|(name, text)| (name, text.to_owned()));
    let sources = runtime.into_iter().chain([("wrapper.c", wrapper(&interface, function, &entry))]).collect();
    Ok(Library { header: header(&interface, function, &options.target.processor()), object, sources })
}

/// The C type, the name and a description of each argument.
fn arguments(interface: &Interface) -> Vec<(String, &str, String)> {
    fn buffer<'a>(role: &str, argument: &'a BufferArgument) -> (String, &'a str, String) {
        let about = format!("{role}, {} with {} dimensions", argument.element, argument.dimensions);
        ("const loopwright_buffer *".into(), &argument.buffer, about)
    }
    let params =
        interface.params.iter().map(|(name, ty)| (c_type(*ty) + " ", name.as_str(), "parameter".into()));
    let inputs = interface.inputs.iter().map(|input| buffer("input", input));
    inputs.chain(params).chain(interface.outputs.iter().map(|output| buffer("output", output))).collect()
}

fn header(interface: &Interface, function: &str, cpu: &str) -> String {
    let mut identifiers = Identifiers::default();
    identifiers.fresh("loopwright_buffer");
    let declared = arguments(interface)
        .into_iter()
        .map(|(ty, name, about)| format!("\n    {ty}{} /* {about} */", identifiers.fresh(name)));
    format!(
        "/* A pipeline compiled by Loopwright for the processor {cpu}. Link with -lpthread -lm. */\n\
         #pragma once\n\n{PUBLIC}\n\
         /* Returns LOOPWRIGHT_OK or an error. It may need {} KiB of stack. */\n\
         LOOPWRIGHT_API int {function}({});\n",
        interface.stack_bytes.div_ceil(1024) + 64,
        declared.collect_vec().join(",")
    )
}

fn wrapper(interface: &Interface, function: &str, entry: &str) -> String {
    let Interface { inputs, params, outputs, messages, .. } = interface;
    let slots = inputs.iter().chain(outputs).map(|argument| {
        let (name, ty) = (c_string(&argument.name), argument.element.to_string().to_uppercase());
        format!("{{{name}, LOOPWRIGHT_{ty}, {}}}", argument.dimensions)
    });
    let messages = messages.iter().map(|pieces| {
        format!(
            "\n        (const char *const[]){{{}, 0}},",
            pieces.iter().map(|piece| c_string(piece)).format(", ")
        )
    });
    let declared = arguments(interface).into_iter().enumerate().map(|(at, (ty, ..))| format!("{ty}a{at}"));
    let first_output = inputs.len() + params.len();
    let buffers =
        (0..inputs.len()).chain(first_output..first_output + outputs.len()).map(|at| format!("a{at}"));
    let copies = (0..params.len())
        .map(|at| format!("    memcpy(&params[{at}], &a{0}, sizeof a{0});\n", inputs.len() + at));
    format!(
        "#include \"runtime.h\"\n\n\
         loopwright_entry {entry};\n\
         static const loopwright_slot loopwright_slots[] = {{{}}};\n\
         static const char *const *const loopwright_messages[] = {{{} 0}};\n\n\
         int {function}({}) {{\n    \
             const loopwright_pipeline pipeline = {{{entry}, loopwright_slots, {}, {}, {}, loopwright_messages}};\n    \
             uint64_t params[{} + 1] = {{0}};\n{}    \
             return loopwright_call(&pipeline, (const loopwright_buffer *[]){{{}}}, params);\n\
         }}\n",
        slots.format(", "),
        messages.format(""),
        declared.format(", "),
        inputs.len(),
        inputs.len() + outputs.len(),
        params.len(),
        params.len(),
        copies.format(""),
        buffers.format(", "),
    )
}
