//! The product of two LWE ciphertexts, by a tensor product with relinearization (Guimarães §4.1.3).
//!
//! A trace makes each factor a GLWE ciphertext of a constant. Read as real numbers, its polynomials have the phase
//! m + e + I, with I an integer polynomial. If `modulus * m` is an integer for both factors, then `modulus` times the
//! product of their phases is `modulus * m * m'` modulo 1, and noise.

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product, Shape};
use crate::glwe::{self, Glwes, PADDING, add_extracted};
use crate::trace::Tracer;
use crate::{Context, Lwes, Result, TraceKey, memory};

/// The factors that each thread traces at once, or holds the spectra of.
const TILE: usize = 8;

impl TraceKey {
    /// `pairs` names two inputs for each modulus. An input is traced once, however many products read it.
    pub fn tensor_products(&self, context: &Context, inputs: &Lwes, pairs: &[u32], moduli: &[u64]) -> Result<Vec<u64>> {
        let (ring, gadget, width) = (self.ring, self.gadget(), self.ring.dimension() + 1);
        ensure!(pairs.len() == 2 * moduli.len(), "each product needs two factors and a modulus");
        ensure!(moduli.iter().all(|modulus| (1..=1 << 61).contains(modulus)), "a modulus must be 1 to 2^61");
        inputs.select(pairs)?;
        let constants = self.constants(context, inputs)?;
        let factor = |at: usize| &constants[pairs[at] as usize * ring.words()..][..ring.words()];
        let shape = Shape { size: ring.size, inputs: 1, gadget, columns: ring.rank + 1 };
        let mut output = memory::zeros(&[moduli.len(), width])?;
        let tile = TILE * context.threads();
        for (first, lwes) in (0..).step_by(tile).zip(output.chunks_mut(tile * width)) {
            let seconds = Matrices::new(context, shape, lwes.len() / width, |at, level, words| {
                let (modulus, shift) = (i128::from(moduli[first + at]), gadget.base_log * (level + 1));
                for (word, &x) in words.iter_mut().zip(factor(2 * (first + at) + 1)) {
                    *word = ((i128::from(x as i64) * modulus) >> shift) as u64;
                }
            })?;
            let multiply = |(at, lwe)| self.multiply_out(factor(2 * (first + at)), &seconds, at, lwe);
            context.pool().install(|| lwes.par_chunks_mut(width).enumerate().try_for_each(multiply))?;
        }
        Ok(output)
    }

    /// For each input, a GLWE ciphertext of its phase as a constant polynomial.
    fn constants(&self, context: &Context, inputs: &Lwes) -> Result<Vec<u64>> {
        let ring = self.ring;
        inputs.expect_dimension(ring.dimension())?;
        let mut output = memory::zeros(&[inputs.rows.len(), ring.words()])?;
        let trace = |(lwes, output): (&[&[u64]], &mut [u64])| {
            context.proceed()?;
            let mut glwes = Glwes::new(ring, lwes.len())?;
            let mut values = glwes.each_mut();
            lwes.iter().zip(&mut values).for_each(|(lwe, value)| glwe::embed(ring, lwe, value));
            Tracer::new(self)?.project(0, &mut values);
            for (value, words) in values.iter().zip(output.chunks_mut(ring.words())) {
                glwe::to_words(value, ring.size, words);
            }
            Result::Ok(())
        };
        let share = context.share(inputs.rows.len(), TILE);
        let tiles = inputs.rows.par_chunks(share).zip(output.par_chunks_mut(share * ring.words()));
        context.pool().install(|| tiles.try_for_each(trace))?;
        Ok(output)
    }

    /// Each polynomial of the first factor times the whole second one is a GLWE ciphertext. That of mask j must still
    /// be multiplied by -S_j, so the scheme switch is the relinearization.
    fn multiply_out(&self, first: &[u64], seconds: &Matrices, at: usize, lwe: &mut [u64]) -> Result<()> {
        let (ring, idle) = (self.ring, &mut Prefetch::default());
        let (mut tracer, mut product) = (Tracer::new(self)?, Product::new(seconds)?);
        let (mut given, mut made) = (Glwes::new(ring, 2)?, Glwes::new(ring, 2)?);
        glwe::from_words(first, ring.size, given.get_mut(0));
        let (sum, term) = made.pair_mut(0, 1);
        for (index, plus) in given.get(0).chunks(ring.size + PADDING).enumerate() {
            product.decompose(Difference { plus, shift: 0, minus: given.get(1) }, idle);
            if index == ring.rank {
                product.multiply_into(seconds.get(at), sum, idle);
            } else {
                term.fill(0.0);
                product.multiply_into(seconds.get(at), term, idle);
                tracer.add_times_key(index, term, sum);
            }
        }
        let mut words = vec![0; ring.words()];
        glwe::to_words(sum, ring.size, &mut words);
        add_extracted(ring, &words, 0, 1, lwe);
        Ok(())
    }
}
