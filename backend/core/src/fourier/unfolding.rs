//! The matrix of one step of an unfolded rotation, made from real multiples of key matrices.
//!
//! A step takes u key bits s with exponents a. Its key has a GGSW ciphertext K_p for each pattern p of the bits, which
//! holds 1 if s = p. (That of p = 0 is not stored: it is the gadget matrix G, less the others.) The step multiplies the
//! accumulator by the sum of K_p X^<a, p>, at four real products for each complex key word.
//!
//! Half of those are saved by dividing the sum by X^(Σa / 2), which is public. A pattern p and its complement q then
//! have opposite exponents. At any point of the spectrum their monomials are cos φ ± i sin φ, and their terms add up to
//!
//! ```text
//! (K_p + K_q) cos φ + i (K_p - K_q) sin φ
//! ```
//!
//! The key holds those sums and differences. The sums add up to G, so the first of them need not be kept. If Σa is odd,
//! the product is multiplied by X^(1/2), so that it is a polynomial again.

use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};

use super::butterfly::{Butterflies, Complex};
use super::extension::{Extension, WIDEST_EXTENSION};
use super::matrix::{Matrices, Order, Shape};
use super::monomials::Monomials;
use crate::simd::{Simd, dispatch, prefetch, prefetch_span};
use crate::torus::to_turns;
use crate::{Context, Result};

/// Sums of key words must not wrap, since cos φ stands for a polynomial with halves in it. So the words are first
/// shifted down by this many bits, which are far under a double's precision.
const HEADROOM: u32 = 5;
/// The bytes by which requests for the key lead the reads of a whole sum.
const LEAD: usize = 4 << 10;

/// Expands to the body with constants for the pairs of patterns in a step, and for the terms that the key holds.
macro_rules! with_pairs {
    ($count:expr, |$pairs:ident, $terms:ident| $body:expr) => {
        with_pairs!($count, |$pairs, $terms| $body, 2 4 8)
    };
    ($count:expr, |$pairs:ident, $terms:ident| $body:expr, $($value:literal)*) => {
        match $count {
            $($value => {
                const $pairs: usize = $value;
                const $terms: usize = 2 * $value - 1;
                $body
            })*
            _ => unreachable!("`Method::check` admits no other step"),
        }
    };
}
pub(super) use with_pairs;

pub struct UnfoldedKey {
    /// That of one GGSW ciphertext.
    pub(super) shape: Shape,
    /// The pairs of a pattern and its complement.
    pub(super) pairs: usize,
    /// One for each step, in the order that it is read: vector, column, row, term. The terms are the first pair's
    /// difference, and then the sum and the difference of each other pair.
    pub(super) steps: Matrices,
    monomials: Monomials,
    /// By the logarithm of their slots. Each is made when a rotation first needs it.
    extensions: Box<[OnceLock<Extension>; WIDEST_EXTENSION.ilog2() as usize + 1]>,
    /// G's entry at each level, scaled as the key is.
    pub(super) weights: Vec<f64>,
}

/// The monomials of one step on one slot of an accumulator.
pub(super) struct Factors {
    /// For each pair, twice its exponent, and the leaf that the roots of [`Monomials`] multiply.
    halves: Vec<usize>,
    leaves: Vec<f64>,
}

/// One vector of the spectrum of each entry of a step's matrix.
pub(super) struct Entries<'a, V, const PAIRS: usize, const TERMS: usize> {
    /// For each pair, cos φ + i sin φ. All but the first have the first's cosine taken off.
    pub factors: [Complex<V>; PAIRS],
    pub terms: &'a [[Complex<V>; TERMS]],
    pub weights: &'a [f64],
}

impl UnfoldedKey {
    /// `fill(ggsw, row, polynomials)` writes a row of a stored GGSW ciphertext. They go by step, then by pattern.
    pub fn new(
        context: &Context,
        shape: Shape,
        (steps, bits): (usize, usize),
        fill: impl Fn(usize, usize, &mut [u64]) + Sync,
    ) -> Result<Self> {
        let (pairs, terms, length) = (1 << (bits - 1), (1 << bits) - 1, shape.columns * shape.size);
        let monomials = Monomials::new(context, shape.size)?;
        let fill = |step: usize, row: usize, words: &mut [u64]| {
            // A pair's p has its last bit clear. K_p goes in the place of the sum, and K_q in that of the difference.
            for (term, words) in words.chunks_mut(length).enumerate() {
                let pattern = if term % 2 == 1 { term.div_ceil(2) } else { terms - term / 2 };
                fill(step * terms + pattern - 1, row, words);
            }
            // K_0 is G less all the others, so the first difference is G less twice its K_q and every other sum.
            let (first, others) = words.split_at_mut(length);
            dispatch!(context.isa(), |_simd| {
                let shifted = |word: u64| (((word as i64 >> (HEADROOM - 1)) + 1) >> 1) as u64;
                for word in &mut *first {
                    *word = shifted(*word).wrapping_mul(2).wrapping_neg();
                }
                for pair in others.chunks_mut(2 * length) {
                    let (ps, qs) = pair.split_at_mut(length);
                    for ((first, p), q) in first.iter_mut().zip(ps).zip(qs) {
                        (*p, *q) = (shifted(*p).wrapping_add(shifted(*q)), shifted(*p).wrapping_sub(shifted(*q)));
                        *first = first.wrapping_sub(*p);
                    }
                }
            });
            let (index, level) = (row / shape.gadget.levels, row % shape.gadget.levels);
            let one = &mut first[index * shape.size];
            *one = one.wrapping_add(shape.gadget.weight(level) >> HEADROOM);
        };
        let wide = Shape { columns: terms * shape.columns, ..shape };
        let steps = Matrices::in_order(context, (wide, Order::ByVector { parts: terms }), steps, fill)?;
        let weight = |level| to_turns(shape.gadget.weight(level)) * 2.0 / (shape.size << HEADROOM) as f64;
        let weights = (0..shape.gadget.levels).map(weight).collect();
        Ok(Self { shape, pairs, steps, monomials, extensions: Default::default(), weights })
    }

    /// The points for accumulators of this many slots, which must be a power of two up to [`WIDEST_EXTENSION`].
    pub fn extension(&self, slots: usize) -> Result<&Extension> {
        let held = &self.extensions[slots.ilog2() as usize];
        if let Some(extension) = held.get() {
            return Ok(extension);
        }
        let made = Extension::new(self.steps.plan.isa, self.shape.size, slots, self.monomials.extended(slots))?;
        Ok(held.get_or_init(|| made))
    }

    /// What one step reads.
    pub fn terms(&self, step: usize) -> &[f64] {
        self.steps.get(step)
    }

    /// The values in one step's matrix.
    pub fn matrix_length(&self) -> usize {
        self.shape.rows() * self.shape.columns * self.shape.size
    }

    /// The monomials of a step with these exponents, in one slot. They undo the factor of the butterflies across slots.
    pub(super) fn factors(&self, extension: &Extension, exponents: &[usize], slot: usize) -> Factors {
        let halves = |pattern: usize| {
            let signed = |(at, &a): (usize, &usize)| if pattern >> at & 1 == 1 { a } else { a.wrapping_neg() };
            exponents.iter().enumerate().map(signed).fold(0, usize::wrapping_add)
        };
        let halves: Vec<usize> = (0..self.pairs).map(halves).collect();
        let mut leaves = Vec::with_capacity(self.pairs * 2 * self.steps.plan.isa.lanes().pow(2));
        dispatch!(self.steps.plan.isa, |s| {
            for &halves in &halves {
                leaves.extend_from_slice(bytemuck::cast_slice(&extension.monomials.half_power(s, halves, slot).leaf));
            }
            for value in &mut leaves {
                *value *= ((1 << HEADROOM) / extension.slots) as f64;
            }
        });
        Factors { halves, leaves }
    }

    /// Writes the matrix of a step with these exponents, by slot, vector, column and row.
    pub fn sum(&self, extension: &Extension, step: usize, exponents: &[usize], matrices: &mut [f64]) {
        for (slot, matrix) in matrices.chunks_mut(self.matrix_length()).enumerate() {
            let factors = self.factors(extension, exponents, slot);
            with_pairs!(self.pairs, |PAIRS, TERMS| dispatch!(self.steps.plan.isa, |s| {
                self.sum_on::<_, _, PAIRS, TERMS>(s, step, (&extension.monomials, &factors), matrix)
            }))
        }
    }

    #[inline(always)]
    fn sum_on<const W: usize, S: Simd<W>, const PAIRS: usize, const TERMS: usize>(
        &self,
        s: S,
        step: usize,
        (monomials, factors): (&Monomials, &Factors),
        matrix: &mut [f64],
    ) {
        let (rows, columns, levels) = (self.shape.rows(), self.shape.columns, self.shape.gadget.levels);
        let terms = bytemuck::cast_slice(self.terms(step)).chunks_exact(rows * columns);
        let sums = bytemuck::cast_slice_mut::<_, Complex<S::V>>(matrix).chunks_exact_mut(rows * columns);
        for (vector, (sums, terms)) in sums.zip(terms).enumerate() {
            let (leaf, last) = (vector / W, self.shape.size / (2 * W * W) - 1);
            let factors = factors.at(s, &factors.roots(monomials, leaf, last.min(leaf + 1)), vector % W);
            let entries = Entries::<_, PAIRS, TERMS> { factors, terms, weights: &self.weights };
            for column in 0..columns {
                for row in 0..rows {
                    prefetch_span(&raw const terms[column * rows + row], LEAD, size_of_val(&terms[0]));
                    sums[column * rows + row] = entries.get(s, (rows, levels), row, column);
                }
            }
        }
    }
}

impl Factors {
    /// The root of one leaf, for each pair. It also asks for those of the leaf `coming`, which lie anywhere in a table
    /// that the key pushes out of the cache.
    #[inline(always)]
    pub fn roots<const PAIRS: usize>(
        &self,
        monomials: &Monomials,
        leaf: usize,
        coming: usize,
    ) -> [Complex<f64>; PAIRS] {
        let (halves, mut roots) = (&self.halves[..PAIRS], [Complex::zeroed(); PAIRS]);
        for pair in 0..PAIRS {
            roots[pair] = *monomials.leaf_root(leaf, halves[pair]);
            prefetch(std::ptr::from_ref(monomials.leaf_root(coming, halves[pair])).cast());
        }
        roots
    }

    /// [`Entries::factors`] for one vector of the leaf with these roots.
    #[inline(always)]
    pub fn at<const W: usize, S: Simd<W>, const PAIRS: usize>(
        &self,
        s: S,
        roots: &[Complex<f64>; PAIRS],
        vector: usize,
    ) -> [Complex<S::V>; PAIRS] {
        let (leaves, mut factors) = (&self.leaves.as_chunks::<W>().0[..2 * PAIRS * W], [Complex::zeroed(); PAIRS]);
        for pair in 0..PAIRS {
            let at = 2 * (pair * W + vector);
            let root = Complex { re: s.splat(roots[pair].re), im: s.splat(roots[pair].im) };
            factors[pair] = s.times::<false>(root, Complex { re: s.load(&leaves[at]), im: s.load(&leaves[at + 1]) });
            if pair > 0 {
                factors[pair].re = s.sub(factors[pair].re, factors[0].re);
            }
        }
        factors
    }
}

impl<V: Pod, const PAIRS: usize, const TERMS: usize> Entries<'_, V, PAIRS, TERMS> {
    #[inline(always)]
    pub fn get<const W: usize, S: Simd<W, V = V>>(
        &self,
        s: S,
        (rows, levels): (usize, usize),
        row: usize,
        column: usize,
    ) -> Complex<V> {
        let (f, terms) = (&self.factors, &self.terms[column * rows + row]);
        let mut sums = Complex { re: s.mul(f[1].re, terms[1].re), im: s.mul(f[1].re, terms[1].im) };
        for pair in 2..PAIRS {
            let (cosine, term) = (f[pair].re, terms[2 * pair - 1]);
            sums = Complex { re: s.mul_add(cosine, term.re, sums.re), im: s.mul_add(cosine, term.im, sums.im) };
        }
        let level = row.wrapping_sub(column * levels);
        if level < levels {
            sums.re = s.mul_add(f[0].re, s.splat(self.weights[level]), sums.re);
        }
        if PAIRS == 2 {
            for pair in 0..PAIRS {
                let (sine, term) = (f[pair].im, terms[2 * pair]);
                sums = Complex { re: s.neg_mul_add(sine, term.im, sums.re), im: s.mul_add(sine, term.re, sums.im) };
            }
            return sums;
        }
        // More differences have a chain of their own, since a long one would not overlap with the next.
        let mut differences = Complex { re: s.mul(f[0].im, terms[0].re), im: s.mul(f[0].im, terms[0].im) };
        for pair in 1..PAIRS {
            let (sine, term, Complex { re, im }) = (f[pair].im, terms[2 * pair], differences);
            differences = Complex { re: s.mul_add(sine, term.re, re), im: s.mul_add(sine, term.im, im) };
        }
        s.quarter_turn::<false>(sums, differences)[0]
    }
}
