//! The threads that are parked until a node finishes.
//!
//! - W1. A waiter registers, fences, and then looks at its node and at the lanes. Whoever finishes a
//!   node, offers work or switches a lane does that, fences, and then looks for waiters. Without the
//!   `SeqCst` fences each could miss the other, and the waiter would sleep for ever.
//! - W2. A node has one waiter, which is known by the node's address and mark. Both are mere numbers,
//!   since the node may be gone by the time they are used, so a wake-up can be spurious.
//! - W3. A waiter that parks keeps its place, so that it does not push the pool over its limit when it
//!   goes on. But its thief may be blocked on work that needs a place. So while *every* place is held
//!   by a parked waiter, the pool has one more.

use std::collections::BTreeMap;

use poolworks_core::sync::atomic::Ordering::{Relaxed, SeqCst};
use poolworks_core::sync::atomic::{AtomicU64, AtomicUsize, fence};
use poolworks_core::sync::{self, CachePadded, Mutex};

use crate::node::{Lineage, Node, NodeKey};
use crate::seat::Finally;
use crate::wait::Waiting;

/// The atomics mirror the lists. The fences of W1 order them, so their accesses are `Relaxed`.
#[derive(Default)]
pub(crate) struct Waiters {
    marks: AtomicU64,
    helper_marks: AtomicU64,
    places: AtomicUsize,
    lists: CachePadded<Mutex<Lists>>,
}

/// Sorted by mark first, so that the waiters with one mark are found without a search of the rest.
type List = BTreeMap<NodeKey, Parked>;

#[derive(Default)]
struct Lists {
    helping: List,
    blocked: List,
    helping_marks: Lineage,
    blocked_marks: Lineage,
    places: usize,
}

struct Parked {
    has_place: bool,
    thread: sync::Thread,
}

fn first_with(list: &List, mark: Lineage) -> Option<NodeKey> {
    let (&key, _) = list.range(NodeKey { mark, address: 0 }..).next()?;
    (key.mark == mark).then_some(key)
}

impl Lists {
    fn of(&mut self, waiting: Waiting) -> (&mut List, &mut Lineage) {
        match waiting {
            Waiting::Helping => (&mut self.helping, &mut self.helping_marks),
            Waiting::Blocked => (&mut self.blocked, &mut self.blocked_marks),
        }
    }

    fn remove(&mut self, waiting: Waiting, key: NodeKey) -> Option<sync::Thread> {
        let (list, marks) = self.of(waiting);
        let parked = list.remove(&key)?;
        if first_with(list, key.mark).is_none() {
            *marks &= !key.mark;
        }
        self.places -= usize::from(parked.has_place);
        Some(parked.thread)
    }
}

impl Waiters {
    fn edit<R>(&self, edit: impl FnOnce(&mut Lists) -> R) -> R {
        let mut lists = self.lists.lock();
        let result = edit(&mut lists);
        self.marks
            .store(lists.helping_marks | lists.blocked_marks, Relaxed);
        self.helper_marks.store(lists.helping_marks, Relaxed);
        self.places.store(lists.places, Relaxed);
        result
    }

    /// The places held by parked waiters (W3).
    #[inline]
    pub fn places(&self) -> usize {
        self.places.load(Relaxed)
    }

    /// Lists the calling thread until it is woken or the result is dropped.
    pub fn register(&self, node: &Node, waiting: Waiting, has_place: bool) -> impl Drop {
        let (key, thread) = (node.key(), sync::current_thread());
        self.edit(|lists| {
            lists.places += usize::from(has_place);
            let (list, marks) = lists.of(waiting);
            *marks |= key.mark;
            list.insert(key, Parked { has_place, thread });
        });
        fence(SeqCst); // W1
        Finally(move || _ = self.edit(|lists| lists.remove(waiting, key)))
    }

    /// Whether the thread that helps with `node` has yet to be woken.
    pub fn has_helper_for(&self, node: &Node) -> bool {
        self.lists.lock().helping.contains_key(&node.key())
    }

    pub fn has_helper_under(&self, lineage: Lineage) -> bool {
        lineage != 0 && {
            fence(SeqCst); // W1
            self.helper_marks.load(Relaxed) & lineage != 0
        }
    }

    /// Wakes those that may run work with this lineage.
    pub fn wake_helpers(&self, lineage: Lineage) {
        let next = |lists: &mut Lists| {
            let marks = lists.helping_marks & lineage;
            let key = first_with(&lists.helping, marks & marks.wrapping_neg())?;
            lists.remove(Waiting::Helping, key)
        };
        if self.has_helper_under(lineage) {
            let woken: Vec<_> = self.edit(|lists| std::iter::from_fn(|| next(lists)).collect());
            woken.iter().for_each(sync::Thread::unpark);
        }
    }

    /// Wakes the waiter of a node that has finished.
    pub fn wake_finished(&self, key: NodeKey) {
        let take = |lists: &mut Lists| {
            lists
                .remove(Waiting::Helping, key)
                .or_else(|| lists.remove(Waiting::Blocked, key))
        };
        fence(SeqCst); // W1
        if self.marks.load(Relaxed) & key.mark != 0 {
            self.edit(take).inspect(|thread| thread.unpark());
        }
    }
}
