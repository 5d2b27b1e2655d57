//! Ciphertexts in memory, and as words.

use std::sync::Arc;

use lathe_core::{Context, Result, Seeded, ensure};

use crate::rns::{Limb, Polynomial, Prime, each, expand_row, joined, transposed};
use crate::{Parameters, Scheme};

/// For each plaintext prime, two or three polynomials modulo the first few primes.
pub struct Ciphertext {
    parameters: Arc<Parameters>,
    pub(crate) residues: Vec<Vec<Polynomial>>,
}

impl Ciphertext {
    pub fn limbs(&self) -> usize {
        self.residues[0][0].len()
    }

    pub(crate) fn polynomials(&self) -> usize {
        self.residues[0].len()
    }
}

impl Scheme {
    /// From the polynomials for each plaintext prime.
    pub(crate) fn ciphertext(
        &self,
        context: &Context,
        make: impl Fn(usize) -> Result<Vec<Polynomial>> + Sync,
    ) -> Result<Ciphertext> {
        Ok(Ciphertext { parameters: self.parameters.clone(), residues: each(context, self.encoders.len(), make)? })
    }

    pub(crate) fn check(&self, ciphertext: &Ciphertext) -> Result<()> {
        let fits = ciphertext.parameters == self.parameters && ciphertext.residues.len() == self.encoders.len();
        ensure!(fits, "a ciphertext has other parameters");
        Ok(())
    }

    pub(crate) fn check_polynomials(&self, ciphertext: &Ciphertext, wanted: usize) -> Result<()> {
        let found = ciphertext.polynomials();
        ensure!(found == wanted, "this needs a ciphertext of {wanted} polynomials, not {found}");
        self.check(ciphertext)
    }

    /// What [`Scheme::encrypt`] made.
    pub fn expand(&self, context: &Context, seeded: &Seeded) -> Result<Ciphertext> {
        let (primes, found) = (self.first(self.primes.len()), seeded.bodies.len());
        let wanted = self.encoders.len() * primes.len() * self.size();
        ensure!(found == wanted, "a seeded ciphertext has {found} words, not {wanted}");
        self.ciphertext(context, |residue| expand_row(context, &primes, seeded, residue))
    }

    /// Its coefficients, by plaintext prime, polynomial and prime.
    pub fn write(&self, context: &Context, ciphertext: &Ciphertext) -> Result<Vec<u64>> {
        self.check_polynomials(ciphertext, 2)?;
        let limbs: Vec<_> = ciphertext.residues.iter().flatten().flatten().collect();
        let coefficients = |i: usize| Ok(self.primes[i % ciphertext.limbs()].coefficients(Limb::copy(limbs[i])?, 1));
        Ok(joined(&each(context, limbs.len(), coefficients)?))
    }

    /// The inverse of [`Scheme::write`].
    pub fn read(&self, context: &Context, words: &[u64], limbs: usize) -> Result<Ciphertext> {
        ensure!((1..=self.primes.len()).contains(&limbs), "a ciphertext cannot have {limbs} primes");
        let (size, wanted) = (self.size(), self.encoders.len() * 2 * limbs * self.size());
        ensure!(words.len() == wanted, "a ciphertext has {} words, not {wanted}", words.len());
        self.ciphertext(context, |residue| {
            self.polynomials(context, 2, limbs, |part, i, prime| {
                let words = prime.checked(&words[((2 * residue + part) * limbs + i) * size..][..size])?;
                Ok(prime.values(Limb::copy(words)?))
            })
        })
    }

    /// `make` takes the number of a polynomial, and a limb's number and prime.
    pub(crate) fn polynomials(
        &self,
        context: &Context,
        count: usize,
        limbs: usize,
        make: impl Fn(usize, usize, &Prime) -> Result<Limb> + Sync,
    ) -> Result<Vec<Polynomial>> {
        Ok(transposed(each(context, limbs, |i| (0..count).map(|part| make(part, i, &self.primes[i])).collect())?))
    }
}
