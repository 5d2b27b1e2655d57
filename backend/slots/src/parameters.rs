//! Parameters, their limits, and the keys that follow from them.

use std::collections::BTreeSet;

use lathe_bgv::rns::MOST_BITS;
use lathe_core::{Gadget, KeySpec, Result, Ring, ensure};
use serde::{Deserialize, Serialize};

use crate::matrices::{Level, levels};
use crate::polynomial::{baby_powers, depth};

pub const WIDEST_DIGIT: u32 = 10;
const SMALLEST_RING: usize = 256;
const LARGEST_RING: usize = 1 << 17;
const MOST_PRIMES: usize = 128;
const MOST_KEY_WORDS: u64 = 8 << 30;
/// The butterflies that one level of a transform may merge.
const MOST_MERGED: usize = 8;
/// The raised mask is smaller than one prime, so that its key needs no digits and few special primes.
const RAISING_SPECIAL_PRIMES: usize = 2;

/// The primes that one step of the bootstrap uses up, the last first, and the shape of its keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub primes: Vec<u64>,
    pub digit_primes: usize,
    /// Its keys have the first so many special primes.
    pub special_primes: usize,
}

/// Every prime is 1 modulo 2 × `ring_size`. The chain of primes is `base_prime`, and then the stages in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub ring_size: usize,
    /// The values that share a bootstrap. They are the coefficients of a subring.
    pub slots: usize,
    /// Of the encryptions under the main key, which is ternary.
    pub noise_std: f64,
    pub base_prime: u64,
    pub to_coefficients: Stage,
    pub table: Stage,
    /// The primes of the squarings, and then those of the series.
    pub exponential: Stage,
    pub to_slots: Stage,
    pub special_primes: Vec<u64>,
    /// The series holds for phases of up to so many turns.
    pub overflow: u32,
    pub degree: usize,
    /// Whether the last squaring takes one more prime to bring its result back to the unit circle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub normalized: bool,
    /// The most baby steps in a level of a transform.
    pub baby_steps: usize,
    pub pack_base_log: usize,
    pub pack_level: usize,
    /// With `return_level`, the gadget of the switch back to the GLWE key.
    pub return_base_log: usize,
    pub return_level: usize,
}

/// The steps that switch keys, in the order of their keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Raise,
    ToSlots,
    Exponential,
    Table,
    ToCoefficients,
}

/// What a key switches from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Held {
    /// A polynomial of the GLWE key.
    Outer(usize),
    Square,
    Conjugate,
    Rotated(usize),
}

/// The counts of primes in the keys of a step.
pub(crate) struct Shape {
    pub primes: usize,
    pub digit_primes: usize,
    pub special_primes: usize,
}

impl Parameters {
    /// Refuses what the kernels cannot run, and absurd sizes. `ring` is that of the GLWE key.
    pub fn check(&self, ring: Ring) -> Result<()> {
        let Self { ring_size: size, slots, noise_std, degree, baby_steps, .. } = *self;
        ensure!(
            size.is_power_of_two() && (SMALLEST_RING..=LARGEST_RING).contains(&size),
            "the ring of slots must be a power of two from {SMALLEST_RING} to {LARGEST_RING}, not {size}"
        );
        ensure!(
            slots.is_power_of_two() && (ring.size()..=size).contains(&slots),
            "the slots must be a power of two from the polynomial size, {}, to {size}, not {slots}",
            ring.size()
        );
        ensure!((0.0..=1024.0).contains(&noise_std), "the noise's deviation must be 0 to 1024, not {noise_std}");
        self.check_primes()?;
        ensure!((1..=4096).contains(&self.overflow), "the overflow must be 1 to 4096, not {}", self.overflow);
        ensure!((1..128).contains(&degree), "the degree of the series must be 1 to 127, not {degree}");
        ensure!(
            (depth(degree)..=depth(degree) + 16).contains(&self.exponential.primes.len()),
            "the exponential needs {} primes for its series, and up to 16 for squarings",
            depth(degree)
        );
        let after_series = self.exponential.primes.len() - depth(degree);
        ensure!(!self.normalized || after_series >= 2, "a normalized squaring needs two primes");
        ensure!((1..=64).contains(&baby_steps), "a transform takes 1 to 64 baby steps, not {baby_steps}");
        let butterflies = (slots / 2).ilog2() as usize;
        let allowed = butterflies.div_ceil(MOST_MERGED)..=butterflies;
        ensure!(
            allowed.contains(&self.to_slots.primes.len()) && allowed.contains(&self.to_coefficients.primes.len()),
            "a transform of {slots} slots has {} to {butterflies} levels",
            allowed.start()
        );
        self.trace_key(ring)?;
        self.return_gadget()?;
        let words: u64 = self.part_words(ring).sum();
        ensure!(words <= MOST_KEY_WORDS, "the keys for slots would take {} GB, and the limit is 64", words >> 27);
        Ok(())
    }

    fn check_primes(&self) -> Result<()> {
        let primes = [self.chain(), self.special_primes.clone()].concat();
        ensure!(primes.len() <= MOST_PRIMES, "there are over {MOST_PRIMES} primes, with the special ones");
        let (mut seen, order) = (BTreeSet::new(), 2 * self.ring_size as u64);
        for prime in primes {
            let fits = prime > 1 && prime >> MOST_BITS == 0 && prime % order == 1;
            ensure!(fits, "{prime} is not a prime below 2^{MOST_BITS} that is 1 modulo {order}");
            ensure!(seen.insert(prime), "the prime {prime} is used twice");
        }
        for stage in self.stages() {
            ensure!(!stage.primes.is_empty(), "every stage needs a prime");
            ensure!(
                (1..=MOST_PRIMES).contains(&stage.digit_primes),
                "a digit cannot have {} primes",
                stage.digit_primes
            );
            let (wanted, held) = (stage.special_primes, self.special_primes.len());
            ensure!((1..=held).contains(&wanted), "a stage cannot take {wanted} of {held} special primes");
        }
        Ok(())
    }

    /// Refuses a digit whose tables the chain of primes cannot evaluate.
    pub fn check_digit(&self, bits: u32, order: u32) -> Result<()> {
        ensure!((1..=WIDEST_DIGIT).contains(&bits), "a digit has 1 to {WIDEST_DIGIT} bits, not {bits}");
        ensure!(order == 1 || order == 3, "the order of a table's series is 1 or 3, not {order}");
        let (wanted, held) = (bits + order / 2, self.table.primes.len());
        ensure!(wanted as usize <= held, "{bits} bits at order {order} need {wanted} primes for tables, not {held}");
        Ok(())
    }

    /// The words in the bodies of each part of the stored keys, once `check` has passed.
    pub fn key_words(&self, ring: Ring) -> Vec<usize> {
        self.part_words(ring).map(|words| usize::try_from(words).unwrap_or(usize::MAX)).collect()
    }

    fn part_words(&self, ring: Ring) -> impl Iterator<Item = u64> {
        let trace = self.trace_key(ring).and_then(KeySpec::stored_words).unwrap_or(0);
        let switches = self.switches(ring).into_iter().map(|(step, _)| {
            let shape = self.shape(step);
            (shape.primes.div_ceil(shape.digit_primes) * (shape.primes + shape.special_primes)) as u64
        });
        [trace]
            .into_iter()
            .chain([self.return_level as u64].into_iter().chain(switches).map(|limbs| limbs * self.ring_size as u64))
    }

    /// The bytes of the expanded keys and matrices.
    pub fn expanded_bytes(&self, ring: Ring) -> u64 {
        let diagonals = |step| {
            let (shape, levels) = (self.shape(step), self.levels(step));
            let words: usize = levels.iter().map(|level| level.diagonals * level.stored_words(self)).sum();
            words as u64 * (shape.primes + shape.special_primes) as u64
        };
        let outer = 2 * (ring.rank() + 1) * self.return_level * self.ring_size;
        8 * (2 * self.part_words(ring).sum::<u64>()
            + outer as u64
            + diagonals(Step::ToSlots)
            + diagonals(Step::ToCoefficients))
    }

    /// The same, with about the most that a bootstrap holds beside them.
    pub fn memory(&self, ring: Ring) -> u64 {
        let (top, table) = (self.shape(Step::ToSlots), self.shape(Step::Table).primes);
        let giants = self.levels(Step::ToSlots).iter().map(|level| level.diagonals.div_ceil(level.babies)).max();
        let transform = (2 * giants.unwrap_or(1) + 8) * (top.primes + top.special_primes);
        let powers = 4 * (baby_powers(1 << self.table.primes.len().min(12), 4) + 16) * table;
        self.expanded_bytes(ring) + 8 * self.ring_size as u64 * (transform.max(powers) + 4 * top.primes) as u64
    }

    /// Of the largest modulus that anything is encrypted under with the main key, rounded up.
    pub fn log2_modulus(&self) -> u32 {
        let chain = self.chain();
        let bits = [Step::Raise, Step::ToSlots, Step::Exponential, Step::Table, Step::ToCoefficients].map(|step| {
            let shape = self.shape(step);
            let primes = chain.iter().take(shape.primes).chain(self.special_primes.iter().take(shape.special_primes));
            primes.map(|&prime| (prime as f64).log2()).sum()
        });
        bits.into_iter().fold(0.0, f64::max).ceil() as u32
    }

    /// Of the main key's noise, as a fraction of that modulus.
    pub fn log2_std(&self) -> f64 {
        self.noise_std.log2() - f64::from(self.log2_modulus())
    }

    fn stages(&self) -> [&Stage; 4] {
        [&self.to_coefficients, &self.table, &self.exponential, &self.to_slots]
    }

    pub(crate) fn chain(&self) -> Vec<u64> {
        [self.base_prime].into_iter().chain(self.stages().into_iter().flat_map(|stage| stage.primes.clone())).collect()
    }

    pub(crate) fn shape(&self, step: Step) -> Shape {
        let stages = &self.stages()[..4 - (step as usize).saturating_sub(1)];
        let primes = 1 + stages.iter().map(|stage| stage.primes.len()).sum::<usize>();
        let Stage { digit_primes, special_primes, .. } = *stages[stages.len() - 1];
        match step {
            Step::Raise => {
                Shape { primes, digit_primes: primes, special_primes: special_primes.min(RAISING_SPECIAL_PRIMES) }
            }
            _ => Shape { primes, digit_primes, special_primes },
        }
    }

    /// Those of a transform, in the order that it takes them.
    pub(crate) fn levels(&self, step: Step) -> Vec<Level> {
        let inverse = step == Step::ToSlots;
        levels(self, if inverse { &self.to_slots } else { &self.to_coefficients }.primes.len(), inverse)
    }

    /// The keys under the main secret, in the order that they are stored.
    pub(crate) fn switches(&self, ring: Ring) -> BTreeSet<(Step, Held)> {
        let mut switches = BTreeSet::from([(Step::Exponential, Held::Square), (Step::Table, Held::Square)]);
        switches.extend((0..ring.rank()).map(|index| (Step::Raise, Held::Outer(index))));
        for step in [Step::ToSlots, Step::ToCoefficients] {
            switches.insert((step, Held::Conjugate));
            switches.extend(self.levels(step).iter().flat_map(Level::distances).map(|by| (step, Held::Rotated(by))));
        }
        switches
    }

    pub(crate) fn trace_key(&self, ring: Ring) -> Result<KeySpec> {
        Ok(KeySpec::Trace { ring, gadget: Gadget::new(self.pack_base_log, self.pack_level)? })
    }

    /// Its limits keep the products of the switch exact.
    pub(crate) fn return_gadget(&self) -> Result<Gadget> {
        let fits = self.return_base_log <= 12 && self.return_level <= 32;
        ensure!(fits, "the switch back to the GLWE key has at most 32 digits of at most 12 bits");
        Gadget::new(self.return_base_log, self.return_level)
    }

    /// Whether the values fill the ring, so that the real and the imaginary parts each need a ciphertext.
    pub(crate) fn is_full(&self) -> bool {
        self.slots == self.ring_size
    }
}
