//! Recursive problems, written once for every [`Runtime`].

use std::hint::black_box;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{iter, thread};

use super::runtimes::{Context, Runtime};
use crate::harness::{Batch, Sample, Shared};
use crate::suites::work::{Board, Unsorted, churn, produce, random_numbers, steps_for};

/// A problem and its input.
pub trait Problem: 'static {
    /// Times solving it on `pool`, and checks the answer.
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample;
}

/// fib(35), with a join for every call.
pub struct Fib;

pub fn fib<R: Runtime>(context: Context<'_, '_, R>, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = R::join(
        context,
        move |c| fib::<R>(c, n - 1),
        move |c| fib::<R>(c, n - 2),
    );
    a + b
}

impl Problem for Fib {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        batch.time(|| assert_eq!(pool.invoke(|c| fib::<R>(c, black_box(35))), 9_227_465))
    }
}

/// The sum of a binary tree, with a join at every node.
pub struct Tree {
    root: Box<Node>,
    nodes: u64,
}

struct Node {
    value: u64,
    left: Option<Box<Node>>,
    right: Option<Box<Node>>,
}

impl Tree {
    pub fn balanced(nodes: u64) -> Self {
        Self::new(nodes, &mut |below| below / 2)
    }

    /// At each node one side, left or right at random, usually gets much less than the other.
    pub fn unbalanced(nodes: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(3);
        Self::new(nodes, &mut |below| {
            let share = (random.f64().powi(3) * below as f64) as u64;
            if random.bool() { share } else { below - share }
        })
    }

    fn new(nodes: u64, left_share: &mut dyn FnMut(u64) -> u64) -> Self {
        let root = Node::build(0..nodes, left_share).expect("a tree has a root");
        Self { root, nodes }
    }

    pub fn check_sum<R: Runtime>(&self, context: Context<'_, '_, R>) {
        let sum = black_box(&self.root).sum::<R>(context);
        assert_eq!(sum, self.nodes * (self.nodes - 1) / 2);
    }
}

impl Node {
    /// Allocates the nodes in the order in which a sum visits them.
    fn build(mut values: Range<u64>, left_share: &mut dyn FnMut(u64) -> u64) -> Option<Box<Self>> {
        let mut node = Box::new(Self {
            value: values.next()?,
            left: None,
            right: None,
        });
        let middle = values.start + left_share(values.end - values.start);
        node.left = Self::build(values.start..middle, left_share);
        node.right = Self::build(middle..values.end, left_share);
        Some(node)
    }

    fn sum<R: Runtime>(&self, context: Context<'_, '_, R>) -> u64 {
        let (left, right) = R::join(
            context,
            |c| self.left.as_ref().map_or(0, |node| node.sum::<R>(c)),
            |c| self.right.as_ref().map_or(0, |node| node.sum::<R>(c)),
        );
        self.value + left + right
    }
}

impl Problem for Tree {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        batch.time(|| pool.invoke(|c| self.check_sum::<R>(c)))
    }
}

/// Twelve queens, with a join wherever there is a choice.
pub struct Queens;

/// The solutions that have their next queen on one of `squares`.
fn queens<R: Runtime>(context: Context<'_, '_, R>, board: Board, squares: u32) -> u64 {
    if squares == 0 {
        return board.is_full().into();
    }
    let (next, others) = (board.place_first(squares), squares & (squares - 1));
    if others == 0 {
        return queens::<R>(context, next, next.safe_squares());
    }
    let (a, b) = R::join(
        context,
        move |c| queens::<R>(c, next, next.safe_squares()),
        move |c| queens::<R>(c, board, others),
    );
    a + b
}

impl Problem for Queens {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        batch.time(|| {
            let board = Board::empty();
            let solutions = pool.invoke(|c| queens::<R>(c, board, board.safe_squares()));
            assert_eq!(solutions, Board::SOLUTIONS);
        })
    }
}

/// The sorts hand slices shorter than this to the standard library.
const SORT_CUT_OFF: usize = 4096;

pub struct Quicksort(pub Shared<Unsorted>);

fn quicksort<R: Runtime>(context: Context<'_, '_, R>, numbers: &mut [u32]) {
    if numbers.len() < SORT_CUT_OFF {
        return numbers.sort_unstable();
    }
    let (low, high) = partition(numbers);
    R::join(
        context,
        |c| quicksort::<R>(c, low),
        |c| quicksort::<R>(c, high),
    );
}

/// Puts the last number in its place, and returns what lies on either side.
#[inline(never)]
fn partition(numbers: &mut [u32]) -> (&mut [u32], &mut [u32]) {
    let last = numbers.len() - 1;
    let (pivot, mut low) = (numbers[last], 0);
    for index in 0..last {
        let is_low = numbers[index] < pivot;
        numbers.swap(low, index);
        low += usize::from(is_low);
    }
    numbers.swap(low, last);
    let (low, rest) = numbers.split_at_mut(low);
    (low, &mut rest[1..])
}

impl Problem for Quicksort {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        (self.0).time(batch, |numbers| pool.invoke(|c| quicksort::<R>(c, numbers)))
    }
}

pub struct MergeSort(pub Shared<Unsorted>);

/// Leaves `output` sorted. It starts as a copy of `scratch`.
fn merge_sort<R: Runtime>(context: Context<'_, '_, R>, scratch: &mut [u32], output: &mut [u32]) {
    if output.len() < SORT_CUT_OFF {
        return output.sort_unstable();
    }
    let (left, right) = scratch.split_at_mut(output.len() / 2);
    let (left_scratch, right_scratch) = output.split_at_mut(left.len());
    R::join(
        context,
        |c| merge_sort::<R>(c, left_scratch, left),
        |c| merge_sort::<R>(c, right_scratch, right),
    );
    merge(left, right, output);
}

#[inline(never)]
fn merge(left: &[u32], right: &[u32], output: &mut [u32]) {
    let (mut l, mut r) = (0, 0);
    while l < left.len() && r < right.len() {
        let take_left = left[l] <= right[r];
        output[l + r] = left[l].min(right[r]);
        l += usize::from(take_left);
        r += usize::from(!take_left);
    }
    let rest = if l < left.len() {
        &left[l..]
    } else {
        &right[r..]
    };
    output[l + r..].copy_from_slice(rest);
}

impl Problem for MergeSort {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        let mut scratch = Vec::new();
        self.0.time(batch, |numbers| {
            numbers.clone_into(&mut scratch);
            pool.invoke(|c| merge_sort::<R>(c, &mut scratch, numbers));
        })
    }
}

/// The square of a matrix, split down to single rows.
pub struct MatrixProduct {
    matrix: Vec<Row>,
    square: Vec<Row>,
}

/// No power of two, or speed would depend on how the rows happen to fall in the cache.
const ORDER: usize = 496;
type Row = [f32; ORDER];

impl MatrixProduct {
    pub fn new() -> Self {
        // Small whole numbers, whose sums are exact.
        let numbers = random_numbers(ORDER * ORDER);
        let (rows, _) = numbers.as_chunks::<ORDER>();
        let matrix: Vec<Row> = rows.iter().map(|row| row.map(|n| (n % 8) as f32)).collect();
        let square = matrix.iter().map(|row| row_times(row, &matrix)).collect();
        Self { matrix, square }
    }
}

#[inline(never)]
fn row_times(row: &Row, matrix: &[Row]) -> Row {
    let mut product = [0.0; ORDER];
    for (factor, other) in iter::zip(row, matrix) {
        iter::zip(&mut product, other).for_each(|(sum, x)| *sum += factor * x);
    }
    product
}

fn multiply<R: Runtime>(
    context: Context<'_, '_, R>,
    rows: &[Row],
    by: &[Row],
    product: &mut [Row],
) {
    if let [row] = rows {
        product[0] = row_times(row, by);
        return;
    }
    let (top, bottom) = rows.split_at(rows.len() / 2);
    let (top_product, bottom_product) = product.split_at_mut(top.len());
    R::join(
        context,
        |c| multiply::<R>(c, top, by, top_product),
        |c| multiply::<R>(c, bottom, by, bottom_product),
    );
}

impl Problem for MatrixProduct {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        batch.time_prepared(
            || self.matrix.clone(),
            |product| pool.invoke(|c| multiply::<R>(c, &self.matrix, &self.matrix, product)),
            |product| assert!(product == self.square, "the product is wrong"),
        )
    }
}

/// How the joins above a row of leaves are arranged.
#[derive(Clone, Copy)]
pub enum Shape {
    Balanced,
    /// `join(leaf, rest)`
    LeafFirst,
    /// `join(rest, leaf)`
    RestFirst,
}

/// 16 ms of work in long leaves that never call `join`.
pub struct Leaves {
    count: u64,
    shape: Shape,
    steps: u64,
    sum: u64,
}

impl Leaves {
    pub fn new(count: u64, shape: Shape) -> Self {
        let steps = steps_for(Duration::from_millis(16)) / count;
        let sum = (0..count).map(|leaf| churn(leaf, steps)).sum();
        Self {
            count,
            shape,
            steps,
            sum,
        }
    }

    fn sum<R: Runtime>(&self, context: Context<'_, '_, R>, from: u64, to: u64) -> u64 {
        let middle = match self.shape {
            _ if from + 1 == to => return churn(from, self.steps),
            Shape::Balanced => from.midpoint(to),
            Shape::LeafFirst => from + 1,
            Shape::RestFirst => to - 1,
        };
        let (a, b) = R::join(
            context,
            |c| self.sum::<R>(c, from, middle),
            |c| self.sum::<R>(c, middle, to),
        );
        a + b
    }
}

impl Problem for Leaves {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        batch.time(|| {
            let sum = pool.invoke(|c| black_box(self).sum::<R>(c, 0, self.count));
            assert_eq!(sum, self.sum);
        })
    }
}

/// Entering the pool and leaving it, back to back.
pub struct EmptyInvoke;

fn invoke_nothing(pool: &impl Runtime) {
    assert_eq!(pool.invoke(|_| black_box(1)), 1);
}

impl Problem for EmptyInvoke {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        batch.time(|| invoke_nothing(pool))
    }
}

/// Entering a pool that has been idle for a millisecond. Each call's time includes one reading of
/// the clock.
pub struct RareInvoke;

impl Problem for RareInvoke {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        const CALLS: u64 = 40;
        let call = |_| {
            thread::sleep(Duration::from_millis(1));
            let start = Instant::now();
            invoke_nothing(pool);
            start.elapsed()
        };
        batch.timed((0..CALLS).map(call).sum(), CALLS)
    }
}

/// Eight outside threads that each sum a tree 200 times, all at once.
pub struct Crowd(pub Tree);

impl Problem for Crowd {
    fn time<R: Runtime>(&self, pool: &R, batch: &mut Batch) -> Sample {
        const CALLS: u64 = 8 * 200;
        let start = Instant::now();
        produce(8, CALLS, |calls| {
            calls.for_each(|_| pool.invoke(|c| self.0.check_sum::<R>(c)));
        });
        batch.timed(start.elapsed(), CALLS)
    }
}
