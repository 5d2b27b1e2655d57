//! Encryption and decryption. Slots come and go as a run of residues for each plaintext prime.

use lathe_core::{Context, Result, Seed, Seeded, ensure};
use zeroize::Zeroizing;

use crate::rns::{Lifted, Limb, Polynomial, Prime, Weight, body, each, joined, mask};
use crate::{Ciphertext, Key, KeyKind, Scheme, SecretKey};

impl Scheme {
    /// A run that is shorter than the ring is repeated. The bodies are coefficients, by plaintext prime and prime.
    pub fn encrypt(&self, context: &Context, secret: &SecretKey, slots: &[u64]) -> Result<Seeded<'static>> {
        let (primes, runs, seed) = (self.first(self.primes.len()), self.runs(slots)?, Seed::fresh()?);
        let secret = self.transformed(context, secret, &primes)?;
        let bodies = each(context, runs.len(), |residue| {
            let message = Zeroizing::new(self.encoders[residue].encode(runs[residue], 1)?);
            let noise = self.sample_noise()?;
            each(context, primes.len(), |i| {
                let phase = Zeroizing::new(self.fresh_phase(primes[i], residue, &message, &noise)?);
                body(primes[i], mask(&seed, residue, i, primes[i])?, &secret[i], None, &phase)
            })
        })?;
        Ok(Seeded { seed, bodies: joined(bodies.iter().flatten()).into() })
    }

    pub fn public_encrypt(&self, context: &Context, key: &Key, slots: &[u64]) -> Result<Ciphertext> {
        self.check_key(key, |kind| kind == KeyKind::Public)?;
        ensure!(!self.parameters.idempotent, "a public key needs a small secret");
        let (primes, runs) = (self.first(self.primes.len()), self.runs(slots)?);
        self.ciphertext(context, |residue| {
            let messages = [self.encoders[residue].encode(runs[residue], 1)?, Vec::new()].map(Zeroizing::new);
            let noises = [self.sample_noise()?, self.sample_noise()?];
            let blind = self.transformed(context, &self.generate_secret()?, &primes)?;
            self.polynomials(context, 2, primes.len(), |part, i, prime| {
                let phase =
                    Zeroizing::new(prime.values(self.fresh_phase(prime, residue, &messages[part], &noises[part])?));
                // Both factors are weights, so their product is one too.
                let blinding = Zeroizing::new(prime.sum(&[(&blind[i], Weight::Each(&key.rows[0][part][i]))])?);
                prime.sum(&[(&blinding, Weight::All(1)), (&phase, prime.modulus.weight(1))])
            })
        })
    }

    /// The coefficients of m / t + e.
    fn fresh_phase(&self, prime: &Prime, residue: usize, message: &[i64], noise: &[i64]) -> Result<Limb> {
        let modulus = prime.modulus;
        let (message, noise) = (Zeroizing::new(prime.residues(message, 1)?), Zeroizing::new(prime.residues(noise, 1)?));
        prime.sum(&[
            (&message, modulus.weight(modulus.invert(self.plaintext_prime(residue)))),
            (&noise, modulus.weight(1)),
        ])
    }

    /// Every slot, times the constant `factor`.
    pub fn decrypt(
        &self,
        context: &Context,
        secret: &SecretKey,
        ciphertext: &Ciphertext,
        factor: &[u64],
    ) -> Result<Vec<u64>> {
        self.check_constant(factor)?;
        let phases = self.phases(context, secret, ciphertext)?;
        let slots = each(context, phases.len(), |residue| {
            let (encoder, primes) = (&self.encoders[residue], self.first(ciphertext.limbs()));
            let mut lifted = Lifted::new(context, &primes, &phases[residue], self.plaintext_prime(residue))?;
            lifted.keep_every(self.size() / self.parameters.slots());
            let message = lifted.coefficients(&encoder.prime);
            lifted.wipe();
            encoder.decode(encoder.prime.scaled(&message?, factor[residue])?)
        });
        Ok(joined(&slots?))
    }

    /// The coefficients of m + t e, by plaintext prime and prime. They give away the secret.
    pub fn noisy_messages(&self, context: &Context, secret: &SecretKey, ciphertext: &Ciphertext) -> Result<Vec<u64>> {
        let (phases, limbs) = (self.phases(context, secret, ciphertext)?, ciphertext.limbs());
        let coefficients = |number: usize| {
            let (residue, i) = (number / limbs, number % limbs);
            Ok(self.primes[i].coefficients(Limb::copy(&phases[residue][i])?, self.plaintext_prime(residue)))
        };
        Ok(joined(&each(context, phases.len() * limbs, coefficients)?))
    }

    fn phases(
        &self,
        context: &Context,
        secret: &SecretKey,
        ciphertext: &Ciphertext,
    ) -> Result<Zeroizing<Vec<Polynomial>>> {
        self.check(ciphertext)?;
        let primes = self.first(ciphertext.limbs());
        let secret = self.transformed(context, secret, &primes)?;
        let phases = each(context, ciphertext.residues.len(), |residue| {
            each(context, primes.len(), |i| {
                let one = primes[i].modulus.weight(1);
                ciphertext.residues[residue].iter().rev().try_fold(primes[i].constant(0)?, |phase, polynomial| {
                    primes[i].sum(&[(&Zeroizing::new(phase), Weight::Each(&secret[i])), (&polynomial[i], one)])
                })
            })
        });
        phases.map(Zeroizing::new)
    }
}
