//! Choices that apply to a whole compilation.

use crate::target::Target;

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    /// Rounds every float operation as written, so that results match the interpreter bit for bit.
    pub strict_float: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { target: Target::host(), strict_float: false }
    }
}
