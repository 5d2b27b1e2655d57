//! GLWE ciphertexts as `f64` fractions of a turn, the form in which products accumulate.

use zeroize::Zeroize;

use crate::memory::Buffer;
use crate::torus::{from_turns, to_turns};
use crate::{Result, Ring};

/// Each polynomial is followed by its first coefficients, negated, so that a rotated vector never has to wrap.
pub const PADDING: usize = 8;

/// Restores the padding of one polynomial.
#[inline(always)]
pub fn wrap(polynomial: &mut [f64]) {
    let (values, padding) = polynomial.split_at_mut(polynomial.len() - PADDING);
    for j in 0..PADDING {
        padding[j] = -values[j];
    }
}

/// Sets coefficient j of polynomial `index` to `value(j, its old value)`.
#[inline(always)]
pub fn update(glwe: &mut [f64], size: usize, index: usize, mut value: impl FnMut(usize, f64) -> f64) {
    let polynomial = &mut glwe[index * (size + PADDING)..][..size + PADDING];
    polynomial[..size].iter_mut().enumerate().for_each(|(j, x)| *x = value(j, *x));
    wrap(polynomial);
}

/// The coefficients of polynomial `index`.
pub fn polynomial(glwe: &[f64], size: usize, index: usize) -> &[f64] {
    &glwe[index * (size + PADDING)..][..size]
}

/// Writes the coefficients as torus words, the mask first.
pub fn to_words(glwe: &[f64], size: usize, words: &mut [u64]) {
    for (index, words) in words.chunks_mut(size).enumerate() {
        words.iter_mut().zip(polynomial(glwe, size, index)).for_each(|(word, &x)| *word = from_turns(x));
    }
}

/// The inverse of [`to_words`].
#[inline(always)]
pub fn from_words(words: &[u64], size: usize, glwe: &mut [f64]) {
    for (index, words) in words.chunks(size).enumerate() {
        update(glwe, size, index, |j, _| to_turns(words[j]));
    }
}

/// Writes a GLWE ciphertext whose constant coefficient has the phase of `lwe`. The other phases are random.
pub fn embed(ring: Ring, lwe: &[u64], glwe: &mut [f64]) {
    for (index, mask) in lwe.chunks_exact(ring.size).enumerate() {
        update(glwe, ring.size, index, |j, _| if j == 0 { to_turns(mask[0]) } else { -to_turns(mask[ring.size - j]) });
    }
    update(glwe, ring.size, ring.rank, |j, _| if j == 0 { to_turns(lwe[ring.dimension()]) } else { 0.0 });
}

/// Multiplies a GLWE ciphertext, given as torus words, by X^-coefficient.
pub fn bring_to_front(words: &mut [u64], size: usize, coefficient: usize) {
    for polynomial in words.chunks_mut(size) {
        polynomial[..coefficient].iter_mut().for_each(|word| *word = word.wrapping_neg());
        polynomial.rotate_left(coefficient);
    }
}

/// Adds `weight` times the LWE ciphertext of one coefficient of a GLWE ciphertext, given as torus words.
#[inline(always)]
pub fn add_extracted(ring: Ring, words: &[u64], coefficient: usize, weight: u64, lwe: &mut [u64]) {
    for (mask, polynomial) in lwe.chunks_exact_mut(ring.size).zip(words.chunks(ring.size)) {
        let (mask, polynomial) = (mask.split_at_mut(coefficient + 1), polynomial.split_at(coefficient + 1));
        for (mask, part, weight) in [(mask.0, polynomial.0, weight), (mask.1, polynomial.1, weight.wrapping_neg())] {
            for (a, x) in mask.iter_mut().zip(part.iter().rev()) {
                *a = a.wrapping_add(x.wrapping_mul(weight));
            }
        }
    }
    let body = ring.dimension();
    lwe[body] = lwe[body].wrapping_add(words[body + coefficient].wrapping_mul(weight));
}

/// Several groups of padded polynomials, all zero at first.
pub struct Glwes {
    length: usize,
    values: Buffer<f64>,
}

impl Glwes {
    pub fn new(ring: Ring, count: usize) -> Result<Self> {
        Self::of_polynomials(ring.size, ring.rank + 1, count)
    }

    pub fn of_polynomials(size: usize, polynomials: usize, count: usize) -> Result<Self> {
        let length = polynomials * (size + PADDING);
        Ok(Self { length, values: Buffer::zeroed(&[count, length])? })
    }

    pub fn get(&self, index: usize) -> &[f64] {
        &self.values[index * self.length..][..self.length]
    }

    pub fn get_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.values[index * self.length..][..self.length]
    }

    pub fn each_mut(&mut self) -> Vec<&mut [f64]> {
        self.values.chunks_mut(self.length).collect()
    }

    /// Two groups at once, the earlier first.
    pub fn pair_mut(&mut self, first: usize, second: usize) -> (&mut [f64], &mut [f64]) {
        let (before, after) = self.values.split_at_mut(second * self.length);
        (&mut before[first * self.length..][..self.length], &mut after[..self.length])
    }
}

impl Zeroize for Glwes {
    fn zeroize(&mut self) {
        self.values.zeroize();
    }
}
