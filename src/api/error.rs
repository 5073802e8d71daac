//! The one error type.

use std::fmt;

/// Why something failed. It prints the place, the cause and the way out; the wording may change.
pub struct Error(pub(crate) anyhow::Error);

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For a failure in code of your own that this crate calls.
    pub fn other(message: impl fmt::Display) -> Error {
        Error(anyhow::anyhow!("{message}"))
    }

    pub(crate) fn new(cause: impl Into<anyhow::Error>) -> Error {
        Error(cause.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

/// As `Display`, since this is what `main` and `unwrap` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error`] with a formatted message unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error(anyhow::anyhow!($($message)+)));
        }
    };
}

pub(crate) use require;
