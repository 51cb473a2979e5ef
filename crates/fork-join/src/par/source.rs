//! The inputs that a loop can split.

/// A loop's input that has a known length and can be split. Its items are those that `for` would give.
///
/// | Source | Item |
/// |---|---|
/// | `a..b` or `a..=b`, of any integer type | the integer |
/// | `&[T]`, `&[T; N]`, `&Vec<T>`, `&Box<[T]>` | `&T` |
/// | the same with `&mut` | `&mut T` |
/// | `Vec<T>` | `T` |
/// | [`chunks`], [`chunks_mut`] | `&[T]`, `&mut [T]` |
/// | [`enumerate`] | `(usize, item)` |
/// | [`zip`] | `(item, item)` |
///
/// Any other iterator goes through [`bridge`](super::bridge()). The trait is not for other crates to
/// implement.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be split among threads",
    note = "pass an integer range, a slice or a `Vec` (`&items`, not `items.iter()`), \
            or use the iterator's own `enumerate` or `zip` inside `par::bridge`"
)]
pub trait Source {
    /// What the loop's closure is given.
    type Item;

    /// Memory that must outlive the pieces: an emptied `Vec`, or nothing.
    #[doc(hidden)]
    type Storage: Default;

    #[doc(hidden)]
    type Piece<'s>: Piece<Item = Self::Item>
    where
        Self: 's;

    /// All the items, as one piece.
    #[doc(hidden)]
    fn open<'s>(self, storage: &'s mut Self::Storage) -> Self::Piece<'s>
    where
        Self: 's;
}

/// Consecutive items of a source.
pub trait Piece: Send + Sized {
    type Item;

    /// The number of items: not a `usize`, which a range can outgrow.
    fn count(&self) -> u64;

    /// Splits into the first `count` items and the rest. `count` is at most `self.count()`.
    fn cut(self, count: u64) -> (Self, Self);

    /// Iterates over the items. Call it only on a piece whose count fits a `usize`.
    fn items(self) -> impl Iterator<Item = Self::Item>;
}

impl<'a, T: Sync> Piece for &'a [T] {
    type Item = &'a T;

    fn count(&self) -> u64 {
        self.len() as u64
    }

    fn cut(self, count: u64) -> (Self, Self) {
        self.split_at(count as usize)
    }

    fn items(self) -> impl Iterator<Item = &'a T> {
        self.iter()
    }
}

impl<'a, T: Send> Piece for &'a mut [T] {
    type Item = &'a mut T;

    fn count(&self) -> u64 {
        self.len() as u64
    }

    fn cut(self, count: u64) -> (Self, Self) {
        self.split_at_mut(count as usize)
    }

    fn items(self) -> impl Iterator<Item = &'a mut T> {
        self.iter_mut()
    }
}

macro_rules! slice_sources {
    ($($holder:ty $(where $size:ident)?),*) => {$(
        impl<'a, T: Sync $(, const $size: usize)?> Source for &'a $holder {
            type Item = &'a T;
            type Storage = ();
            type Piece<'s> = &'a [T] where Self: 's;

            fn open<'s>(self, (): &'s mut ()) -> &'a [T] where Self: 's {
                self
            }
        }

        impl<'a, T: Send $(, const $size: usize)?> Source for &'a mut $holder {
            type Item = &'a mut T;
            type Storage = ();
            type Piece<'s> = &'a mut [T] where Self: 's;

            fn open<'s>(self, (): &'s mut ()) -> &'a mut [T] where Self: 's {
                self
            }
        }
    )*};
}

slice_sources!([T], Vec<T>, Box<[T]>, [T; N] where N);

/// The source that [`chunks`] and [`chunks_mut`] return.
#[derive(Clone, Copy, Debug)]
#[must_use = "a source does nothing until it is given to a loop"]
pub struct Chunks<S> {
    slice: S,
    size: usize,
}

/// The slice in chunks of `size` elements. The last chunk may be shorter.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// use poolworks::par;
///
/// let totals = par::map(par::chunks(&[1, 2, 3, 4, 5], 2), |chunk| chunk.iter().sum::<i32>());
/// assert_eq!(totals, [3, 7, 5]);
/// ```
///
/// # Panics
///
/// If `size` is 0.
#[track_caller]
pub fn chunks<T>(slice: &[T], size: usize) -> Chunks<&[T]> {
    Chunks::new(slice, size)
}

/// The slice in mutable chunks of `size` elements. The last chunk may be shorter.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// use poolworks::par;
///
/// let mut image = [0; 6];
/// par::for_each(par::enumerate(par::chunks_mut(&mut image, 2)), |(y, row)| row.fill(y));
/// assert_eq!(image, [0, 0, 1, 1, 2, 2]);
/// ```
///
/// # Panics
///
/// If `size` is 0.
#[track_caller]
pub fn chunks_mut<T>(slice: &mut [T], size: usize) -> Chunks<&mut [T]> {
    Chunks::new(slice, size)
}

impl<S> Chunks<S> {
    #[track_caller]
    fn new(slice: S, size: usize) -> Self {
        assert!(size > 0, "the chunk size must be at least 1");
        Self { slice, size }
    }
}

macro_rules! chunk_source {
    ($slice:ty, $bound:ident, $chunks:ident) => {
        impl<'a, T: $bound> Source for Chunks<$slice> {
            type Item = $slice;
            type Storage = ();
            type Piece<'s>
                = Self
            where
                Self: 's;

            fn open<'s>(self, (): &'s mut ()) -> Self
            where
                Self: 's,
            {
                self
            }
        }

        impl<'a, T: $bound> Piece for Chunks<$slice> {
            type Item = $slice;

            fn count(&self) -> u64 {
                self.slice.len().div_ceil(self.size) as u64
            }

            fn cut(self, count: u64) -> (Self, Self) {
                let Self { slice, size } = self;
                let elements = count.saturating_mul(size as u64).min(slice.count());
                let (left, right) = slice.cut(elements);
                (Self { slice: left, size }, Self { slice: right, size })
            }

            fn items(self) -> impl Iterator<Item = $slice> {
                self.slice.$chunks(self.size)
            }
        }
    };
}

chunk_source!(&'a [T], Sync, chunks);
chunk_source!(&'a mut [T], Send, chunks_mut);

/// The source that [`enumerate`] returns.
#[derive(Clone, Copy, Debug)]
#[must_use = "a source does nothing until it is given to a loop"]
pub struct Enumerate<S> {
    inner: S,
    first: usize,
}

/// Each item with its index, from 0.
///
/// The loop panics at once if there are more than `usize::MAX` items.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// use poolworks::par;
///
/// let found = par::find_first(par::enumerate(&["a", "", "c"]), |(_, text)| text.is_empty());
/// assert_eq!(found, Some((1, &"")));
/// ```
pub fn enumerate<S: Source>(source: S) -> Enumerate<S> {
    Enumerate {
        inner: source,
        first: 0,
    }
}

impl<S: Source> Source for Enumerate<S> {
    type Item = (usize, S::Item);
    type Storage = S::Storage;
    type Piece<'s>
        = Enumerate<S::Piece<'s>>
    where
        Self: 's;

    fn open<'s>(self, storage: &'s mut S::Storage) -> Self::Piece<'s>
    where
        Self: 's,
    {
        let inner = self.inner.open(storage);
        assert!(
            usize::try_from(inner.count()).is_ok(),
            "cannot enumerate more than usize::MAX items"
        );
        Enumerate { inner, first: 0 }
    }
}

impl<P: Piece> Piece for Enumerate<P> {
    type Item = (usize, P::Item);

    fn count(&self) -> u64 {
        self.inner.count()
    }

    fn cut(self, count: u64) -> (Self, Self) {
        let (left, right) = self.inner.cut(count);
        let starting = |inner, first| Self { inner, first };
        (
            starting(left, self.first),
            starting(right, self.first + count as usize),
        )
    }

    fn items(self) -> impl Iterator<Item = Self::Item> {
        let Self { inner, first } = self;
        let items = inner.items().enumerate();
        items.map(move |(index, item)| (first + index, item))
    }
}

/// The source that [`zip`] returns.
#[derive(Clone, Copy, Debug)]
#[must_use = "a source does nothing until it is given to a loop"]
pub struct Zip<A, B>(pub(super) A, pub(super) B);

/// The items of two sources in pairs, as far as the shorter one goes.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// use poolworks::par;
///
/// let (input, mut output) = ([1, 2, 3], [0; 3]);
/// par::for_each(par::zip(&input, &mut output), |(from, to)| *to = from * 10);
/// assert_eq!(output, [10, 20, 30]);
/// ```
pub fn zip<A: Source, B: Source>(first: A, second: B) -> Zip<A, B> {
    Zip(first, second)
}

impl<A: Source, B: Source> Source for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type Storage = (A::Storage, B::Storage);
    type Piece<'s>
        = Zip<A::Piece<'s>, B::Piece<'s>>
    where
        Self: 's;

    fn open<'s>(self, storage: &'s mut Self::Storage) -> Self::Piece<'s>
    where
        Self: 's,
    {
        let (first, second) = (self.0.open(&mut storage.0), self.1.open(&mut storage.1));
        let count = first.count().min(second.count());
        Zip(first.cut(count).0, second.cut(count).0)
    }
}

/// Both pieces have the same count.
impl<A: Piece, B: Piece> Piece for Zip<A, B> {
    type Item = (A::Item, B::Item);

    fn count(&self) -> u64 {
        self.1.count()
    }

    fn cut(self, count: u64) -> (Self, Self) {
        let (first, second) = (self.0.cut(count), self.1.cut(count));
        (Zip(first.0, second.0), Zip(first.1, second.1))
    }

    fn items(self) -> impl Iterator<Item = Self::Item> {
        self.0.items().zip(self.1.items())
    }
}
