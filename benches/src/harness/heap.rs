//! Counts what the process allocates. While no [`Meter`] exists, as in every timed run, an
//! allocation pays for one load of a flag that nobody writes.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use crossbeam_utils::CachePadded;

use super::{Metric, Unit};

/// The memory held for each waiting task.
pub const BYTES_EACH: Metric = Metric::new("memory each", Unit::Bytes);
/// The allocations made for each operation.
pub const ALLOCATIONS_EACH: Metric = Metric::new("allocations each", Unit::Count);
/// The memory still held, in all, when the tasks have gone.
pub const BYTES_LEFT: Metric = Metric::new("memory left", Unit::Bytes);
/// The most of [`BYTES_LEFT`] that counts as having given the memory back.
pub const GIVEN_BACK: f64 = 1e6;

// Relaxed throughout: a reader first waits, by other means, for the work that it measures.
static METERING: CachePadded<AtomicBool> = CachePadded::new(AtomicBool::new(false));
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicIsize = AtomicIsize::new(0);

/// Counts every thread's allocations from its start until it is dropped.
#[derive(Debug)]
pub struct Meter(());

impl Meter {
    /// Starts from zero. There is one meter at a time.
    pub fn start() -> Self {
        ALLOCATIONS.store(0, Relaxed);
        BYTES.store(0, Relaxed);
        assert!(!METERING.swap(true, Relaxed), "a meter is already running");
        Self(())
    }

    /// How many blocks were allocated or resized.
    pub fn allocations(&self) -> f64 {
        ALLOCATIONS.load(Relaxed) as f64
    }

    /// How much the heap has grown, in bytes asked for: the allocator's overhead is left out.
    pub fn bytes(&self) -> f64 {
        BYTES.load(Relaxed).max(0) as f64
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        METERING.store(false, Relaxed);
    }
}

#[inline]
fn record(old_size: usize, new_size: usize) {
    if METERING.load(Relaxed) {
        ALLOCATIONS.fetch_add(usize::from(new_size > 0), Relaxed);
        BYTES.fetch_add(new_size as isize - old_size as isize, Relaxed);
    }
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: every call goes unchanged to `System`, and `record` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(0, layout.size());
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record(layout.size(), new_size);
        // SAFETY: our caller keeps the same contract, and the block came from `System`.
        unsafe { System.realloc(block, layout, new_size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(layout.size(), 0);
        // SAFETY: our caller keeps the same contract, and the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
