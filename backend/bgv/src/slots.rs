//! Where slots lie in a transform.
//!
//! With z the least root of X^N + 1, slot i of the first row is the value at z^(5^i), and slot i of the second is the
//! value at its inverse. Stored ciphertexts depend on this definition.

use lathe_core::{Result, ensure};

use crate::rns::{Limb, Permutation, Prime};

/// For each slot, ±5^i modulo 2N.
fn powers(size: usize) -> impl Iterator<Item = usize> {
    let row = move |first| std::iter::successors(Some(first), move |power| Some((power * 5) & (2 * size - 1)));
    row(1).take(size / 2).chain(row(2 * size - 1).take(size / 2))
}

impl Permutation {
    /// Each slot takes the value that is `distance` further along its row. N/2 or more also swaps the rows.
    pub fn rotation(size: usize, distance: usize) -> Result<Self> {
        ensure!((1..size).contains(&distance), "a rotation's distance must be 1 to {}, not {distance}", size - 1);
        let power = powers(size).nth(distance).unwrap_or(1);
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
}

impl Encoder {
    pub fn new(prime: Prime) -> Result<Self> {
        Ok(Self { slots: Permutation::slots(&prime)?, prime })
    }

    /// The centred coefficients of the polynomial whose slots repeat `values` times `factor`. Of a single value, just
    /// the constant term.
    pub fn encode(&self, values: &[u64], factor: u64) -> Result<Vec<i64>> {
        let (modulus, values) = (self.prime.modulus, self.prime.checked(values)?);
        if let [value] = *values {
            return Ok(vec![modulus.centred(modulus.mul(value, factor))]);
        }
        let coefficients = self.prime.coefficients(self.slots.undo(values)?, factor);
        Ok(coefficients.iter().map(|&word| modulus.centred(word)).collect())
    }

    pub fn decode(&self, coefficients: Limb) -> Result<Limb> {
        self.slots.apply(&self.prime.values(coefficients))
    }
}
