//! Loops that run to the end give the sequential result.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use poolworks::par;

use crate::everywhere;

const LENGTHS: [usize; 12] = [0, 1, 2, 3, 5, 16, 17, 100, 1023, 1024, 1025, 70_001];

#[test]
fn every_item_runs_once() {
    everywhere(|| {
        for len in LENGTHS {
            let runs = Vec::from_iter((0..len).map(|_| AtomicU8::new(0)));
            par::for_each(0..len, |index| _ = runs[index].fetch_add(1, Relaxed));
            assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
        }
    });
}

#[test]
fn results_keep_the_order_of_the_items() {
    everywhere(|| {
        for len in LENGTHS {
            let text = |n: usize| n.to_string();
            let all = Vec::from_iter((0..len).map(text));
            assert_eq!(par::map(0..len, text), all);
            assert_eq!(par::try_map(0..len, |n| Ok::<_, ()>(text(n))), Ok(all));

            let sparse = |n: usize| (n % 7 == 3).then(|| text(n));
            let kept = Vec::from_iter((0..len).filter_map(sparse));
            assert_eq!(par::filter_map(0..len, sparse), kept);
            let tried = par::try_filter_map(0..len, |n| Ok::<_, ()>(sparse(n)));
            assert_eq!(tried, Ok(kept));
        }
    });
}

#[test]
fn a_filter_keeps_any_share_of_values_of_any_size() {
    fn check<T: PartialEq + Send>(value: fn(usize) -> T) {
        // The share moves between none and all, so that the loop changes its method on the way.
        let some = |n: usize| (n * 37 % 101 < n / 300 % 120).then(|| value(n));
        assert!(par::filter_map(0..70_001, some) == Vec::from_iter((0..70_001).filter_map(some)));
    }
    everywhere(|| {
        check(|_| ());
        check(Box::new);
        check(|n| [n; 9]);
    });
}

#[test]
fn fold_and_reduce_need_no_commutative_operation() {
    fn concat(mut earlier: Vec<usize>, later: Vec<usize>) -> Vec<usize> {
        earlier.extend(later);
        earlier
    }
    everywhere(|| {
        for len in LENGTHS {
            let expected = Vec::from_iter(0..len);
            let push = |list, n| concat(list, vec![n]);
            assert_eq!(par::fold(0..len, Vec::new, push, concat), expected);
            let singles = par::map(0..len, |n| vec![n]);
            assert_eq!(par::reduce(singles, concat), (len > 0).then_some(expected));
            assert_eq!(par::sum(0..len, |n| n), (0..len).sum());
        }
    });
}

#[test]
fn a_large_accumulator_does_not_fill_the_stack() {
    everywhere(|| {
        let count = |mut counts: [u64; 2048], n: usize| {
            counts[n % 2048] += 1;
            counts
        };
        let add = |a: [u64; 2048], b: [u64; 2048]| std::array::from_fn(|i| a[i] + b[i]);
        assert_eq!(par::fold(0..16_384, || [0; 2048], count, add), [8; 2048]);
    });
}

#[test]
fn searches_find_what_is_there() {
    everywhere(|| {
        let len = 200_000;
        for first in [0, 1, 4095, 4096, 8191, 8192, 40_959, 40_960, len - 1, len] {
            let expected = (first < len).then_some(first);
            assert_eq!(par::find_first(0..len, |&n| n >= first), expected);
            assert_eq!(par::find_any(0..len, |&n| n == first), expected);
        }
    });
}

#[test]
fn nested_loops_never_share_scratch_state() {
    everywhere(|| {
        // Neither `Send` nor `Sync`.
        let scratch = || Rc::new(Cell::new(0));
        let row = |current: &mut Rc<Cell<usize>>, y: usize| {
            current.set(y);
            let total = par::sum(0..300, |x| x + y);
            assert_eq!(current.get(), y);
            total
        };
        let expected = Vec::from_iter((0..300).map(|y| 150 * 299 + 300 * y));
        assert_eq!(par::map_init(0..300, scratch, row), expected);
        let kept = par::filter_map_init(0..300, scratch, |state, y| Some(row(state, y)));
        assert_eq!(kept, expected);
    });
}
