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
    /// The cache lines that a tick asks for, and the bytes between them, which are 0 if one line is enough.
    lines: usize,
    apart: usize,
}

impl Default for Prefetch {
    fn default() -> Self {
        static ANYTHING: u8 = 0;
        Self { address: (&raw const ANYTHING).addr(), pace: 0, lines: 1, apart: 0 }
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
            pace if pace <= CACHE_LINE => Self { address, pace, lines: 1, apart: 0 },
            pace => Self { address, pace: pace.div_ceil(STREAMS), lines: STREAMS, apart: bytes / STREAMS },
        }
    }

    /// Those for the two phases of an unfolded step on `members` accumulators, whose products read `values`. The first
    /// fetches the start of each stream during the transforms, and the second stays ahead of the products' reads. Both
    /// go at an even pace, because a core drops the requests that it has no room for.
    pub fn phases(key: &UnfoldedKey, values: &[f64], members: usize) -> (Self, Self) {
        let (plan, rows, columns) = (&key.steps.plan, key.shape.rows(), key.shape.columns);
        let (address, bytes, numbers) = (values.as_ptr().addr(), size_of_val(values), members * key.shape.size / 2);
        // The transforms take about this share of a step's time.
        let early = (bytes / 10 * 7).min(LARGE);
        let early_pace = early.div_ceil(((rows + columns) * (plan.passes.len() + 1) + rows) * numbers / PERIOD);
        let late_pace = (bytes - early).div_ceil(rows / 2 * columns * numbers / plan.isa.lanes());
        let (lines, apart) = if early_pace.max(late_pace) <= CACHE_LINE { (1, 0) } else { (STREAMS, bytes / STREAMS) };
        let from =
            |offset, pace: usize| Self { address: address + offset / lines, pace: pace.div_ceil(lines), lines, apart };
        (from(0, early_pace), from(early, late_pace))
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
            Self {
                address: matrix.as_ptr().addr() + LEAD,
                pace,
                lines: 1,
                apart: if pace > CACHE_LINE { CACHE_LINE } else { 0 },
            }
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

    /// Marks the work of one pass on that many complex numbers.
    #[inline(always)]
    pub(super) fn tick(&mut self, numbers: usize) {
        for _ in 0..numbers.div_ceil(PERIOD) {
            for line in 0..self.lines {
                prefetch(self.address.wrapping_add(line * self.apart) as *const u8);
            }
            self.address = self.address.wrapping_add(self.pace);
        }
    }
}

/// Those of a product's sums, and of that many passes over each of its rows and columns.
fn ticks(shape: Shape, passes: usize) -> usize {
    let (rows, columns) = (shape.rows(), shape.columns);
    ((rows + columns) * passes + (rows - 1) * columns) * shape.size / 2 / PERIOD
}
