//! Automorphisms, which only move the values of a transform.

use lathe_core::{Result, prefetch_into};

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
        Limb::collect(self.0.iter().map(|&from| limb[from as usize]))
    }

    /// Fills `out` with the aligned block of an automorphism's result that begins at `start`. It comes whole from
    /// another block. That is read out of order, so the next one is asked for meanwhile.
    pub(super) fn gather_block(&self, limb: &[u64], start: usize, out: &mut [u64]) {
        let mask = out.len() - 1;
        let [source, next] =
            [start, start + out.len()].map(|at| &limb[self.0[at % limb.len()] as usize & !mask..][..=mask]);
        let lines = out.as_chunks_mut::<8>().0.iter_mut().zip(self.0[start..].as_chunks::<8>().0);
        for ((words, places), next) in lines.zip(next.as_chunks::<8>().0) {
            prefetch_into::<false>(next.as_ptr().cast());
            for i in 0..8 {
                words[i] = source[places[i] as usize & mask];
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_automorphism_moves_whole_blocks() -> Result<()> {
        let limb = Vec::from_iter(0..256);
        for (power, block) in [(5, 8), (25, 64), (257, 16), (511, 32), (3, 256)] {
            let (permutation, mut found) = (Permutation::automorphism(256, power), vec![0; 256]);
            for (number, out) in found.chunks_mut(block).enumerate() {
                permutation.gather_block(&limb, number * block, out);
            }
            assert_eq!(found, permutation.apply(&limb)?[..]);
        }
        Ok(())
    }
}
