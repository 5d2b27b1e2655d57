//! From a ciphertext modulo the base prime back to GLWE ciphertexts.
//!
//! The key for that is ordinary GLWE encryptions modulo 2^64, of every r-th coefficient of the main secret. Interleaved,
//! r of them are one encryption in the large ring. Products with them are exact, modulo two primes.

use lathe_bgv::rns::{Limb, Prime, Weight, each};
use lathe_core::{Context, Gadget, Noise, Result, Ring, SecretKey, Seeded, encrypt_glwes};

use crate::Parameters;
use crate::raising::place;
use crate::secret::MainSecret;

/// They are 1 modulo 2^18, and the product of the two passes 2^99.
const PRIMES: [u64; 2] = [1_125_899_886_395_393, 1_125_899_902_124_033];

pub struct ReturnKey {
    ring: Ring,
    gadget: Gadget,
    primes: Vec<Prime>,
    /// By prime, polynomial of a GLWE ciphertext, and level.
    weights: Vec<Vec<Vec<Limb>>>,
}

impl ReturnKey {
    pub fn generate(
        context: &Context,
        (parameters, ring): (&Parameters, Ring),
        (from, to): (&MainSecret, &SecretKey),
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (gadget, ratio) = (parameters.return_gadget()?, parameters.ring_size / ring.size());
        encrypt_glwes(context, ring, to, noise, parameters.return_level * ratio, |row, words| {
            for (word, &coefficient) in words.iter_mut().zip(from.0[row % ratio..].iter().step_by(ratio)) {
                *word = gadget.weight(row / ratio).wrapping_mul(coefficient as u64);
            }
        })
    }

    pub fn expand(context: &Context, parameters: &Parameters, ring: Ring, seeded: &Seeded) -> Result<Self> {
        let (size, ratio) = (parameters.ring_size, parameters.ring_size / ring.size());
        let levels = each(context, parameters.return_level, |level| {
            let (mut interleaved, mut glwe) = (vec![0; (ring.rank() + 1) * size], vec![0; ring.words()]);
            for row in 0..ratio {
                seeded.expand_glwe(ring, level * ratio + row, &mut glwe);
                interleaved[row..].iter_mut().step_by(ratio).zip(&glwe).for_each(|(to, &word)| *to = word as i64);
            }
            Ok(interleaved)
        })?;
        let primes = each(context, 2, |i| Prime::new(context.isa(), size, PRIMES[i]))?;
        let weights = each(context, 2, |i| {
            let limb =
                |words: &[i64]| Ok(primes[i].values(primes[i].residues(words, primes[i].modulus.montgomery(1))?));
            (0..=ring.rank())
                .map(|part| levels.iter().map(|level| limb(&level[part * size..][..size])).collect())
                .collect()
        })?;
        Ok(Self { ring, gadget: parameters.return_gadget()?, primes, weights })
    }

    /// The first `count` GLWE ciphertexts, from the coefficients of a body and a mask modulo the base prime.
    pub fn switch(
        &self,
        context: &Context,
        parameters: &Parameters,
        [body, mask]: [&[u64]; 2],
        count: usize,
    ) -> Result<Vec<u64>> {
        let (ring, size, base) = (self.ring, parameters.ring_size, u128::from(parameters.base_prime));
        let on_torus = |residue: u64| (((u128::from(residue) << 64) + base / 2) / base) as u64;
        let mut digits = vec![vec![0; size]; parameters.return_level];
        for (at, &residue) in mask.iter().enumerate() {
            self.gadget.decompose(on_torus(residue), |level, digit| digits[level][at] = digit as i64);
        }
        let products = each(context, 2, |i| {
            let prime = &self.primes[i];
            let digits =
                digits.iter().map(|digit| Ok(prime.values(prime.residues(digit, 1)?))).collect::<Result<Vec<_>>>()?;
            let product = |levels: &Vec<Limb>| {
                let terms: Vec<_> =
                    digits.iter().zip(levels).map(|(digit, key)| (&digit[..], Weight::Each(key))).collect();
                Ok(prime.coefficients(prime.sum(&terms)?, 1))
            };
            self.weights[i].iter().map(product).collect::<Result<Vec<_>>>()
        })?;
        // Garner's form of the Chinese remainder theorem.
        let second = self.primes[1].modulus;
        let inverse = second.invert(PRIMES[0]);
        let glwes = each(context, count, |number| {
            let word = |index: usize| {
                let (part, at) = (index / ring.size(), place(parameters, ring, number, index % ring.size()));
                let (low, high) = (products[0][part][at], products[1][part][at]);
                let multiple = second.centred(second.mul(high + PRIMES[1] - low, inverse));
                let product = low.wrapping_add(PRIMES[0].wrapping_mul(multiple as u64));
                if part == ring.rank() { product.wrapping_add(on_torus(body[at])) } else { product }
            };
            Ok(Vec::from_iter((0..ring.words()).map(word)))
        })?;
        Ok(glwes.concat())
    }
}
