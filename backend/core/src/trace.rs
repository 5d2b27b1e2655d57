//! The trace and the scheme switch, which turn one coefficient of a GLWE ciphertext into the rows of a GGSW.

use zeroize::Zeroizing;

use crate::fourier::{Difference, Matrices, Prefetch, Product};
use crate::glwe::{self, Glwes};
use crate::torus::to_turns;
use crate::{Context, Gadget, Noise, Result, Ring, SecretKey, Seeded, glwe_encryption};

/// Matrix t < log N switches from the key under X -> X^(2^(t+1) + 1). Matrix log N + j encrypts each S_i * S_j.
pub struct TraceKey {
    pub(crate) ring: Ring,
    matrices: Matrices,
}

/// Calls `visit(j, to, negated)` for where X^j goes under automorphism `step`.
#[inline(always)]
fn automorphism(size: usize, step: usize, mut visit: impl FnMut(usize, usize, bool)) {
    for j in 0..size {
        let exponent = j * ((2 << step) + 1);
        visit(j, exponent & (size - 1), exponent & size != 0);
    }
}

impl TraceKey {
    pub(crate) fn rows(ring: Ring, gadget: Gadget) -> usize {
        (ring.size.ilog2() as usize + ring.rank) * ring.rank * gadget.levels
    }

    pub(crate) fn generate(
        context: &Context,
        key: &SecretKey,
        ring: Ring,
        gadget: Gadget,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (size, steps) = (ring.size, ring.size.ilog2() as usize);
        // What each input polynomial of each matrix stands for.
        let mut factors = Zeroizing::new(vec![0u64; (steps + ring.rank) * ring.dimension()]);
        for (index, words) in factors.chunks_mut(size).enumerate() {
            let (matrix, bits) = (index / ring.rank, key.polynomial(size, index % ring.rank));
            if matrix < steps {
                automorphism(size, matrix, |j, to, negated| {
                    words[to] = if negated { bits[j] } else { bits[j].wrapping_neg() }
                });
                continue;
            }
            for (j, bit) in key.polynomial(size, matrix - steps).iter().enumerate() {
                context.proceed()?;
                let ((wrapped, straight), mask) = (words.split_at_mut(j), bit.wrapping_neg());
                straight.iter_mut().zip(bits).for_each(|(word, other)| *word = word.wrapping_add(other & mask));
                wrapped
                    .iter_mut()
                    .zip(&bits[size - j..])
                    .for_each(|(word, other)| *word = word.wrapping_sub(other & mask));
            }
        }
        glwe_encryption::encrypt(context, ring, key, noise, Self::rows(ring, gadget), |row, words| {
            let (factor, weight) = (&factors[row / gadget.levels * size..], gadget.weight(row % gadget.levels));
            words.iter_mut().zip(factor).for_each(|(word, x)| *word = x.wrapping_mul(weight));
        })
    }

    pub(crate) fn expand(context: &Context, seeded: &Seeded, ring: Ring, gadget: Gadget) -> Result<Self> {
        Ok(Self { ring, matrices: seeded.expand_matrices(context, ring, ring.rank, gadget)? })
    }

    /// Replaces the last of `rank + 1` GLWE ciphertexts by one of its constant coefficient m alone, and each
    /// other by one of -S_j * m.
    pub(crate) fn fill_rows(&self, rows: &mut [u64]) -> Result<()> {
        let (ring, size, steps) = (self.ring, self.ring.size, self.ring.size.ilog2() as usize);
        let mut product = Product::new(&self.matrices)?;
        let after = |matrix: usize| Prefetch::new(&self.matrices, (matrix + 1) % self.matrices.count(), 1);
        let (mut value, mut other, zero) = (Glwes::new(ring, 1)?, Glwes::new(ring, 1)?, Glwes::new(ring, 1)?);
        let (value, other, zero) = (value.get_mut(0), other.get_mut(0), zero.get(0));
        let (mask_rows, body_row) = rows.split_at_mut(ring.rank * ring.words());
        for index in 0..=ring.rank {
            glwe::update(value, size, index, |j, _| to_turns(body_row[index * size + j]));
        }
        // Halving before each automorphism, smallest exponent first, makes each step a projection: the noise of
        // the earlier steps is thinned out rather than doubled (ePrint 2025/1088).
        for step in 0..steps {
            for (index, image) in other.chunks_mut(size + glwe::PADDING).enumerate() {
                glwe::update(value, size, index, |_, x| x / 2.0);
                let (half, places) = (glwe::polynomial(value, size, index), &mut image[..size]);
                automorphism(size, step, |j, to, negated| {
                    places[to] = f64::from_bits(half[j].to_bits() ^ u64::from(negated) << 63)
                });
                glwe::wrap(image);
            }
            let body = glwe::polynomial(other, size, ring.rank);
            glwe::update(value, size, ring.rank, |j, x| x + body[j]);
            let ahead = &mut after(step);
            product.decompose(Difference { plus: other, shift: 0, minus: zero }, ahead);
            product.multiply_into(self.matrices.get(step), value, ahead);
        }
        glwe::to_words(value, size, body_row);
        // -S_j * (B - Σ A_i S_i): the body needs no key, since it can stand in mask j.
        for (index, row) in mask_rows.chunks_mut(ring.words()).enumerate() {
            other.fill(0.0);
            let body = glwe::polynomial(value, size, ring.rank);
            glwe::update(other, size, index, |j, _| body[j]);
            let ahead = &mut after(steps + index);
            product.decompose(Difference { plus: value, shift: 0, minus: zero }, ahead);
            product.multiply_into(self.matrices.get(steps + index), other, ahead);
            glwe::to_words(other, size, row);
        }
        Ok(())
    }
}
