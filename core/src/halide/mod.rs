//! Reads Halide's pipelines and writes its source text.
