//! The plan that a refresh follows. optimizer/bgv/refresh.py has the same, and prices it.

use std::collections::BTreeSet;
use std::ops::Range;

use lathe_core::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::KeyKind;
use crate::rns::MOST_BITS;

/// Of the switch to the subring's key.
pub(super) const DIGIT_BITS: usize = 2;
const LARGEST_BOUND: usize = 1023;
const WIDEST_STAGE: usize = 7;
const LOW_BABY_STEPS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refresh {
    pub ring_size: usize,
    /// If they are fewer than the ring has coefficients, plaintexts lie in a subring.
    pub slots: usize,
    /// The dimension of the uniform binary key under which a ciphertext is rounded.
    pub subring_size: usize,
    /// The modulus of that key.
    pub subring_prime: u64,
    /// The butterflies in each stage from slots to coefficients, from the least distance.
    pub down: Vec<usize>,
    /// The same for the way back, from the greatest distance within the subring.
    pub up: Vec<usize>,
    /// The most in a stage of the way up.
    pub baby_steps: usize,
    /// The largest error that the polynomial removes.
    pub bound: usize,
}

/// One level of a transform: the butterflies of the distances from 2^low to under 2^high, as one sparse matrix. The
/// stage of the distance 1 also has the butterfly between the two rows.
#[derive(Clone, Copy)]
pub struct Stage {
    pub(super) low: usize,
    pub(super) high: usize,
    /// Whether it spans a whole row, which halves its diagonals.
    pub(super) wraps: bool,
    /// Whether it is on the way up, and works modulo t².
    pub(super) wide: bool,
    most_baby_steps: usize,
}

impl Stage {
    pub(super) fn rows(self) -> usize {
        if self.low == 0 { 2 } else { 1 }
    }

    pub fn diagonals(self) -> usize {
        self.rows() << (self.high - self.low + usize::from(!self.wraps))
    }

    /// That of the subring in which its diagonals lie.
    pub fn dimension(self) -> usize {
        2 << self.high
    }

    /// Its butterflies, where 0 is that between the rows, and b is that of the distance 2^(b - 1).
    pub(super) fn butterflies(self) -> Range<usize> {
        self.low + 2 - self.rows()..self.high + 1
    }

    pub(super) fn baby_steps(self) -> usize {
        self.most_baby_steps.min(1 << self.diagonals().ilog2().div_ceil(2))
    }

    pub fn giant_steps(self) -> usize {
        self.diagonals() / self.baby_steps()
    }

    /// The distance of a baby step along its row, and whether it swaps the rows.
    pub(super) fn baby(self, step: usize) -> (usize, usize) {
        ((step / self.rows()) << self.low, step % self.rows())
    }

    pub(super) fn giant(self) -> usize {
        self.baby(self.baby_steps()).0
    }

    /// How far it rotates its result, so that no diagonal has a negative distance. Over a whole transform, these add up
    /// to a row of that transform.
    pub(super) fn shift(self) -> usize {
        (1 << self.high) - (1 << self.low) + usize::from(self.low == 0)
    }

    pub(super) fn key(self, distance: usize) -> KeyKind {
        if self.wide { KeyKind::Rotation(distance) } else { KeyKind::LowRotation(distance) }
    }
}

impl Refresh {
    pub fn check(&self, ring_size: usize, plaintext_primes: &[u64]) -> Result<()> {
        let (sizes, prime) = ([4, self.subring_size, self.slots, self.ring_size, 1 << 16], self.subring_prime);
        let nested = sizes.is_sorted() && sizes.iter().all(|size| size.is_power_of_two());
        ensure!(nested && self.ring_size == ring_size, "the plan of a refresh has rings that cannot be");
        for (stages, size) in [(&self.down, self.slots), (&self.up, self.subring_size)] {
            let sized = stages.iter().all(|width| (1..=WIDEST_STAGE).contains(width));
            let whole = sized && stages.iter().sum::<usize>() + 1 == size.ilog2() as usize;
            ensure!(whole, "the stages of a refresh do not make up its transforms");
        }
        let usable = prime > 1 && prime >> MOST_BITS == 0 && prime % (2 * ring_size as u64) == 1;
        ensure!(usable, "{prime} cannot be the prime of the subring");
        let admits = |&t: &u64| 2 * (self.bound as u64) < t && t >> (MOST_BITS / 2) == 0;
        let ranged = [2, 4, 8, 16].contains(&self.baby_steps) && (1..=LARGEST_BOUND).contains(&self.bound);
        ensure!(
            ranged && plaintext_primes.iter().all(admits),
            "the plan of a refresh does not fit the other parameters"
        );
        Ok(())
    }

    /// The polynomial has a value and a slope at each error, and is odd.
    pub fn degree(&self) -> usize {
        4 * self.bound + 1
    }

    /// The levels of the polynomial.
    pub fn depth(&self) -> usize {
        self.degree().ilog2() as usize + 1
    }

    /// The polynomial's level at which the odd powers under 2 to that number meet their coefficients.
    pub fn leaves(&self) -> usize {
        self.depth() / 2
    }

    /// The level of a refreshed ciphertext.
    pub fn top(&self) -> usize {
        self.up.len() + self.depth()
    }

    /// The most primes that a source may have. The keys of the way down have no others.
    pub fn low_primes(&self) -> usize {
        self.down.len() + 3
    }

    pub fn subring_digits(&self) -> usize {
        (self.subring_prime.ilog2() as usize + 1).div_ceil(DIGIT_BITS)
    }

    /// The stages of the way up, or of the way down, in order.
    pub fn stages(&self, up: bool) -> Vec<Stage> {
        let (widths, most_baby_steps) = if up { (&self.up, self.baby_steps) } else { (&self.down, LOW_BABY_STEPS) };
        let stage = |at: usize| {
            let low = if up { &widths[at + 1..] } else { &widths[..at] }.iter().sum();
            let high = low + widths[at];
            Stage { low, high, wraps: 2 << high == self.slots, wide: up, most_baby_steps }
        };
        (0..widths.len()).map(stage).collect()
    }

    /// The key of each baby step but the first, which is no rotation.
    pub(super) fn baby_keys(&self, stage: Stage) -> impl Iterator<Item = KeyKind> {
        let steps = (1..stage.baby_steps()).map(move |step| stage.baby(step));
        steps.map(move |(along, swaps)| stage.key(along + swaps * self.slots / 2))
    }

    pub fn keys(&self) -> BTreeSet<KeyKind> {
        let mut keys = BTreeSet::from([KeyKind::Relinearization, KeyKind::ToSubring, KeyKind::FromSubring]);
        for stage in [false, true].into_iter().flat_map(|up| self.stages(up)) {
            keys.extend(self.baby_keys(stage).chain((stage.giant_steps() > 1).then(|| stage.key(stage.giant()))));
        }
        keys
    }
}
