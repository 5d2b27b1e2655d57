//! Masks and noise, from ChaCha20.

use std::f64::consts::TAU;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

use crate::error::ensure;
use crate::torus::Word;
use crate::{Isa, Result, chacha};

/// The bits of a Gaussian sample, from its deviation down, that come from floating point. Those below are uniform.
const TRUSTED_BITS: f64 = 32.0;
/// How far above a TUniform noise's own the log2 of its deviation may be, as when it is written to two decimals.
const WRITTEN_ERROR: f64 = 0.01;
/// Fewer bytes than this do not fill the widest vectors.
const SHORT_BYTES: usize = 1024;

/// A ChaCha20 key. Each key or batch of ciphertexts draws a new one from the operating system, so neither a
/// second call nor a forked process repeats a stream.
#[derive(Clone)]
pub struct Seed(Zeroizing<[u8; 32]>);

impl Seed {
    pub fn fresh() -> Result<Self> {
        let mut seed = Self::from([0; 32]);
        getrandom::fill(&mut *seed.0)?;
        Ok(seed)
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The key stream whose 64-bit nonce is `row`, from block 0. Stored masks depend on this definition.
    pub fn stream(&self, row: usize) -> Stream {
        let mut generator = ChaCha20Rng::from_seed(*self.0);
        generator.set_stream(row as u64);
        Stream(generator)
    }
}

impl From<[u8; 32]> for Seed {
    fn from(bytes: [u8; 32]) -> Self {
        Self(Zeroizing::new(bytes))
    }
}

pub struct Stream(ChaCha20Rng);

impl Stream {
    pub fn fill<T: Word>(&mut self, words: &mut [T]) {
        let (bytes, isa, mut done) = (bytemuck::cast_slice_mut(words), Isa::available()[0], 0);
        // The vectors make the start of a stream, and the generator then skips it. Their bits are the same.
        if bytes.len() >= SHORT_BYTES && self.0.get_word_pos() == 0 && !matches!(isa, Isa::Portable(_)) {
            done = chacha::fill_start(isa, &Zeroizing::new(self.0.get_seed()), self.0.get_stream(), bytes);
            self.0.set_word_pos(done as u128 / 4);
        }
        self.0.fill_bytes(&mut bytes[done..]);
        words.iter_mut().for_each(|word| *word = word.little_endian());
    }

    /// Adds an independent sample of `noise` to each word.
    pub fn add_noise<T: Word>(&mut self, noise: Noise, words: &mut [T]) {
        let deviation = (noise.log2_std + f64::from(T::BITS)).exp2();
        let add = |word: &mut T, sample: i64| *word = T::from_low_bits(word.low_bits().wrapping_add(sample as u64));
        match noise.shape {
            // Box and Muller's method, rounded to integers.
            NoiseShape::Gaussian => {
                for pair in words.chunks_mut(2) {
                    let mut uniform = || (self.0.next_u64() as f64 + 0.5) / 2f64.powi(64);
                    let radius = deviation * (-2.0 * uniform().ln()).sqrt();
                    let (sin, cos) = (TAU * uniform()).sin_cos();
                    pair.iter_mut()
                        .zip([sin, cos])
                        .for_each(|(word, x)| add(word, (radius * x).round() as i128 as i64));
                }
                // A double has 53 bits. A wider sample would end in zeros, and leave exact equations in the key.
                let coarse = (noise.log2_std + f64::from(T::BITS) - TRUSTED_BITS).ceil();
                if coarse >= 1.0 {
                    words.iter_mut().for_each(|word| add(word, self.0.next_u64() as i64 >> (64 - coarse as u32)));
                }
            }
            // Uniform on -2^b..=2^b with half weight at the ends, whose variance is (4^b + 1/2) / 3.
            NoiseShape::TUniform => {
                let exact = (3.0 * deviation * deviation - 0.5).max(1.0).log2() / 2.0;
                let bound = (exact - WRITTEN_ERROR).ceil().min(62.0) as u32;
                for word in words {
                    let bits = self.0.next_u64() >> (62 - bound);
                    add(word, (bits >> 1).wrapping_add(bits & 1).wrapping_sub(1 << bound) as i64);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoiseShape {
    Gaussian,
    TUniform,
}

/// The distribution of encryption noise. Its deviation is a fraction of the modulus.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    shape: NoiseShape,
    log2_std: f64,
}

impl Noise {
    pub fn new(shape: NoiseShape, log2_std: f64) -> Result<Self> {
        ensure!((-128.0..=0.0).contains(&log2_std), "log2 of the noise deviation must be -128 to 0, not {log2_std}");
        Ok(Self { shape, log2_std })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mask_stream_is_chacha20() {
        // RFC 8439, appendix A.1, test vector 1.
        let mut words = [0u32; 2];
        Seed::from([0; 32]).stream(0).fill(&mut words);
        assert_eq!(words, [0xade0_b876, 0x903d_f1a0]);
    }

    #[test]
    fn wide_noise_has_random_low_bits() {
        let mut words = vec![0u64; 10_000];
        Seed::from([2; 32]).stream(0).add_noise(Noise::new(NoiseShape::Gaussian, -6.0).unwrap(), &mut words);
        for bit in 0..56 {
            assert!((4700..5300).contains(&words.iter().filter(|&word| word >> bit & 1 == 1).count()), "bit {bit}");
        }
    }

    #[test]
    fn noise_has_the_deviation_asked_for() {
        for (shape, log2_std) in [
            (NoiseShape::Gaussian, -62.0),
            (NoiseShape::Gaussian, -10.0),
            (NoiseShape::TUniform, -47.7925),
            (NoiseShape::TUniform, -47.79),
        ] {
            let mut words = vec![0u64; 200_001];
            Seed::from([2; 32]).stream(0).add_noise(Noise::new(shape, log2_std).unwrap(), &mut words);
            let scaled = || words.iter().map(|&word| word as i64 as f64 / (log2_std + 64.0).exp2());
            let count = words.len() as f64;
            assert!((scaled().sum::<f64>() / count).abs() < 0.01);
            assert!((scaled().map(|x| x * x).sum::<f64>() / count - 1.0).abs() < 0.02);
        }
    }
}
