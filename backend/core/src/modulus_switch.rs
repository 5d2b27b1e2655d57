//! Rounds an LWE ciphertext to exponents of X.

use crate::error::ensure;
use crate::{Lwes, Method, Result, Ring, SecretKey};

/// How a phase is mapped to a place in a table. The table covers half of the torus, in equal boxes, and the first
/// box is centred on zero. A phase in the other half reads the negated table.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    pub boxes: usize,
    /// Subtracts the expected rounding error, which halves its variance under a binary key.
    pub centered: bool,
    /// The table has `extension * N` coefficients, held in that many accumulators (ePrint 2023/402).
    pub extension: usize,
    /// An odd exponent moves to an even one, which makes an extended step cheaper, if its exact value is within
    /// this many eighths of the midpoint between them (the companion switch of ePrint 2025/2214).
    pub companion: u64,
    /// Exponents are multiples of this, which leaves room for that many interleaved tables.
    pub stride: usize,
}

impl Rounding {
    pub fn plain(boxes: usize, centered: bool) -> Self {
        Self { boxes, centered, extension: 1, companion: 0, stride: 1 }
    }

    pub(crate) fn check(self, ring: Ring) -> Result<()> {
        let Self { boxes, extension, companion, stride, .. } = self;
        ensure!(extension.is_power_of_two() && extension <= 1 << 12, "an extension must be a power of two up to 4096");
        ensure!(stride.is_power_of_two() && stride <= ring.size, "a stride must be a power of two up to N");
        ensure!(stride == 1 || extension == 1, "interleaved tables cannot be extended");
        ensure!(companion < 4, "the companion threshold must be 0 to 3 eighths");
        let places = self.places(ring);
        ensure!((1..=places).contains(&boxes), "a table of {boxes} entries does not fit in {places} coefficients");
        Ok(())
    }

    /// The distinct positions in half of the torus.
    fn places(self, ring: Ring) -> usize {
        ring.size * self.extension / self.stride
    }

    /// The box that holds the middle of a table coefficient's place.
    #[inline(always)]
    pub(crate) fn box_at(self, ring: Ring, coefficient: usize) -> usize {
        let place = coefficient >> self.stride.trailing_zeros();
        let scale = (2 * ring.size * self.extension).trailing_zeros() - self.stride.trailing_zeros();
        ((2 * place + 1) * self.boxes) >> scale
    }

    /// The exponents of the mask, then of the body, modulo `2 * extension * N`.
    ///
    /// The body is rounded down, and the mask's share of the phase is then a whole number. So the exponent crosses
    /// the edge of a box just when the unrounded body would, and the body adds no noise.
    pub(crate) fn exponents(self, ring: Ring, method: Method, lwe: &[u64]) -> Vec<usize> {
        let dropped = 64 - (2 * self.places(ring)).ilog2();
        let (unit, exponent) = (1u64 << dropped, |x: u64| (x >> dropped) as usize * self.stride);
        let (body, mask) = lwe.split_last().expect("a ciphertext has a body");
        let mut drift = 0i128;
        let mut exponents = Vec::with_capacity(lwe.len());
        for &a in mask {
            let nearest = |unit: u64| a.wrapping_add(unit / 2) & unit.wrapping_neg();
            let even = nearest(2 * unit);
            let close = (even.wrapping_sub(a) as i64).unsigned_abs() < unit / 8 * (4 + self.companion);
            let rounded = if close || method == Method::Automorphisms { even } else { nearest(unit) };
            drift += i128::from(rounded.wrapping_sub(a) as i64);
            exponents.push(exponent(rounded));
        }
        let expected = if self.centered { method.times_mean(drift) as u64 } else { 0 };
        exponents.push(exponent(body.wrapping_add(expected).wrapping_add((1 << 62) / self.boxes as u64)));
        exponents
    }

    /// The phase at which a blind rotation with `key` would read its table: what measurements of noise look at.
    pub fn phases(self, ring: Ring, method: Method, key: &SecretKey, inputs: &Lwes) -> Result<Vec<u64>> {
        self.check(ring)?;
        method.check(key.dimension())?;
        inputs.expect_dimension(key.dimension())?;
        let unit = (1u64 << 63) / (ring.size * self.extension) as u64;
        let phase = |lwe: &&[u64]| {
            let exponents = self.exponents(ring, method, lwe);
            let terms = exponents.iter().zip(key.bits.iter()).map(|(&a, s)| s.wrapping_mul(a as u64));
            let mask = terms.fold(0, u64::wrapping_add);
            let start = (exponents[key.dimension()] as u64).wrapping_sub(mask).wrapping_mul(unit);
            start.wrapping_add(unit / 2 * self.stride as u64).wrapping_sub((1 << 62) / self.boxes as u64)
        };
        Ok(inputs.rows.iter().map(phase).collect())
    }
}
