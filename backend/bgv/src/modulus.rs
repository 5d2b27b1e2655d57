//! Arithmetic modulo an odd number below 2^60.

use std::hint::select_unpredictable;

pub const MOST_BITS: u32 = 60;
/// The products that are added before a reduction. More would not fit in registers.
const MOST_TERMS: usize = 5;
const BLOCK: usize = 128;

/// What multiplies a vector, in Montgomery's form.
#[derive(Clone, Copy)]
pub enum Weight<'a> {
    All(u64),
    Each(&'a [u64]),
}

/// Words below 2^60, and their weight.
pub type Term<'a> = (&'a [u64], Weight<'a>);

#[derive(Clone, Copy)]
pub struct Modulus {
    pub value: u64,
    /// Modulo 2^64.
    inverse: u64,
}

impl Modulus {
    pub fn new(value: u64) -> Self {
        // Each of Newton's steps doubles the three bits that are right at first.
        let inverse = (0..5).fold(value, |x, _| x.wrapping_mul(2u64.wrapping_sub(value.wrapping_mul(x))));
        Self { value, inverse }
    }

    /// Slow, and meant for constants.
    pub fn mul(self, a: u64, b: u64) -> u64 {
        (u128::from(a) * u128::from(b) % u128::from(self.value)) as u64
    }

    pub fn product(self, factors: impl IntoIterator<Item = u64>) -> u64 {
        factors.into_iter().fold(1, |product, factor| self.mul(product, factor))
    }

    /// By Fermat's theorem.
    pub fn invert(self, a: u64) -> u64 {
        (0..MOST_BITS).rev().fold(1, |power, bit| {
            let square = self.mul(power, power);
            if (self.value - 2) >> bit & 1 == 1 { self.mul(square, a) } else { square }
        })
    }

    /// a × 2^64
    pub fn montgomery(self, a: u64) -> u64 {
        ((u128::from(a) << 64) % u128::from(self.value)) as u64
    }

    pub fn weight(self, a: u64) -> Weight<'static> {
        Weight::All(self.montgomery(a))
    }

    pub fn signed_weight(self, a: i64) -> Weight<'static> {
        self.weight(a.rem_euclid(self.value as i64) as u64)
    }

    #[inline(always)]
    pub fn centred(self, a: u64) -> i64 {
        a as i64 - select_unpredictable(a > self.value / 2, self.value as i64, 0)
    }

    /// Of a number above minus the modulus and below it, in two's complement.
    #[inline(always)]
    pub fn residue(self, a: u64) -> u64 {
        a.wrapping_add(self.value & (a as i64 >> 63) as u64)
    }

    /// a / 2^64, for a high word below the modulus.
    #[inline(always)]
    pub fn reduce(self, a: u128) -> u64 {
        let multiple = u128::from((a as u64).wrapping_mul(self.inverse)) * u128::from(self.value);
        self.residue(((a >> 64) as u64).wrapping_sub((multiple >> 64) as u64))
    }

    pub fn scale(self, words: &mut [u64], factor: u64) {
        let factor = u128::from(self.montgomery(factor));
        words.iter_mut().for_each(|word| *word = self.reduce(u128::from(*word) * factor));
    }

    /// Fills `out` with the sum of one or more terms.
    pub fn sum(self, terms: &[Term], out: &mut [u64]) {
        let mut constants = [[0; BLOCK]; MOST_TERMS];
        for (group, terms) in terms.chunks(terms.len().div_ceil(terms.len().div_ceil(MOST_TERMS))).enumerate() {
            let pass = match terms.len() {
                1 => Self::pass::<1>,
                2 => Self::pass::<2>,
                3 => Self::pass::<3>,
                4 => Self::pass::<4>,
                _ => Self::pass::<MOST_TERMS>,
            };
            for (constant, term) in constants.iter_mut().zip(terms) {
                if let Weight::All(weight) = term.1 {
                    constant.fill(weight);
                }
            }
            pass(self, terms, &constants, group > 0, out);
        }
    }

    /// A constant weight is read from its row of `constants`, so that one loop serves both kinds.
    fn pass<const TERMS: usize>(self, terms: &[Term], constants: &[[u64; BLOCK]], adds: bool, out: &mut [u64]) {
        for (number, block) in out.chunks_mut(BLOCK).enumerate() {
            let (start, length) = (number * BLOCK, block.len());
            let mut factors = [(&[][..], &[][..]); TERMS];
            for term in 0..TERMS {
                let weights = match terms[term].1 {
                    Weight::All(_) => &constants[term][..],
                    Weight::Each(weights) => &weights[start..],
                };
                factors[term] = (&terms[term].0[start..][..length], &weights[..length]);
            }
            for i in 0..length {
                let mut sum = 0;
                for (words, weights) in factors {
                    sum += u128::from(words[i]) * u128::from(weights[i]);
                }
                let sum = self.reduce(sum);
                block[i] = if adds { self.residue((block[i] + sum).wrapping_sub(self.value)) } else { sum };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_sums_of_the_largest_words_are_exact() {
        let words = [(1 << MOST_BITS) - 1; BLOCK];
        for value in [97, (1 << MOST_BITS) - 93] {
            let (modulus, weights) = (Modulus::new(value), [value - 1; BLOCK]);
            for count in [1, 2, 3, 4, 5, 6, 11, 500] {
                let mut out = [0; BLOCK];
                modulus.sum(&vec![(&words[..], Weight::Each(&weights)); count], &mut out);
                assert_eq!(modulus.montgomery(out[3]), modulus.product([words[0], value - 1, count as u64]));
            }
        }
    }
}
