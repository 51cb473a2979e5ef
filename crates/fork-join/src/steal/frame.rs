//! The second half of a join, kept in the caller's stack frame.
//!
//! - FF1. The owner neither moves a frame nor leaves it between its push and its pop. After a pop
//!   that finds it stolen, it waits for the thief's node to finish.
//! - FF2. The task belongs to the thief if there is one, and otherwise to the owner after the pop.
//! - FF3. `theft` is written under the local queue's lock, and `result` before the node finishes. A
//!   frame that is not stolen never initialises either.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;

use poolworks_core::Panic;
use poolworks_core::sync::atomic::AtomicPtr;
use poolworks_core::sync::atomic::Ordering::Relaxed;

use super::node::Node;
use crate::base::{RawRef, RecursiveTask};

#[repr(C)]
pub(crate) struct Frame<T: RecursiveTask> {
    header: Header,
    task: UnsafeCell<ManuallyDrop<T>>,
    result: UnsafeCell<MaybeUninit<Result<T::Output, Panic>>>,
}

pub(crate) struct Header {
    /// The frame pushed before this one. It never changes, and is atomic so that loom tracks it.
    older: AtomicPtr<Header>,
    run: unsafe fn(FrameRef),
    theft: Cell<MaybeUninit<NonNull<Node>>>,
}

/// A pointer to a whole frame that is pushed, or stolen and unfinished.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FrameRef(NonNull<Header>);

// SAFETY: `Frame::new` requires a task and an output that are `Send`; FF2 and FF3 order all access.
unsafe impl Send for FrameRef {}

impl<T: RecursiveTask + Send> Frame<T>
where
    T::Output: Send,
{
    #[inline(always)]
    pub fn new(task: T, older: *mut Header) -> Self {
        let theft = Cell::new(MaybeUninit::uninit());
        Self {
            header: Header {
                older: AtomicPtr::new(older),
                run: Self::run,
                theft,
            },
            task: UnsafeCell::new(ManuallyDrop::new(task)),
            result: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    unsafe fn run(frame: FrameRef) {
        // SAFETY: `new` paired this function with this type, and FF1 keeps the frame alive.
        let frame = unsafe { frame.0.cast::<Self>().as_ref() };
        // SAFETY: only the thief runs a frame, so FF2 and FF3 give it the task and the result.
        unsafe { (*frame.result.get()).write(Panic::catch(|| frame.take_task().compute())) };
    }
}

impl<T: RecursiveTask> Frame<T> {
    /// # Safety
    ///
    /// The caller must keep to FF1.
    #[inline(always)]
    pub unsafe fn as_ref(&self) -> FrameRef {
        FrameRef(NonNull::from(self).cast())
    }

    /// # Safety
    ///
    /// Once, by whoever has the task under FF2.
    #[inline(always)]
    pub unsafe fn take_task(&self) -> T {
        // SAFETY: the caller has the only access.
        unsafe { ManuallyDrop::take(&mut *self.task.get()) }
    }

    /// # Safety
    ///
    /// Once, after the thief's node has finished.
    #[inline(always)]
    pub unsafe fn take_result(&self) -> Result<T::Output, Panic> {
        // SAFETY: by FF3 the thief has written it.
        unsafe { (*self.result.get()).assume_init_read() }
    }
}

impl FrameRef {
    /// # Safety
    ///
    /// `header` is null, or came from `as_ptr` on a frame that its owner cannot yet have left.
    pub unsafe fn from_ptr(header: *mut Header) -> Option<Self> {
        NonNull::new(header).map(Self)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut Header {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub fn addr(self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: FF1 keeps the frame alive.
        unsafe { self.0.as_ref() }
    }

    /// An older frame is popped later, so it is alive too.
    #[inline(always)]
    pub fn older(self) -> Option<Self> {
        NonNull::new(self.header().older.load(Relaxed)).map(Self)
    }

    /// Gives the frame to a thief. Call it under the local queue's lock, as the frame leaves the shared
    /// deque.
    pub fn steal(self, node: Node) -> StolenFrame {
        let node = NonNull::from(Box::leak(Box::new(node)));
        self.header().theft.set(MaybeUninit::new(node));
        // SAFETY: the owner frees the node only after it has finished, which the thief brings about
        // after `run`.
        let node = unsafe { RawRef::new(node.as_ref()) };
        StolenFrame { frame: self, node }
    }

    /// Lends the thief's node to `wait`, which must not return before the node has finished.
    ///
    /// # Safety
    ///
    /// Once, by the owner, after a pop that found the frame stolen.
    pub unsafe fn await_thief(self, wait: impl FnOnce(&Node)) {
        // SAFETY: by FF3 `steal` has stored a leaked box, and after the wait no thief uses it.
        unsafe {
            let node = self.header().theft.get().assume_init();
            wait(node.as_ref());
            drop(Box::from_raw(node.as_ptr()));
        }
    }
}

#[must_use = "the owner waits until it has run"]
pub(crate) struct StolenFrame {
    frame: FrameRef,
    node: RawRef<Node>,
}

impl StolenFrame {
    /// The thief's node. The thief must count it as finished after [`run`](Self::run), and not before.
    pub fn node(&self) -> RawRef<Node> {
        self.node
    }

    /// Runs the task, and leaves its value or panic in the frame.
    pub fn run(self) {
        // SAFETY: this value is the one right to run the frame, whose owner waits for the node (FF1).
        unsafe { (self.frame.header().run)(self.frame) }
    }
}
