//! Sums of key matrices, each times X^e - 1, made in the Fourier domain.

use std::f64::consts::PI;

use bytemuck::Zeroable;

use super::butterfly::{Butterflies, Complex, Leaf};
use super::matrix::{Matrices, Shape};
use super::plan::half_turns;
use crate::error::ensure;
use crate::simd::{Simd, dispatch, prefetch_span};
use crate::{Context, Gadget, Result};

/// Asks for the next leaf of a matrix, or for what lies 2 kB on if that is further. Reads may skip about within a
/// leaf, so this takes their count instead, and goes straight: memory is faster that way.
#[inline(always)]
pub fn fetch_ahead<V, const W: usize>(entries: &[Leaf<V, W>], reads: usize) {
    let (lead, bytes) = (size_of_val(entries).max(2048), size_of::<Complex<V>>());
    prefetch_span(entries.as_ptr(), lead + reads * bytes, bytes);
}

/// A spectrum holds a polynomial's values at points exp(iπ angle / N). The angle of a point is the sum of those of
/// its leaf, its vector in that leaf, and its lane. So the spectrum of X^e is a root for each leaf, times one leaf.
pub struct Monomials {
    /// For each angle below 2N.
    roots: Vec<Complex<f64>>,
    leaves: Vec<usize>,
    /// Of the points of the first leaf, less that of its first.
    vectors: Vec<usize>,
    lanes: Vec<usize>,
}

/// X^exponent, and that one leaf.
#[derive(Clone, Copy)]
pub(super) struct Monomial<V, const W: usize> {
    exponent: usize,
    leaf: Leaf<V, W>,
}

impl Monomials {
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        ensure!(!context.exact(), "block-binary keys and unfolding have no exact products");
        // The spectrum of X is the points themselves.
        let shape = Shape { size, inputs: 1, gadget: Gadget::new(1, 1)?, columns: 1 };
        let x = Matrices::new(context, shape, 1, |_, _, words| words[1] = 1 << 62)?;
        let (points, width) = (x.get(0), x.plan.isa.lanes());
        let angle = |at: usize| (points[at + width].atan2(points[at]) / PI * size as f64).round() as isize as usize;
        Ok(Self {
            roots: (0..2 * size).map(|angle| half_turns(angle as f64 / size as f64)).collect(),
            leaves: (0..size).step_by(2 * width * width).map(angle).collect(),
            vectors: (0..width).map(|vector| angle(2 * width * vector).wrapping_sub(angle(0))).collect(),
            lanes: (0..width).map(|lane| angle(lane).wrapping_sub(angle(0))).collect(),
        })
    }

    /// Writes the sum of matrix `first + t` times X^exponents[t] - 1.
    pub fn combine(&self, key: &Matrices, first: usize, exponents: &[usize], sum: &mut [f64]) {
        macro_rules! by_terms {
            ($($terms:literal)*) => {
                match exponents.len() {
                    $($terms => dispatch!(key.plan.isa, |s| self.sum::<_, _, $terms>(s, key, first, exponents, sum)),)*
                    _ => unreachable!("`Method::check` admits no other step"),
                }
            };
        }
        by_terms!(2 3 4 5 6 7 15)
    }

    #[inline(always)]
    fn sum<const W: usize, S: Simd<W>, const T: usize>(
        &self,
        s: S,
        key: &Matrices,
        first: usize,
        exponents: &[usize],
        sum: &mut [f64],
    ) {
        let entries = key.shape.rows() * key.shape.columns;
        let mut monomials = [self.monomial(s, 0); T];
        let mut matrices: [&[Leaf<S::V, W>]; T] = [&[]; T];
        for t in 0..T {
            (monomials[t], matrices[t]) = (self.monomial(s, exponents[t]), bytemuck::cast_slice(key.get(first + t)));
        }
        let minus_one = Complex { re: s.splat(-1.0), im: s.splat(0.0) };
        // A leaf's factors come first, so that each matrix is read in order. Skipping about costs up to a third.
        let mut factors = [[Complex::zeroed(); T]; W];
        for (leaf, sums) in bytemuck::cast_slice_mut::<_, Leaf<S::V, W>>(sum).chunks_exact_mut(entries).enumerate() {
            let mut terms = matrices;
            for t in 0..T {
                terms[t] = &matrices[t][leaf * entries..][..entries];
                for vector in 0..W {
                    factors[vector][t] = self.at(s, &monomials[t], leaf * W + vector, minus_one);
                }
            }
            for entry in 0..entries {
                for vector in 0..W {
                    let mut total = s.times::<false>(factors[vector][0], terms[0][entry][vector]);
                    for t in 1..T {
                        total = s.times_add(factors[vector][t], terms[t][entry][vector], total);
                    }
                    sums[entry][vector] = total;
                    for t in 0..T {
                        fetch_ahead(terms[t], entry * W + vector);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn monomial<const W: usize, S: Simd<W>>(&self, s: S, exponent: usize) -> Monomial<S::V, W> {
        let (mut re, mut im) = ([0.0; W], [0.0; W]);
        for lane in 0..W {
            Complex { re: re[lane], im: im[lane] } = self.root(self.lanes[lane], exponent);
        }
        let mut leaf = [Complex { re: s.load(&re), im: s.load(&im) }; W];
        for vector in 1..W {
            let root = self.root(self.vectors[vector], exponent);
            leaf[vector] = s.times::<false>(leaf[0], Complex { re: s.splat(root.re), im: s.splat(root.im) });
        }
        Monomial { exponent, leaf }
    }

    /// One vector of a monomial's spectrum, plus `offset`.
    #[inline(always)]
    pub(super) fn at<const W: usize, S: Simd<W>>(
        &self,
        s: S,
        monomial: &Monomial<S::V, W>,
        vector: usize,
        offset: Complex<S::V>,
    ) -> Complex<S::V> {
        let root = self.root(self.leaves[vector / W], monomial.exponent);
        s.times_add(Complex { re: s.splat(root.re), im: s.splat(root.im) }, monomial.leaf[vector % W], offset)
    }

    #[inline(always)]
    fn root(&self, angle: usize, exponent: usize) -> Complex<f64> {
        self.roots[angle.wrapping_mul(exponent) & (self.roots.len() - 1)]
    }
}
