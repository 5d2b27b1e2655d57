//! The points at which an unfolded step multiplies an extended accumulator.
//!
//! An accumulator of E slots is a polynomial in Y, where Y^E = X, and slot j holds the coefficients of Y^j X^i. At a
//! point x of the spectrum, the slots make a polynomial modulo Y^E - x. One butterfly across them gives its values at
//! the E roots of x. A power of Y is a number at each of those, and the key has the same value at all of them. So every
//! slot then takes an ordinary unfolded step, with its own monomials, and they share one reading of the key.

use std::ops::Range;

use bytemuck::Zeroable;

use super::butterfly::{Butterflies, Complex};
use super::monomials::Monomials;
use crate::memory::Buffer;
use crate::simd::{Simd, dispatch};
use crate::{Isa, Result};

/// The most slots that one butterfly takes. More would add passes, whose error the noise model has no room for.
pub const WIDEST_EXTENSION: usize = 8;

pub struct Extension {
    pub slots: usize,
    /// The powers of Y.
    pub(super) monomials: Monomials,
    isa: Isa,
    /// The spectrum of Y^(1/2), for each slot.
    half_steps: Buffer<f64>,
    /// For each vector, the powers 1 to E - 1 of its first root. An unused vector comes first, in the place of power 0.
    powers: Buffer<f64>,
}

/// Where the same few vectors lie in some rows of each slot. The distances count values.
pub(super) struct Window {
    pub vectors: Range<usize>,
    pub rows: usize,
    pub row_distance: usize,
    pub slot_distance: usize,
}

impl Extension {
    /// `monomials` are the powers of Y.
    pub(super) fn new(isa: Isa, size: usize, slots: usize, monomials: Monomials) -> Result<Self> {
        let mut half_steps = Buffer::zeroed(&[slots, size])?;
        let mut powers = Buffer::zeroed(&[(slots - 1) * size + 2 * isa.lanes()])?;
        dispatch!(isa, |s| {
            for (slot, spectrum) in half_steps.chunks_mut(size).enumerate() {
                monomials.write_half_power(s, (1, slot), spectrum, 1);
            }
            for power in 1..slots {
                monomials.write_half_power(s, (2 * power, 0), &mut powers[power * 2 * isa.lanes()..], slots - 1);
            }
        });
        Ok(Self { slots, monomials, isa, half_steps, powers })
    }

    /// The spectrum of Y^(1/2) in one slot, if the product of a step with these exponents must be multiplied by it.
    pub(super) fn twist(&self, exponents: &[usize], slot: usize) -> Option<&[f64]> {
        let size = self.half_steps.len() / self.slots;
        (exponents.iter().sum::<usize>() % 2 == 1).then(|| &self.half_steps[slot * size..][..size])
    }

    /// Turns the spectra of two or more slots into values at the roots, or those back into spectra (times E).
    #[inline(never)]
    pub(super) fn mix<const INVERSE: bool>(&self, values: &mut [f64], window: Window) {
        match self.slots {
            2 => dispatch!(self.isa, |s| self.mix_on::<_, _, 2, INVERSE>(s, values, window)),
            4 => dispatch!(self.isa, |s| self.mix_on::<_, _, 4, INVERSE>(s, values, window)),
            _ => dispatch!(self.isa, |s| self.mix_on::<_, _, WIDEST_EXTENSION, INVERSE>(s, values, window)),
        }
    }

    #[inline(always)]
    fn mix_on<const W: usize, S: Simd<W>, const E: usize, const INVERSE: bool>(
        &self,
        s: S,
        values: &mut [f64],
        Window { vectors, rows, row_distance, slot_distance }: Window,
    ) {
        let values: &mut [Complex<S::V>] = bytemuck::cast_slice_mut(values);
        let powers: &[Complex<S::V>] = bytemuck::cast_slice(&self.powers);
        let (row_distance, slot_distance) = (row_distance / (2 * W), slot_distance / (2 * W));
        for vector in vectors {
            let powers = powers[vector * (E - 1)..].first_chunk::<E>().expect("every vector has its powers");
            for row in 0..rows {
                let (at, mut x) = (row * row_distance + vector, [Complex::zeroed(); E]);
                for slot in 0..E {
                    x[slot] = values[at + slot * slot_distance];
                }
                s.butterfly::<E, INVERSE>(&mut x, powers);
                for slot in 0..E {
                    values[at + slot * slot_distance] = x[slot];
                }
            }
        }
    }
}
