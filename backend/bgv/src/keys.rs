//! Evaluation and public keys. A row of one is a body and a mask whose phase is what the row holds, plus noise.

use std::sync::Arc;

use lathe_core::{Context, Result, Seeded, ensure};
use zeroize::Zeroizing;

use crate::rns::{Permutation, Prime, Row, Weight, each, encrypt_rows, expand_weights};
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
    pub(crate) rows: Vec<Row>,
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
        Ok(Shape(count.div_ceil(digit), self.rns().extended(count), rotation))
    }

    /// The bodies are coefficients, by row and prime.
    pub fn generate_key(&self, context: &Context, secret: &SecretKey, kind: KeyKind) -> Result<Seeded<'static>> {
        let Shape(rows, primes, rotation) = self.shape(kind)?;
        let secret = self.transformed(context, secret, &primes)?;
        let held = Zeroizing::new(each(context, self.primes.len(), |i| match &rotation {
            Some(rotation) => rotation.apply(&secret[i]),
            None => primes[i].sum(&[(&secret[i], Weight::Each(&secret[i]))]),
        })?);
        match kind {
            KeyKind::Public => encrypt_rows(context, &primes, (&secret, &[]), (rows, Some(self.noise)), |_, _| 0),
            KeyKind::Equation => encrypt_rows(context, &primes, (&secret, &held), (rows, None), |_, _| 1),
            _ => self.rns().generate_key(context, &secret, &held, self.noise),
        }
    }

    pub fn expand_key(&self, context: &Context, kind: KeyKind, seeded: &Seeded) -> Result<Key> {
        let Shape(rows, primes, rotation) = self.shape(kind)?;
        let rows = expand_weights(context, &primes, seeded, rows)?;
        Ok(Key { parameters: self.parameters.clone(), kind, rows, rotation })
    }

    pub(crate) fn check_key(&self, key: &Key, serves: fn(KeyKind) -> bool) -> Result<()> {
        ensure!(key.parameters == self.parameters, "a key has other parameters");
        ensure!(serves(key.kind), "this cannot be done with a key of the kind {:?}", key.kind);
        Ok(())
    }
}
