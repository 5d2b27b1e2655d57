//! Evaluation and public keys. A row of one is a body and a mask whose phase is what the row holds, plus noise.

use std::sync::Arc;

use lathe_core::{Context, Result, Seed, Seeded, ensure};
use zeroize::Zeroizing;

use crate::ciphertext::{expand_row, mask};
use crate::limb::{Limb, Polynomial, joined};
use crate::modulus::Weight;
use crate::parallel::each;
use crate::prime::Prime;
use crate::slots::Permutation;
use crate::{Parameters, Scheme, SecretKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// A row for each digit, which holds P s² modulo that digit's primes and 0 modulo the others.
    Relinearization,
    /// The same for the secret that is rotated by this distance.
    Rotation(usize),
    /// King's QE: one row that holds s², without noise.
    Equation,
    /// One row that holds 0.
    Public,
}

/// Its limbs are weights.
pub struct Key {
    parameters: Arc<Parameters>,
    kind: KeyKind,
    pub(crate) rows: Vec<Vec<Polynomial>>,
    pub(crate) rotation: Option<Permutation>,
}

/// The rows of a kind of key, their primes, and how it moves slots.
struct Shape<'a>(usize, Vec<&'a Prime>, Option<Permutation>);

impl Scheme {
    fn shape(&self, kind: KeyKind) -> Result<Shape<'_>> {
        let (count, digit) = (self.primes.len(), self.parameters.digit_primes);
        let rotation = match kind {
            KeyKind::Equation | KeyKind::Public => return Ok(Shape(1, self.first(count), None)),
            KeyKind::Relinearization => None,
            KeyKind::Rotation(distance) => Some(Permutation::rotation(self.size(), distance)?),
        };
        ensure!(digit > 0, "these parameters have no digits for a key switch");
        Ok(Shape(count.div_ceil(digit), self.extended(count), rotation))
    }

    /// The bodies are coefficients, by row and prime.
    pub fn generate_key(&self, context: &Context, secret: &SecretKey, kind: KeyKind) -> Result<Seeded<'static>> {
        let Shape(rows, primes, rotation) = self.shape(kind)?;
        let (secret, seed) = (self.transformed(context, secret, &primes)?, Seed::fresh()?);
        let held = Zeroizing::new(each(context, self.primes.len(), |i| match &rotation {
            Some(rotation) => rotation.apply(&secret[i]),
            None => primes[i].sum(&[(&secret[i], Weight::Each(&secret[i]))]),
        })?);
        let bodies = each(context, rows, |row| {
            let noise = self.sample_noise()?;
            each(context, primes.len(), |i| {
                let modulus = primes[i].modulus;
                let factor = match kind {
                    KeyKind::Public => 0,
                    KeyKind::Equation => 1,
                    _ if i / self.parameters.digit_primes != row => 0,
                    _ => modulus.product(self.parameters.special_primes.iter().copied()),
                };
                let noise = Zeroizing::new(primes[i].residues(&noise, (kind != KeyKind::Equation).into())?);
                let held = held.get(i).map(|held| (&held[..], factor));
                body(primes[i], mask(&seed, row, i, primes[i])?, &secret[i], held, &noise)
            })
        })?;
        Ok(Seeded { seed, bodies: joined(bodies.iter().flatten()).into() })
    }

    pub fn expand_key(&self, context: &Context, kind: KeyKind, seeded: &Seeded) -> Result<Key> {
        let Shape(rows, primes, rotation) = self.shape(kind)?;
        let (found, wanted) = (seeded.bodies.len(), rows * primes.len() * self.size());
        ensure!(found == wanted, "a key has {found} words, not {wanted}");
        let rows = each(context, rows, |row| {
            let mut row = expand_row(context, &primes, seeded, row)?;
            for (limb, prime) in row.iter_mut().flat_map(|polynomial| polynomial.iter_mut().zip(&primes)) {
                prime.modulus.scale(limb, prime.modulus.montgomery(1));
            }
            Ok(row)
        })?;
        Ok(Key { parameters: self.parameters.clone(), kind, rows, rotation })
    }

    pub(crate) fn check_key(&self, key: &Key, serves: fn(KeyKind) -> bool) -> Result<()> {
        ensure!(key.parameters == self.parameters, "a key has other parameters");
        ensure!(serves(key.kind), "this cannot be done with a key of the kind {:?}", key.kind);
        Ok(())
    }
}

/// The coefficients of `added` + factor × held - mask × secret. The secret and what is held are weights.
pub fn body(prime: &Prime, mask: Limb, secret: &[u64], held: Option<(&[u64], u64)>, added: &[u64]) -> Result<Limb> {
    let modulus = prime.modulus;
    let mut terms = vec![(&mask[..], Weight::Each(secret))];
    terms.extend(held.map(|(held, factor)| (held, Weight::All(modulus.residue(factor.wrapping_neg())))));
    let mut body = prime.coefficients(prime.sum(&terms)?, 1);
    body.iter_mut().zip(added).for_each(|(word, &added)| *word = modulus.residue(added.wrapping_sub(*word)));
    Ok(body)
}
