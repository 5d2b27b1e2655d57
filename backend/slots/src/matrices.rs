//! The transforms between coefficients and slots, as a few sparse unitary matrices (Chen, Chillotti and Song, "Improved
//! bootstrapping for approximate homomorphic encryption").
//!
//! The n coefficients of the subring fold into m = n/2 complex numbers, which the slots hold in bit-reversed order. A
//! level merges some butterflies of the transform between the two. Each level also rotates its result, so that its
//! diagonals all lie on one side and one key serves every giant step. The rotations of a whole transform cancel.
//!
//! Unless the values fill the ring, the slots hold the m real parts and then the m imaginary parts. The widest level
//! parts them, or joins them.

use num_complex::Complex64;

use crate::Parameters;
use crate::embedding::{Embedding, reversed};

pub struct Level {
    /// The distance between its diagonals.
    pub stride: usize,
    radix: usize,
    pub diagonals: usize,
    pub babies: usize,
    /// How far its input and its result are rotated, in two's complement.
    shifts: [usize; 2],
    /// Whether it goes from coefficients to slots.
    inverse: bool,
}

/// In the order that a transform takes them. The widest has half as many diagonals, and so gets the largest radix.
pub fn levels(parameters: &Parameters, count: usize, inverse: bool) -> Vec<Level> {
    let (butterflies, mut shift) = ((parameters.slots / 2).ilog2() as usize, 0usize);
    let merged = |level: usize| (butterflies + level) / count;
    let level = |turn: usize| {
        let number = if inverse { count - 1 - turn } else { turn };
        let (stride, radix) = (1usize << (0..number).map(merged).sum::<usize>(), 1 << merged(number));
        let (moved, diagonals) = match number {
            _ if count == 1 => (0, radix),
            _ if number == count - 1 => (stride.wrapping_neg(), radix),
            0 => (radix, 2 * radix),
            _ => (stride * (radix - 1), 2 * radix - 1),
        };
        let shifts = [shift, shift.wrapping_add(moved)];
        shift = shifts[1];
        Level { stride, radix, diagonals, babies: parameters.baby_steps.min(diagonals), shifts, inverse }
    };
    (0..count).map(level).collect()
}

impl Level {
    /// Those of its baby steps, and of its giant step if it has one.
    pub fn distances(&self) -> impl Iterator<Item = usize> {
        (1..=self.babies.min(self.diagonals - 1)).map(|steps| steps * self.stride)
    }

    /// The slots after which its diagonals repeat.
    fn period(&self, parameters: &Parameters) -> usize {
        let period = self.stride * self.radix;
        if period == parameters.slots / 2 && !parameters.is_full() { 2 * period } else { period }
    }

    /// The words in a limb of a diagonal.
    pub fn stored_words(&self, parameters: &Parameters) -> usize {
        lathe_bgv::rns::Plaintext::words(parameters.ring_size, 2 * self.period(parameters))
    }

    /// One period of a diagonal, rotated back by the giant steps that follow it.
    pub fn diagonal(&self, parameters: &Parameters, embedding: &Embedding, number: usize) -> Vec<Complex64> {
        let (m, period) = (parameters.slots / 2, self.period(parameters));
        let (merged, norm) = (self.stride * (self.radix - 1), (self.radix as f64).sqrt().recip());
        let entry = |j: usize| {
            let j = j.wrapping_sub(number / self.babies * self.babies * self.stride);
            let (to, from) =
                (j.wrapping_add(self.shifts[1]), j.wrapping_add(number * self.stride).wrapping_add(self.shifts[0]));
            if (to ^ from) & !merged & (m - 1) != 0 {
                return Complex64::ZERO;
            }
            let (slot, coefficient) = if self.inverse { (from, to) } else { (to, from) };
            let mut entry = embedding.entry(m, slot & (m - 1), reversed(m, coefficient & merged)) * norm;
            if period > m && coefficient & m != 0 {
                entry *= Complex64::I;
            }
            if self.inverse { entry.conj() } else { entry }
        };
        (0..period).map(entry).collect()
    }
}
