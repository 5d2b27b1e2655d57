//! Plaintexts modulo t or t², and the butterflies between their slots and their coefficients.
//!
//! A vector of slots is two rows. One of fewer slots is a plaintext of a subring, and stands for its repeats in each row.

use std::iter::successors;
use std::ops::Range;

use crate::rns::Modulus;

pub struct Plain {
    pub t: u64,
    pub modulus: Modulus,
    /// The powers of the root at which slot 0 is the value.
    roots: Vec<u64>,
    /// The powers of 5, modulo the order of that root.
    exponents: Vec<usize>,
}

impl Plain {
    /// Takes a root of the order 2 × `slots` modulo t. Its t-th power is the same root modulo t².
    pub fn new(t: u64, root: u64, slots: usize, wide: bool) -> Self {
        let modulus = Modulus::new(if wide { t * t } else { t });
        let root = power(modulus, root, t);
        let roots = successors(Some(1), |&it| Some(modulus.mul(it, root))).take(2 * slots).collect();
        let exponents = successors(Some(1), |it| Some(it * 5 % (2 * slots))).take(slots / 2).collect();
        Self { t, modulus, roots, exponents }
    }

    pub fn mul(&self, a: u64, b: u64) -> u64 {
        self.modulus.mul(a, b)
    }

    /// By Euler's theorem.
    pub fn divide(&self, a: u64, b: u64) -> u64 {
        self.mul(a, power(self.modulus, b, self.t * (self.t - 1) - 1))
    }

    pub fn add(&self, a: u64, b: u64) -> u64 {
        self.modulus.residue((a + b).wrapping_sub(self.modulus.value))
    }

    pub fn subtract(&self, a: u64, b: u64) -> u64 {
        self.modulus.residue(a.wrapping_sub(b))
    }

    /// Does some butterflies towards slots, or undoes them but for a factor of 2 each.
    ///
    /// Number 0 joins the two rows. Number b joins the slots of the even and the odd coefficients of a polynomial, which
    /// lie 2^(b - 1) apart.
    pub fn butterflies(&self, values: &mut [u64], numbers: Range<usize>, undo: bool) {
        let (order, row) = (self.roots.len(), values.len() / 2);
        let mut numbers = Vec::from_iter(numbers);
        if undo {
            numbers.reverse();
        }
        for number in numbers {
            let distance = if number == 0 { row } else { 1 << (number - 1) };
            for (block, pairs) in values.chunks_mut(2 * distance).enumerate() {
                let inverted = undo != (2 * block * distance >= row);
                let (near, far) = pairs.split_at_mut(distance);
                for (at, (u, v)) in near.iter_mut().zip(far).enumerate() {
                    let exponent = (self.exponents[at] * (order >> (number + 2))) & (order - 1);
                    let root = self.roots[if inverted { order - exponent } else { exponent }];
                    (*u, *v) = if undo {
                        (self.add(*u, *v), self.mul(self.subtract(*u, *v), root))
                    } else {
                        let odd = self.mul(*v, root);
                        (self.add(*u, odd), self.subtract(*u, odd))
                    };
                }
            }
        }
    }

    pub fn slots(&self, coefficients: &[u64]) -> Vec<u64> {
        let mut values = bit_reversed(coefficients);
        self.butterflies(&mut values, 0..coefficients.len().ilog2() as usize, false);
        values
    }

    /// They are centred.
    pub fn coefficients(&self, mut slots: Vec<u64>) -> Vec<i64> {
        let size = slots.len();
        self.butterflies(&mut slots, 0..size.ilog2() as usize, true);
        self.modulus.scale(&mut slots, self.divide(1, size as u64));
        bit_reversed(&slots).into_iter().map(|word| self.modulus.centred(word)).collect()
    }
}

fn power(modulus: Modulus, base: u64, exponent: u64) -> u64 {
    let step = |it, bit: u32| modulus.mul(modulus.mul(it, it), if exponent >> bit & 1 == 1 { base } else { 1 });
    (0..u64::BITS).rev().fold(1, step)
}

/// Reverses the bits of each place within its row.
fn bit_reversed(values: &[u64]) -> Vec<u64> {
    let row = values.len() / 2;
    let source = |at: usize| at & row | (at % row).reverse_bits() >> (usize::BITS - row.ilog2());
    (0..values.len()).map(|at| values[source(at)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_values_at_the_roots_modulo_the_square() {
        let plain = Plain::new(97, 19, 16, true);
        assert_eq!(plain.roots[16], 97 * 97 - 1);
        for size in [4, 16] {
            let coefficients: Vec<_> = (0..size).map(|at| at as u64 * 211 + 5).collect();
            let slots = plain.slots(&coefficients);
            for (at, &slot) in slots.iter().enumerate() {
                let exponent = 5usize.pow((at % (size / 2)) as u32) * 16 / size % 32;
                let root = plain.roots[if at < size / 2 { exponent } else { 32 - exponent }];
                assert_eq!(slot, coefficients.iter().rev().fold(0, |sum, &it| (sum * root + it) % (97 * 97)));
            }
            assert!(plain.coefficients(slots).into_iter().eq(coefficients.iter().map(|&it| it as i64)));
        }
    }
}
