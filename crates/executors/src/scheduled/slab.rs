//! Numbered slots that cost no allocation each, and whose memory goes back a page at a time.

const SLOTS: usize = u64::BITS as usize;

/// An empty slab keeps no table longer than this.
const KEPT_PAGES: usize = 16;

type Slots<T> = Box<[Option<T>; SLOTS]>;

struct Page<T> {
    /// One bit for each slot.
    taken: u64,
    /// `None` while no slot is taken.
    slots: Option<Slots<T>>,
}

pub(super) struct Slab<T> {
    pages: Vec<Page<T>>,
    /// The pages that are not full. The last is filled first: it is the likeliest to be in cache.
    open: Vec<usize>,
    /// Saves an allocation for each value that comes and goes alone.
    spare: Option<Slots<T>>,
    len: usize,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            open: Vec::new(),
            spare: None,
            len: 0,
        }
    }
}

impl<T> Slab<T> {
    /// Stores `value`, and returns the number of its slot.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> usize {
        let number = self.open.last().copied().unwrap_or_else(|| self.add_page());
        let page = &mut self.pages[number];
        let place = page.taken.trailing_ones() as usize % SLOTS;
        page.taken |= 1 << place;
        if page.taken == u64::MAX {
            self.open.pop();
        }
        let allocate = || self.spare.take().unwrap_or_else(empty_slots);
        page.slots.get_or_insert_with(allocate)[place].get_or_insert(value);
        self.len += 1;
        number * SLOTS + place
    }

    #[cold]
    fn add_page(&mut self) -> usize {
        let number = self.pages.len();
        self.pages.push(Page {
            taken: 0,
            slots: None,
        });
        self.open.push(number);
        number
    }

    #[inline]
    pub fn get_mut(&mut self, slot: usize) -> Option<&mut T> {
        self.pages.get_mut(slot / SLOTS)?.slots.as_mut()?[slot % SLOTS].as_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, slot: usize) -> Option<T> {
        let mut removed = None;
        self.remove_to(slot, &mut removed);
        removed
    }

    /// Empties a slot into `removed`, if it is taken and `removed` is empty.
    #[inline(always)]
    pub fn remove_to(&mut self, slot: usize, removed: &mut Option<T>) {
        let Some(page) = self.pages.get_mut(slot / SLOTS) else {
            return;
        };
        match page.slots.as_mut().map(|slots| &mut slots[slot % SLOTS]) {
            Some(value @ Some(_)) if removed.is_none() => *removed = value.take(),
            _ => return,
        }
        if page.taken == u64::MAX {
            self.open.push(slot / SLOTS);
        }
        page.taken &= !(1 << (slot % SLOTS));
        self.len -= 1;
        if page.taken == 0 {
            self.release(slot / SLOTS);
        }
    }

    fn release(&mut self, page: usize) {
        self.spare = self.pages[page].slots.take();
        if self.len == 0 && self.pages.len() > KEPT_PAGES {
            (self.pages, self.open) = Default::default();
        }
    }

    #[cfg(all(test, not(poolworks_loom)))]
    pub fn capacity(&self) -> usize {
        let held = self.pages.iter().filter(|page| page.slots.is_some());
        held.count() * SLOTS
    }
}

#[cold]
fn empty_slots<T>() -> Slots<T> {
    Box::new([const { None }; SLOTS])
}
