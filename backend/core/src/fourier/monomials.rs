//! The spectra of monomials, and sums of key matrices that are each multiplied by X^e - 1.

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
///
/// Under an extension of E, the monomials are powers of Y, where Y^E = X. Slot j has the roots of those points whose
/// angles are (angle + 2Nj) / E.
#[derive(Clone)]
pub struct Monomials {
    size: usize,
    /// For each half of an angle, below 4NE halves.
    roots: Vec<Complex<f64>>,
    leaves: Vec<usize>,
    /// Of the points of the first leaf, less that of its first.
    vectors: Vec<usize>,
    lanes: Vec<usize>,
}

/// A power of X, and that one leaf.
#[derive(Clone, Copy)]
pub(super) struct Monomial<V, const W: usize> {
    /// Twice the exponent.
    halves: usize,
    pub leaf: Leaf<V, W>,
}

/// The roots of unity of order `4 * length`.
fn roots(length: usize) -> Vec<Complex<f64>> {
    (0..4 * length).map(|halves| half_turns(halves as f64 / (2 * length) as f64)).collect()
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
            size,
            roots: roots(size),
            leaves: (0..size).step_by(2 * width * width).map(angle).collect(),
            vectors: (0..width).map(|vector| angle(2 * width * vector).wrapping_sub(angle(0))).collect(),
            lanes: (0..width).map(|lane| angle(lane).wrapping_sub(angle(0))).collect(),
        })
    }

    /// The monomials of an accumulator with this many slots.
    pub(super) fn extended(&self, slots: usize) -> Self {
        let mut monomials = self.clone();
        if slots > 1 {
            monomials.roots = roots(self.size * slots);
        }
        monomials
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
        by_terms!(2 3 4 5 6)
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
        self.half_power(s, 2 * exponent, 0)
    }

    /// Writes the spectrum of X^(halves / 2) in one slot, to every `stride`-th vector.
    #[inline(always)]
    pub(super) fn write_half_power<const W: usize, S: Simd<W>>(
        &self,
        s: S,
        (halves, slot): (usize, usize),
        spectrum: &mut [f64],
        stride: usize,
    ) {
        let monomial = self.half_power(s, halves, slot);
        for (vector, value) in bytemuck::cast_slice_mut(spectrum).iter_mut().step_by(stride).enumerate() {
            *value = self.at(s, &monomial, vector, Complex::zeroed());
        }
    }

    /// X^(halves / 2) in one slot. Each point has the same one of its two square roots in every such power.
    #[inline(always)]
    pub(super) fn half_power<const W: usize, S: Simd<W>>(&self, s: S, halves: usize, slot: usize) -> Monomial<S::V, W> {
        let (mut re, mut im) = ([0.0; W], [0.0; W]);
        for lane in 0..W {
            Complex { re: re[lane], im: im[lane] } =
                *self.root(self.lanes[lane].wrapping_add(2 * self.size * slot), halves);
        }
        let mut leaf = [Complex { re: s.load(&re), im: s.load(&im) }; W];
        for vector in 1..W {
            let root = self.root(self.vectors[vector], halves);
            leaf[vector] = s.times::<false>(leaf[0], Complex { re: s.splat(root.re), im: s.splat(root.im) });
        }
        Monomial { halves, leaf }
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
        let root = self.leaf_root(vector / W, monomial.halves);
        s.times_add(Complex { re: s.splat(root.re), im: s.splat(root.im) }, monomial.leaf[vector % W], offset)
    }

    /// The root of one leaf in X^(halves / 2).
    #[inline(always)]
    pub(super) fn leaf_root(&self, leaf: usize, halves: usize) -> &Complex<f64> {
        self.root(self.leaves[leaf], halves)
    }

    #[inline(always)]
    fn root(&self, angle: usize, halves: usize) -> &Complex<f64> {
        &self.roots[angle.wrapping_mul(halves) & (self.roots.len() - 1)]
    }
}
