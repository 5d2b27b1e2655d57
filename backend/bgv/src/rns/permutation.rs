//! Automorphisms, which only move the values of a transform.

use lathe_core::Result;

use super::limb::Limb;

/// For each place of a limb, the place that it takes its value from.
pub struct Permutation(Vec<u32>);

impl Permutation {
    /// Place p of a transform holds the value at its own root to this power.
    pub fn exponent(size: usize, place: usize) -> usize {
        2 * reversed(size, place) + 1
    }

    /// Takes the values at these odd powers of the root, one for each place.
    pub fn of_exponents(size: usize, exponents: impl Iterator<Item = usize>) -> Self {
        Self(exponents.map(|exponent| reversed(size, (exponent & (2 * size - 1)) / 2) as u32).collect())
    }

    /// X -> X^power, for an odd power.
    pub fn automorphism(size: usize, power: usize) -> Self {
        Self::of_exponents(size, (0..size).map(|to| Self::exponent(size, to).wrapping_mul(power)))
    }

    pub fn apply(&self, limb: &[u64]) -> Result<Limb> {
        let mut moved = Limb::unfilled(self.0.len())?;
        self.gather(limb, 0, &mut moved);
        Ok(moved)
    }

    /// Fills `out` with the result from place `start` on.
    pub fn gather(&self, limb: &[u64], start: usize, out: &mut [u64]) {
        out.iter_mut().zip(&self.0[start..]).for_each(|(word, &from)| *word = limb[from as usize]);
    }

    /// Repeats `values` to fill the ring.
    pub fn undo(&self, values: &[u64]) -> Result<Limb> {
        let mut limb = Limb::unfilled(self.0.len())?;
        self.0.iter().zip(values.iter().cycle()).for_each(|(&to, &value)| limb[to as usize] = value);
        Ok(limb)
    }
}

fn reversed(size: usize, number: usize) -> usize {
    number.reverse_bits() >> (usize::BITS - size.ilog2())
}
