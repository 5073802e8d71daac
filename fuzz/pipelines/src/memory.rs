//! Runs a kernel with each buffer against a page that faults, at one end and then at the other.
//!
//! A program that uses this has its heap scratch between such pages too.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::{ptr, slice, thread};

use loopwright_core::ir::{Buffer, Range};
use loopwright_core::pipeline::Pipeline;
use loopwright_core::runtime::{Arguments, Kernel, RunError};

const PAGE: usize = 4096;
/// Hostile data may ask for gigabytes, which would take minutes to fill. It is told that there is no memory.
const MOST_BYTES: usize = 32 << 20;

thread_local!(static AT_END: Cell<bool> = const { Cell::new(false) });

/// Memory between two pages that fault. It touches the first or, under `AT_END`, the second.
fn guarded(bytes: usize) -> *mut u8 {
    if bytes > MOST_BYTES {
        return ptr::null_mut();
    }
    let inside = bytes.next_multiple_of(PAGE);
    // SAFETY: this maps new memory, and opens a part of it.
    unsafe {
        let start =
            libc::mmap(ptr::null_mut(), inside + 2 * PAGE, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        libc::mprotect(start.add(PAGE), inside, libc::PROT_READ | libc::PROT_WRITE);
        start.cast::<u8>().add(PAGE + if AT_END.get() { inside - bytes } else { 0 })
    }
}

/// # Safety
/// `start` must be from `guarded(bytes)`, and be used no more.
unsafe fn unguard(start: *mut u8, bytes: usize) {
    // SAFETY: this is the whole of that mapping.
    unsafe {
        libc::munmap(start.sub(start.addr() % PAGE + PAGE).cast(), bytes.next_multiple_of(PAGE) + 2 * PAGE)
    };
}

/// Scratch memory is what is aligned to a cache line.
struct GuardedScratch;

// SAFETY: such blocks are whole cache lines, so they are aligned at either end; each goes back to where it came from.
unsafe impl GlobalAlloc for GuardedScratch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise holds for the system's allocator too.
        if layout.align() == 64 { guarded(layout.size()) } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe {
            if layout.align() == 64 { unguard(start, layout.size()) } else { System.dealloc(start, layout) }
        }
    }
}

#[global_allocator]
static ALLOCATOR: GuardedScratch = GuardedScratch;

/// A copy of a buffer, with odd strides and no spare byte at its ends.
struct Spread {
    start: *mut u8,
    bytes: usize,
    strides: Vec<usize>,
}

impl Spread {
    fn of(buffer: &Buffer) -> Spread {
        let next = |stride: &mut usize, range: &Range| {
            Some(std::mem::replace(stride, (*stride * range.extent as usize + 2) | 1))
        };
        let mut spread = Spread {
            start: ptr::null_mut(),
            bytes: 0,
            strides: buffer.shape().iter().scan(1, next).collect(),
        };
        let size = buffer.element().bytes();
        spread.bytes = buffer.len().checked_sub(1).map_or(0, |last| spread.place(buffer, last) + size);
        spread.start = guarded(spread.bytes);
        for (offset, element) in buffer.bytes().chunks(size).enumerate() {
            let place = spread.place(buffer, offset);
            spread.memory()[place..][..size].copy_from_slice(element);
        }
        spread
    }

    fn place(&self, buffer: &Buffer, offset: usize) -> usize {
        let steps = buffer
            .coordinates(offset)
            .into_iter()
            .zip(buffer.shape())
            .map(|(at, range)| (at - i64::from(range.min)) as usize);
        steps.zip(&self.strides).map(|(steps, stride)| steps * stride * buffer.element().bytes()).sum()
    }

    fn memory(&mut self) -> &mut [u8] {
        // SAFETY: this owns so many bytes there.
        unsafe { slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Spread {
    /// Copies the elements back, and says whether all that lies between them is untouched.
    fn gather_into(&mut self, buffer: &mut Buffer) -> bool {
        let size = buffer.element().bytes();
        for offset in 0..buffer.len() {
            let place = self.place(buffer, offset);
            buffer.bytes_mut()[offset * size..][..size].copy_from_slice(&self.memory()[place..][..size]);
        }
        self.memory() == Spread::of(buffer).memory()
    }
}

impl Drop for Spread {
    fn drop(&mut self) {
        // SAFETY: `of` made it.
        unsafe { unguard(self.start, self.bytes) }
    }
}

/// The outputs of a kernel that runs on one thread, once for each end. They start as `blank`.
pub fn run_guarded(
    kernel: &Kernel,
    pipeline: &Pipeline,
    arguments: &Arguments,
    blank: &[Buffer],
) -> Result<[Vec<Buffer>; 2], RunError> {
    // The second run has what the first kept.
    let kernel = &kernel.with_constants_bound();
    let against = |at_end: bool| {
        AT_END.set(at_end);
        let (mut spreads, mut words) = (Vec::new(), Vec::new());
        for buffer in arguments.inputs.iter().chain(blank) {
            let spread = Spread::of(buffer);
            words.push(spread.start as u64);
            let dims = buffer.shape().iter().zip(&spread.strides);
            words.extend(
                dims.flat_map(|(range, &stride)| [range.min as u64, range.extent as u64, stride as u64]),
            );
            spreads.push(spread);
        }
        words.extend(
            arguments.params.iter().zip(&pipeline.params).map(|(value, param)| value.to_bits(param.ty)),
        );
        // SAFETY: the words describe those buffers, which are apart and have dense rows.
        let outcome = unsafe { kernel.enter(&words) };
        let mut buffers = [&arguments.inputs[..], blank].concat();
        for (spread, buffer) in spreads.iter_mut().zip(&mut buffers) {
            assert!(spread.gather_into(buffer), "a store fell between the rows of a buffer");
        }
        let outputs = buffers.split_off(arguments.inputs.len());
        assert!(buffers == arguments.inputs, "a store changed an input");
        outcome.map(|()| outputs)
    };
    // A new thread has no scratch memory to reuse.
    let [first, second] = [false, true].map(|at_end| {
        let outcome = thread::scope(|scope| scope.spawn(move || against(at_end)).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    Ok([first?, second?])
}
