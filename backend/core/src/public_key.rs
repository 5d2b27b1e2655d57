//! Encryption under a public key: the ring scheme of Lyubashevsky, Peikert and Regev, on a GLWE secret.

use rayon::prelude::*;
use zeroize::Zeroizing;

use crate::error::ensure;
use crate::glwe_encryption::{self, Multiplier, key_spectrum};
use crate::{Context, Noise, Result, Ring, SecretKey, Seed, Seeded, memory};

/// k GLWE encryptions of zero. A ciphertext is their sum, each times a polynomial of a new binary secret, plus noise
/// in every word. So it rests on module LWE of the secret key's own dimension, with a uniform binary secret.
pub struct PublicKey {
    ring: Ring,
    /// Polynomial j of each encryption in turn, for each j.
    columns: Vec<u64>,
}

impl PublicKey {
    pub fn generate(context: &Context, ring: Ring, key: &SecretKey, noise: Noise) -> Result<Seeded<'static>> {
        glwe_encryption::encrypt(context, ring, key, noise, ring.rank, |_, _| ())
    }

    pub fn expand(ring: Ring, seeded: &Seeded) -> Result<Self> {
        let (found, wanted) = (seeded.bodies.len(), ring.dimension());
        ensure!(found == wanted, "a public key has {found} words, where its parameters need {wanted}");
        let (mut columns, mut glwe) = (memory::zeros(&[ring.rank, ring.words()])?, vec![0; ring.words()]);
        for row in 0..ring.rank {
            seeded.expand_glwe(ring, row, &mut glwe);
            for (column, polynomial) in columns.chunks_mut(wanted).zip(glwe.chunks(ring.size)) {
                column[row * ring.size..][..ring.size].copy_from_slice(polynomial);
            }
        }
        Ok(Self { ring, columns })
    }

    /// Returns a GLWE ciphertext for each N torus words. The last is filled up with zeros.
    pub fn encrypt(&self, context: &Context, messages: &[u64], noise: Noise) -> Result<Vec<u64>> {
        let ring = self.ring;
        let mut glwes = memory::zeros(&[messages.len().div_ceil(ring.size), ring.words()])?;
        let encrypt = |(published, messages): (&mut [u64], &[u64])| {
            context.proceed()?;
            let spectrum = key_spectrum(context, ring, &SecretKey::generate(ring.dimension())?)?;
            let (mut multiplier, mut glwe) = (Multiplier::new(&spectrum)?, Zeroizing::new(vec![0; ring.words()]));
            glwe[ring.dimension()..][..messages.len()].copy_from_slice(messages);
            Seed::fresh()?.stream(0).add_noise(noise, &mut glwe);
            for (polynomial, column) in glwe.chunks_mut(ring.size).zip(self.columns.chunks(ring.dimension())) {
                multiplier.add_product(&mut column.to_vec(), polynomial);
            }
            published.copy_from_slice(&glwe);
            Ok(())
        };
        let pairs = glwes.par_chunks_mut(ring.words()).zip(messages.par_chunks(ring.size));
        context.pool().install(|| pairs.try_for_each::<_, Result<()>>(encrypt))?;
        Ok(glwes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Isa, Lwes, NoiseShape, Packed};

    /// The variance is σ² (|r|² + |s|² + 1), so a missing term, or a secret r that is not half ones, would show.
    #[test]
    fn ciphertexts_decrypt_with_the_noise_of_both_secrets() {
        let (context, noise) = (Context::new(1, Isa::available()[0]).unwrap(), Noise::new(NoiseShape::Gaussian, -50.0));
        for (rank, size) in [(1, 128), (3, 64)] {
            let (ring, noise, mut square) = (Ring::new(rank, size).unwrap(), *noise.as_ref().unwrap(), 0.0);
            let messages: Vec<u64> = (0..size as u64 + 5).map(|m| m << 55).collect();
            for _ in 0..400 {
                let secret = SecretKey::generate(ring.dimension()).unwrap();
                let key = PublicKey::expand(ring, &PublicKey::generate(&context, ring, &secret, noise).unwrap());
                let glwes = key.unwrap().encrypt(&context, &messages, noise).unwrap();
                let positions: Vec<u32> = (0..messages.len() as u32).collect();
                let lwes = Packed::whole(ring, &glwes).unwrap().extract(&context, &positions).unwrap();
                let phases = secret.phases(&context, &Lwes::new(ring.dimension(), &[&lwes]).unwrap()).unwrap();
                square +=
                    phases.iter().zip(&messages).map(|(p, m)| (p.wrapping_sub(*m) as i64 as f64).powi(2)).sum::<f64>();
            }
            let ratio = square / (400 * messages.len() * (ring.dimension() + 1)) as f64 / 2f64.powi(28);
            assert!((ratio - 1.0).abs() < 0.1, "{ring:?}: {ratio}");
        }
    }
}
