//! Stopping work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use loopwright_autoscheduler::deadline;

use crate::{Error, Result};

/// Cuts short the searches and the trials in [`Interrupter::run`], as Ctrl-C does on the command line.
#[derive(Clone, Debug, Default)]
pub struct Interrupter(Arc<AtomicBool>);

impl Interrupter {
    /// Does `work` on threads of its own, one for each core. So it also works in a child of `fork`.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        deadline::pool(0, Some(self.0.clone())).map_err(Error::new)?.install(work)
    }

    /// The work ends soon, with what it has so far.
    pub fn interrupt(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
