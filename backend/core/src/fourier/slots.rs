//! A step of a block rotation on an extended accumulator. Each slot is transformed once, and then meets every GGSW
//! of the block on behalf of the slots that read it.

use bytemuck::Zeroable;

use super::butterfly::{Butterflies, Complex, Leaf};
use super::digits::{Difference, Level};
use super::matrix::{Matrices, Shape};
use super::monomials::{Monomials, fetch_ahead};
use super::prefetch::{Prefetch, paced};
use super::product::ROW_GAP;
use crate::Result;
use crate::glwe::{Glwes, PADDING};
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch};

/// One thread's scratch space. Both buffers hold spectra, by slot and then by row or column.
pub struct SlotProducts<'a> {
    key: &'a Matrices,
    monomials: &'a Monomials,
    slots: usize,
    digits: Buffer<f64>,
    sums: Buffer<f64>,
}

impl<'a> SlotProducts<'a> {
    pub fn new(key: &'a Matrices, monomials: &'a Monomials, slots: usize) -> Result<Self> {
        let spectra = |count: usize| Buffer::zeroed(&[slots, count, key.shape.size + ROW_GAP]);
        Ok(Self { key, monomials, slots, digits: spectra(key.shape.rows())?, sums: spectra(key.shape.columns)? })
    }

    /// Adds its product with matrix `first + t`, times X^exponents[t] - 1, to the accumulator that starts at `start`.
    pub fn step(
        &mut self,
        (first, exponents): (usize, &[usize]),
        (glwes, start): (&mut Glwes, usize),
        zero: &[f64],
        ahead: &mut Prefetch,
    ) {
        let isa = self.key.plan.isa;
        for slot in 0..self.slots {
            let input = Difference { plus: glwes.get(start + slot), shift: 0, minus: zero };
            *ahead = paced!(isa, *ahead, |s, ahead| self.transform(s, slot, input, ahead));
        }
        dispatch!(isa, |s| self.mix(s, first, exponents));
        for slot in 0..self.slots {
            *ahead = paced!(isa, *ahead, |s, ahead| self.accumulate(s, slot, glwes.get_mut(start + slot), ahead));
        }
    }

    #[inline(always)]
    fn transform<const W: usize, S: Simd<W>>(
        &mut self,
        s: S,
        slot: usize,
        input: Difference,
        mut ahead: Prefetch,
    ) -> Prefetch {
        let (shape @ Shape { size, gadget, .. }, plan) = (self.key.shape, &*self.key.plan);
        for (at, row) in self.digits.chunks_mut(size + ROW_GAP).skip(slot * shape.rows()).take(shape.rows()).enumerate()
        {
            let (row, level) = (bytemuck::cast_slice_mut(&mut row[..size]), Level::new(gadget, at % gadget.levels));
            input.write_first_pass(s, (at / gadget.levels, level), &plan.passes[0], row, &mut ahead);
            plan.later_passes::<W, S, false>(s, row, &mut ahead);
        }
        ahead
    }

    /// Slot j takes slot j - e times X^(e / slots), where slot -i is X times slot `slots - i`. It also takes itself,
    /// times the negated sum of the matrices. One vector at a time, that is a small product of two matrices.
    #[inline(always)]
    fn mix<const W: usize, S: Simd<W>>(&mut self, s: S, first: usize, exponents: &[usize]) {
        let (shape, slots, monomials) = (self.key.shape, self.slots, self.monomials);
        let (rows, columns, length) = (shape.rows(), shape.columns, (shape.size + ROW_GAP) / (2 * W));
        let digits: &[Complex<S::V>] = bytemuck::cast_slice(&self.digits);
        let sums: &mut [Complex<S::V>] = bytemuck::cast_slice_mut(&mut self.sums);
        let (x, zero, entries) = (monomials.monomial(s, 1), Complex::zeroed(), rows * columns);
        let mut terms = Vec::with_capacity(exponents.len());
        for (t, &e) in exponents.iter().enumerate() {
            let matrix: &[Leaf<S::V, W>] = bytemuck::cast_slice(self.key.get(first + t));
            terms.push((matrix, monomials.monomial(s, e / slots)));
        }
        let places: Vec<usize> = (0..entries).map(|at| shape.place(0, at / columns, at % columns)).collect();
        let starts = |e: usize| (0..rows).map(move |row| (2 * row + 1) * slots - e % slots);
        let starts: Vec<usize> = [0].iter().chain(exponents).flat_map(|&e| starts(e)).collect();
        let (mut window, mut factors) = (vec![zero; 2 * slots * rows], vec![zero; starts.len() * columns]);
        for vector in 0..shape.size / 2 / W {
            let x = monomials.at(s, &x, vector, zero);
            for row in 0..rows {
                let (wrapped, straight) = window[2 * slots * row..][..2 * slots].split_at_mut(slots);
                for slot in 0..slots {
                    straight[slot] = digits[(slot * rows + row) * length + vector];
                    wrapped[slot] = s.times::<false>(straight[slot], x);
                }
            }
            factors[..entries].fill(zero);
            for (t, (matrix, monomial)) in terms.iter().enumerate() {
                let (own, rest) = factors.split_at_mut((t + 1) * entries);
                let (root, leaf) =
                    (monomials.at(s, monomial, vector, zero), &matrix[vector / W * entries..][..entries]);
                for (at, ((own, factor), &place)) in own.iter_mut().zip(rest).zip(&places).enumerate() {
                    let entry = &leaf[place][vector % W];
                    fetch_ahead(leaf, vector % W * entries + at);
                    (*own, *factor) = (s.sum_and_difference(*own, *entry)[1], s.times::<false>(*entry, root));
                }
            }
            for (slot, column) in (0..slots / 2).flat_map(|a| (0..columns.div_ceil(2)).map(move |b| (2 * a, 2 * b))) {
                // An odd last column takes the one before it along again.
                let (column, mut totals) = (column.min(columns - 2), [[zero; 2]; 2]);
                for (at, &start) in starts.iter().enumerate() {
                    let (x, y) = (&window[start + slot..][..2], &factors[at * columns + column..][..2]);
                    for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                        totals[i][j] = s.times_add(x[i], y[j], totals[i][j]);
                    }
                }
                for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    sums[((slot + i) * columns + column + j) * length + vector] = totals[i][j];
                }
            }
        }
    }

    #[inline(always)]
    fn accumulate<const W: usize, S: Simd<W>>(
        &mut self,
        s: S,
        slot: usize,
        output: &mut [f64],
        mut ahead: Prefetch,
    ) -> Prefetch {
        let (Shape { size, columns, .. }, plan) = (self.key.shape, &*self.key.plan);
        let rows = self.sums.chunks_mut(size + ROW_GAP).skip(slot * columns);
        for (row, polynomial) in rows.zip(output.chunks_mut(size + PADDING)) {
            let row = bytemuck::cast_slice_mut(&mut row[..size]);
            plan.later_passes::<W, S, true>(s, row, &mut ahead);
            plan.passes[0].accumulate::<W, S, false>(s, (row, 1.0), polynomial, &mut ahead);
        }
        ahead
    }
}
