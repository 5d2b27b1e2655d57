//! The stages of a gadget product. The passes between the first and the last run depth first, so that a bundle of
//! vectors stays in the first-level cache from its forward passes, through the key, to its inverse passes.

use std::ops::Range;
use std::sync::Arc;

use zeroize::Zeroize;

use super::butterfly::{Complex, Leaf};
use super::digits::{Difference, Level};
use super::leaves::Leaves;
use super::limbs::Limbs;
use super::matrix::{Matrices, Shape};
use super::plan::Plan;
use super::prefetch::{Prefetch, paced};
use crate::Result;
use crate::glwe::PADDING;
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch};

/// Values between two rows, which keep the rows in different cache sets. They make whole leaves.
pub const ROW_GAP: usize = 128;
/// What a bundle may take, over all rows.
const BUNDLE_BYTES: usize = 32 << 10;

/// One thread's scratch space for products with matrices of one shape.
pub struct Product {
    shape: Shape,
    limbs: Option<Limbs>,
    plan: Arc<Plan>,
    /// The vectors of each row that are finished at a time.
    bundle: usize,
    /// The digit polynomials, part of the way through their transform, and then the output polynomials.
    rows: Buffer<f64>,
    /// One leaf of each row, fully transformed.
    spectra: Buffer<f64>,
    /// The rows of the matrix that those digits meet. The other digits are zero.
    live: Range<usize>,
}

impl Product {
    pub fn new(key: &Matrices) -> Result<Self> {
        let (shape, limbs, plan) = (key.stored, key.limbs, key.plan.clone());
        let fitting = BUNDLE_BYTES / (shape.rows() * plan.isa.lanes() * size_of::<Complex<f64>>());
        let bundle = (1 << fitting.max(32).ilog2()).min(plan.passes[0].span);
        let rows = shape.rows().max(shape.columns);
        Ok(Self {
            shape,
            limbs,
            spectra: Buffer::zeroed(&[shape.rows(), 2 * plan.isa.lanes().pow(2)])?,
            plan,
            bundle,
            rows: Buffer::zeroed(&[rows, shape.size + ROW_GAP])?,
            live: 0..shape.rows(),
        })
    }

    /// Takes the digits of `input`, which is then free to change.
    pub fn decompose(&mut self, input: Difference, ahead: &mut Prefetch) {
        self.decompose_rows(input, 0..self.shape.rows(), ahead);
    }

    /// The same, for an input whose digits are zero in all but some rows. There must be one at least.
    pub fn decompose_rows(&mut self, input: Difference, rows: Range<usize>, ahead: &mut Prefetch) {
        self.live = rows;
        *ahead = paced!(self.plan.isa, *ahead, |s, ahead| self.decompose_on(s, input, ahead));
    }

    /// Adds the product of the last digits and `matrix` to `output`.
    pub fn multiply_into(&mut self, matrix: &[f64], output: &mut [f64], ahead: &mut Prefetch) {
        let mut near = ahead.or_within(self.shape, &self.plan, matrix);
        let moving = near.as_mut().unwrap_or(ahead);
        *moving = paced!(self.plan.isa, *moving, |s, ahead| self.multiply_on(s, matrix, ahead));
        *ahead = match self.limbs {
            None => paced!(self.plan.isa, *ahead, |s, ahead| self.accumulate_on::<_, _, false>(s, output, ahead)),
            Some(_) => dispatch!(self.plan.isa, |s| self.accumulate_on::<_, _, true>(s, output, ahead.densely())),
        };
    }

    #[inline(always)]
    fn decompose_on<const W: usize, S: Simd<W>>(&mut self, s: S, input: Difference, mut ahead: Prefetch) -> Prefetch {
        let (Shape { size, gadget, .. }, pass) = (self.shape, &self.plan.passes[0]);
        for (at, row) in self.live.clone().zip(self.rows.chunks_mut(size + ROW_GAP)) {
            let (index, level) = (at / gadget.levels, Level::new(gadget, at % gadget.levels));
            input.write_first_pass(s, (index, level), pass, bytemuck::cast_slice_mut(&mut row[..size]), &mut ahead);
        }
        ahead
    }

    #[inline(always)]
    fn multiply_on<const W: usize, S: Simd<W>>(&mut self, s: S, matrix: &[f64], mut ahead: Prefetch) -> Prefetch {
        let (plan, shape, bundle) = (&*self.plan, self.shape, self.bundle);
        let (count, columns, row_length) = (self.live.len(), shape.columns, shape.size + ROW_GAP);
        let matrix: &[Leaf<S::V, W>] = bytemuck::cast_slice(matrix);
        for at in (0..plan.passes[0].span).step_by(bundle) {
            for index in 0..count {
                let row = bytemuck::cast_slice_mut(&mut self.rows[index * row_length..][..shape.size]);
                for pass in &plan.passes[1..] {
                    if at & (pass.span - 1) == 0 {
                        pass.apply::<W, S, false>(s, row, at, pass.span.max(bundle), &mut ahead);
                    }
                }
            }
            let leaves = Leaves {
                rows: &mut bytemuck::cast_slice_mut(&mut self.rows)[at / W..],
                row_length: row_length / (2 * W * W),
                powers: &plan.leaf_powers::<W, S>()[at / W..][..bundle / W],
                key: &matrix[shape.place(at / W, self.live.start, 0)..],
                column_length: shape.rows(),
                columns,
            };
            leaves.multiply(s, &mut bytemuck::cast_slice_mut(&mut self.spectra)[..count], &mut ahead);
            for column in 0..columns {
                let row = bytemuck::cast_slice_mut(&mut self.rows[column * row_length..][..shape.size]);
                for pass in plan.passes[1..].iter().rev() {
                    if (at + bundle) & (pass.span - 1) == 0 {
                        let length = pass.span.max(bundle);
                        pass.apply::<W, S, true>(s, row, at + bundle - length, length, &mut ahead);
                    }
                }
            }
        }
        ahead
    }

    #[inline(always)]
    fn accumulate_on<const W: usize, S: Simd<W>, const EXACT: bool>(
        &mut self,
        s: S,
        output: &mut [f64],
        mut ahead: Prefetch,
    ) -> Prefetch {
        let Shape { size, columns, .. } = self.shape;
        for column in 0..columns {
            let (index, weight) = match self.limbs {
                Some(limbs) if EXACT => (column / limbs.count, limbs.weight(column % limbs.count)),
                _ => (column, 1.0),
            };
            let row = bytemuck::cast_slice_mut(&mut self.rows[column * (size + ROW_GAP)..][..size]);
            let polynomial = &mut output[index * (size + PADDING)..][..size + PADDING];
            self.plan.passes[0].accumulate::<W, S, EXACT>(s, (row, weight), polynomial, &mut ahead);
        }
        ahead
    }
}

impl Zeroize for Product {
    fn zeroize(&mut self) {
        self.rows.zeroize();
        self.spectra.zeroize();
    }
}
