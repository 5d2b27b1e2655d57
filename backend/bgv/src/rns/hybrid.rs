//! Hybrid key switching (Han and Ki, "Better bootstrapping for approximate homomorphic encryption", section 3).

use lathe_core::{Context, Noise, Result, Seeded};

use super::{Lifted, Limb, Polynomial, Prime, Row, Weight, divide, each, encrypt_rows, expand_weights, transposed};

/// The primes of a key that switches. It serves every ciphertext that has the first few of `primes`.
///
/// The key has a row for each digit. With P the product of the special primes, the row holds P times the old secret
/// modulo the digit's primes, and 0 modulo the others.
#[derive(Clone, Copy)]
pub struct Rns<'a> {
    pub primes: &'a [Prime],
    pub special: &'a [Prime],
    pub digit_primes: usize,
}

/// A polynomial that is cut into digits, each of which can be reduced modulo any prime.
pub(super) struct Digits<'a> {
    polynomial: &'a [Limb],
    lifted: Vec<Lifted>,
}

impl<'a> Rns<'a> {
    /// The first `count` primes, and then the special ones.
    pub fn extended(self, count: usize) -> Vec<&'a Prime> {
        self.primes[..count].iter().chain(self.special).collect()
    }

    pub fn rows(self) -> usize {
        self.primes.len().div_ceil(self.digit_primes)
    }

    /// The key from the secret `held` to `secret`. Both are weights, and `secret` has the special primes too.
    pub fn generate_key(
        self,
        context: &Context,
        secret: &[Limb],
        held: &[Limb],
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (primes, held) = (self.extended(self.primes.len()), &held[..self.primes.len()]);
        let factor = |row, i| if i / self.digit_primes == row { self.extension(primes[i]) } else { 0 };
        encrypt_rows(context, &primes, (secret, held), (self.rows(), Some(noise)), factor)
    }

    pub fn expand_key(self, context: &Context, seeded: &Seeded) -> Result<Vec<Row>> {
        expand_weights(context, &self.extended(self.primes.len()), seeded, self.rows())
    }

    /// Encrypts the last polynomial times what the key holds, and adds the other polynomials. In the same rounding it
    /// divides by the primes after the first `kept`.
    pub fn switch(
        self,
        context: &Context,
        polynomials: &[Polynomial],
        key: &[Row],
        kept: usize,
    ) -> Result<Vec<Polynomial>> {
        let (added, last) = (&polynomials[..polynomials.len() - 1], &polynomials[polynomials.len() - 1]);
        let (count, primes, digits) = (last.len(), self.extended(last.len()), self.digits(context, last)?);
        let sums = each(context, primes.len(), |i| {
            let (spread, extension) = (self.spread(&digits, i)?, primes[i].modulus.weight(self.extension(primes[i])));
            let sum = |part: usize| {
                let mut terms: Vec<_> = digits.limbs(&spread, i).zip(self.weights(key, part, count, i)).collect();
                terms.extend(added.get(part).and_then(|added| added.get(i)).map(|limb| (&limb[..], extension)));
                primes[i].sum(&terms)
            };
            Ok(vec![sum(0)?, sum(1)?])
        })?;
        let sums = transposed(sums);
        each(context, 2, |part| divide(context, &primes, &sums[part], kept))
    }

    /// P, modulo a prime.
    pub(super) fn extension(self, prime: &Prime) -> u64 {
        prime.modulus.product(self.special.iter().map(|special| special.modulus.value))
    }

    /// Where limb i of a polynomial with `count` primes and the special ones lies among the limbs of a key.
    pub(super) fn in_key(self, count: usize, i: usize) -> usize {
        if i < count { i } else { i - count + self.primes.len() }
    }

    /// That limb of the body or the mask of each row.
    pub(super) fn weights(self, key: &[Row], part: usize, count: usize, i: usize) -> impl Iterator<Item = Weight<'_>> {
        let in_key = self.in_key(count, i);
        key.iter().map(move |row| Weight::Each(&row[part][in_key]))
    }

    pub(super) fn digits<'p>(self, context: &Context, polynomial: &'p [Limb]) -> Result<Digits<'p>> {
        let (count, width, primes) = (polynomial.len(), self.digit_primes, self.extended(polynomial.len()));
        let lifted = each(context, count.div_ceil(width), |digit| {
            let own = digit * width..count.min((digit + 1) * width);
            Lifted::new(context, &primes[own.clone()], &polynomial[own], 1)
        })?;
        Ok(Digits { polynomial, lifted })
    }

    /// Limb i of each digit, except the one that has it among its own primes.
    pub(super) fn spread(self, digits: &Digits, i: usize) -> Result<Vec<Option<Limb>>> {
        let count = digits.polynomial.len();
        let prime = if i < count { &self.primes[i] } else { &self.special[i - count] };
        let spread = |(digit, lifted): (usize, &Lifted)| match i >= count || i / self.digit_primes != digit {
            true => Ok(Some(prime.values(lifted.coefficients(prime)?))),
            false => Ok(None),
        };
        digits.lifted.iter().enumerate().map(spread).collect()
    }
}

impl Digits<'_> {
    /// Limb i of every digit.
    pub(super) fn limbs<'b>(&'b self, spread: &'b [Option<Limb>], i: usize) -> impl Iterator<Item = &'b [u64]> {
        spread.iter().map(move |limb| &limb.as_ref().unwrap_or_else(|| &self.polynomial[i])[..])
    }
}
