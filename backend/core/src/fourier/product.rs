//! The stages of a gadget product. The passes between the first and the last run depth first, so that a bundle of
//! vectors stays in the first-level cache from its forward passes, through the key, to its inverse passes.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use zeroize::Zeroize;

use super::butterfly::{Butterflies, Complex};
use super::digits::{Difference, Level};
use super::limbs::Limbs;
use super::matrix::{Matrices, Shape};
use super::plan::{Plan, split_mut, with_radix};
use super::prefetch::Prefetch;
use super::sums::{GROUP, Sums};
use crate::Result;
use crate::glwe::{self, PADDING};
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch};

/// Values between two rows, which keep the rows in different cache sets.
pub const ROW_GAP: usize = 80;
/// What a bundle may take, over all rows.
const BUNDLE_BYTES: usize = 32 << 10;

/// As `dispatch`, with a version of the kernel for each density of prefetching.
macro_rules! paced {
    ($isa:expr, $prefetch:expr, |$s:ident, $ahead:ident| $body:expr) => {
        match $prefetch {
            dense if dense.is_dense() => dispatch!($isa, |$s| {
                let $ahead = dense.densely($s);
                $body
            }),
            sparse => dispatch!($isa, |$s| {
                let $ahead = sparse.sparsely();
                $body
            }),
        }
    };
}

/// One thread's scratch space for products with matrices of one shape.
pub struct Product {
    shape: Shape,
    limbs: Option<Limbs>,
    plan: Arc<Plan>,
    /// The vectors of each row that are finished at a time.
    bundle: usize,
    /// The digit polynomials, part of the way through their transform, and then the output polynomials.
    rows: Buffer<f64>,
    /// The rows of the matrix that those digits meet. The other digits are zero.
    live: Range<usize>,
}

impl Product {
    pub fn new(key: &Matrices) -> Result<Self> {
        let (shape, limbs, plan) = (key.stored, key.limbs, key.plan.clone());
        let fitting = BUNDLE_BYTES / (shape.rows() * plan.isa.lanes() * size_of::<Complex<f64>>());
        let bundle = (1 << fitting.max(32).ilog2()).min(plan.passes[0].span);
        let rows = shape.rows().max(output_row(shape, shape.columns - 1) + 1);
        Ok(Self {
            shape,
            limbs,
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
        *ahead = paced!(self.plan.isa, *ahead, |s, ahead| self.multiply_on(s, matrix, ahead));
        *ahead = match self.limbs {
            None => paced!(self.plan.isa, *ahead, |s, ahead| self.accumulate_on::<_, _, false>(s, output, ahead)),
            Some(_) => dispatch!(self.plan.isa, |s| self.accumulate_on::<_, _, true>(s, output, ahead.densely(s))),
        };
    }

    #[inline(always)]
    fn decompose_on<const W: usize, S: Simd<W>>(&mut self, s: S, input: Difference, mut ahead: Prefetch) -> Prefetch {
        let (Shape { size, gadget, .. }, pass) = (self.shape, &self.plan.passes[0]);
        for (at, row) in self.live.clone().zip(self.rows.chunks_mut(size + ROW_GAP)) {
            let (index, level) = (at / gadget.levels, Level::new(gadget, at % gadget.levels));
            let row = bytemuck::cast_slice_mut(&mut row[..size]);
            // A larger butterfly would make the chain of dependent instructions too long to overlap.
            if pass.radix == 2 {
                input.write_digits::<W, S, 2>(s, index, level, &pass.powers, row);
            } else {
                input.write_digits::<W, S, 1>(s, index, level, &pass.powers, row);
                pass.apply::<W, S, false>(s, row, 0, pass.span, &mut ahead);
            }
        }
        ahead
    }

    #[inline(always)]
    fn multiply_on<const W: usize, S: Simd<W>>(&mut self, s: S, matrix: &[f64], mut ahead: Prefetch) -> Prefetch {
        let (plan, shape, bundle) = (&*self.plan, self.shape, self.bundle);
        let (count, columns, row_length) = (self.live.len(), shape.columns, shape.size + ROW_GAP);
        let matrix: &[Complex<S::V>] = bytemuck::cast_slice(matrix);
        for at in (0..plan.passes[0].span).step_by(bundle) {
            for index in 0..count {
                let row = bytemuck::cast_slice_mut(&mut self.rows[index * row_length..][..shape.size]);
                for pass in &plan.passes[1..] {
                    if at & (pass.span - 1) == 0 {
                        pass.apply::<W, S, false>(s, row, at, pass.span.max(bundle), &mut ahead);
                    }
                }
                plan.leaves::<W, S, false>(s, row, at, bundle, &mut ahead);
            }
            for group in (0..columns.div_ceil(GROUP)).rev() {
                let first = group * GROUP;
                let rows = bytemuck::cast_slice_mut(&mut self.rows[2 * W * at..]);
                let (key, key_step) =
                    (&matrix[(at * shape.rows() + self.live.start) * columns + first..], shape.rows() * columns);
                let (row_length, output) = (row_length / (2 * W), output_row(shape, first));
                let sums = Sums { rows, row_length, bundle, count, output, key, key_step, columns };
                match columns - first {
                    // The smallest GGSW matrix has too little work in a step to hide a loop over its rows.
                    2 if (count, columns, key_step) == (2, 2, 4) => {
                        Sums { count: 2, output: 0, key_step: 4, columns: 2, ..sums }.write::<W, S, 2, 2>(s, &mut ahead)
                    }
                    1 => sums.write::<W, S, 1, 2>(s, &mut ahead),
                    2 => sums.write::<W, S, 2, 2>(s, &mut ahead),
                    3 => sums.write::<W, S, 3, 1>(s, &mut ahead),
                    4 => sums.write::<W, S, 4, 1>(s, &mut ahead),
                    _ => sums.write::<W, S, GROUP, 1>(s, &mut ahead),
                }
            }
            for column in 0..columns {
                let row =
                    bytemuck::cast_slice_mut(&mut self.rows[output_row(shape, column) * row_length..][..shape.size]);
                plan.leaves::<W, S, true>(s, row, at, bundle, &mut ahead);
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

    /// The last inverse pass, fused with the reduction modulo 1 and the addition. The product with a limb is
    /// first rounded to the integer that it is, so all that follows is the same on every processor.
    #[inline(always)]
    fn accumulate_on<const W: usize, S: Simd<W>, const EXACT: bool>(
        &mut self,
        s: S,
        output: &mut [f64],
        mut ahead: Prefetch,
    ) -> Prefetch {
        let (Shape { size, columns, .. }, pass) = (self.shape, &self.plan.passes[0]);
        with_radix!(pass.radix, W, |R| {
            let (stride, powers) = (pass.span / R, s.broadcast::<R>(&pass.powers));
            for column in 0..columns {
                let (index, weight) = match self.limbs {
                    Some(limbs) if EXACT => (column / limbs.count, s.splat(limbs.weight(column % limbs.count))),
                    _ => (column, s.splat(1.0)),
                };
                let polynomial = &mut output[index * (size + PADDING)..][..size + PADDING];
                let row = &mut self.rows[output_row(self.shape, column) * (size + ROW_GAP)..][..size];
                let row = split_mut::<Complex<S::V>, R>(bytemuck::cast_slice_mut(row), stride);
                let (low, high) = bytemuck::cast_slice_mut::<_, S::V>(&mut polynomial[..size]).split_at_mut(pass.span);
                let (low, high) = (split_mut::<_, R>(low, stride), split_mut::<_, R>(high, stride));
                for j in 0..stride {
                    ahead.tick(R * W);
                    let mut x = [Complex::zeroed(); R];
                    for t in 0..R {
                        x[t] = row[t][j];
                    }
                    s.butterfly::<R, true>(&mut x, &powers);
                    for t in 0..R {
                        if EXACT {
                            x[t] = Complex { re: s.mul(s.round(x[t].re), weight), im: s.mul(s.round(x[t].im), weight) };
                        }
                        low[t][j] = s.add(low[t][j], s.fraction(x[t].re));
                        high[t][j] = s.add(high[t][j], s.fraction(x[t].im));
                    }
                }
                glwe::wrap(polynomial);
            }
        });
        ahead
    }
}

impl Zeroize for Product {
    fn zeroize(&mut self) {
        self.rows.zeroize();
    }
}

/// The first group of columns, which is computed last, replaces the digits. Any others follow them.
#[inline(always)]
fn output_row(shape: Shape, column: usize) -> usize {
    if column < GROUP { column } else { shape.rows().saturating_sub(GROUP) + column }
}
