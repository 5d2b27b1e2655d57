//! LWE ciphertexts: batches, seeded encryption and decryption.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::error::ensure;
use crate::memory;
use crate::simd::dispatch;
use crate::torus::Word;
use crate::{Context, Noise, Result, SecretKey, Seed};

/// Borrowed ciphertexts of one dimension. They may come from several arrays, and one may appear twice.
pub struct Lwes<'a> {
    pub(crate) dimension: usize,
    pub(crate) rows: Vec<&'a [u64]>,
}

impl<'a> Lwes<'a> {
    pub fn new(dimension: usize, arrays: &[&'a [u64]]) -> Result<Self> {
        ensure!(dimension <= 1 << 21, "the dimension {dimension} passes the limit of 2^21");
        let whole = arrays.iter().all(|array| array.len().is_multiple_of(dimension + 1));
        ensure!(whole, "an array does not hold whole ciphertexts of dimension {dimension}");
        Ok(Self { dimension, rows: arrays.iter().flat_map(|array| array.chunks(dimension + 1)).collect() })
    }

    pub fn select(&self, indices: &[u32]) -> Result<Self> {
        let count = self.rows.len();
        ensure!(indices.iter().all(|&index| (index as usize) < count), "an index is past the {count} ciphertexts");
        Ok(Self { dimension: self.dimension, rows: indices.iter().map(|&index| self.rows[index as usize]).collect() })
    }

    pub fn rows(&self) -> &[&'a [u64]] {
        &self.rows
    }

    pub fn expect_dimension(&self, dimension: usize) -> Result<()> {
        ensure!(self.dimension == dimension, "ciphertexts of dimension {} meet a key of {dimension}", self.dimension);
        Ok(())
    }
}

/// Ciphertexts without their masks. The mask of ciphertext i is the start of `seed.stream(i)`.
pub struct Seeded<'a> {
    pub seed: Seed,
    pub bodies: Cow<'a, [u64]>,
}

impl Seeded<'_> {
    /// The whole LWE ciphertexts.
    pub fn expand(&self, context: &Context, dimension: usize) -> Result<Vec<u64>> {
        let mut words = memory::zeros(&[self.bodies.len(), dimension.saturating_add(1)])?;
        context.pool().install(|| {
            words.par_chunks_mut(dimension + 1).enumerate().for_each(|(row, lwe)| self.expand_row(row, lwe));
        });
        Ok(words)
    }

    /// The whole LWE ciphertexts at some `rows`, so that a long array can be read a tile at a time.
    pub fn expand_rows(&self, context: &Context, dimension: usize, rows: &[u32]) -> Result<Vec<u64>> {
        ensure!(rows.iter().all(|&row| (row as usize) < self.bodies.len()), "a row is past its input");
        let mut words = memory::zeros(&[rows.len(), dimension.saturating_add(1)])?;
        context.pool().install(|| {
            words.par_chunks_mut(dimension + 1).zip(rows).for_each(|(lwe, &row)| self.expand_row(row as usize, lwe));
        });
        Ok(words)
    }

    /// A copy, for a key that is expanded as it is used.
    pub(crate) fn to_owned(&self) -> Result<Seeded<'static>> {
        let mut bodies = memory::zeros(&[self.bodies.len()])?;
        bodies.copy_from_slice(&self.bodies);
        Ok(Seeded { seed: self.seed.clone(), bodies: bodies.into() })
    }

    pub(crate) fn expand_row<T: Word>(&self, row: usize, lwe: &mut [T]) {
        let (body, mask) = lwe.split_last_mut().expect("a ciphertext has a body");
        self.seed.stream(row).fill(mask);
        *body = T::narrow(self.bodies[row]);
    }
}

impl SecretKey {
    /// Encrypts torus words.
    pub fn encrypt(&self, context: &Context, messages: &[u64], noise: Noise) -> Result<Seeded<'static>> {
        self.encrypt_words::<u64>(context, messages.len(), |row| messages[row], noise)
    }

    /// The messages, with their noise.
    pub fn phases(&self, context: &Context, ciphertexts: &Lwes) -> Result<Vec<u64>> {
        ciphertexts.expect_dimension(self.dimension())?;
        let phase = |lwe: &&[u64]| lwe[self.dimension()].wrapping_sub(self.dot(context, lwe));
        Ok(context.pool().install(|| ciphertexts.rows.par_iter().map(phase).collect()))
    }

    /// Encrypts modulo 2^32 or 2^64. The bodies are stored in the high bits of 64 either way.
    pub(crate) fn encrypt_words<T: Word>(
        &self,
        context: &Context,
        count: usize,
        message: impl Fn(usize) -> u64 + Sync,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (seed, noise_seed) = (Seed::fresh()?, Seed::fresh()?);
        let encrypt = |mask: &mut Vec<T>, row| {
            context.proceed()?;
            seed.stream(row).fill(mask);
            Ok(self.body(context, mask, (&noise_seed, row), noise).wrapping_add(message(row)))
        };
        let rows = (0..count).into_par_iter().map_init(|| vec![T::zeroed(); self.dimension()], encrypt);
        let bodies = context.pool().install(|| rows.collect::<Result<Vec<_>>>())?;
        Ok(Seeded { seed, bodies: bodies.into() })
    }

    /// The body that makes a mask an encryption of zero, with the noise of that row of a seed.
    pub(crate) fn body<T: Word>(
        &self,
        context: &Context,
        mask: &[T],
        (seed, row): (&Seed, usize),
        noise: Noise,
    ) -> u64 {
        let mut body = [T::from_low_bits(self.dot(context, mask))];
        seed.stream(row).add_noise(noise, &mut body);
        body[0].widen()
    }

    fn dot<T: Word>(&self, context: &Context, mask: &[T]) -> u64 {
        dispatch!(context.isa(), |_simd| {
            let mut sum = 0u64;
            for (a, bit) in mask.iter().zip(self.bits.iter()) {
                sum = sum.wrapping_add(a.low_bits().wrapping_mul(*bit));
            }
            sum
        })
    }
}
