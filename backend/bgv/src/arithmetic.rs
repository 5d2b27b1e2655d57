//! Sums, products and modulus switches. A constant is its residue modulo each plaintext prime.

use lathe_core::{Context, Result, ensure};

use crate::rns::{Limb, Prime, Weight, divide, each, transposed};
use crate::{Ciphertext, Key, KeyKind, Scheme};

impl Scheme {
    /// The sum of ciphertexts times constants, modulo their first `limbs` primes.
    pub fn combine(&self, context: &Context, terms: &[(&Ciphertext, &[u64])], limbs: usize) -> Result<Ciphertext> {
        ensure!(!terms.is_empty(), "a sum needs a ciphertext");
        for &(ciphertext, weight) in terms {
            self.check_limbs(ciphertext, limbs)?;
            self.check_constant(weight)?;
        }
        let count = terms.iter().map(|(ciphertext, _)| ciphertext.polynomials()).fold(2, usize::max);
        self.ciphertext(context, |residue| {
            let plain = self.encoders[residue].prime.modulus;
            self.polynomials(context, count, limbs, |part, i, prime| {
                let terms = terms.iter().filter_map(|(ciphertext, weight)| {
                    let limb = &ciphertext.residues[residue].get(part)?[i];
                    Some((&limb[..], prime.modulus.signed_weight(plain.centred(weight[residue]))))
                });
                prime.sum(&terms.collect::<Vec<_>>())
            })
        })
    }

    /// Adds `slots` times the constant `factor`.
    pub fn add_plain(
        &self,
        context: &Context,
        ciphertext: &Ciphertext,
        slots: &[u64],
        factor: &[u64],
    ) -> Result<Ciphertext> {
        self.with_plain(context, ciphertext, slots, factor, |residue, prime, plain, limbs| {
            let modulus = prime.modulus;
            let plain = plain(modulus.invert(self.plaintext_prime(residue)))?;
            let body = prime.sum(&[(limbs[0], modulus.weight(1)), (&plain, modulus.weight(1))]);
            [body].into_iter().chain(limbs[1..].iter().map(|limb| Limb::copy(limb))).collect()
        })
    }

    /// Multiplies by `slots` times the constant `factor`.
    pub fn multiply_plain(
        &self,
        context: &Context,
        ciphertext: &Ciphertext,
        slots: &[u64],
        factor: &[u64],
    ) -> Result<Ciphertext> {
        self.with_plain(context, ciphertext, slots, factor, |_, prime, plain, limbs| {
            let plain = plain(prime.modulus.montgomery(1))?;
            limbs.iter().map(|&limb| prime.sum(&[(limb, Weight::Each(&plain))])).collect()
        })
    }

    /// `apply` gets a plaintext prime's number, a prime, what makes the plaintext times a factor, and the limbs.
    fn with_plain(
        &self,
        context: &Context,
        ciphertext: &Ciphertext,
        slots: &[u64],
        factor: &[u64],
        apply: impl Fn(usize, &Prime, &dyn Fn(u64) -> Result<Limb>, &[&[u64]]) -> Result<Vec<Limb>> + Sync,
    ) -> Result<Ciphertext> {
        self.check(ciphertext)?;
        self.check_constant(factor)?;
        let runs = self.runs(slots)?;
        self.ciphertext(context, |residue| {
            let message = self.encoders[residue].encode(runs[residue], factor[residue])?;
            let limbs = each(context, ciphertext.limbs(), |i| {
                let prime = &self.primes[i];
                let plain = |factor| {
                    let limb = prime.residues(&message, factor)?;
                    if message.len() == 1 { prime.constant(limb[0]) } else { Ok(prime.values(limb)) }
                };
                let limbs: Vec<_> = ciphertext.residues[residue].iter().map(|polynomial| &polynomial[i][..]).collect();
                apply(residue, prime, &plain, &limbs)
            });
            limbs.map(transposed)
        })
    }

    /// The product has three polynomials, unless the secret is idempotent or its `equation` is given.
    pub fn multiply(&self, context: &Context, [a, b]: [&Ciphertext; 2], equation: Option<&Key>) -> Result<Ciphertext> {
        self.check_polynomials(a, 2)?;
        self.check_polynomials(b, 2)?;
        ensure!(a.limbs() == b.limbs(), "the factors of a product have different primes");
        equation.map_or(Ok(()), |key| self.check_key(key, |kind| kind == KeyKind::Equation))?;
        self.ciphertext(context, |residue| {
            let (a, b) = (&a.residues[residue], &b.residues[residue]);
            let limbs = each(context, a[0].len(), |i| {
                let prime = &self.primes[i];
                // Each factor is divided by t, and the product is to be divided just once.
                let t = prime.modulus.montgomery(self.plaintext_prime(residue));
                let (b0, b1) = (prime.scaled(&b[0][i], t)?, prime.scaled(&b[1][i], t)?);
                let (a0, a1, b0, b1) = (&a[0][i][..], &a[1][i][..], Weight::Each(&b0), Weight::Each(&b1));
                if self.parameters.idempotent {
                    return Ok(vec![prime.sum(&[(a0, b0)])?, prime.sum(&[(a0, b1), (a1, b0), (a1, b1)])?]);
                }
                let square = prime.sum(&[(a1, b1)])?;
                let Some(key) = equation else {
                    return Ok(vec![prime.sum(&[(a0, b0)])?, prime.sum(&[(a0, b1), (a1, b0)])?, square]);
                };
                let [body, mask] = [0, 1].map(|part| (&square[..], Weight::Each(&key.rows[0][part][i])));
                Ok(vec![prime.sum(&[(a0, b0), body])?, prime.sum(&[(a0, b1), (a1, b0), mask])?])
            });
            limbs.map(transposed)
        })
    }

    /// Divides by the primes after the first `limbs`. The slots are divided by them too.
    pub fn switch_modulus(&self, context: &Context, ciphertext: &Ciphertext, limbs: usize) -> Result<Ciphertext> {
        self.check_limbs(ciphertext, limbs)?;
        let primes = self.first(ciphertext.limbs());
        self.ciphertext(context, |residue| {
            let polynomials = &ciphertext.residues[residue];
            each(context, polynomials.len(), |part| divide(context, &primes, &polynomials[part], limbs))
        })
    }

    fn check_limbs(&self, ciphertext: &Ciphertext, limbs: usize) -> Result<()> {
        let held = ciphertext.limbs();
        ensure!((1..=held).contains(&limbs), "a ciphertext of {held} primes cannot keep {limbs}");
        self.check(ciphertext)
    }
}
