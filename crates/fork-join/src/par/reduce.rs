//! The loops that combine their items into one value.

use std::hint::select_unpredictable;
use std::iter::Sum;

use super::ending::{Skip, break_on_error, infallible};
use super::input::{Driver, Input};
use super::source::Piece;

/// Folds runs of consecutive items, each from `init()`, and joins their results with `reduce`.
///
/// Order is kept: `reduce` is given the results of two adjacent runs, the earlier one first. Where
/// the runs end varies, so `reduce` must be associative and `init()` must be neutral for it. `init`
/// runs once for the loop and once more for each steal, so a large accumulator costs little. Over an
/// [iterator](super::bridge()) it runs for each batch.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let digits = poolworks::par::fold(
///     0..10,
///     String::new,
///     |text, digit| text + &digit.to_string(),
///     |earlier, later| earlier + &later,
/// );
/// assert_eq!(digits, "0123456789");
/// ```
#[must_use = "use `for_each_init` for a loop without results"]
#[track_caller]
pub fn fold<S: Input, A: Send>(
    source: S,
    init: impl Fn() -> A + Sync,
    fold: impl Fn(A, S::Item) -> A + Sync,
    reduce: impl Fn(A, A) -> A + Sync,
) -> A {
    // Not through `try_fold`, whose loop the compiler is less willing to vectorise.
    let total = accumulate(
        source.driver(&mut S::Storage::default()),
        |so_far, batch| {
            Ok(Some(
                batch.items().fold(so_far.unwrap_or_else(&init), &fold),
            ))
        },
        |earlier, later| Ok(reduce(earlier, later)),
    );
    infallible(total).unwrap_or_else(init)
}

/// [`fold`], which [stops early](super#stopping-early) at an error and returns it.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let add = |total: u32, text: &&str| text.parse().map(|n: u32| total + n);
/// assert_eq!(poolworks::par::try_fold(&["1", "2"], || 0, add, |a, b| a + b), Ok(3));
/// ```
#[track_caller]
pub fn try_fold<S: Input, A: Send, E: Send>(
    source: S,
    init: impl Fn() -> A + Sync,
    fold: impl Fn(A, S::Item) -> Result<A, E> + Sync,
    reduce: impl Fn(A, A) -> A + Sync,
) -> Result<A, E> {
    try_fold_reduce(source, init, fold, move |a, b| Ok(reduce(a, b)))
}

/// [`try_fold`], where `reduce` can fail too.
///
/// An error from `reduce` counts as that of the first item of the later run.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let total = |sizes: &[u8]| {
///     let add = |a: u8, b: u8| a.checked_add(b).ok_or("too large");
///     poolworks::par::try_fold_reduce(sizes, || 0, |total, &size| add(total, size), add)
/// };
/// assert_eq!(total(&[100, 100]), Ok(200));
/// assert_eq!(total(&[100, 100, 100]), Err("too large"));
/// ```
#[track_caller]
pub fn try_fold_reduce<S: Input, A: Send, E: Send>(
    source: S,
    init: impl Fn() -> A + Sync,
    fold: impl Fn(A, S::Item) -> Result<A, E> + Sync,
    reduce: impl Fn(A, A) -> Result<A, E> + Sync,
) -> Result<A, E> {
    let total = accumulate(
        source.driver(&mut S::Storage::default()),
        |so_far, batch| {
            let so_far = so_far.unwrap_or_else(&init);
            batch.items().try_fold(so_far, &fold).map(Some)
        },
        reduce,
    );
    Ok(total?.unwrap_or_else(init))
}

/// Combines the items, in order, with the associative `reduce`. `None` if there are none.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// assert_eq!(poolworks::par::reduce(&[3, 9, 4], Ord::max), Some(&9));
/// ```
#[must_use]
#[track_caller]
pub fn reduce<S: Input<Item: Send>>(
    source: S,
    reduce: impl Fn(S::Item, S::Item) -> S::Item + Sync,
) -> Option<S::Item> {
    infallible(accumulate(
        source.driver(&mut S::Storage::default()),
        |so_far, batch| {
            let mut items = batch.items();
            let first = so_far.or_else(|| items.next());
            Ok(first.map(|first| items.fold(first, &reduce)))
        },
        |earlier, later| Ok(reduce(earlier, later)),
    ))
}

/// [`reduce`], which [stops early](super#stopping-early) at an error and returns it.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let multiply = |a: u32, b| a.checked_mul(b).ok_or("overflow");
/// assert_eq!(poolworks::par::try_reduce(1..=5, multiply), Ok(Some(120)));
/// assert_eq!(poolworks::par::try_reduce(1..=50, multiply), Err("overflow"));
/// ```
#[track_caller]
pub fn try_reduce<S: Input<Item: Send>, E: Send>(
    source: S,
    reduce: impl Fn(S::Item, S::Item) -> Result<S::Item, E> + Sync,
) -> Result<Option<S::Item>, E> {
    accumulate(
        source.driver(&mut S::Storage::default()),
        |so_far, batch| {
            let mut items = batch.items();
            let first = so_far.or_else(|| items.next());
            first
                .map(|first| items.try_fold(first, &reduce))
                .transpose()
        },
        &reduce,
    )
}

/// Adds up `term` over the items. The rounding of a floating-point sum can differ from run to run.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// assert_eq!(poolworks::par::sum(&["one", "three"], |word| word.len()), 8);
/// ```
#[must_use]
#[track_caller]
pub fn sum<S: Input, T: Sum + Send>(source: S, term: impl Fn(S::Item) -> T + Sync) -> T {
    let total = accumulate(
        source.driver(&mut S::Storage::default()),
        move |so_far, batch| {
            let terms = batch.items().map(&term);
            Ok(Some(so_far.into_iter().chain(terms).sum()))
        },
        |earlier, later| Ok([earlier, later].into_iter().sum()),
    );
    infallible(total).into_iter().sum()
}

/// The item with the smallest key: the first, if there are several. `key` runs once for each item.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let shortest = poolworks::par::min_by_key(&["three", "one", "two"], |word| word.len());
/// assert_eq!(shortest, Some(&"one"));
/// ```
#[must_use]
#[track_caller]
pub fn min_by_key<S: Input<Item: Send>, K: Ord + Send>(
    source: S,
    key: impl Fn(&S::Item) -> K + Sync,
) -> Option<S::Item> {
    best_by_key(source, key, |best, later| best.cmp(later).is_gt())
}

/// The item with the largest key: the last, if there are several. `key` runs once for each item.
///
/// ```
/// # use poolworks_fork_join as poolworks;
/// let longest = poolworks::par::max_by_key(&["fork", "join", "and"], |word| word.len());
/// assert_eq!(longest, Some(&"join"));
/// ```
#[must_use]
#[track_caller]
pub fn max_by_key<S: Input<Item: Send>, K: Ord + Send>(
    source: S,
    key: impl Fn(&S::Item) -> K + Sync,
) -> Option<S::Item> {
    best_by_key(source, key, |best, later| best.cmp(later).is_le())
}

#[track_caller]
fn best_by_key<S: Input<Item: Send>, K: Send>(
    source: S,
    key: impl Fn(&S::Item) -> K + Sync,
    is_replaced: impl Fn(&K, &K) -> bool + Sync,
) -> Option<S::Item> {
    let better = |earlier: (K, S::Item), later: (K, S::Item)| {
        select_unpredictable(is_replaced(&earlier.0, &later.0), later, earlier)
    };
    let best = accumulate(
        source.driver(&mut S::Storage::default()),
        |mut best, mut batch| {
            // Most items are no better than the best so far, and a search, unrolled over a group, is
            // the quickest way past them. After one that is better there may be many, as with ties,
            // so the rest of the batch is folded, which has no branch to mispredict.
            const GROUP: u64 = 8;
            let keyed = |item| (key(&item), item);
            while batch.count() >= GROUP
                && let Some((best_key, _)) = &best
            {
                let group;
                (group, batch) = batch.cut(GROUP);
                let mut group = group.items().map(keyed);
                if let Some(first) = group.find(|(key, _)| is_replaced(best_key, key)) {
                    best = Some(group.fold(first, better));
                    break;
                }
            }
            let rest = batch.items().map(keyed);
            Ok(best.into_iter().chain(rest).reduce(better))
        },
        |earlier, later| Ok(better(earlier, later)),
    );
    infallible(best).map(|(_, item)| item)
}

/// Drives a loop whose accumulator is passed by value, and is `None` before the first item.
#[track_caller]
pub(super) fn accumulate<D: Driver, A: Send, E: Send>(
    driver: D,
    add_batch: impl Fn(Option<A>, D::Batch) -> Result<Option<A>, E> + Sync,
    reduce: impl Fn(A, A) -> Result<A, E> + Sync,
) -> Result<Option<A>, E> {
    driver.drive(
        Skip::All,
        move |(): &mut (), so_far: &mut Option<A>, batch| {
            break_on_error(add_batch(so_far.take(), batch).map(|total| *so_far = total))
        },
        move |so_far, next| {
            let total = match (so_far.take(), next) {
                (Some(earlier), Some(later)) => reduce(earlier, later).map(Some),
                (earlier, later) => Ok(earlier.or(later)),
            };
            break_on_error(total.map(|total| *so_far = total))
        },
    )
}
