//! The product of fully transformed digits with a matrix, one vector at a time.

use bytemuck::{Pod, Zeroable};

use super::butterfly::{Butterflies, Complex};
use super::matrix::Shape;
use super::product::ROW_GAP;
use crate::simd::Simd;

/// The rows, columns and levels of a matrix. The constants are 0, or else its rows and columns.
#[inline(always)]
pub fn sizes<const ROWS: usize, const COLUMNS: usize>(shape: Shape) -> (usize, usize, usize) {
    if ROWS == 0 { (shape.rows(), shape.columns, shape.gadget.levels) } else { (ROWS, COLUMNS, ROWS / COLUMNS) }
}

/// The rows of one accumulator, and a spectrum that also multiplies it.
pub struct Spectra<'a, V> {
    pub shape: Shape,
    pub rows: &'a mut [Complex<V>],
    /// Room for one vector of each row.
    pub digits: &'a mut [Complex<V>],
    pub twist: Option<&'a [Complex<V>]>,
}

impl<V: Pod> Spectra<'_, V> {
    /// Replaces one vector of the rows by its product with the matrix of `entry(row, column)`.
    #[inline(always)]
    pub fn multiply<const W: usize, S: Simd<W, V = V>, const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        s: S,
        vector: usize,
        mut entry: impl FnMut(usize, usize) -> Complex<V>,
    ) {
        let ((rows, columns, levels), length) =
            (sizes::<ROWS, COLUMNS>(self.shape), (self.shape.size + ROW_GAP) / (2 * W));
        let digits = if ROWS == 0 { &mut self.digits[..rows] } else { &mut [Complex::zeroed(); ROWS] };
        for row in 0..rows {
            digits[row] = self.rows[row * length + vector];
        }
        if let Some(twist) = self.twist {
            for row in 0..rows {
                digits[row] = s.times::<false>(digits[row], twist[vector]);
            }
        }
        for column in 0..columns {
            let mut sum = s.times::<false>(digits[0], entry(0, column));
            for row in 1..rows {
                sum = s.times_add(digits[row], entry(row, column), sum);
            }
            self.rows[column * levels * length + vector] = sum;
        }
    }
}
