//! Seeded GLWE encryption, of which every key in the Fourier domain is made.

use rayon::prelude::*;
use zeroize::Zeroizing;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product, Shape};
use crate::glwe::{self, Glwes};
use crate::torus::nearest;
use crate::{Context, Gadget, Noise, Result, Ring, SecretKey, Seed, Seeded, memory};

/// A mask meets the key in signed limbs of this many bits. A limb product is an integer under 2^42, and the
/// transform's error stays under 2^-10, so rounding gives it exactly: nothing of the key leaks through that error.
const LIMB_BITS: usize = 22;
/// Limb products are held as fractions of 2^44, so that they never wrap.
const PRODUCT_BITS: usize = 44;

/// Encrypts `count` polynomials. `message(row, words)` writes one into zeroed words.
pub fn encrypt(
    context: &Context,
    ring: Ring,
    key: &SecretKey,
    noise: Noise,
    count: usize,
    message: impl Fn(usize, &mut [u64]) + Sync,
) -> Result<Seeded<'static>> {
    let (seed, noise_seed) = (Seed::fresh()?, Seed::fresh()?);
    let spectrum = key_spectrum(context, ring, key)?;
    let mut bodies = memory::zeros(&[count, ring.size])?;
    let share = context.share(count, 256);
    context.pool().install(|| {
        bodies.par_chunks_mut(share * ring.size).enumerate().try_for_each(|(chunk, bodies)| {
            let mut multiplier = Multiplier::new(&spectrum)?;
            let (mut mask, mut body) = (vec![0; ring.dimension()], Zeroizing::new(vec![0; ring.size]));
            for (row, published) in (chunk * share..).zip(bodies.chunks_mut(ring.size)) {
                context.proceed()?;
                body.fill(0);
                message(row, &mut body);
                noise_seed.stream(row).add_noise(noise, &mut body);
                seed.stream(row).fill(&mut mask);
                multiplier.add_product(&mut mask, &mut body);
                published.copy_from_slice(&body);
            }
            Result::Ok(())
        })
    })?;
    Ok(Seeded { seed, bodies: bodies.into() })
}

impl Seeded<'_> {
    /// Writes one of the ciphertexts that [`encrypt`] made.
    pub fn expand_glwe(&self, ring: Ring, row: usize, words: &mut [u64]) {
        let (mask, body) = words.split_at_mut(ring.dimension());
        self.seed.stream(row).fill(mask);
        body.copy_from_slice(&self.bodies[row * ring.size..][..ring.size]);
    }

    /// Reads the GLWE ciphertexts as the rows of matrices that take `inputs` polynomials.
    pub(crate) fn expand_matrices(
        &self,
        context: &Context,
        ring: Ring,
        inputs: usize,
        gadget: Gadget,
    ) -> Result<Matrices> {
        let shape = Shape { size: ring.size, inputs, gadget, columns: ring.rank + 1 };
        let count = self.bodies.len() / ring.size / shape.rows();
        Matrices::new(context, shape, count, |matrix, row, words| {
            self.expand_glwe(ring, matrix * shape.rows() + row, words)
        })
    }
}

/// Writes `factor` times what polynomial `index` of a GLWE ciphertext meets in the phase: -S_index, or 1 for the body.
pub fn phase_factor(ring: Ring, key: &SecretKey, index: usize, factor: u64, words: &mut [u64]) {
    if index == ring.rank {
        words[0] = factor;
    } else {
        let bits = key.polynomial(ring.size, index);
        words.iter_mut().zip(bits).for_each(|(word, bit)| *word = factor.wrapping_mul(bit.wrapping_neg()));
    }
}

pub fn key_spectrum(context: &Context, ring: Ring, key: &SecretKey) -> Result<Zeroizing<Matrices>> {
    ensure!(key.dimension() == ring.dimension(), "a key of dimension {} does not fit {ring:?}", key.dimension());
    ensure!(key.is_binary(), "a GLWE key must be binary");
    let shape = Shape { size: ring.size, inputs: ring.rank, gadget: Gadget::new(LIMB_BITS, 1)?, columns: 1 };
    let spectrum = Matrices::new(&context.with_exact_products(false), shape, 1, |_, row, words| {
        words.iter_mut().zip(key.polynomial(ring.size, row)).for_each(|(word, bit)| *word = bit << (64 - PRODUCT_BITS));
    });
    spectrum.map(Zeroizing::new)
}

/// Exact products of masks and a key, modulo 2^64.
pub struct Multiplier<'a> {
    spectrum: &'a Matrices,
    product: Zeroizing<Product>,
    /// The limbs, and zero.
    limbs: Glwes,
    sum: Zeroizing<Glwes>,
}

impl<'a> Multiplier<'a> {
    pub fn new(spectrum: &'a Matrices) -> Result<Self> {
        let Shape { size, inputs, .. } = spectrum.shape;
        Ok(Self {
            spectrum,
            product: Zeroizing::new(Product::new(spectrum)?),
            limbs: Glwes::of_polynomials(size, inputs, 2)?,
            sum: Zeroizing::new(Glwes::of_polynomials(size, 1, 1)?),
        })
    }

    /// Adds Σ mask_i * key_i to `body`, and uses `mask` up.
    pub fn add_product(&mut self, mask: &mut [u64], body: &mut [u64]) {
        let (size, idle) = (body.len(), &mut Prefetch::default());
        for shift in (0..64).step_by(LIMB_BITS) {
            for (index, words) in mask.chunks_mut(size).enumerate() {
                glwe::update(self.limbs.get_mut(0), size, index, |j, _| {
                    let limb = (words[j] << (64 - LIMB_BITS)) as i64 >> (64 - LIMB_BITS);
                    words[j] = words[j].wrapping_sub(limb as u64) >> LIMB_BITS;
                    limb as f64 / (1u64 << LIMB_BITS) as f64
                });
            }
            self.sum.get_mut(0).fill(0.0);
            self.product.decompose(Difference { plus: self.limbs.get(0), shift: 0, minus: self.limbs.get(1) }, idle);
            self.product.multiply_into(self.spectrum.get(0), self.sum.get_mut(0), idle);
            for (word, x) in body.iter_mut().zip(self.sum.get(0)) {
                *word = word.wrapping_add((nearest(x * (1u64 << PRODUCT_BITS) as f64) as i64 as u64) << shift);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Isa;

    #[test]
    fn products_with_the_key_are_exact() {
        for (rank, size) in [(1, 64), (3, 512), (1, 2048), (8, 1 << 18)] {
            let ring = Ring::new(rank, size).unwrap();
            let mut random = vec![0u64; ring.dimension()];
            Seed::from([3; 32]).stream(0).fill(&mut random);
            let heaviest = (vec![1 << 21 | 1 << 43; ring.dimension()], vec![1; ring.dimension()]);
            let typical = (random.clone(), random.iter().map(|word| (word % 1001 % 2) as u8).collect());
            for (mask, bits) in [heaviest, typical] {
                let key = SecretKey::from_bytes(&bits).unwrap();
                for isa in Isa::available() {
                    let spectrum = key_spectrum(&Context::new(1, isa).unwrap(), ring, &key).unwrap();
                    let mut body = vec![0; size];
                    Multiplier::new(&spectrum).unwrap().add_product(&mut mask.clone(), &mut body);
                    for c in (0..size).step_by(size / 16 + 1).chain([size - 1]) {
                        let term = |at: usize| {
                            let (start, j) = (at / size * size, at % size);
                            let product = mask[start + (c + size - j) % size].wrapping_mul(key.bits[at]);
                            if j > c { product.wrapping_neg() } else { product }
                        };
                        assert_eq!(body[c], (0..ring.dimension()).map(term).fold(0, u64::wrapping_add));
                    }
                }
            }
        }
    }
}
