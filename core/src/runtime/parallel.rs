//! Parallel loops, for pipelines so short that waking a thread is a large part of their time.
//!
//! The thread that meets a loop posts it and starts on it at once. Helpers, which run as jobs of a
//! rayon pool, claim iterations too, and watch for the next loop a while before they go to sleep.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// How long an idle helper stays awake.
const PATIENCE: Duration = Duration::from_micros(500);
/// Room for many nested tasks that each use their whole stack budget.
const STACK_BYTES: usize = 64 << 20;
/// A thread claims its share of the iterations left, divided by this: long runs at first, for
/// locality, and single iterations at the end, for balance.
const CLAIMS_PER_SHARE: i64 = 4;

/// Runs the iterations from its first argument up to its second, and says whether they succeeded.
type Body<'a> = dyn Fn(i64, i64) -> bool + Sync + 'a;

thread_local! {
    /// The number of parallel loops around the code that this thread is running.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

struct Job {
    /// Valid only while `unfinished` is above zero.
    body: *const Body<'static>,
    depth: usize,
    next: AtomicI64,
    end: i64,
    unfinished: AtomicI64,
    failed: AtomicBool,
}

// SAFETY: `body` points to a `Sync` closure, and the other fields are plain or atomic.
unsafe impl Send for Job {}
// SAFETY: likewise.
unsafe impl Sync for Job {}

impl Job {
    fn is_open(&self) -> bool {
        self.next.load(SeqCst) < self.end
    }

    fn claim(&self, threads: usize) -> Option<Range<i64>> {
        let count = claim_size(self.end - self.next.load(SeqCst), threads);
        let begin = self.next.fetch_add(count, SeqCst);
        (begin < self.end).then(|| begin..self.end.min(begin + count))
    }

    fn work(&self, threads: usize) {
        let outer = DEPTH.replace(self.depth);
        while let Some(Range { start, end }) = self.claim(threads) {
            // SAFETY: these iterations are unfinished, so `Team::run` still borrows the body.
            if !self.failed.load(SeqCst) && !unsafe { (*self.body)(start, end) } {
                self.failed.store(true, SeqCst);
            }
            self.unfinished.fetch_sub(end - start, SeqCst);
        }
        DEPTH.set(outer);
    }
}

/// How many of the iterations that are `left` a thread takes at once.
pub(super) fn claim_size(left: i64, threads: usize) -> i64 {
    (left / (threads as i64 * CLAIMS_PER_SHARE)).max(1)
}

/// The helpers of every kernel that runs on one number of threads.
pub struct Team {
    /// The caller counts as one.
    threads: usize,
    pool: ThreadPool,
    jobs: Mutex<Vec<Arc<Job>>>,
    /// How many jobs there have ever been. Idle threads watch this and leave the lock alone.
    posted: AtomicUsize,
    awake: AtomicUsize,
}

impl Team {
    /// The team of two or more `threads`, which starts on first use and lasts as long as the process.
    pub fn of(threads: usize) -> Result<&'static Team, ThreadPoolBuildError> {
        let mut teams = lock(teams());
        if let Some(team) = teams.iter().find(|team| team.threads == threads) {
            return Ok(team);
        }
        let pool = ThreadPoolBuilder::new().num_threads(threads - 1).stack_size(STACK_BYTES).build()?;
        let team = Team { threads, pool, jobs: Mutex::default(), posted: 0.into(), awake: 0.into() };
        let team = &*Box::leak(Box::new(team));
        teams.push(team);
        Ok(team)
    }

    /// Runs `body` over pieces of `range`, and says whether all succeeded. A failure skips the rest.
    pub fn run(&'static self, range: Range<i64>, body: &Body<'_>) -> bool {
        let job = Arc::new(Job {
            // SAFETY: only the lifetime changes, and this function outlasts every call of the body.
            body: unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) },
            depth: DEPTH.get() + 1,
            next: range.start.into(),
            end: range.end,
            unfinished: (range.end - range.start).into(),
            failed: false.into(),
        });
        lock(&self.jobs).push(job.clone());
        self.posted.fetch_add(1, SeqCst);
        self.wake();
        job.work(self.threads);
        lock(&self.jobs).retain(|other| !Arc::ptr_eq(other, &job));
        // Helping with deeper loops alone bounds this thread's stack.
        self.help(job.depth, |_| job.unfinished.load(SeqCst) == 0);
        !job.failed.load(SeqCst)
    }

    fn wake(&'static self) {
        let one_more = |awake| (awake + 1 < self.threads).then_some(awake + 1);
        while self.awake.fetch_update(SeqCst, SeqCst, one_more).is_ok() {
            self.pool.spawn(|| {
                let seen = self.help(0, |idle_since| idle_since.elapsed() > PATIENCE);
                self.awake.fetch_sub(1, SeqCst);
                // Whoever posted a job just now took this helper for awake.
                if self.posted.load(SeqCst) != seen {
                    self.wake();
                }
            });
        }
    }

    /// Works on jobs deeper than `depth` until `done`, which is told when the last work ended.
    /// Returns the value of `posted` up to which it has looked.
    fn help(&self, depth: usize, done: impl Fn(Instant) -> bool) -> usize {
        let (mut seen, mut idle_since, mut spins) = (0, Instant::now(), 0_u32);
        while !done(idle_since) {
            let posted = self.posted.load(SeqCst);
            if posted != seen {
                let open = lock(&self.jobs).iter().find(|job| job.depth > depth && job.is_open()).cloned();
                match open {
                    Some(job) => job.work(self.threads),
                    None => seen = posted,
                }
                idle_since = Instant::now();
            }
            spins = spins.wrapping_add(1);
            // With more threads than cores, the one that has the work may need this core.
            if spins % 64 == 0 { std::thread::yield_now() } else { std::hint::spin_loop() }
        }
        seen
    }
}

/// The teams of this process. A child of `fork` has none of its parent's threads, and may find their locks
/// held, so it forgets them all.
fn teams() -> &'static Mutex<Vec<&'static Team>> {
    static TEAMS: AtomicPtr<Mutex<Vec<&Team>>> = AtomicPtr::new(null_mut());
    extern "C" fn forget() {
        TEAMS.store(null_mut(), SeqCst);
    }
    if TEAMS.load(SeqCst).is_null() {
        // SAFETY: the handler only stores to an atomic, which a child may do, and do more than once.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        let _ = TEAMS.compare_exchange(null_mut(), Box::into_raw(Box::default()), SeqCst, SeqCst);
    }
    // SAFETY: the pointer is to a box that is never freed, and only a child's one thread sees it turn null.
    unsafe { &*TEAMS.load(SeqCst) }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn nested_loops_run_each_iteration_once() {
        let team = Team::of(3).unwrap();
        let counts: Vec<AtomicUsize> = (0..50 * 70).map(|_| 0.into()).collect();
        let row = |y: i64| {
            team.run(0..70, &|begin, end| {
                (begin..end).all(|x| counts[((y + 5) * 70 + x) as usize].fetch_add(1, SeqCst) == 0)
            })
        };
        assert!(team.run(-5..45, &|begin, end| (begin..end).all(row)));
        assert!(counts.iter().all(|count| count.load(SeqCst) == 1));
    }

    #[test]
    fn a_child_of_fork_has_threads_of_its_own() {
        let meet = || {
            let barrier = Barrier::new(2);
            Team::of(2).unwrap().run(0..2, &|_, _| {
                barrier.wait();
                true
            })
        };
        assert!(meet());
        let mut status = -1;
        // SAFETY: the child only runs a loop, with glibc's allocator, and ends without returning to the tests.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(60);
                    libc::_exit((!meet()).into())
                }
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
    }

    #[test]
    fn every_thread_takes_part_even_after_sleeping() {
        let (team, barrier) = (Team::of(5).unwrap(), Barrier::new(5));
        for _ in 0..3 {
            let leaders = AtomicUsize::new(0);
            team.run(0..5, &|_, _| leaders.fetch_add(barrier.wait().is_leader().into(), SeqCst) <= 1);
            assert_eq!(leaders.into_inner(), 1);
            std::thread::sleep(4 * PATIENCE);
        }
    }
}
