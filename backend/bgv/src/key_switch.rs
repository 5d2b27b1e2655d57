//! Relinearization and rotation, by hybrid key switching (Han and Ki, "Better bootstrapping for approximate
//! homomorphic encryption", section 3).

use lathe_core::{Context, Result};

use crate::basis::{Lifted, divide};
use crate::ciphertext::transposed;
use crate::limb::Polynomial;
use crate::modulus::Weight;
use crate::parallel::each;
use crate::{Ciphertext, Key, KeyKind, Scheme};

impl Scheme {
    pub fn relinearize(&self, context: &Context, ciphertext: &Ciphertext, key: &Key) -> Result<Ciphertext> {
        self.check_polynomials(ciphertext, 3)?;
        self.check_key(key, |kind| kind == KeyKind::Relinearization)?;
        self.ciphertext(context, |residue| self.switch_last(context, &ciphertext.residues[residue], key))
    }

    /// By the key's distance.
    pub fn rotate(&self, context: &Context, ciphertext: &Ciphertext, key: &Key) -> Result<Ciphertext> {
        self.check_polynomials(ciphertext, 2)?;
        self.check_key(key, |kind| matches!(kind, KeyKind::Rotation(_)))?;
        let rotation = key.rotation.as_ref().expect("a rotation's key has its permutation");
        self.ciphertext(context, |residue| {
            let moved = |part: usize, i: usize, _: &_| rotation.apply(&ciphertext.residues[residue][part][i]);
            self.switch_last(context, &self.polynomials(context, 2, ciphertext.limbs(), moved)?, key)
        })
    }

    /// Encrypts the last polynomial times what the key holds, and adds the other polynomials.
    fn switch_last(&self, context: &Context, polynomials: &[Polynomial], key: &Key) -> Result<Vec<Polynomial>> {
        let (added, last) = (&polynomials[..polynomials.len() - 1], &polynomials[polynomials.len() - 1]);
        let (count, width) = (last.len(), self.parameters.digit_primes);
        let primes = self.extended(count);
        let digits = each(context, count.div_ceil(width), |digit| {
            let own = digit * width..count.min((digit + 1) * width);
            Lifted::new(context, &primes[own.clone()], &last[own], 1)
        })?;
        let sums = each(context, primes.len(), |i| {
            let (prime, special) = (primes[i], i >= count);
            let spread = each(context, digits.len(), |digit| match special || i / width != digit {
                true => Ok(Some(prime.values(digits[digit].coefficients(prime)?))),
                false => Ok(None),
            })?;
            let in_key = if special { i - count + self.primes.len() } else { i };
            let extension = prime.modulus.weight(prime.modulus.product(self.parameters.special_primes.iter().copied()));
            let sum = |part: usize| {
                let digits = spread.iter().map(|limb| &limb.as_ref().unwrap_or_else(|| &last[i])[..]);
                let mut terms: Vec<_> =
                    digits.zip(key.rows.iter().map(|row| Weight::Each(&row[part][in_key]))).collect();
                terms.extend(added.get(part).and_then(|added| added.get(i)).map(|limb| (&limb[..], extension)));
                prime.sum(&terms)
            };
            Ok(vec![sum(0)?, sum(1)?])
        })?;
        let sums = transposed(sums);
        each(context, 2, |part| divide(context, &primes, &sums[part], count))
    }
}
