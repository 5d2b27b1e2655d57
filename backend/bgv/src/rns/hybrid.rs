//! Hybrid key switching (Han and Ki, "Better bootstrapping for approximate homomorphic encryption", section 3).

use lathe_core::{Context, Noise, Result, Seeded};

use super::parallel::grouped;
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
        let (count, primes) = (last.len(), self.extended(last.len()));
        let sums = self.with_digits(context, last, |i, digits| {
            let extension = primes[i].modulus.weight(self.extension(primes[i]));
            let terms = |part: usize| {
                let added = added.get(part).and_then(|added| added.get(i)).map(|limb| (&limb[..], extension));
                digits.iter().copied().zip(self.weights(key, part, count, i)).chain(added).collect()
            };
            primes[i].sums(&[terms(0), terms(1)])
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

    /// Cuts a polynomial into digits, and gives `make` each number i of an extended prime with limb i of every digit.
    pub(super) fn with_digits<T: Send>(
        self,
        context: &Context,
        polynomial: &[Limb],
        make: impl Fn(usize, &[&[u64]]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (count, width, primes) = (polynomial.len(), self.digit_primes, self.extended(polynomial.len()));
        let own = |digit: usize| digit * width..count.min((digit + 1) * width);
        let digits = each(context, count.div_ceil(width), |digit| {
            Lifted::new(context, &primes[own(digit)], &polynomial[own(digit)], 1)
        })?;
        grouped(context, primes.len(), |group| {
            // A digit has its own primes' limbs already.
            let foreign = |digit| Vec::from_iter(group.clone().filter(|i| !own(digit).contains(i)).map(|i| primes[i]));
            let converted = digits.iter().enumerate().map(|(digit, lifted)| lifted.converted(&foreign(digit)));
            let mut converted = converted.map(|limbs| limbs.map(Vec::into_iter)).collect::<Result<Vec<_>>>()?;
            let one = |i: usize| {
                context.proceed()?;
                let spread = converted.iter_mut().enumerate().map(|(digit, limbs)| {
                    if own(digit).contains(&i) { None } else { limbs.next().map(|limb| primes[i].values(limb)) }
                });
                let spread = Vec::from_iter(spread);
                make(i, &Vec::from_iter(spread.iter().map(|limb| &limb.as_ref().unwrap_or_else(|| &polynomial[i])[..])))
            };
            group.clone().map(one).collect()
        })
    }
}
