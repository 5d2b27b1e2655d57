//! Secret keys, and the other small polynomials that must not be left in memory.

use lathe_core::{Context, Result, Seed, ensure};
use zeroize::Zeroizing;

use crate::Scheme;
use crate::rns::{Permutation, Polynomial, Prime, each, sample_noise};

pub type Small = Zeroizing<Vec<i64>>;

/// Wiped on drop. It is uniform ternary coefficients, or if it is idempotent, uniform bits in slots.
pub struct SecretKey(Small);

impl SecretKey {
    /// Reads a byte for each value, in two's complement.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.iter().all(|&byte| byte.wrapping_add(1) <= 2),
            "a secret key holds a value that is not -1, 0 or 1"
        );
        Ok(Self(Zeroizing::new(bytes.iter().map(|&byte| (byte as i8).into()).collect())))
    }

    pub fn bytes(&self) -> impl ExactSizeIterator<Item = u8> {
        self.0.iter().map(|&value| value as u8)
    }
}

impl Scheme {
    pub fn generate_secret(&self) -> Result<SecretKey> {
        let mut words = Zeroizing::new(vec![0u64; self.size()]);
        Seed::fresh()?.stream(0).fill(&mut words);
        let (least, count) = if self.parameters.idempotent { (0, 2) } else { (-1, 3) };
        let values = words.iter().map(|&word| least + ((u128::from(word) * count) >> 64) as i64);
        Ok(SecretKey(Zeroizing::new(values.collect())))
    }

    pub(crate) fn sample_noise(&self) -> Result<Small> {
        sample_noise(self.size(), self.noise)
    }

    /// The secret as weights.
    pub(crate) fn transformed(
        &self,
        context: &Context,
        secret: &SecretKey,
        primes: &[&Prime],
    ) -> Result<Zeroizing<Polynomial>> {
        ensure!(secret.0.len() == self.size(), "the secret key has {} values, not {}", secret.0.len(), self.size());
        let limbs = each(context, primes.len(), |i| {
            let limb = primes[i].residues(&secret.0, primes[i].modulus.montgomery(1))?;
            if !self.parameters.idempotent {
                return Ok(primes[i].values(limb));
            }
            Permutation::slots(primes[i])?.undo(&Zeroizing::new(limb))
        });
        limbs.map(Zeroizing::new)
    }
}
