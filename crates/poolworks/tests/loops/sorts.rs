//! The sorts, on awkward inputs and with awkward comparisons.

use std::cell::Cell;
use std::cmp::Ordering;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use poolworks::par;
use poolworks_testkit::quiet_panic;

use crate::{everywhere, in_pool, panic_message};

type Compare<'a, T> = &'a (dyn Fn(&T, &T) -> Ordering + Sync);
type Sort<T> = fn(&mut [T], Compare<'_, T>);

fn both_sorts<T: Send + Sync>() -> [Sort<T>; 2] {
    [
        |slice, compare| par::sort_by(slice, compare),
        |slice, compare| par::sort_unstable_by(slice, compare),
    ]
}

fn shuffled(len: usize) -> Vec<usize> {
    let mut numbers = Vec::from_iter(0..len);
    fastrand::Rng::with_seed(3).shuffle(&mut numbers);
    numbers
}

/// Element `index` of a sorted list in which one element in `one_in` is out of place.
fn nearly_sorted(index: usize, random: usize, one_in: usize) -> usize {
    if random.is_multiple_of(one_in) {
        random
    } else {
        index
    }
}

fn patterns(len: usize) -> [Vec<usize>; 13] {
    let random = shuffled(len);
    let pattern = |key: &dyn Fn(usize) -> usize| (0..len).map(key).collect();
    [
        pattern(&|i| random[i]),
        pattern(&|i| random[i] % 3),
        pattern(&|i| {
            if random[i].is_multiple_of(50) {
                random[i]
            } else {
                len
            }
        }),
        pattern(&|i| i),
        pattern(&|i| len - i),
        pattern(&|i| nearly_sorted(i, random[i], 200) / 3),
        pattern(&|i| if i < len - len / 9 { i } else { random[i] }),
        pattern(&|i| nearly_sorted(i, random[i], 8)),
        pattern(&|i| i + random[i] % 20),
        pattern(&|i| (len - i) / 2),
        pattern(&|i| (i + 1) % len),
        pattern(&|i| i.min(len - i)),
        pattern(&|i| i % 1000),
    ]
}

#[test]
fn both_sorts_agree_with_std_and_the_stable_one_keeps_ties_in_order() {
    everywhere(|| {
        for keys in [0, 1, 2, 64, 65, 130, 700, 2049, 6500, 35_001]
            .into_iter()
            .flat_map(patterns)
        {
            let mut stable = Vec::from_iter(keys.iter().copied().zip(0..));
            let (mut expected, mut unstable) = (stable.clone(), keys);
            expected.sort_unstable();
            par::sort_by_key(&mut stable, |pair| pair.0);
            assert!(stable == expected);
            par::sort_unstable(&mut unstable);
            assert!(unstable.iter().eq(expected.iter().map(|pair| &pair.0)));
        }
    });
}

#[test]
fn the_other_forms_sort_too() {
    everywhere(|| {
        let mut words = par::map(shuffled(9000), |n| n.to_string());
        par::sort(&mut words);
        assert!(words.is_sorted());
        par::sort_unstable_by_key(&mut words, String::len);
        assert!(words.is_sorted_by_key(String::len));
        par::sort(&mut [(); 9000]);
    });
}

fn comparisons<T: Sync>(sort: Sort<T>, slice: &mut [T], compare: Compare<'_, T>) -> usize {
    let count = AtomicUsize::new(0);
    sort(slice, &|a, b| {
        count.fetch_add(1, Relaxed);
        compare(a, b)
    });
    count.into_inner()
}

#[test]
fn sorted_reversed_and_equal_input_takes_linear_time() {
    in_pool(4, || {
        let len = 100_000;
        for sort in both_sorts() {
            for key in [|i: i64| i, |i: i64| -i, |_| 0] {
                let mut numbers = Vec::from_iter((0..len as i64).map(key));
                assert!(comparisons(sort, &mut numbers, &Ord::cmp) < 5 * len);
                assert!(numbers.is_sorted());
            }
        }
    });
}

#[test]
fn a_few_misplaced_elements_cost_a_few_passes() {
    in_pool(4, || {
        let [stable, unstable] = both_sorts();
        for (sort, len) in [(stable, 1 << 18), (unstable, 1 << 18), (unstable, 2000)] {
            let (mut numbers, random) = (Vec::from_iter(0..len), shuffled(len));
            (0..4).for_each(|pair| numbers.swap(random[2 * pair], random[2 * pair + 1]));
            let if_shuffled = len * len.ilog2() as usize;
            assert!(comparisons(sort, &mut numbers, &Ord::cmp) < if_shuffled * 2 / 3);
            assert!(numbers.into_iter().eq(0..len));
        }
    });
}

/// The comparison gives an element its value as late as it can, and so makes every pivot a bad one
/// (McIlroy's adversary).
#[test]
fn an_adversary_cannot_make_a_sort_quadratic() {
    in_pool(4, || {
        const UNDECIDED: usize = usize::MAX;
        let len = 1 << 15;
        for sort in both_sorts() {
            let mut values = vec![UNDECIDED; len];
            // Out of order, so that the input is not found to be sorted.
            values[..3].copy_from_slice(&[1, 0, 2]);
            let state = Mutex::new((values, 3, 0));
            let compare = |&a: &usize, &b: &usize| {
                let (values, decided, candidate) = &mut *state.lock().unwrap();
                if values[a] == UNDECIDED && values[b] == UNDECIDED {
                    values[if a == *candidate { a } else { b }] = *decided;
                    *decided += 1;
                }
                if let Some(open) = [a, b].into_iter().find(|&i| values[i] == UNDECIDED) {
                    *candidate = open;
                }
                values[a].cmp(&values[b])
            };
            let mut indices = Vec::from_iter(0..len);
            assert!(comparisons(sort, &mut indices, &compare) < 8 * len * 15);
            let values = &state.lock().unwrap().0;
            assert!(indices.is_sorted_by_key(|&index| values[index]));
        }
    });
}

/// Numbers below `len`, each once: shuffled, or with a few pairs exchanged.
fn permutations(len: usize) -> [Vec<usize>; 2] {
    let (random, mut nearly) = (shuffled(len), Vec::from_iter(0..len));
    random[..len / 200]
        .chunks_exact(2)
        .for_each(|pair| nearly.swap(pair[0], pair[1]));
    [random, nearly]
}

#[expect(clippy::vec_box, reason = "elements that own memory")]
fn boxed(numbers: &[usize]) -> Vec<Box<usize>> {
    par::map(numbers, |&number| Box::new(number))
}

/// Sorts boxes, which must be neither lost nor doubled, and returns the panic if there is one.
fn sort_keeps_every_element(
    sort: Sort<Box<usize>>,
    input: &[usize],
    compare: impl Fn(usize, usize, usize) -> Ordering + Sync,
) -> Option<String> {
    let (mut boxes, calls) = (boxed(input), AtomicUsize::new(0));
    let compare = |a: &Box<_>, b: &Box<_>| compare(calls.fetch_add(1, Relaxed), **a, **b);
    let message = panic_message(|| sort(&mut boxes, &compare));
    let mut seen = vec![false; input.len()];
    boxes.iter().for_each(|number| seen[**number] = true);
    assert!(seen.iter().all(|&seen| seen), "an element was lost");
    message
}

#[test]
fn a_comparison_that_panics_loses_no_element() {
    for (parallelism, len) in [(2, 20_000), (3, 13_000)] {
        in_pool(parallelism, move || {
            for (sort, input) in both_sorts()
                .into_iter()
                .flat_map(|sort| permutations(len).map(|input| (sort, input)))
            {
                let mut boxes = boxed(&input);
                let total = comparisons(sort, &mut boxes, &Ord::cmp);
                // Densest at the end, where the merges are.
                for fatal in (1..=10).map(|step| total / 102 * (100 - step * step)) {
                    // The number of comparisons varies a little with the stealing.
                    let panicked = OnceLock::new();
                    let message = sort_keeps_every_element(sort, &input, |call, a, b| {
                        if call == fatal {
                            quiet_panic(panicked.get_or_init(|| "compare"));
                        }
                        a.cmp(&b)
                    });
                    assert_eq!(message.as_deref(), panicked.into_inner());
                }
            }
        });
    }
}

#[test]
fn an_inconsistent_comparison_loses_no_element() {
    let lies: [fn(usize) -> Ordering; 3] = [
        |_| Ordering::Less,
        |_| Ordering::Greater,
        |call| fastrand::Rng::with_seed(call as u64).i8(-1..=1).cmp(&0),
    ];
    in_pool(3, move || {
        let len = 20_000;
        for (sort, input) in both_sorts()
            .into_iter()
            .flat_map(|sort| permutations(len).map(|input| (sort, input)))
        {
            let total = comparisons(sort, &mut boxed(&input), &Ord::cmp);
            // Std's sort may notice a lie and panic, so some start only in the merges.
            for honest in [0, 100, total / 2, total - total / 7, total - total / 15] {
                for lie in lies {
                    sort_keeps_every_element(sort, &input, |call, a, b| match call < honest {
                        true => a.cmp(&b),
                        false => lie(call),
                    });
                }
            }
        }
    });
}

#[test]
fn the_stable_sort_keeps_what_the_comparison_writes_to_elements() {
    in_pool(3, || {
        let mut counted = par::map(shuffled(20_000), |key| (key, Cell::new(0)));
        let calls = AtomicUsize::new(0);
        par::sort_by(&mut counted, |a, b| {
            calls.fetch_add(1, Relaxed);
            [a, b].iter().for_each(|(_, uses)| uses.set(uses.get() + 1));
            a.0.cmp(&b.0)
        });
        let uses: usize = counted.iter().map(|(_, uses)| uses.get()).sum();
        assert_eq!(uses, 2 * calls.into_inner());
    });
}
