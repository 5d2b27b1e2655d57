//! Inputs that arrive in the ring: digits packed N to a GLWE ciphertext, and bits as GGSW ciphertexts.

use rayon::prelude::*;

use crate::error::ensure;
use crate::glwe_encryption::{self, phase_factor};
use crate::{Context, Gadget, GgswBatch, Noise, Result, Ring, SecretKey, Seeded, TraceKey, glwe, memory};

/// A run of GLWE ciphertexts. Position p is coefficient p mod N of ciphertext p / N.
pub struct Packed<'a> {
    pub(crate) ring: Ring,
    words: Words<'a>,
}

enum Words<'a> {
    Seeded(Seeded<'a>),
    Whole(&'a [u64]),
}

impl<'a> Packed<'a> {
    /// Masks are made from the seed as they are needed, and never kept.
    pub fn seeded(ring: Ring, seeded: Seeded<'a>) -> Result<Self> {
        ensure!(seeded.bodies.len().is_multiple_of(ring.size), "packed bodies are not whole polynomials");
        Ok(Self { ring, words: Words::Seeded(seeded) })
    }

    pub fn whole(ring: Ring, words: &'a [u64]) -> Result<Self> {
        ensure!(words.len().is_multiple_of(ring.words()), "packed words are not whole GLWE ciphertexts");
        Ok(Self { ring, words: Words::Whole(words) })
    }

    pub(crate) fn count(&self) -> usize {
        match &self.words {
            Words::Seeded(seeded) => seeded.bodies.len() / self.ring.size,
            Words::Whole(words) => words.len() / self.ring.words(),
        }
    }

    pub(crate) fn write(&self, row: usize, glwe: &mut [u64]) {
        match &self.words {
            Words::Seeded(seeded) => seeded.expand_glwe(self.ring, row, glwe),
            Words::Whole(words) => glwe.copy_from_slice(&words[row * glwe.len()..][..glwe.len()]),
        }
    }

    /// An LWE ciphertext of each position.
    pub fn extract(&self, context: &Context, positions: &[u32]) -> Result<Vec<u64>> {
        let (ring, width) = (self.ring, self.ring.dimension() + 1);
        ensure!(positions.iter().all(|&at| at as usize / ring.size < self.count()), "a position is past its input");
        let mut output = memory::zeros(&[positions.len(), width])?;
        let extract = |(held, words): &mut (usize, Vec<u64>), (lwe, &at): (&mut [u64], &u32)| {
            let (row, coefficient) = (at as usize / ring.size, at as usize % ring.size);
            if std::mem::replace(held, row) != row {
                self.write(row, words);
            }
            glwe::add_extracted(ring, words, coefficient, 1, lwe);
        };
        let pairs = output.par_chunks_mut(width).zip(positions);
        context.pool().install(|| pairs.for_each_init(|| (usize::MAX, vec![0; ring.words()]), extract));
        Ok(output)
    }
}

/// The bits of one input, as the client sent them.
pub enum SentBits<'a> {
    /// The rows of a GGSW ciphertext for each bit, by level and polynomial.
    Single(Packed<'a>),
    /// For each N bits, a GLWE ciphertext of them times the weight of each level. A trace isolates one bit, and
    /// scheme switches make the other rows, so those are not sent (Guimarães §5.2.1).
    Packed(Packed<'a>, &'a TraceKey),
}

impl SentBits<'_> {
    fn holds(&self, ring: Ring, gadget: Gadget, bit: usize) -> bool {
        match self {
            Self::Single(rows) => rows.ring == ring && bit < rows.count() / (gadget.levels * (ring.rank + 1)),
            Self::Packed(rows, key) => {
                rows.ring == ring && key.ring == ring && bit / ring.size < rows.count() / gadget.levels
            }
        }
    }

    /// Writes the `rank + 1` rows of one level of a bit's GGSW ciphertext.
    fn write_level(&self, bit: usize, level: usize, levels: usize, words: &mut [u64]) -> Result<()> {
        match self {
            Self::Single(rows) => {
                let first = (bit * levels + level) * (rows.ring.rank + 1);
                (first..).zip(words.chunks_mut(rows.ring.words())).for_each(|(row, words)| rows.write(row, words));
                Ok(())
            }
            Self::Packed(rows, key) => {
                let ring = rows.ring;
                let body_row = &mut words[ring.rank * ring.words()..];
                rows.write(bit / ring.size * levels + level, body_row);
                glwe::bring_to_front(body_row, ring.size, bit % ring.size);
                key.fill_rows(words)
            }
        }
    }
}

impl GgswBatch {
    /// One for each of `bits`, which is an input and a bit of it.
    pub fn sent(context: &Context, ring: Ring, gadget: Gadget, bits: &[(&SentBits, usize)]) -> Result<Self> {
        ensure!(bits.iter().all(|(input, bit)| input.holds(ring, gadget, *bit)), "a bit is past its input");
        let (levels, level_words) = (gadget.levels, (ring.rank + 1) * ring.words());
        let mut rows = memory::zeros(&[bits.len(), levels, level_words])?;
        let write = |(at, words): (usize, &mut [u64])| {
            context.proceed()?;
            let (input, bit) = bits[at / levels];
            input.write_level(bit, at % levels, levels, words)
        };
        context.pool().install(|| rows.par_chunks_mut(level_words).enumerate().try_for_each(write))?;
        Self::from_rows(context, ring, gadget, &rows)
    }
}

impl SecretKey {
    /// Encrypts torus words, N to a GLWE ciphertext. The last is filled up with zeros.
    pub fn encrypt_packed(
        &self,
        context: &Context,
        ring: Ring,
        words: &[u64],
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        glwe_encryption::encrypt(context, ring, self, noise, words.len().div_ceil(ring.size), |row, body| {
            body.iter_mut().zip(&words[row * ring.size..]).for_each(|(word, message)| *word = *message);
        })
    }

    /// Encrypts the lowest bit of each word as [`SentBits::Single`] reads it.
    pub fn encrypt_ggsws(
        &self,
        context: &Context,
        ring: Ring,
        gadget: Gadget,
        bits: &[u64],
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let polynomials = ring.rank + 1;
        glwe_encryption::encrypt(context, ring, self, noise, bits.len() * gadget.levels * polynomials, |row, body| {
            let (bit, level) = (bits[row / polynomials / gadget.levels] & 1, row / polynomials % gadget.levels);
            phase_factor(ring, self, row % polynomials, bit * gadget.weight(level), body);
        })
    }
}
