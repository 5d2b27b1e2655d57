//! The main secret, which lives only while keys are made.

use lathe_bgv::rns::{Polynomial, Prime, each};
use lathe_core::{Context, Result, Seed};
use zeroize::Zeroizing;

use crate::embedding::Embedding;

/// Uniform and ternary, among the 95% of such keys that have no very large slot.
pub struct MainSecret(pub Zeroizing<Vec<i64>>);

impl MainSecret {
    /// Rounding errors are multiplied by the key slot by slot, so the noise model relies on this bound: no slot's
    /// square passes ln(N/2) + 3 times its mean, 2N/3. Drawing again costs 0.08 bit of security.
    pub fn generate(embedding: &Embedding, size: usize) -> Result<Self> {
        let bound = ((size as f64 / 2.0).ln() + 3.0) * 2.0 / 3.0 * size as f64;
        loop {
            let mut words = Zeroizing::new(vec![0u64; size]);
            Seed::fresh()?.stream(0).fill(&mut words);
            let secret =
                Self(Zeroizing::new(words.iter().map(|&word| ((u128::from(word) * 3) >> 64) as i64 - 1).collect()));
            let mut slots = embedding.slots(&Zeroizing::new(Vec::from_iter(secret.0.iter().map(|&x| x as f64))));
            let flat = slots.iter().all(|slot| slot.norm_sqr() <= bound);
            slots
                .iter_mut()
                .for_each(|slot| [&mut slot.re, &mut slot.im].into_iter().for_each(zeroize::Zeroize::zeroize));
            if flat {
                return Ok(secret);
            }
        }
    }
}

/// A secret polynomial, as weights.
pub fn weights(context: &Context, primes: &[&Prime], coefficients: &[i64]) -> Result<Zeroizing<Polynomial>> {
    let limb = |i: usize| Ok(primes[i].values(primes[i].residues(coefficients, primes[i].modulus.montgomery(1))?));
    each(context, primes.len(), limb).map(Zeroizing::new)
}
