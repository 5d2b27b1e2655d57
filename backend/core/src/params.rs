//! Parameters, validated once.

use crate::Result;
use crate::error::ensure;

/// The shape of a GLWE ciphertext: `rank` mask polynomials and a body, modulo X^size + 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Ring {
    pub fn new(rank: usize, size: usize) -> Result<Self> {
        ensure!(
            size.is_power_of_two() && (64..=1 << 18).contains(&size),
            "the polynomial size must be a power of two from 64 to 2^18, not {size}"
        );
        ensure!((1..=64).contains(&rank), "the GLWE dimension must be 1 to 64, not {rank}");
        ensure!(rank * size <= 1 << 21, "{rank} polynomials of size {size} pass the limit of 2^21 key coefficients");
        Ok(Self { rank, size })
    }

    pub fn rank(self) -> usize {
        self.rank
    }

    pub fn size(self) -> usize {
        self.size
    }

    /// The dimension of an LWE ciphertext extracted from this ring.
    pub fn dimension(self) -> usize {
        self.rank * self.size
    }

    /// The words of one GLWE ciphertext.
    pub fn words(self) -> usize {
        (self.rank + 1) * self.size
    }
}

/// A decomposition into `levels` signed digits of `base_log` bits, the most significant first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gadget {
    pub(crate) base_log: usize,
    pub(crate) levels: usize,
}

impl Gadget {
    pub fn new(base_log: usize, levels: usize) -> Result<Self> {
        ensure!(
            base_log >= 1 && levels >= 1 && base_log.saturating_mul(levels) <= 64,
            "{levels} digits of {base_log} bits do not fit in a 64-bit word"
        );
        Ok(Self { base_log, levels })
    }

    /// What a digit of `level` (from 0) is worth on the torus.
    pub fn weight(self, level: usize) -> u64 {
        1 << (64 - self.base_log * (level + 1))
    }

    /// Calls `emit(level, digit)` for each digit, in two's complement, of the nearest multiple of the last weight.
    ///
    /// Digits in -B/2..B/2 have a mean of -1/2, which would put a bias fixed by the key into every key switch. So a
    /// hash of x picks half of the words to be negated before, and their digits after.
    #[inline(always)]
    pub fn decompose(self, x: u64, mut emit: impl FnMut(usize, u64)) {
        self.decompose_each([x], |level, [digit]| emit(level, digit));
    }

    /// Decomposes several words side by side, in a form that the compiler turns into vectors.
    #[inline(always)]
    pub fn decompose_each<const COUNT: usize>(self, words: [u64; COUNT], mut emit: impl FnMut(usize, [u64; COUNT])) {
        let (dropped, low_bits) = (64 - self.base_log * self.levels, u64::MAX >> (64 - self.base_log));
        let (half, flip) = (1 << (self.base_log - 1), |x: u64, sign: u64| (x ^ sign).wrapping_sub(sign));
        let (mut signs, mut rests, mut digits) = ([0; COUNT], [0; COUNT], [0; COUNT]);
        for j in 0..COUNT {
            signs[j] = (words[j].wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> 63) as u64;
            rests[j] = flip(words[j], signs[j]).wrapping_add((1 << dropped) >> 1) >> dropped;
        }
        for level in (0..self.levels).rev() {
            for j in 0..COUNT {
                let raised = rests[j].wrapping_add(half);
                digits[j] = flip((raised & low_bits).wrapping_sub(half), signs[j]);
                // Digits of 64 bits have one level, so what is left of them is never read.
                rests[j] = raised.wrapping_shr(self.base_log as u32);
            }
            emit(level, digits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Seed;

    #[test]
    fn digits_recompose_and_have_mean_zero() {
        let mut words = vec![0u64; 50_000];
        Seed::from([1; 32]).stream(0).fill(&mut words);
        words.extend([0, 1, u64::MAX, 1 << 63, (1 << 63) - 1]);
        for (base_log, levels) in [(1, 10), (2, 7), (4, 4), (16, 4), (1, 64), (64, 1), (23, 1)] {
            let gadget = Gadget::new(base_log, levels).unwrap();
            let base = 2f64.powi(base_log as i32);
            let (mut sums, mut square) = (vec![0.0; levels], 0.0);
            for &x in &words {
                let mut total = 0u64;
                gadget.decompose(x, |level, digit| {
                    total = total.wrapping_add(digit.wrapping_mul(gadget.weight(level)));
                    sums[level] += digit as i64 as f64 / base;
                    square += (digit as i64 as f64).powi(2);
                });
                assert!((total.wrapping_sub(x) as i64).unsigned_abs() <= gadget.weight(levels - 1) / 2);
            }
            assert!(sums.iter().all(|sum| sum.abs() < 0.01 * words.len() as f64));
            let ratio = square / (words.len() * levels) as f64 / ((base * base + 2.0) / 12.0);
            assert!((ratio - 1.0).abs() < 0.02, "base 2^{base_log}: {ratio}");
        }
    }
}
