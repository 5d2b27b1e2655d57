//! Parameters, checked once and turned into tables.

use std::collections::HashSet;
use std::sync::Arc;

use lathe_core::{Context, Noise, NoiseShape, Result, ensure};

use crate::refresh::{Refresh, Refresher};
use crate::rns::{Prime, Rns, each};
use crate::slots::Encoder;

const SMALLEST_RING: usize = 16;
const LARGEST_RING: usize = 1 << 16;
const MOST_PRIMES: usize = 128;
const MOST_PLAINTEXT_PRIMES: usize = 64;

/// All that keys depend on. Every prime is 1 modulo 2 × `ring_size`, and every plaintext prime twice the slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    pub ring_size: usize,
    /// A ciphertext has the first few of these.
    pub primes: Vec<u64>,
    /// They extend the modulus during a key switch.
    pub special_primes: Vec<u64>,
    /// The primes in a digit of a key switch, or 0 if there is none.
    pub digit_primes: usize,
    pub noise_std: f64,
    /// Whether the secret is its own square, as in King's SS variant, rather than ternary.
    pub idempotent: bool,
    pub refresh: Option<Refresh>,
}

impl Parameters {
    pub fn slots(&self) -> usize {
        self.refresh.as_ref().map_or(self.ring_size, |plan| plan.slots)
    }
}

/// Every kernel is a method of this. It computes modulo each plaintext prime at once.
pub struct Scheme {
    pub(crate) parameters: Arc<Parameters>,
    pub(crate) primes: Vec<Prime>,
    special: Vec<Prime>,
    pub(crate) encoders: Vec<Encoder>,
    pub(crate) noise: Noise,
    pub(crate) refresher: Option<Refresher>,
}

impl Scheme {
    pub fn new(context: &Context, parameters: Parameters, plaintext_primes: &[u64]) -> Result<Self> {
        let Parameters { ring_size: size, ref primes, ref special_primes, digit_primes, noise_std, .. } = parameters;
        ensure!(
            size.is_power_of_two() && (SMALLEST_RING..=LARGEST_RING).contains(&size),
            "the ring size must be a power of two from {SMALLEST_RING} to {LARGEST_RING}, not {size}"
        );
        ensure!(
            !primes.is_empty() && primes.len() + special_primes.len() <= MOST_PRIMES,
            "the modulus must have 1 to {MOST_PRIMES} primes"
        );
        ensure!(
            (1..=MOST_PLAINTEXT_PRIMES).contains(&plaintext_primes.len()),
            "there must be 1 to {MOST_PLAINTEXT_PRIMES} plaintext primes"
        );
        ensure!(digit_primes <= MOST_PRIMES, "a digit cannot have {digit_primes} primes");
        ensure!((0.0..=1e9).contains(&noise_std), "the noise's deviation must be 0 to 10^9, not {noise_std}");
        let mut seen = HashSet::new();
        ensure!(
            primes.iter().chain(special_primes).chain(plaintext_primes).all(|prime| seen.insert(prime)),
            "a prime is used twice"
        );
        parameters.refresh.iter().try_for_each(|plan| plan.check(size, plaintext_primes))?;
        ensure!(
            parameters.refresh.is_none()
                || parameters.slots() >= SMALLEST_RING && digit_primes > 0 && !parameters.idempotent,
            "a refresh needs {SMALLEST_RING} slots, a key switch and a small secret"
        );
        let encoder = |&t: &u64| Encoder::new(Prime::new(context.isa(), parameters.slots(), t)?, size);
        let tables = |primes: &[u64]| each(context, primes.len(), |i| Prime::new(context.isa(), size, primes[i]));
        Ok(Self {
            primes: tables(primes)?,
            special: tables(special_primes)?,
            encoders: plaintext_primes.iter().map(encoder).collect::<Result<_>>()?,
            refresher: parameters.refresh.as_ref().map(|plan| Refresher::new(context, plan)).transpose()?,
            noise: Noise::new(NoiseShape::Gaussian, (noise_std.log2() - 64.0).max(-128.0))?,
            parameters: Arc::new(parameters),
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.parameters.ring_size
    }

    pub(crate) fn first(&self, count: usize) -> Vec<&Prime> {
        self.primes[..count].iter().collect()
    }

    pub(crate) fn rns(&self) -> Rns<'_> {
        Rns { primes: &self.primes, special: &self.special, digit_primes: self.parameters.digit_primes }
    }

    pub(crate) fn plaintext_prime(&self, residue: usize) -> u64 {
        self.encoders[residue].prime.modulus.value
    }

    /// Splits the slots of a plaintext, which has an equal run of residues for each plaintext prime.
    pub(crate) fn runs<'a>(&self, slots: &'a [u64]) -> Result<Vec<&'a [u64]>> {
        let length = slots.len() / self.encoders.len();
        ensure!(
            length * self.encoders.len() == slots.len() && self.parameters.slots().is_multiple_of(length),
            "{} residues do not fill the slots",
            slots.len()
        );
        Ok(slots.chunks(length).collect())
    }

    /// A constant has a residue for each plaintext prime.
    pub(crate) fn check_constant(&self, residues: &[u64]) -> Result<()> {
        let reduced = |(number, &residue)| residue < self.plaintext_prime(number);
        let fits = residues.len() == self.encoders.len() && residues.iter().enumerate().all(reduced);
        ensure!(fits, "a constant needs a residue modulo each plaintext prime");
        Ok(())
    }
}
