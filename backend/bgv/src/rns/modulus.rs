//! Arithmetic modulo an odd number below 2^60.

use std::hint::select_unpredictable;

pub const MOST_BITS: u32 = 60;
/// The products that are added before a reduction. More would not fit in registers.
const MOST_TERMS: usize = 5;
const BLOCK: usize = 128;
/// A prime of at most so many bits is narrow: doubles can hold its products exactly.
const NARROW_BITS: u32 = 50;
/// A run of equal weights fills the widest vector.
pub const SHORTEST_RUN: usize = 8;

/// What multiplies a vector, in Montgomery's form.
#[derive(Clone, Copy)]
pub enum Weight<'a> {
    All(u64),
    /// One for each place, or for each of equal runs of `SHORTEST_RUN` or more places that fill the ring.
    Each(&'a [u64]),
}

impl Weight<'_> {
    #[inline(always)]
    pub(super) fn words(&self) -> &[u64] {
        match self {
            Self::All(weight) => std::slice::from_ref(weight),
            Self::Each(weights) => weights,
        }
    }
}

/// Words and their weight.
pub type Term<'a> = (&'a [u64], Weight<'a>);

#[derive(Clone, Copy)]
pub struct Modulus {
    pub value: u64,
    /// Modulo 2^64.
    inverse: u64,
    /// 2^128, modulo the value.
    square: u64,
}

impl Modulus {
    pub fn new(value: u64) -> Self {
        // Each of Newton's steps doubles the three bits that are right at first.
        let inverse = (0..5).fold(value, |x, _| x.wrapping_mul(2u64.wrapping_sub(value.wrapping_mul(x))));
        Self { value, inverse, square: ((u128::MAX % u128::from(value)) as u64 + 1) % value }
    }

    pub fn is_narrow(self) -> bool {
        self.value >> NARROW_BITS == 0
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
    pub(super) fn shifted(self, a: u64) -> u64 {
        self.reduce(u128::from(a) * u128::from(self.square))
    }

    /// a times the radix that a sum is divided by. That is 2^64, or 1 for a narrow prime.
    pub fn montgomery(self, a: u64) -> u64 {
        if self.is_narrow() { a % self.value } else { self.shifted(a) }
    }

    pub fn make_weights(self, residues: &mut [u64]) {
        if !self.is_narrow() {
            residues.iter_mut().for_each(|word| *word = self.shifted(*word));
        }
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
    pub(super) fn reduce(self, a: u128) -> u64 {
        let multiple = u128::from((a as u64).wrapping_mul(self.inverse)) * u128::from(self.value);
        self.residue(((a >> 64) as u64).wrapping_sub((multiple >> 64) as u64))
    }

    pub fn scale(self, words: &mut [u64], factor: u64) {
        let factor = u128::from(self.shifted(factor));
        words.iter_mut().for_each(|word| *word = self.reduce(u128::from(*word) * factor));
    }

    /// Fills `out` with the sum of one or more terms, whose words are below 2^60 and begin at place `start` of `size`.
    pub(super) fn sum(self, terms: &[Term], (start, size): (usize, usize), out: &mut [u64]) {
        for (group, terms) in terms.chunks(terms.len().div_ceil(terms.len().div_ceil(MOST_TERMS))).enumerate() {
            let pass = match terms.len() {
                1 => Self::pass::<1>,
                2 => Self::pass::<2>,
                3 => Self::pass::<3>,
                4 => Self::pass::<4>,
                _ => Self::pass::<MOST_TERMS>,
            };
            pass(self, terms, (start, size), group > 0, out);
        }
        if self.is_narrow() {
            out.iter_mut().for_each(|word| *word = self.shifted(*word));
        }
    }

    /// Runs of weights are written out in `repeated`, so that one loop serves every kind.
    fn pass<const TERMS: usize>(self, terms: &[Term], (start, size): (usize, usize), adds: bool, out: &mut [u64]) {
        let mut repeated = [[0; BLOCK]; TERMS];
        for (block, done) in out.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
            let (place, length) = (start + done, block.len());
            let mut factors = [(&[][..], &[][..]); TERMS];
            for (term, repeated) in repeated.iter_mut().enumerate() {
                let weights = terms[term].1.words();
                let shift = size.ilog2() - weights.len().ilog2();
                if shift > 0 && (done == 0 || place.trailing_zeros() >= shift) {
                    repeated.chunks_mut(1 << shift).zip(&weights[place >> shift..]).for_each(|(run, &x)| run.fill(x));
                }
                let weights = if shift > 0 { &repeated[..] } else { &weights[place..] };
                factors[term] = (&terms[term].0[done..][..length], &weights[..length]);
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
                modulus.sum(&vec![(&words[..], Weight::Each(&weights)); count], (0, BLOCK), &mut out);
                assert_eq!(modulus.montgomery(out[3]), modulus.product([words[0], value - 1, count as u64]));
            }
        }
    }
}
