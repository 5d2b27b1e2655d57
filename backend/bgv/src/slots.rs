//! Where slots lie in a transform.
//!
//! With z the least root of X^N + 1, slot i of the first row is the value at z^(5^i), and slot i of the second is the
//! value at its inverse. Stored ciphertexts depend on this definition. Where there are n < N slots, they are those of
//! the subring of X^(N/n).

use lathe_core::{Result, ensure};
use zeroize::Zeroizing;

use crate::rns::{Limb, Permutation, Prime};

/// For each slot, ±5^i modulo 2N.
fn powers(size: usize) -> impl Iterator<Item = usize> {
    let row = move |first| std::iter::successors(Some(first), move |power| Some((power * 5) & (2 * size - 1)));
    row(1).take(size / 2).chain(row(2 * size - 1).take(size / 2))
}

impl Permutation {
    /// Each slot takes the value that is `distance` further along its row. A row's length more also swaps the rows.
    pub fn rotation(size: usize, slots: usize, distance: usize) -> Result<Self> {
        ensure!((1..slots).contains(&distance), "a rotation's distance must be 1 to {}, not {distance}", slots - 1);
        let power = powers(size).nth(distance % (slots / 2) + distance / (slots / 2) * (size / 2)).unwrap_or(1);
        Ok(Self::automorphism(size, power))
    }

    /// Takes a transform to its slots.
    pub fn slots(prime: &Prime) -> Result<Self> {
        let (size, mut x) = (prime.size(), prime.constant(0)?);
        x[1] = 1;
        let roots = prime.values(x);
        let least = Self::exponent(size, (0..size).min_by_key(|&place| roots[place]).unwrap_or(0));
        Ok(Self::of_exponents(size, powers(size).map(|power| least * power)))
    }
}

/// A plaintext prime.
pub struct Encoder {
    pub prime: Prime,
    slots: Permutation,
    ring_size: usize,
}

/// The coefficients of a subring's polynomial, among those of the ring.
pub fn spaced(coefficients: &[i64], ring_size: usize) -> Vec<i64> {
    let mut spaced = vec![0; ring_size];
    spaced.iter_mut().step_by(ring_size / coefficients.len()).zip(coefficients).for_each(|(to, &from)| *to = from);
    spaced
}

impl Encoder {
    /// The prime's transform has a place for each slot.
    pub fn new(prime: Prime, ring_size: usize) -> Result<Self> {
        Ok(Self { slots: Permutation::slots(&prime)?, prime, ring_size })
    }

    /// The z at which slot 0 is the value.
    pub fn root(&self) -> Result<u64> {
        Ok(self.decode(self.prime.residues(&[0, 1], 1)?)?[0])
    }

    /// The centred coefficients of the polynomial whose slots repeat `values` times `factor`. Of a single value, just
    /// the constant term. The values may be a secret key, so it leaves no other copy.
    pub fn encode(&self, values: &[u64], factor: u64) -> Result<Vec<i64>> {
        let (modulus, values) = (self.prime.modulus, self.prime.checked(values)?);
        if let [value] = *values {
            return Ok(vec![modulus.centred(modulus.mul(value, factor))]);
        }
        let coefficients = Zeroizing::new(self.prime.coefficients(self.slots.undo(values)?, factor));
        let mut spaced = vec![0; self.ring_size];
        let places = spaced.iter_mut().step_by(self.ring_size / coefficients.len());
        places.zip(coefficients.iter()).for_each(|(to, &word)| *to = modulus.centred(word));
        Ok(spaced)
    }

    pub fn decode(&self, coefficients: Limb) -> Result<Limb> {
        self.slots.apply(&self.prime.values(coefficients))
    }
}

#[cfg(test)]
mod tests {
    use lathe_core::Isa;

    use super::*;

    #[test]
    fn encoding_leaves_nothing_in_spare_memory() -> Result<()> {
        let encoder = Encoder::new(Prime::new(Isa::available()[0], 64, 65537)?, 64)?;
        let coefficients = encoder.encode(&Vec::from_iter((0..64u64).map(|slot| slot * slot % 3)), 1)?;
        let residues = Vec::from_iter(coefficients.iter().map(|each| each.rem_euclid(65537) as u64));
        assert_ne!(Limb::unfilled(64)?[..], residues[..]);
        Ok(())
    }
}
