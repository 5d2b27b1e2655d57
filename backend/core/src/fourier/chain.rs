//! Accumulators that are replaced by their product with a matrix, step after step.
//!
//! Between steps an accumulator exists only as the spectra of its digits. A step has two phases. In the first, all
//! accumulators meet the key, a few leaves at a time, so that it is read only once. In the second, each polynomial is
//! transformed back, decomposed and transformed again, without leaving the first-level cache.
//!
//! An accumulator may have several slots. A step's [`Extension`] says how many of them take part, evenly spaced.

use std::ops::Range;

use bytemuck::Pod;

use super::butterfly::Complex;
use super::digits::{Difference, Level};
use super::extension::{Extension, Window};
use super::matrix::Shape;
use super::plan::Plan;
use super::prefetch::{Prefetch, paced};
use super::product::ROW_GAP;
use super::spectra::{Spectra, sizes};
use super::unfolding::{Entries, Factors, UnfoldedKey, with_pairs};
use crate::Result;
use crate::glwe::PADDING;
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch};

/// The part of the key that serves every accumulator while it is in the first-level cache.
const CHUNK_BYTES: usize = 16 << 10;
/// Values between two slots, which keep the slots in different cache sets.
const SLOT_GAP: usize = 32;

pub struct Chain<'a> {
    key: &'a UnfoldedKey,
    slots: usize,
    /// Whether each accumulator has taken a step. Until then it is digits, and needs no second phase.
    multiplied: Vec<bool>,
    /// By accumulator, slot, polynomial and level. A product leaves each of its polynomials in the row of the first level.
    rows: Buffer<f64>,
    /// One vector of each row.
    digits: Buffer<f64>,
}

/// A slot of an accumulator, and what a step multiplies it by.
struct Slot<'a> {
    /// Where its rows start.
    start: usize,
    factors: Factors,
    twist: Option<&'a [f64]>,
}

impl<'a> Chain<'a> {
    pub fn new(key: &'a UnfoldedKey, members: usize, slots: usize) -> Result<Self> {
        let (shape, lanes) = (key.shape, key.steps.plan.isa.lanes());
        let rows = Buffer::zeroed(&[members, slots, slot_length(shape)])?;
        let digits = Buffer::zeroed(&[shape.rows(), 2 * lanes])?;
        Ok(Self { key, slots, multiplied: vec![false; members], rows, digits })
    }

    /// Sets one slot of an accumulator.
    pub fn start(&mut self, (member, slot): (usize, usize), input: Difference) {
        let (shape @ Shape { size, gadget, .. }, plan) = (self.key.shape, &*self.key.steps.plan);
        let rows = self.rows[(member * self.slots + slot) * slot_length(shape)..].chunks_mut(size + ROW_GAP);
        for (at, row) in rows.take(shape.rows()).enumerate() {
            let digit = (at / gadget.levels, Level::new(gadget, at % gadget.levels));
            dispatch!(plan.isa, |s| {
                let (row, idle) = (bytemuck::cast_slice_mut(&mut row[..size]), &mut Prefetch::default());
                input.write_first_pass(s, digit, &plan.passes[0], row, idle);
                plan.later_passes::<_, _, false>(s, row, idle);
            });
        }
    }

    /// The first phase of a step, for some accumulators with their exponents.
    pub fn multiply(&mut self, extension: &Extension, step: usize, members: &[(usize, &[usize])], ahead: Prefetch) {
        let (key, mut slots) = (self.key, Vec::with_capacity(members.len() * extension.slots));
        for &(member, exponents) in members {
            self.multiplied[member] = true;
            slots.extend(self.starts(extension, member).enumerate().map(|(slot, start)| Slot {
                start,
                factors: key.factors(extension, exponents, slot),
                twist: extension.twist(exponents, slot),
            }));
        }
        macro_rules! by_shape {
            ($rows:literal, $columns:literal $(, $($pairs:literal)*)?) => {
                with_pairs!(key.pairs, |PAIRS, TERMS| paced!(key.steps.plan.isa, ahead, |s, ahead| {
                    self.multiply_on::<_, _, PAIRS, TERMS, $rows, $columns>(s, (extension, step), &slots, ahead)
                }) $(, $($pairs)*)?)
            };
        }
        // The commonest shapes have loops of a known length, which keep the digits in registers. Four rows
        // leave no room for the factors of four pairs.
        match (key.shape.rows(), key.shape.columns, key.pairs) {
            (2, 2, 2 | 4) => by_shape!(2, 2, 2 4),
            (3, 3, 2 | 4) => by_shape!(3, 3, 2 4),
            (4, 2, 2) => by_shape!(4, 2, 2),
            (4, 4, 2) => by_shape!(4, 4, 2),
            (5, 5, 2) => by_shape!(5, 5, 2),
            _ => by_shape!(0, 0),
        }
    }

    /// The same for one accumulator, with the matrices that [`UnfoldedKey::sum`] wrote. It gives the same bits.
    pub fn multiply_by(&mut self, extension: &Extension, matrices: &[f64], (member, exponents): (usize, &[usize])) {
        let (shape, isa) = (self.key.shape, self.key.steps.plan.isa);
        let (first, vectors) = (member * self.slots * slot_length(shape), 0..shape.size / (2 * isa.lanes()));
        self.multiplied[member] = true;
        self.mix::<false>(extension, first, vectors.clone());
        let matrices = matrices.chunks(self.key.matrix_length());
        for (slot, (start, matrix)) in self.starts(extension, member).zip(matrices).enumerate() {
            let twist = extension.twist(exponents, slot);
            match shape.rows() {
                2 => dispatch!(isa, |s| self.multiply_by_on::<_, _, 2, 2>(s, matrix, start, twist)),
                _ => dispatch!(isa, |s| self.multiply_by_on::<_, _, 0, 0>(s, matrix, start, twist)),
            }
        }
        self.mix::<true>(extension, first, vectors);
    }

    /// The second phase, which turns the products of some accumulators into digits for their next step.
    pub fn decompose(&mut self, extension: &Extension, members: &[usize], mut ahead: Prefetch) {
        let (shape, plan) = (self.key.shape, &*self.key.steps.plan);
        for &member in members.iter().filter(|&&member| self.multiplied[member]) {
            for start in self.starts(extension, member) {
                let polynomials = self.rows[start..].chunks_mut(shape.gadget.levels * (shape.size + ROW_GAP));
                for rows in polynomials.take(shape.columns) {
                    ahead = if ahead.alternates() {
                        dispatch!(plan.isa, |s| decompose(s, plan, shape, rows, ahead.alternately()))
                    } else {
                        paced!(plan.isa, ahead, |s, ahead| decompose(s, plan, shape, rows, ahead))
                    };
                }
            }
        }
    }

    /// Takes the place of the second phase in the last step, and writes the first slot of one accumulator.
    pub fn finish(&mut self, member: usize, output: &mut [f64]) {
        let (shape @ Shape { size, gadget, .. }, plan) = (self.key.shape, &*self.key.steps.plan);
        let rows = self.rows[member * self.slots * slot_length(shape)..].chunks_mut(gadget.levels * (size + ROW_GAP));
        output.fill(0.0);
        for (row, polynomial) in rows.zip(output.chunks_mut(size + PADDING)) {
            dispatch!(plan.isa, |s| {
                let (row, idle) = (bytemuck::cast_slice_mut(&mut row[..size]), &mut Prefetch::default());
                plan.later_passes::<_, _, true>(s, row, idle);
                plan.passes[0].accumulate::<_, _, false>(s, (row, 1.0), polynomial, idle);
            });
        }
    }

    /// Where the rows start in each slot of an accumulator that takes part in a step.
    fn starts(&self, extension: &Extension, member: usize) -> impl Iterator<Item = usize> + use<> {
        let (slots, length) = (member * self.slots..(member + 1) * self.slots, slot_length(self.key.shape));
        slots.step_by(self.slots / extension.slots).map(move |slot| slot * length)
    }

    /// The butterflies across the slots of the accumulator at `start`: on some vectors of its digits, or of its product.
    #[inline(always)]
    fn mix<const INVERSE: bool>(&mut self, extension: &Extension, start: usize, vectors: Range<usize>) {
        if extension.slots > 1 {
            let shape = self.key.shape;
            let (rows, apart) = if INVERSE { (shape.columns, shape.gadget.levels) } else { (shape.rows(), 1) };
            let row_distance = apart * (shape.size + ROW_GAP);
            let slot_distance = (self.slots >> extension.slots.ilog2()) * slot_length(shape);
            extension.mix::<INVERSE>(&mut self.rows[start..], Window { vectors, rows, row_distance, slot_distance });
        }
    }

    /// `ROWS` and `COLUMNS` are as in [`sizes`].
    #[inline(always)]
    fn multiply_on<
        const W: usize,
        S: Simd<W>,
        const PAIRS: usize,
        const TERMS: usize,
        const ROWS: usize,
        const COLUMNS: usize,
    >(
        &mut self,
        s: S,
        (extension, step): (&Extension, usize),
        slots: &[Slot],
        mut ahead: Prefetch,
    ) {
        let (key, leaves) = (self.key, self.key.shape.size / (2 * W * W));
        let (rows, columns, levels) = sizes::<ROWS, COLUMNS>(key.shape);
        let weights = &key.weights[..levels];
        let terms: &[[Complex<S::V>; TERMS]] = bytemuck::cast_slice(key.terms(step));
        // The chunks are taken from the prefetcher's streams in turn.
        let streams = ahead.streams().min(leaves);
        let fitting = CHUNK_BYTES * leaves / size_of_val(terms);
        let chunk = (1 << fitting.max(1).ilog2()).min(leaves / streams);
        for at in 0..leaves / chunk {
            let first = at % streams * (leaves / streams) + at / streams * chunk;
            for member in slots.chunks(extension.slots) {
                self.mix::<false>(extension, member[0].start, first * W..(first + chunk) * W);
                for Slot { start, factors, twist } in member {
                    let mut spectra = self.spectra::<S::V>(*start, *twist);
                    for leaf in first..first + chunk {
                        let roots = factors.roots::<PAIRS>(&extension.monomials, leaf, (leaf + chunk) & (leaves - 1));
                        let terms = &terms[leaf * W * rows * columns..][..W * rows * columns];
                        for vector in 0..W {
                            let terms = &terms[vector * rows * columns..][..rows * columns];
                            let entries = Entries { factors: factors.at(s, &roots, vector), terms, weights };
                            spectra.multiply::<W, S, ROWS, COLUMNS>(
                                s,
                                leaf * W + vector,
                                #[inline(always)]
                                |row, column| {
                                    ahead.tick(row % 2);
                                    entries.get(s, (rows, levels), row, column)
                                },
                            );
                        }
                    }
                }
                self.mix::<true>(extension, member[0].start, first * W..(first + chunk) * W);
            }
        }
    }

    #[inline(always)]
    fn multiply_by_on<const W: usize, S: Simd<W>, const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        s: S,
        matrix: &[f64],
        start: usize,
        twist: Option<&[f64]>,
    ) {
        let (rows, columns, _) = sizes::<ROWS, COLUMNS>(self.key.shape);
        let mut spectra = self.spectra::<S::V>(start, twist);
        for (vector, entries) in bytemuck::cast_slice(matrix).chunks_exact(rows * columns).enumerate() {
            spectra.multiply::<W, S, ROWS, COLUMNS>(s, vector, |row, column| entries[column * rows + row]);
        }
    }

    #[inline(always)]
    fn spectra<'b, V: Pod>(&'b mut self, start: usize, twist: Option<&'b [f64]>) -> Spectra<'b, V> {
        Spectra {
            shape: self.key.shape,
            rows: bytemuck::cast_slice_mut(&mut self.rows[start..]),
            digits: bytemuck::cast_slice_mut(&mut self.digits),
            twist: twist.map(bytemuck::cast_slice),
        }
    }
}

/// The values from one slot to the next.
#[inline(always)]
fn slot_length(shape: Shape) -> usize {
    shape.rows() * (shape.size + ROW_GAP) + SLOT_GAP
}

/// Replaces the product in the first of some rows by its digits, a level in each.
#[inline(always)]
fn decompose<const W: usize, S: Simd<W>>(
    s: S,
    plan: &Plan,
    shape: Shape,
    rows: &mut [f64],
    mut ahead: Prefetch,
) -> Prefetch {
    let rows: &mut [Complex<S::V>] = bytemuck::cast_slice_mut(rows);
    let (length, row_length) = (shape.size / (2 * W), (shape.size + ROW_GAP) / (2 * W));
    let (first, others) = rows.split_at_mut(row_length);
    plan.later_passes::<W, S, true>(s, first, &mut ahead);
    if shape.gadget.levels == 1 {
        Level::new(shape.gadget, 0).join_into_digits(s, &plan.passes[0], &mut first[..length], &mut ahead);
    } else {
        plan.passes[0].apply::<W, S, true>(s, first, 0, length, &mut ahead);
        for (at, row) in others.chunks_mut(row_length).enumerate() {
            row.copy_from_slice(first);
            Level::new(shape.gadget, at + 1).keep_digits::<W, S, false>(s, &mut row[..length], &mut ahead);
        }
        Level::new(shape.gadget, 0).keep_digits::<W, S, true>(s, &mut first[..length], &mut ahead);
    }
    for row in rows.chunks_mut(row_length) {
        plan.passes[0].apply::<W, S, false>(s, row, 0, length, &mut ahead);
        plan.later_passes::<W, S, false>(s, row, &mut ahead);
    }
    ahead
}
