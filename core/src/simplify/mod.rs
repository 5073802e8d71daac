//! The simplifier, its rewriter and its rules.
