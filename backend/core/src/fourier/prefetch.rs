//! Pulls the next key matrix into cache a little at a time, while products with the present one keep the core busy.

use super::matrix::Matrices;
use super::sums::GROUP;
use crate::simd::{Simd, prefetch};

/// The inner loops tick each time that they have handled this many complex numbers.
pub const PERIOD: usize = 16;
const LINE: usize = 64;

/// The default one stays where it is.
#[derive(Clone, Copy)]
pub struct Prefetch {
    address: usize,
    /// Bytes from one tick to the next.
    pace: usize,
    /// The cache lines that a tick asks for.
    lines: usize,
}

impl Default for Prefetch {
    fn default() -> Self {
        static ANYTHING: u8 = 0;
        Self { address: (&raw const ANYTHING).addr(), pace: 0, lines: 1 }
    }
}

impl Prefetch {
    /// Spreads `matrix` over the next `products` products.
    pub fn new(key: &Matrices, matrix: usize, products: usize) -> Self {
        let (shape, values) = (key.stored, key.get(matrix));
        let (rows, columns) = (shape.rows(), shape.columns);
        let passes = (rows + columns) * (key.plan.passes.len() + 1) * shape.size / 2 / PERIOD;
        let sums = (rows - 1) * columns.div_ceil(GROUP) * shape.size / 2 / key.plan.isa.lanes();
        let sums = if columns > 2 {
            sums
        } else if rows > 2 {
            sums / 2
        } else {
            0
        };
        let pace = size_of_val(values).div_ceil(((passes + sums) * products).max(1));
        Self { address: values.as_ptr().addr(), pace, lines: 1 }
    }

    /// The same, for that many matrices in a row.
    pub fn spanning(self, matrices: usize) -> Self {
        Self { pace: self.pace * matrices, ..self }
    }

    /// Whether one line a tick would leave some out. A miss on those costs up to a third of a product.
    pub(super) fn is_dense(self) -> bool {
        self.pace > LINE
    }

    /// A kernel calls this or [`Self::densely`] first, which leaves its loops with no branch.
    #[inline(always)]
    pub(super) fn sparsely(self) -> Self {
        Self { lines: 1, ..self }
    }

    /// Wider vectors make fewer passes, and so fewer ticks.
    #[inline(always)]
    pub(super) fn densely<const W: usize>(self, _: impl Simd<W>) -> Self {
        Self { lines: W / 4 + 1, ..self }
    }

    /// Marks the work of one pass on that many complex numbers.
    #[inline(always)]
    pub(super) fn tick(&mut self, numbers: usize) {
        for _ in 0..numbers.div_ceil(PERIOD) {
            for line in 0..self.lines {
                prefetch(self.address.wrapping_add(line * LINE) as *const u8);
            }
            self.address = self.address.wrapping_add(self.pace);
        }
    }
}
