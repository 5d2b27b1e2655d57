//! Between the coefficients of a real polynomial and its slots, in floating point.
//!
//! A polynomial of 2m coefficients has m slots. Slot j is its value at ξ^(5^j), where ξ is exp(2πi / 4m).

use std::f64::consts::TAU;

use num_complex::Complex64;

pub struct Embedding {
    /// The powers of the largest ring's ξ.
    roots: Vec<Complex64>,
    /// The powers of 5, modulo the number of roots.
    powers: Vec<usize>,
}

/// The low log2(`size`) bits of a number, backwards.
pub fn reversed(size: usize, number: usize) -> usize {
    number.reverse_bits().unbounded_shr(usize::BITS - size.ilog2())
}

impl Embedding {
    /// It serves this ring and its subrings.
    pub fn new(size: usize) -> Self {
        let roots = (0..2 * size).map(|k| Complex64::cis(TAU * k as f64 / (2 * size) as f64)).collect();
        let powers = std::iter::successors(Some(1), |power| Some(power * 5 % (2 * size)));
        Self { roots, powers: powers.take(size / 2).collect() }
    }

    /// The automorphism that gives each slot the value of the one that is `distance` further.
    pub fn rotation(&self, distance: usize) -> usize {
        self.powers[distance]
    }

    /// What coefficient k is multiplied by in slot j, of m slots.
    pub fn entry(&self, m: usize, j: usize, k: usize) -> Complex64 {
        self.roots[(self.powers[j].wrapping_mul(k) & (4 * m - 1)) * (self.roots.len() / (4 * m))]
    }

    pub fn slots(&self, coefficients: &[f64]) -> Vec<Complex64> {
        let m = coefficients.len() / 2;
        let folded = |k: usize| Complex64::new(coefficients[k], coefficients[k + m]);
        let mut values: Vec<_> = (0..m).map(|j| folded(reversed(m, j))).collect();
        for stage in 0..m.ilog2() {
            self.butterflies(&mut values, 1 << stage, |a, b, root| (a + b * root, a - b * root));
        }
        values
    }

    pub fn coefficients(&self, mut slots: Vec<Complex64>) -> Vec<f64> {
        let m = slots.len();
        for stage in (0..m.ilog2()).rev() {
            self.butterflies(&mut slots, 1 << stage, |a, b, root| (a + b, (a - b) * root.conj()));
        }
        let folded = (0..m).map(|k| slots[reversed(m, k)] / m as f64);
        folded.clone().map(|value| value.re).chain(folded.map(|value| value.im)).collect()
    }

    fn butterflies(
        &self,
        values: &mut [Complex64],
        half: usize,
        butterfly: impl Fn(Complex64, Complex64, Complex64) -> (Complex64, Complex64),
    ) {
        let roots: Vec<_> = (0..half).map(|j| self.entry(2 * half, j, 1)).collect();
        for (low, high) in values.chunks_mut(2 * half).map(|block| block.split_at_mut(half)) {
            for ((a, b), &root) in low.iter_mut().zip(high).zip(&roots) {
                (*a, *b) = butterfly(*a, *b, root);
            }
        }
    }
}
