//! The three stages of a gadget product. Rotation and decomposition are fused with the first pass, and accumulation
//! with the last. The passes between run depth first, so that a block stays in cache until it is finished.

use std::sync::Arc;

use bytemuck::Zeroable;
use zeroize::Zeroize;

use super::butterfly::{Butterflies, Complex};
use super::matrix::{Matrices, Shape};
use super::plan::{Plan, split_mut, with_radix};
use crate::Result;
use crate::glwe::{self, PADDING};
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch, prefetch};

/// Values between two rows of digits, which keep the rows in different cache sets.
const ROW_GAP: usize = 128;
const CACHE_LINE: usize = 64;

/// X^shift * plus - minus, for each input polynomial. Both are laid out as in [`glwe::Glwes`].
#[derive(Clone, Copy)]
pub struct Difference<'a> {
    pub plus: &'a [f64],
    pub shift: usize,
    pub minus: &'a [f64],
}

/// Pulls the next matrix into cache a little at a time, while products with the present one keep the core busy.
#[derive(Clone, Copy, Default)]
pub struct Prefetch {
    address: usize,
    /// Bytes to advance for each vector that a pass visits.
    pace: usize,
    due: usize,
}

impl Prefetch {
    /// Spreads `matrix` over the next `products` products.
    pub fn new(key: &Matrices, matrix: usize, products: usize) -> Self {
        let (shape, plan) = (key.shape, &key.plan);
        let visits = (shape.rows() + shape.columns) * plan.passes[0].span * (plan.passes.len() + 2) * products;
        let values = key.get(matrix);
        let address = values.as_ptr() as usize;
        Self { address, pace: size_of_val(values).div_ceil(visits.max(1)), due: address }
    }

    #[inline(always)]
    fn tick(&mut self, vectors: usize) {
        self.due += vectors * self.pace;
        while self.address < self.due {
            prefetch(self.address as *const u8);
            self.address += CACHE_LINE;
        }
    }
}

/// One thread's scratch space for products with matrices of one shape.
pub struct Product {
    shape: Shape,
    plan: Arc<Plan>,
    /// The digit polynomials, part of the way through their transform. The output polynomials replace the first.
    rows: Buffer<f64>,
    /// The spectrum of one leaf of each row.
    leaves: Buffer<f64>,
}

impl Product {
    pub fn new(key: &Matrices) -> Result<Self> {
        let (shape, plan) = (key.shape, key.plan.clone());
        let rows = Buffer::zeroed(&[shape.rows().max(shape.columns), shape.size + ROW_GAP])?;
        let leaves = Buffer::zeroed(&[shape.rows(), 2 * plan.isa.lanes().pow(2)])?;
        Ok(Self { shape, plan, rows, leaves })
    }

    /// Takes the digits of `input`, which is then free to change.
    pub fn decompose(&mut self, input: Difference, ahead: &mut Prefetch) {
        *ahead = dispatch!(self.plan.isa, |s| self.decompose_on(s, input, *ahead));
    }

    /// Adds the product of the last digits and `matrix` to `output`.
    pub fn multiply_into(&mut self, matrix: &[f64], output: &mut [f64], ahead: &mut Prefetch) {
        *ahead = dispatch!(self.plan.isa, |s| self.multiply_on(s, matrix, *ahead));
        *ahead = dispatch!(self.plan.isa, |s| self.accumulate_on(s, output, *ahead));
    }

    #[inline(always)]
    fn decompose_on<const W: usize, S: Simd<W>>(&mut self, s: S, input: Difference, mut ahead: Prefetch) -> Prefetch {
        let Shape { size, gadget, inputs, .. } = self.shape;
        let pass = &self.plan.passes[0];
        let row_length = (size + ROW_GAP) / (2 * W);
        let rows: &mut [Complex<S::V>] = bytemuck::cast_slice_mut(&mut self.rows);
        let start = 2 * size - input.shift % (2 * size);
        let step = 0.5f64.powi(gadget.base_log as i32);
        with_radix!(pass.radix, W, |R| {
            let stride = pass.span / R;
            let powers = s.broadcast::<R>(&pass.powers, 0);
            for (index, rows) in rows.chunks_mut(gadget.levels * row_length).take(inputs).enumerate() {
                let plus = &input.plus[index * (size + PADDING)..][..size + PADDING];
                let minus = &input.minus[index * (size + PADDING)..][..size];
                for j in 0..stride {
                    let mut rest = [Complex::<S::V>::zeroed(); R];
                    for t in 0..R {
                        let at = (t * stride + j) * W;
                        rest[t].re = difference(s, plus, minus, at, start);
                        rest[t].im = difference(s, plus, minus, at + size / 2, start);
                    }
                    // Adding and subtracting this rounds to a multiple of the level's weight.
                    let mut rounder = s.splat(1.5 * (1u64 << 52) as f64);
                    for level in 0..gadget.levels {
                        ahead.tick(R);
                        rounder = s.mul(rounder, s.splat(step));
                        let mut digits = rest;
                        for t in 0..R {
                            digits[t].re = s.sub(s.add(rest[t].re, rounder), rounder);
                            digits[t].im = s.sub(s.add(rest[t].im, rounder), rounder);
                        }
                        if level + 1 < gadget.levels {
                            for t in 0..R {
                                rest[t] = s.sum_and_difference(rest[t], digits[t])[1];
                            }
                        }
                        s.butterfly::<R, false>(&mut digits, &powers);
                        for t in 0..R {
                            rows[level * row_length + t * stride + j] = digits[t];
                        }
                    }
                }
            }
        });
        ahead
    }

    #[inline(always)]
    fn multiply_on<const W: usize, S: Simd<W>>(&mut self, s: S, matrix: &[f64], mut ahead: Prefetch) -> Prefetch {
        let (plan, columns) = (&*self.plan, self.shape.columns);
        let row_length = (self.shape.size + ROW_GAP) / (2 * W);
        let rows: &mut [Complex<S::V>] = bytemuck::cast_slice_mut(&mut self.rows);
        let leaves: &mut [[Complex<S::V>; W]] = bytemuck::cast_slice_mut(&mut self.leaves);
        let matrix: &[[Complex<S::V>; W]] = bytemuck::cast_slice(matrix);
        let count = leaves.len();
        for leaf in 0..plan.passes[0].span / W {
            let at = leaf * W;
            for pass in &plan.passes[1..] {
                if at & (pass.span - 1) == 0 {
                    for row in 0..count {
                        let (row, block) = (&mut rows[row * row_length..], at >> pass.span.trailing_zeros());
                        pass.apply::<W, S, false>(s, row, block, |vectors| ahead.tick(vectors));
                    }
                }
            }
            for row in 0..count {
                ahead.tick(2 * W);
                let mut x = *rows[row * row_length + at..].first_chunk().expect("a row holds whole leaves");
                plan.leaf::<W, S, false>(s, leaf, &mut x);
                leaves[row] = x;
            }
            for column in 0..columns {
                ahead.tick(W);
                let key = &matrix[(leaf * columns + column) * count..][..count];
                let mut sum = leaves[0];
                for t in 0..W {
                    sum[t] = s.times::<false>(sum[t], key[0][t]);
                }
                for row in 1..count {
                    for t in 0..W {
                        sum[t] = s.times_add(leaves[row][t], key[row][t], sum[t]);
                    }
                }
                ahead.tick(W);
                plan.leaf::<W, S, true>(s, leaf, &mut sum);
                rows[column * row_length + at..][..W].copy_from_slice(&sum);
            }
            for pass in plan.passes[1..].iter().rev() {
                if (at + W) & (pass.span - 1) == 0 {
                    for column in 0..columns {
                        let (row, block) = (&mut rows[column * row_length..], at >> pass.span.trailing_zeros());
                        pass.apply::<W, S, true>(s, row, block, |vectors| ahead.tick(vectors));
                    }
                }
            }
        }
        ahead
    }

    #[inline(always)]
    fn accumulate_on<const W: usize, S: Simd<W>>(&mut self, s: S, output: &mut [f64], mut ahead: Prefetch) -> Prefetch {
        let Shape { size, columns, .. } = self.shape;
        let pass = &self.plan.passes[0];
        with_radix!(pass.radix, W, |R| {
            let stride = pass.span / R;
            let powers = s.broadcast::<R>(&pass.powers, 0);
            for column in 0..columns {
                let polynomial = &mut output[column * (size + PADDING)..][..size + PADDING];
                let row = bytemuck::cast_slice_mut(&mut self.rows[column * (size + ROW_GAP)..][..size]);
                let row = split_mut::<Complex<S::V>, R>(row, stride);
                let (low, high) = bytemuck::cast_slice_mut::<_, S::V>(&mut polynomial[..size]).split_at_mut(pass.span);
                let (low, high) = (split_mut::<_, R>(low, stride), split_mut::<_, R>(high, stride));
                for j in 0..stride {
                    ahead.tick(R);
                    let mut x = [Complex::zeroed(); R];
                    for t in 0..R {
                        x[t] = row[t][j];
                    }
                    s.butterfly::<R, true>(&mut x, &powers);
                    for t in 0..R {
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
        self.leaves.zeroize();
    }
}

/// Coefficients `at..at + W` of X^-start * plus - minus, in [-1/2, 1/2].
#[inline(always)]
fn difference<const W: usize, S: Simd<W>>(s: S, plus: &[f64], minus: &[f64], at: usize, start: usize) -> S::V {
    static SIGNS: [f64; 2] = [1.0, -1.0];
    let (size, from) = (minus.len(), at + start);
    let sign = s.splat(SIGNS[usize::from(from & size != 0)]);
    s.fraction(s.mul_sub(sign, s.load(plus, from & (size - 1)), s.load(minus, at)))
}
