//! Scans that test a block at a time, without a branch for each element, so that cheap tests are
//! vectorised.

use std::ops::Range;

const BLOCK: usize = 16;

/// The indices in one block whose elements passed a test.
#[derive(Default)]
pub(super) struct Marks {
    start: usize,
    bits: u64,
    /// The last block had none, so the next is first asked only whether it has any.
    are_rare: bool,
}

impl Marks {
    pub const MOST: usize = u64::BITS as usize;

    /// Moves on, when empty, to a `range` of at most [`MOST`](Self::MOST) indices.
    #[inline]
    pub fn scan<T>(&mut self, slice: &[T], range: Range<usize>, test: impl Fn(&T) -> bool) {
        self.start = range.start;
        let block = &slice[range];
        if self.are_rare
            && let Some(whole) = block.first_chunk::<{ Self::MOST }>()
            && all(whole.iter().map(|element| !test(element)))
        {
            return;
        }
        let mut answers = [0; Self::MOST];
        for (answer, element) in answers.iter_mut().zip(block) {
            *answer = u8::from(test(element));
        }
        // The product gathers the lowest bit of each byte in its highest byte.
        let gather = |bytes| u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let eights = answers.as_chunks().0.iter().rev();
        self.bits = eights.fold(0, |bits, &eight| bits << 8 | gather(eight));
        self.are_rare = self.is_empty();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bits == 0
    }

    #[inline]
    pub fn pop_first(&mut self) -> usize {
        let bit = self.bits.trailing_zeros();
        self.bits &= self.bits - 1;
        self.start + bit as usize
    }

    #[inline]
    pub fn pop_last(&mut self) -> usize {
        let bit = self.bits.ilog2();
        self.bits ^= 1 << bit;
        self.start + bit as usize
    }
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
