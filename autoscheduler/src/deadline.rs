//! When work must stop.

use std::cell::OnceCell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// As much as a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Takes the place of `INTERRUPTED` in the threads of a [`pool`].
    static OWN_FLAG: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// New threads, whose deadlines end once `flag` is set, or with no flag when this thread's do.
/// Unlike rayon's global pool, they also work in a child of `fork`.
pub fn pool(threads: usize, flag: Option<Arc<AtomicBool>>) -> Result<ThreadPool, ThreadPoolBuildError> {
    let flag =
        flag.or_else(|| OWN_FLAG.with(|own| own.get().cloned())).unwrap_or_else(|| INTERRUPTED.clone());
    let adopt = move |_| OWN_FLAG.with(|own| _ = own.set(flag.clone()));
    ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).start_handler(adopt).build()
}

/// From now on, Ctrl-C or `kill` ends every deadline. A second one ends the process.
pub fn heed_interruptions() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, INTERRUPTED.clone())?;
        flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

pub fn is_interrupted() -> bool {
    OWN_FLAG.with(|own| own.get().unwrap_or_else(|| &INTERRUPTED).load(Ordering::Relaxed))
}

/// A time by which to be done, unless the user interrupts first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    /// Not even an interruption ends this.
    pub const NEVER: Deadline = Deadline(None);

    pub fn after(duration: Duration) -> Deadline {
        Deadline(Some(Instant::now() + duration.min(CENTURY)))
    }

    pub fn earlier_by(self, duration: Duration) -> Deadline {
        self.left().map_or(self, |left| Deadline::after(left.saturating_sub(duration)))
    }

    pub fn halfway(self) -> Deadline {
        self.earlier_by(self.left().unwrap_or_default() / 2)
    }

    pub fn or_sooner(self, other: Deadline) -> Deadline {
        Deadline(self.0.into_iter().chain(other.0).min())
    }

    /// None if there is no end to it.
    pub fn left(self) -> Option<Duration> {
        self.0.map(|end| {
            if is_interrupted() { Duration::ZERO } else { end.saturating_duration_since(Instant::now()) }
        })
    }

    pub fn has_passed(self) -> bool {
        self.left() == Some(Duration::ZERO)
    }
}

/// How long a batch of trials may go on.
#[derive(Clone, Copy, Debug)]
pub struct Deadlines {
    /// For starting a trial.
    pub to_start: Deadline,
    pub to_finish: Deadline,
}

impl From<Deadline> for Deadlines {
    fn from(deadline: Deadline) -> Deadlines {
        Deadlines { to_start: deadline, to_finish: deadline }
    }
}
