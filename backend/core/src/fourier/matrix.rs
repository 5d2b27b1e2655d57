//! Key matrices in the Fourier domain.

use std::sync::Arc;

use rayon::prelude::*;
use zeroize::{Zeroize, Zeroizing};

use super::butterfly::{Complex, Leaf};
use super::limbs::Limbs;
use super::plan::Plan;
use super::prefetch::Prefetch;
use crate::error::ensure;
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch};
use crate::torus::to_turns;
use crate::{Context, Gadget, Result};

/// A matrix has a row for each level of each input polynomial, and a column for each output polynomial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub size: usize,
    pub inputs: usize,
    pub gadget: Gadget,
    pub columns: usize,
}

impl Shape {
    pub fn rows(self) -> usize {
        self.inputs * self.gadget.levels
    }

    /// Where a matrix holds one leaf of an entry's spectrum.
    #[inline(always)]
    pub(super) fn place(self, leaf: usize, row: usize, column: usize) -> usize {
        (leaf * self.columns + column) * self.rows() + row
    }

    fn values(self) -> usize {
        self.rows() * self.columns * self.size
    }
}

/// The order of a matrix in memory, which is the one that its products read it in.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// By leaf, column and row.
    ByLeaf,
    /// The matrix is `parts` narrower ones side by side. It goes by vector, then their column, then row, then part.
    ByVector { parts: usize },
}

/// Matrices of one shape.
pub struct Matrices {
    pub(crate) shape: Shape,
    /// Present if products are exact.
    pub(super) limbs: Option<Limbs>,
    /// The shape with a column for each limb of each column.
    pub(super) stored: Shape,
    pub(super) plan: Arc<Plan>,
    spectra: Buffer<f64>,
}

impl Matrices {
    /// `fill(matrix, row, polynomials)` writes the columns of one row, as torus words.
    pub fn new(
        context: &Context,
        shape: Shape,
        count: usize,
        fill: impl Fn(usize, usize, &mut [u64]) + Sync,
    ) -> Result<Self> {
        Self::in_order(context, (shape, Order::ByLeaf), count, fill)
    }

    pub(super) fn in_order(
        context: &Context,
        (shape, order): (Shape, Order),
        count: usize,
        fill: impl Fn(usize, usize, &mut [u64]) + Sync,
    ) -> Result<Self> {
        let bits = shape.gadget.base_log;
        ensure!(bits <= 32, "digits of {bits} bits leave a double-precision product no accuracy; the limit is 32");
        let plan = Plan::new(shape.size, context.isa())?;
        let limbs = context.exact().then(|| Limbs::new(shape)).transpose()?;
        let stored = Shape { columns: shape.columns * limbs.map_or(1, |limbs| limbs.count), ..shape };
        let mut spectra = Buffer::zeroed(&[count, stored.rows(), stored.columns, stored.size])?;
        context.pool().install(|| {
            let share = context.share(count, 64);
            spectra.par_chunks_mut(share * stored.values()).enumerate().try_for_each(|(chunk, matrices)| {
                let mut words = Zeroizing::new(vec![0; shape.columns * shape.size]);
                let mut scratch = Zeroizing::new(Buffer::zeroed(&[shape.size])?);
                for (index, matrix) in matrices.chunks_mut(stored.values()).enumerate() {
                    for row in 0..shape.rows() {
                        context.proceed()?;
                        fill(chunk * share + index, row, &mut words);
                        let (layout, scratch) = ((stored, limbs, order), &mut scratch);
                        dispatch!(plan.isa, |s| transform_row(s, &plan, layout, row, &words, scratch, matrix));
                    }
                }
                Result::Ok(())
            })
        })?;
        Ok(Self { shape, limbs, stored, plan: Arc::new(plan), spectra })
    }

    pub fn count(&self) -> usize {
        self.spectra.len() / self.stored.values()
    }

    pub fn get(&self, index: usize) -> &[f64] {
        &self.spectra[index * self.stored.values()..][..self.stored.values()]
    }
}

impl Zeroize for Matrices {
    fn zeroize(&mut self) {
        self.spectra.zeroize();
    }
}

#[inline(always)]
fn transform_row<const W: usize, S: Simd<W>>(
    s: S,
    plan: &Plan,
    (shape, limbs, order): (Shape, Option<Limbs>, Order),
    row: usize,
    words: &[u64],
    scratch: &mut [f64],
    matrix: &mut [f64],
) {
    let matrix: &mut [Leaf<S::V, W>] = bytemuck::cast_slice_mut(matrix);
    for column in 0..shape.columns {
        let polynomial = |index: usize| &words[index * shape.size..][..shape.size];
        match limbs {
            None => fold::<W>(polynomial(column), scratch, to_turns),
            Some(limbs) => fold::<W>(polynomial(column / limbs.count), scratch, limbs.reader(column % limbs.count)),
        }
        let vectors: &mut [Complex<S::V>] = bytemuck::cast_slice_mut(scratch);
        let (length, idle) = (vectors.len(), &mut Prefetch::default());
        for pass in &plan.passes {
            pass.apply::<W, S, false>(s, vectors, 0, length, idle);
        }
        plan.leaves::<W, S, false>(s, vectors, 0, length, idle);
        match order {
            Order::ByLeaf => {
                for (leaf, &x) in vectors.as_chunks().0.iter().enumerate() {
                    matrix[shape.place(leaf, row, column)] = x;
                }
            }
            Order::ByVector { parts } => {
                let width = shape.columns / parts;
                let place = (column % width * shape.rows() + row) * parts + column / width;
                for (entries, &x) in matrix.as_flattened_mut().chunks_mut(shape.rows() * shape.columns).zip(&*vectors) {
                    entries[place] = x;
                }
            }
        }
    }
}

/// Writes the values of a polynomial's two halves as real and imaginary vectors.
#[inline(always)]
fn fold<const W: usize>(polynomial: &[u64], vectors: &mut [f64], value: impl Fn(u64) -> f64) {
    let half = polynomial.len() / 2;
    // A product leaves its inverse transform unscaled: the key makes up for that.
    let scale = 1.0 / half as f64;
    for (j, pair) in vectors.chunks_exact_mut(2 * W).enumerate() {
        let (re, im) = (&polynomial[j * W..][..W], &polynomial[half + j * W..][..W]);
        for lane in 0..W {
            (pair[lane], pair[W + lane]) = (value(re[lane]) * scale, value(im[lane]) * scale);
        }
    }
}
