//! The names and the sizes of BGV's keys.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{RingParameters, Variant};
use crate::machine::product;

/// They are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RingKeyKind {
    /// That of King's QE variant.
    Equation,
    FromSubring,
    /// For the way down of a refresh.
    LowRotation,
    Public,
    Relinearization,
    Rotation,
    ToSubring,
}

/// A key of packed values, with the distance of a rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RingKey(pub RingKeyKind, pub usize);

impl RingKey {
    pub const PUBLIC: Self = Self(RingKeyKind::Public, 0);

    pub fn kernel(self) -> lathe_bgv::KeyKind {
        match self.0 {
            RingKeyKind::Equation => lathe_bgv::KeyKind::Equation,
            RingKeyKind::Public => lathe_bgv::KeyKind::Public,
            RingKeyKind::Relinearization => lathe_bgv::KeyKind::Relinearization,
            RingKeyKind::Rotation => lathe_bgv::KeyKind::Rotation(self.1),
            RingKeyKind::LowRotation => lathe_bgv::KeyKind::LowRotation(self.1),
            RingKeyKind::ToSubring => lathe_bgv::KeyKind::ToSubring,
            RingKeyKind::FromSubring => lathe_bgv::KeyKind::FromSubring,
        }
    }
}

impl From<lathe_bgv::KeyKind> for RingKey {
    fn from(kind: lathe_bgv::KeyKind) -> Self {
        use lathe_bgv::KeyKind::*;
        match kind {
            Equation => Self(RingKeyKind::Equation, 0),
            Public => Self::PUBLIC,
            Relinearization => Self(RingKeyKind::Relinearization, 0),
            Rotation(distance) => Self(RingKeyKind::Rotation, distance),
            LowRotation(distance) => Self(RingKeyKind::LowRotation, distance),
            ToSubring => Self(RingKeyKind::ToSubring, 0),
            FromSubring => Self(RingKeyKind::FromSubring, 0),
        }
    }
}

/// The keys of packed values. They do not depend on the plaintext primes or the levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RingKeys {
    pub ring_size: usize,
    pub primes: Vec<u64>,
    pub special_primes: Vec<u64>,
    pub digit_primes: usize,
    pub noise_std: f64,
    pub variant: Variant,
    pub evaluation: Vec<RingKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh: Option<lathe_bgv::Refresh>,
}

impl RingKeys {
    pub(super) fn of(p: &RingParameters, keys: impl IntoIterator<Item = RingKey>) -> Self {
        let RingParameters { ring_size, primes, special_primes, digit_primes, noise_std, variant, refresh, .. } =
            p.clone();
        let evaluation = BTreeSet::from_iter(keys).into_iter().collect();
        Self { ring_size, primes, special_primes, digit_primes, noise_std, variant, evaluation, refresh }
    }

    /// Counts the words of a key's bodies.
    pub fn words(&self, key: RingKey) -> u64 {
        let (primes, special) = (self.primes.len(), self.special_primes.len());
        let switching =
            |primes: usize| product([primes.div_ceil(self.digit_primes.max(1)), primes + special, self.ring_size]);
        match (key.0, &self.refresh) {
            (RingKeyKind::Equation | RingKeyKind::Public, _) => product([primes, self.ring_size]),
            (RingKeyKind::ToSubring, Some(plan)) => product([plan.subring_digits(), self.ring_size]),
            (RingKeyKind::LowRotation, Some(plan)) => switching(primes.min(plan.low_primes())),
            _ => switching(primes),
        }
    }
}

impl fmt::Display for RingKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kinds = ["equation", "from_subring", "low_rotation", "public", "relinearization", "rotation", "to_subring"];
        write!(out, "the {} key", kinds[self.0 as usize])?;
        if matches!(self.0, RingKeyKind::Rotation | RingKeyKind::LowRotation) {
            write!(out, " for the distance {}", self.1)
        } else {
            Ok(())
        }
    }
}
