//! The middle of a refresh: to the key of a subring, to the modulus t², and back to the whole modulus.
//!
//! The rounding error grows with the root of a key's dimension, and the polynomial's degree with that error. The subring's
//! key is uniform, and is only ever used at a modulus that is secure for its size (Ma, Huang, Wang and Wang, ePrint
//! 2025/1594). It is derived from the main secret, so that nothing more is stored.

use lathe_core::{Context, Result, Seed, Seeded};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::Run;
use super::plan::{DIGIT_BITS, Refresh};
use crate::rns::{Limb, Polynomial, Prime, Weight, each, encrypt_rows};
use crate::slots::spaced;
use crate::{KeyKind, Scheme, SecretKey};

impl Scheme {
    /// The subring's secret, as one of the whole ring.
    pub(crate) fn subring_secret(&self, secret: &SecretKey) -> Result<SecretKey> {
        let plan = &self.refresher()?.plan;
        let mut source = Zeroizing::new(Vec::with_capacity(64 + self.size()));
        source.extend(format!("lathe subring {} {}\n", plan.subring_size, plan.subring_prime).bytes());
        source.extend(secret.bytes());
        let mut words = Zeroizing::new(vec![0u64; plan.subring_size]);
        Seed::from(<[u8; 32]>::from(Sha256::digest(&source))).stream(0).fill(&mut words);
        let mut bytes = Zeroizing::new(vec![0; self.size()]);
        let places = bytes.iter_mut().step_by(self.size() / plan.subring_size);
        places.zip(words.iter()).for_each(|(byte, word)| *byte = (word & 1) as u8);
        SecretKey::from_bytes(&bytes)
    }

    /// Row j holds the main secret times 4^j.
    pub(crate) fn key_to_subring(&self, context: &Context, secret: &SecretKey) -> Result<Seeded<'static>> {
        let (plan, prime) = self.refresher().map(|refresher| (&refresher.plan, &refresher.prime))?;
        let held = self.transformed(context, secret, &[prime])?;
        let secret = self.transformed(context, &self.subring_secret(secret)?, &[prime])?;
        let factor = |row, _| (1u64 << (DIGIT_BITS * row)) % plan.subring_prime;
        encrypt_rows(context, &[prime], (&secret, &held), (plan.subring_digits(), Some(self.noise)), factor)
    }
}

impl Run<'_> {
    /// The coefficients of a body and a mask under the subring's key, modulo its prime.
    pub(super) fn switched_to_subring(&self, source: &[Polynomial]) -> Result<Vec<Limb>> {
        let (prime, key) = (&self.scheme.refresher()?.prime, self.key(KeyKind::ToSubring)?);
        let (modulus, count) = (prime.modulus, self.plan.subring_digits());
        let (body, mut mask) = (self.rescaled(&source[0], prime)?, self.rescaled(&source[1], prime)?);
        // With this added, each digit less half the base is a signed one.
        let (base, half) = (1 << DIGIT_BITS, 1 << (DIGIT_BITS - 1));
        let offset = (0..count).fold(0, |sum, _| sum * base + half) % modulus.value;
        mask.iter_mut().for_each(|word| *word = (*word + offset) % modulus.value);
        let digits = each(self.context, count, |number| {
            let digit = |word: &u64| modulus.residue(((word >> (DIGIT_BITS * number)) % base).wrapping_sub(half));
            Ok(prime.values(Limb::collect(mask.iter().map(digit))?))
        })?;
        let body = prime.values(body);
        each(self.context, 2, |part| {
            let rows = key.rows.iter().map(|row| Weight::Each(&row[part][0]));
            let mut terms: Vec<_> = digits.iter().map(|digit| &digit[..]).zip(rows).collect();
            terms.extend((part == 0).then(|| (&body[..], modulus.weight(1))));
            Ok(prime.coefficients(prime.sum(&terms)?, 1))
        })
    }

    /// The coefficients of a polynomial, scaled from its modulus to a prime. Each is Σ y_i / q_i of a turn.
    fn rescaled(&self, polynomial: &[Limb], prime: &Prime) -> Result<Limb> {
        let (primes, mut turns) = (&self.scheme.parameters.primes[..polynomial.len()], prime.constant(0)?);
        for (i, (limb, own)) in polynomial.iter().zip(&self.scheme.primes).enumerate() {
            let others = own.modulus.product(primes[..i].iter().chain(&primes[i + 1..]).copied());
            let shares = own.coefficients(Limb::copy(limb)?, own.modulus.invert(others));
            for (turn, &share) in turns.iter_mut().zip(shares.iter()) {
                let prime = u128::from(primes[i]);
                *turn = turn.wrapping_add((((u128::from(share) << 64) + prime / 2) / prime) as u64);
            }
        }
        let to = prime.modulus.value;
        Limb::collect(turns.iter().map(|&turn| ((u128::from(turn) * u128::from(to) + (1 << 63)) >> 64) as u64 % to))
    }

    /// Keeps the coefficients that hold the plaintext, which are a ciphertext of their own, and rounds them to t².
    ///
    /// The body makes up for the mask's rounding errors times 1/2, the mean of the key's bits. That halves the variance.
    pub(super) fn rounded(&self, source: &[Limb]) -> [Vec<u64>; 2] {
        let (from, to) = (i128::from(self.plan.subring_prime), i128::from(self.tables.wide.modulus.value));
        let scaled = |limb: &Limb| {
            Vec::from_iter(
                limb.iter().step_by(self.plan.ring_size / self.plan.slots).map(|&word| i128::from(word) * to),
            )
        };
        let (body, mask) = (scaled(&source[0]), scaled(&source[1]));
        let nearest = |numerator: i128, denominator: i128| (numerator + denominator / 2).div_euclid(denominator);
        let errors: Vec<_> = mask.iter().map(|&word| nearest(word, from) * from - word).collect();
        // The product with the subring's polynomial of ones is a running sum, whose later terms are negated.
        let stride = self.plan.slots / self.plan.subring_size;
        let mut sums = Vec::from_iter((0..stride).map(|first| -errors[first..].iter().step_by(stride).sum::<i128>()));
        let body = body.iter().zip(&errors).enumerate().map(|(at, (word, error))| {
            sums[at % stride] += 2 * error;
            nearest(2 * word - sums[at % stride], 2 * from).rem_euclid(to) as u64
        });
        [body.collect(), mask.iter().map(|&word| (nearest(word, from) % to) as u64).collect()]
    }

    /// Makes a ciphertext of level 0 whose plaintext is the phase modulo t², on its way into slots.
    ///
    /// The butterflies past the subring's join slots in which its key has one value. So they are done on the body and the
    /// mask in the clear, at no noise. So is the rotation that the stages to come will undo.
    pub(super) fn lifted(&self, source: [Vec<u64>; 2]) -> Result<Vec<Polynomial>> {
        let (&Refresh { ring_size, slots, subring_size, .. }, plain) = (self.plan, &self.tables.wide);
        let polynomials = each(self.context, 2, |part| {
            let mut values = plain.slots(&source[part]);
            plain.butterflies(&mut values, subring_size.ilog2() as usize..slots.ilog2() as usize, true);
            values.chunks_mut(slots / 2).for_each(|row| row.rotate_right(subring_size / 2));
            let coefficients = spaced(&plain.coefficients(values), ring_size);
            each(self.context, self.scheme.primes.len(), |i| {
                let prime = &self.scheme.primes[i];
                Ok(prime.values(prime.residues(&coefficients, prime.modulus.invert(plain.modulus.value))?))
            })
        })?;
        self.scheme.rns().switch(self.context, &polynomials, &self.key(KeyKind::FromSubring)?.rows, self.levels[0])
    }
}
