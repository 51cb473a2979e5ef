//! Scans that are expected to go far. Past their first elements they test a block at a time, without
//! a branch for each element, so that cheap tests are vectorised.

const FIRST: usize = 16;
const BLOCK: usize = 16;

/// How many elements at the start pass `test`.
#[inline]
pub(super) fn leading<T>(slice: &[T], test: impl Fn(&T) -> bool) -> usize {
    let one_by_one = |part: &[T]| part.iter().take_while(|x| test(x)).count();
    let mut count = one_by_one(&slice[..FIRST.min(slice.len())]);
    if count == FIRST {
        let blocks = slice[FIRST..].as_chunks::<BLOCK>().0.iter();
        count += BLOCK
            * blocks
                .take_while(|block| all(block.iter().map(&test)))
                .count();
        count += one_by_one(&slice[count..]);
    }
    count
}

/// How many elements at the end pass `test`.
#[inline]
pub(super) fn trailing<T>(slice: &[T], test: impl Fn(&T) -> bool) -> usize {
    let one_by_one = |part: &[T]| part.iter().rev().take_while(|x| test(x)).count();
    let (rest, last) = slice.split_at(slice.len().saturating_sub(FIRST));
    let mut count = one_by_one(last);
    if count == FIRST {
        let blocks = rest.as_rchunks::<BLOCK>().1.iter().rev();
        count += BLOCK
            * blocks
                .take_while(|block| all(block.iter().map(&test)))
                .count();
        count += one_by_one(&slice[..slice.len() - count]);
    }
    count
}

/// Whether `in_order` holds for each element and the next.
#[inline]
pub(super) fn is_sorted<T>(slice: &[T], in_order: impl Fn(&T, &T) -> bool) -> bool {
    let Some(nexts) = slice.get(1..) else {
        return true;
    };
    let blocks = slice
        .as_chunks::<BLOCK>()
        .0
        .iter()
        .zip(nexts.as_chunks::<BLOCK>().0);
    let is_ordered = |(these, nexts): (&[T; BLOCK], &[T; BLOCK])| {
        all(these.iter().zip(nexts).map(|(a, b)| in_order(a, b)))
    };
    blocks.into_iter().all(is_ordered)
        && slice[nexts.len() / BLOCK * BLOCK..].is_sorted_by(&in_order)
}

#[inline(always)]
fn all(answers: impl Iterator<Item = bool>) -> bool {
    answers.fold(true, |so_far, answer| so_far & answer)
}
