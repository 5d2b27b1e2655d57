//! Pulls the next key matrix into cache a little at a time, while products with the present one keep the core busy.

use super::matrix::{Matrices, Shape};
use super::plan::Plan;
use super::unfolding::UnfoldedKey;
use crate::memory::CACHE_LINE;
use crate::simd::prefetch;

/// The inner loops tick each time that they have handled this many complex numbers.
const PERIOD: usize = 16;
/// The parts of a wide matrix that are fetched side by side. Memory gives one core half as much again in that way.
const STREAMS: usize = 4;
/// A matrix of this many bytes would push the present one, or the rows, out of the second-level cache.
const LARGE: usize = 256 << 10;
/// The bytes by which the requests for a large matrix lead its reads.
const LEAD: usize = 64 << 10;
/// In an unfolded step, transforming a coefficient takes about as long as summing this many key words.
const TRANSFORM_WORDS: usize = 6;

/// As `dispatch`, with a version of the kernel for each density of prefetching.
macro_rules! paced {
    ($isa:expr, $prefetch:expr, |$s:ident, $ahead:ident| $body:expr) => {
        match $prefetch {
            dense if dense.is_dense() => dispatch!($isa, |$s| {
                let $ahead = dense.densely();
                $body
            }),
            sparse => dispatch!($isa, |$s| {
                let $ahead = sparse.sparsely();
                $body
            }),
        }
    };
}
pub(super) use paced;

/// The default one stays where it is.
#[derive(Clone, Copy)]
pub struct Prefetch {
    address: usize,
    /// Bytes from one tick to the next.
    pace: usize,
    /// With two lines a tick, the two paces take turns, so that they still serve four streams.
    next_pace: usize,
    /// The cache lines that a tick asks for, and the bytes between them, which are 0 if one line is enough.
    lines: usize,
    apart: usize,
}

impl Default for Prefetch {
    fn default() -> Self {
        static ANYTHING: u8 = 0;
        Self::steady((&raw const ANYTHING).addr(), 0, 1, 0)
    }
}

impl Prefetch {
    /// Spreads `matrix` over the next `products` products, unless it is large.
    pub fn new(key: &Matrices, matrix: usize, products: usize) -> Self {
        if size_of_val(key.get(matrix)) < LARGE { Self::spanning(key, matrix, 1, products) } else { Self::default() }
    }

    /// Spreads `matrices` in a row, whatever their size.
    pub fn spanning(key: &Matrices, first: usize, matrices: usize, products: usize) -> Self {
        let (values, ticks) = (key.get(first), ticks(key.stored, key.plan.passes.len() + 1));
        let (address, bytes) = (values.as_ptr().addr(), size_of_val(values) * matrices);
        match bytes.div_ceil(ticks * products.max(1)) {
            pace if pace <= CACHE_LINE => Self::steady(address, pace, 1, 0),
            pace => Self::steady(address, pace.div_ceil(STREAMS), STREAMS, bytes / STREAMS),
        }
    }

    /// Those for the two phases of an unfolded step on `members` accumulators, whose products read `values`. The first
    /// fetches the start of each stream during the transforms, and the second stays ahead of the products' reads. Both
    /// go at an even pace, because a core drops the requests that it has no room for.
    pub fn phases(key: &UnfoldedKey, values: &[f64], members: usize) -> (Self, Self) {
        let (plan, rows, columns) = (&key.steps.plan, key.shape.rows(), key.shape.columns);
        let (address, bytes) = (values.as_ptr().addr(), size_of_val(values));
        let early_ticks = members * decomposition_ticks(key.shape, plan);
        let late_ticks = members * (rows / 2) * columns * key.shape.size / (2 * plan.isa.lanes());
        // The bytes that the first phase may take if no line is to be skipped, at so many lines a tick in each phase.
        let range = |(early, late): (usize, usize)| {
            (bytes.saturating_sub(late * CACHE_LINE * late_ticks), LARGE.min(early * CACHE_LINE * early_ticks))
        };
        let enough = [(1, 1), (2, STREAMS)].into_iter().find(|&lines| range(lines).0 <= range(lines).1);
        let lines @ (early_lines, streams) = enough.unwrap_or((STREAMS, STREAMS));
        // Within that range, each phase fetches in proportion to its time.
        let (transforms, products) = (TRANSFORM_WORDS * (rows + columns), (2 * key.pairs - 1) * rows * columns);
        let early = (bytes / (transforms + products) * transforms).max(range(lines).0).min(range(lines).1);
        let (pace, apart) = (early.div_ceil(early_lines * early_ticks), if streams > 1 { bytes / streams } else { 0 });
        let first = match early_lines {
            2 => Self { address, pace: apart, next_pace: pace.wrapping_sub(apart), lines: 2, apart: 2 * apart },
            _ => Self::steady(address, pace, streams, apart),
        };
        (first, Self::steady(address + early / streams, (bytes - early).div_ceil(streams * late_ticks), streams, apart))
    }

    fn steady(address: usize, pace: usize, lines: usize, apart: usize) -> Self {
        Self { address, pace, next_pace: pace, lines, apart }
    }

    /// The equal parts of a matrix that it fetches side by side.
    #[inline(always)]
    pub(super) fn streams(self) -> usize {
        self.lines
    }

    /// If this one is idle and `matrix` is large, one that runs a little ahead of a product's reads of it, and on into
    /// the next matrix. The first pass and the last do not move it.
    pub(super) fn or_within(self, shape: Shape, plan: &Plan, matrix: &[f64]) -> Option<Self> {
        (self.pace == 0 && size_of_val(matrix) >= LARGE).then(|| {
            let pace = size_of_val(matrix).div_ceil(ticks(shape, plan.passes.len()));
            Self::steady(matrix.as_ptr().addr() + LEAD, pace, 1, if pace > CACHE_LINE { CACHE_LINE } else { 0 })
        })
    }

    /// Whether one line a tick would leave some out. A miss on those costs up to a third of a product.
    pub(super) fn is_dense(self) -> bool {
        self.apart > 0
    }

    /// A kernel calls this or [`Self::densely`] first, which leaves its loops with no branch.
    #[inline(always)]
    pub(super) fn sparsely(self) -> Self {
        Self { lines: 1, ..self }
    }

    #[inline(always)]
    pub(super) fn densely(self) -> Self {
        Self { lines: STREAMS, ..self }
    }

    /// Whether it asks for two lines a tick. Only the first of [`Self::phases`] may, and its kernel then calls
    /// [`Self::alternately`].
    pub(super) fn alternates(self) -> bool {
        self.lines == 2
    }

    #[inline(always)]
    pub(super) fn alternately(self) -> Self {
        Self { lines: 2, ..self }
    }

    /// Marks the work of one pass on that many complex numbers.
    #[inline(always)]
    pub(super) fn tick(&mut self, numbers: usize) {
        for _ in 0..numbers.div_ceil(PERIOD) {
            for line in 0..self.lines {
                prefetch(self.address.wrapping_add(line * self.apart) as *const u8);
            }
            self.address = self.address.wrapping_add(self.pace);
            if self.lines == 2 {
                (self.pace, self.next_pace) = (self.next_pace, self.pace);
            }
        }
    }
}

/// Those of a product's sums, and of that many passes over each of its rows and columns.
fn ticks(shape: Shape, passes: usize) -> usize {
    let (rows, columns) = (shape.rows(), shape.columns);
    ((rows + columns) * passes + (rows - 1) * columns) * shape.size / 2 / PERIOD
}

/// Those of the phase of an unfolded step that transforms one accumulator back, decomposes it, and transforms its digits.
fn decomposition_ticks(shape: Shape, plan: &Plan) -> usize {
    let lanes = plan.isa.lanes();
    // A loop over one polynomial, which takes so many vectors at a time and works so many times on each.
    let ticks =
        |vectors: usize, times: usize| shape.size / (2 * lanes * vectors) * (times * vectors * lanes).div_ceil(PERIOD);
    let first = plan.passes[0].radix;
    let transform = plan.passes.iter().map(|pass| ticks(pass.radix, 1)).sum::<usize>() + ticks(lanes, 1);
    let digits = if shape.gadget.levels == 1 { ticks(first, 2) - ticks(first, 1) } else { ticks(4, 1) };
    shape.columns * transform + shape.rows() * (digits + transform)
}
