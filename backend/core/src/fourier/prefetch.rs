//! Pulls the next key matrix into cache a little at a time, while products with the present one keep the core busy.

use super::matrix::Matrices;
use crate::simd::prefetch;

/// The inner loops ask for one address each time that they have handled this many complex numbers.
const PERIOD: usize = 16;

/// The default one stays where it is.
#[derive(Clone, Copy)]
pub struct Prefetch {
    address: usize,
    /// Bytes from one address to the next.
    pace: usize,
}

impl Default for Prefetch {
    fn default() -> Self {
        static ANYTHING: u8 = 0;
        Self { address: (&raw const ANYTHING).addr(), pace: 0 }
    }
}

impl Prefetch {
    /// Spreads `matrix` over the next `products` products.
    pub fn new(key: &Matrices, matrix: usize, products: usize) -> Self {
        let (shape, values) = (key.stored, key.get(matrix));
        let passes = (shape.rows() + shape.columns) * (key.plan.passes.len() + 1);
        let sums = if (shape.rows(), shape.columns) == (2, 2) { 0 } else { 2 * (shape.rows() - 1) * shape.columns };
        let ticks = (passes + sums) * shape.size / 2 / PERIOD * products;
        Self { address: values.as_ptr().addr(), pace: size_of_val(values).div_ceil(ticks.max(1)) }
    }

    /// The same, for that many matrices in a row.
    pub fn spanning(self, matrices: usize) -> Self {
        Self { pace: self.pace * matrices, ..self }
    }

    /// Marks the work of one pass on that many complex numbers. Once inlined, it has no branch.
    #[inline(always)]
    pub(super) fn tick(&mut self, numbers: usize) {
        for _ in 0..numbers.div_ceil(PERIOD) {
            prefetch(self.address as *const u8);
            self.address = self.address.wrapping_add(self.pace);
        }
    }
}
