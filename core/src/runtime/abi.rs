//! The C interface between generated code and the runtime.
//!
//! Generated functions return whether they succeeded. One that fails has reported why, and
//! leaves its scratch memory for its caller in the runtime to release.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::kept::Keeping;
use super::parallel::Team;
use super::{sampler, scratch};

pub const PARALLEL_FOR: &str = "loopwright_parallel_for";
pub const ALLOCATE: &str = "loopwright_allocate";
pub const KEEP: &str = "loopwright_keep";
pub const IS_KEPT: &str = "loopwright_is_kept";
pub const FREE: &str = "loopwright_free";
pub const ERROR: &str = "loopwright_error";
pub const LAP: &str = "loopwright_lap";
pub const BEACON: &str = "loopwright_beacon";

/// A pipeline. It takes the words that [`Interface::words`](super::Interface::words) lists.
pub type Entry = unsafe extern "C" fn(run: &Run, words: *const u64) -> bool;

/// The iterations `begin..end` of a parallel loop.
type Task = unsafe extern "C" fn(run: &Run, closure: *const c_void, begin: i64, end: i64) -> bool;

/// The state of one run, which generated code hands back without looking inside.
pub struct Run<'a> {
    pub(super) messages: &'a [Arc<[String]>],
    pub(super) threads: usize,
    /// The first error that any thread met.
    pub(super) error: OnceLock<String>,
    pub(super) watch: Watch<'a>,
    /// None unless the constant inputs are known to be those of other runs.
    pub(super) keeping: Option<Keeping<'a>>,
}

/// What a run notes of its own time.
#[derive(Clone, Copy)]
pub(super) enum Watch<'a> {
    Nothing,
    /// The end of each outermost loop nest.
    Laps(&'a Mutex<Vec<(u32, Instant)>>),
    /// Each iteration of each outermost parallel loop. They run one by one, on this thread.
    Tasks(&'a Mutex<Vec<Vec<Duration>>>),
}

impl Run<'_> {
    fn fail(&self, message: String) {
        self.error.get_or_init(|| message);
    }
}

/// What a task reads from the function around it.
struct Closure(*const c_void);

// SAFETY: tasks only read the closure.
unsafe impl Sync for Closure {}

unsafe extern "C" fn parallel_for(
    run: &Run,
    task: Task,
    closure: *const c_void,
    begin: i64,
    end: i64,
) -> bool {
    let closure = &Closure(closure);
    // SAFETY: the generated caller built this closure for this task, and waits here until it is done.
    let body = |begin, end| scratch::scope(|| unsafe { task(run, closure.0, begin, end) });
    if let Watch::Tasks(loops) = run.watch {
        // An outer loop holds the lock while its tasks run.
        let Ok(mut loops) = loops.try_lock() else { return body(begin, end) };
        // Each task starts as the last ends, or the clock's own time would seem to be serial.
        let mut start = Instant::now();
        let timed = |iteration: i64| {
            let now = body(iteration, iteration + 1).then(Instant::now)?;
            Some(now - std::mem::replace(&mut start, now))
        };
        return (begin..end).map(timed).collect::<Option<_>>().map(|tasks| loops.push(tasks)).is_some();
    }
    if run.threads <= 1 || end - begin <= 1 {
        return body(begin, end);
    }
    match Team::of(run.threads) {
        Ok(team) => team.run(begin..end, &body),
        Err(error) => {
            run.fail(format!("cannot start {} threads: {error}", run.threads));
            false
        }
    }
}

/// Null on failure. `name` is the number of a message that holds the name of the buffer.
extern "C" fn allocate(run: &Run, name: u32, elements: u64, element_bytes: u32) -> *mut u8 {
    take(run, name, elements, element_bytes, scratch::allocate)
}

/// Likewise, for a result that later runs may use.
extern "C" fn keep(run: &Run, name: u32, elements: u64, element_bytes: u32) -> *mut u8 {
    match run.keeping {
        Some(keeping) => take(run, name, elements, element_bytes, |bytes| keeping.block(name, bytes)),
        None => allocate(run, name, elements, element_bytes),
    }
}

/// Whether an earlier run has filled the memory that `keep` gives.
extern "C" fn is_kept(run: &Run) -> bool {
    run.keeping.is_some_and(|keeping| keeping.is_computed)
}

fn take(
    run: &Run,
    name: u32,
    elements: u64,
    element_bytes: u32,
    source: impl FnOnce(usize) -> Option<*mut u8>,
) -> *mut u8 {
    let name = || &run.messages[name as usize][0];
    if elements > i32::MAX as u64 {
        run.fail(format!(
            "`{}` needs more than {} elements of scratch memory; compute it in smaller pieces",
            name(),
            i32::MAX
        ));
        return null_mut();
    }
    let bytes = elements as usize * element_bytes as usize;
    source(bytes).unwrap_or_else(|| {
        run.fail(format!("out of memory: `{}` needs {bytes} bytes; compute it in smaller pieces", name()));
        null_mut()
    })
}

extern "C" fn free(block: *mut u8) {
    scratch::free(block);
}

unsafe extern "C" fn error(run: &Run, message: u32, values: *const i64) {
    let pieces = &run.messages[message as usize];
    // SAFETY: generated code passes one value for each gap between the pieces.
    let values = unsafe { std::slice::from_raw_parts(values, pieces.len() - 1) };
    run.fail(pieces.iter().cloned().interleave(values.iter().map(i64::to_string)).collect());
}

/// `nest` is a position in [`Interface::nests`](super::Interface::nests).
extern "C" fn lap(run: &Run, nest: u32) {
    if let Watch::Laps(laps) = run.watch {
        laps.lock().unwrap_or_else(PoisonError::into_inner).push((nest, Instant::now()));
    }
}

/// The `libm` crate's functions under their C names. The interpreter calls the same code.
macro_rules! math_symbols {
    ($($single:ident $double:ident ($($arg:ident),+)),* $(,)?) => {
        [$(math_symbols!(@one $single f32 $($arg)+), math_symbols!(@one $double f64 $($arg)+)),*]
    };
    (@one $name:ident $ty:ident $($arg:ident)+) => {{
        extern "C" fn function($($arg: $ty),+) -> $ty {
            libm::$name($($arg),+)
        }
        (stringify!($name), function as *const ())
    }};
}

/// Every function that generated code may call, with its address.
pub fn symbols() -> impl Iterator<Item = (&'static str, *const ())> {
    let services = [
        (PARALLEL_FOR, parallel_for as *const ()),
        (ALLOCATE, allocate as *const ()),
        (KEEP, keep as *const ()),
        (IS_KEPT, is_kept as *const ()),
        (FREE, free as *const ()),
        (ERROR, error as *const ()),
        (LAP, lap as *const ()),
        (BEACON, sampler::beacon as *const ()),
    ];
    services.into_iter().chain(math_symbols! {
        expf exp(x), logf log(x), powf pow(x, y),
        sinf sin(x), cosf cos(x), tanf tan(x),
        asinf asin(x), acosf acos(x), atanf atan(x), atan2f atan2(y, x),
        sinhf sinh(x), coshf cosh(x), tanhf tanh(x),
        asinhf asinh(x), acoshf acosh(x), atanhf atanh(x),
    })
}
