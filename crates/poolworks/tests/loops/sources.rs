//! Each source gives the items that `for` would.

use std::fmt::Debug;

use poolworks::par::{self, Source};
use poolworks_testkit::Tally;

use crate::{everywhere, panic_message};

#[track_caller]
fn gives<T: Debug + PartialEq + Send>(
    source: impl Source<Item = T>,
    expected: impl IntoIterator<Item = T>,
) {
    assert_eq!(par::map(source, |item| item), Vec::from_iter(expected));
}

#[test]
fn ranges_reach_the_extremes_of_every_integer_type() {
    macro_rules! check {
        ($($int:ty)*) => {$(
            for (low, high) in [(<$int>::MIN, <$int>::MIN + 100), (<$int>::MAX - 100, <$int>::MAX)] {
                for (start, end) in [(low, high), (high, low), (low, low), (high, high)] {
                    gives(start..end, start..end);
                    gives(start..=end, start..=end);
                }
            }
        )*};
    }
    everywhere(|| {
        check!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
        gives(i8::MIN..=i8::MAX, i8::MIN..=i8::MAX);
        gives(i16::MIN..i16::MAX, i16::MIN..i16::MAX);
        gives(0..=u16::MAX, 0..=u16::MAX);
    });
}

#[test]
fn an_exhausted_inclusive_range_is_empty() {
    let mut range = 5..=5;
    range.next();
    gives(range, []);
}

#[test]
fn the_longest_ranges_can_be_searched() {
    everywhere(|| {
        assert_eq!(
            par::find_first(0..=u64::MAX, |&n| n > 99_999),
            Some(100_000)
        );
        let second = par::find_first(i128::MIN..=i128::MAX, |n| n % 2 != 0);
        assert_eq!(second, Some(i128::MIN + 1));
        assert_eq!(par::find_any(0..=u128::MAX, |&n| n == 7), Some(7));
    });
}

#[test]
fn slices_arrays_vecs_and_boxes_are_sources() {
    everywhere(|| {
        let mut array = [1, 2, 3];
        let (mut vec, mut boxed) = (array.to_vec(), Box::<[i32]>::from(array));
        par::for_each(&mut array, |n| *n *= 2);
        par::for_each(&mut array[1..], |n| *n += 1);
        par::for_each(&mut vec, |n| *n *= 3);
        par::for_each(&mut boxed, |n| *n *= 4);
        gives(&array, &[2, 5, 7]);
        gives(&array[..2], &[2, 5]);
        gives(&vec, &[3, 6, 9]);
        gives(&boxed, &[4, 8, 12]);
        gives(vec, [3, 6, 9]);
    });
}

#[test]
fn chunks_match_std_at_every_length() {
    everywhere(|| {
        for len in 0..40 {
            let (mut numbers, mut copy) = (Vec::from_iter(0..len), Vec::from_iter(0..len));
            for size in [1, 2, 7, 39, usize::MAX] {
                gives(par::chunks(&numbers, size), copy.chunks(size));
                gives(
                    par::enumerate(par::chunks_mut(&mut numbers, size)),
                    copy.chunks_mut(size).enumerate(),
                );
            }
        }
    });
}

#[test]
fn a_chunk_size_of_zero_is_refused() {
    let expected = Some("the chunk size must be at least 1".to_owned());
    assert_eq!(panic_message(|| par::chunks(&[1], 0)), expected);
    assert_eq!(
        panic_message(|| drop(par::chunks_mut(&mut [1], 0))),
        expected
    );
}

#[test]
fn zip_ends_with_the_shorter_source() {
    everywhere(|| {
        let numbers = Vec::from_iter(0..5000);
        gives(par::zip(7..=u64::MAX, &numbers), (7..).zip(&numbers));
        gives(
            par::zip(par::enumerate(&numbers), par::chunks(&numbers, 3)),
            numbers.iter().enumerate().zip(numbers.chunks(3)),
        );
        gives(par::zip(&numbers, 0..0), []);
    });
}

#[test]
fn a_vec_drops_the_items_that_a_loop_does_not_take() {
    everywhere(|| {
        let live = Tally::new();
        let tokens = || Vec::from_iter((0..3000).map(|index| (index, live.token())));
        par::for_each(par::zip(tokens(), 0..10), drop);
        assert_eq!(live.get(), 0);
        let found = par::find_first(tokens(), |(index, _)| *index == 1234);
        assert_eq!((found.as_ref().unwrap().0, live.get()), (1234, 1));
    });
}

#[test]
fn items_and_results_may_have_no_size() {
    everywhere(|| {
        gives(vec![(); 5000], [(); 5000]);
        assert_eq!(par::filter_map(&[(); 5000], Some).len(), 5000);
    });
}
