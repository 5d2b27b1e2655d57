//! Evaluation and public keys. A row of one is a body and a mask whose phase is what the row holds, plus noise.

use std::sync::Arc;

use lathe_core::{Context, Result, Seeded, ensure};
use zeroize::Zeroizing;

use crate::rns::{Permutation, Prime, Rns, Rotation, Row, Weight, each, encrypt_rows, expand_weights};
use crate::{Parameters, Scheme, SecretKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyKind {
    /// A row for each digit, which holds P s² modulo that digit's primes and 0 modulo the others.
    Relinearization,
    /// The same for the secret that is rotated by this distance.
    Rotation(usize),
    /// King's QE: one row that holds s², without noise.
    Equation,
    /// One row that holds 0.
    Public,
    /// A rotation's key that has only the first few primes, for the way down of a refresh.
    LowRotation(usize),
    /// Rows that hold the secret under that of a refresh's subring, modulo the subring's prime.
    ToSubring,
    /// Like the relinearization key, for the subring's secret.
    FromSubring,
}

/// Its limbs are weights.
pub struct Key {
    parameters: Arc<Parameters>,
    kind: KeyKind,
    pub(crate) rows: Vec<Row>,
    pub(crate) rotation: Option<Permutation>,
}

impl Key {
    pub(crate) fn as_rotation(&self) -> Option<Rotation<'_>> {
        self.rotation.as_ref().map(|permutation| Rotation { permutation, key: &self.rows })
    }
}

/// The rows of a kind of key, their primes, and how it moves slots.
struct Shape<'a>(usize, Vec<&'a Prime>, Option<Permutation>);

impl Scheme {
    fn shape(&self, kind: KeyKind) -> Result<Shape<'_>> {
        let (rns, slots) = (self.rns_of(kind)?, self.parameters.slots());
        let (count, digit) = (rns.primes.len(), rns.digit_primes);
        let rotation = match kind {
            KeyKind::Equation | KeyKind::Public => return Ok(Shape(1, self.first(count), None)),
            KeyKind::ToSubring => {
                return self.refresher().map(|it| Shape(it.plan.subring_digits(), vec![&it.prime], None));
            }
            KeyKind::Relinearization | KeyKind::FromSubring => None,
            KeyKind::Rotation(distance) | KeyKind::LowRotation(distance) => {
                Some(Permutation::rotation(self.size(), slots, distance)?)
            }
        };
        ensure!(digit > 0, "these parameters have no digits for a key switch");
        Ok(Shape(count.div_ceil(digit), rns.extended(count), rotation))
    }

    /// The primes of a key that switches.
    pub(crate) fn rns_of(&self, kind: KeyKind) -> Result<Rns<'_>> {
        let KeyKind::LowRotation(_) = kind else { return Ok(self.rns()) };
        Ok(Rns { primes: &self.primes[..self.refresher()?.plan.low_primes().min(self.primes.len())], ..self.rns() })
    }

    /// The bodies are coefficients, by row and prime.
    pub fn generate_key(&self, context: &Context, secret: &SecretKey, kind: KeyKind) -> Result<Seeded<'static>> {
        let (Shape(rows, primes, rotation), rns) = (self.shape(kind)?, self.rns_of(kind)?);
        if kind == KeyKind::ToSubring {
            return self.key_to_subring(context, secret);
        }
        if kind == KeyKind::FromSubring {
            let held = self.transformed(context, &self.subring_secret(secret)?, &primes)?;
            return rns.generate_key(context, &self.transformed(context, secret, &primes)?, &held, self.noise);
        }
        let secret = self.transformed(context, secret, &primes)?;
        let held = Zeroizing::new(each(context, rns.primes.len(), |i| match &rotation {
            Some(rotation) => rotation.apply(&secret[i]),
            None => primes[i].sum(&[(&secret[i], Weight::Each(&secret[i]))]),
        })?);
        match kind {
            KeyKind::Public => encrypt_rows(context, &primes, (&secret, &[]), (rows, Some(self.noise)), |_, _| 0),
            KeyKind::Equation => encrypt_rows(context, &primes, (&secret, &held), (rows, None), |_, _| 1),
            _ => rns.generate_key(context, &secret, &held, self.noise),
        }
    }

    pub fn expand_key(&self, context: &Context, kind: KeyKind, seeded: &Seeded) -> Result<Key> {
        let Shape(rows, primes, rotation) = self.shape(kind)?;
        let rows = expand_weights(context, &primes, seeded, rows)?;
        Ok(Key { parameters: self.parameters.clone(), kind, rows, rotation })
    }

    pub(crate) fn check_key(&self, key: &Key, serves: impl Fn(KeyKind) -> bool) -> Result<()> {
        ensure!(key.parameters == self.parameters, "a key has other parameters");
        ensure!(serves(key.kind), "this cannot be done with a key of the kind {:?}", key.kind);
        Ok(())
    }
}
