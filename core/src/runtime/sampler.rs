//! Finds out which stage each thread is in, at regular times.
//!
//! Stages alternate far too often for a clock to be read at each change. A store costs next to nothing.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

const PERIOD: Duration = Duration::from_micros(150);

static BEACONS: Mutex<Vec<&AtomicU32>> = Mutex::new(Vec::new());

/// Where generated code on this thread stores the number of its stage.
pub extern "C" fn beacon() -> &'static AtomicU32 {
    thread_local!(static OWN: &'static AtomicU32 = {
        // Alone in its cache line.
        let own = &Box::leak(Box::<[AtomicU32; 32]>::default())[16];
        BEACONS.lock().unwrap_or_else(PoisonError::into_inner).push(own);
        own
    });
    OWN.with(|own| *own)
}

/// How often a thread was seen in each of `stages` while `work` ran. Only one kernel may be sampled at a time.
pub fn sample<T: Send>(stages: usize, work: impl FnOnce() -> T + Send) -> (Vec<u64>, T) {
    thread::scope(|scope| {
        let (worker, mut counts) = (scope.spawn(work), vec![0; stages]);
        while !worker.is_finished() {
            thread::sleep(PERIOD);
            let beacons = BEACONS.lock().unwrap_or_else(PoisonError::into_inner);
            let seen = beacons.iter().filter_map(|beacon| (beacon.load(Relaxed) as usize).checked_sub(1));
            seen.filter(|&stage| stage < stages).for_each(|stage| counts[stage] += 1);
        }
        (counts, worker.join().expect("running a kernel does not panic"))
    })
}
