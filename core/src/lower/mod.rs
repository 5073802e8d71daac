//! From a plan to statements, by a list of passes.
