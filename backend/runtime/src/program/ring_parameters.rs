//! The parameters of packed values, and the factors that their levels bring.

use std::sync::{Arc, OnceLock};

use lathe_bgv::{Refresh, Scheme};
use serde::{Deserialize, Serialize};

use super::layout::{capacity, crt_unit};
use super::{FheGraph, Operation, State};
use crate::plain::Integer;
use crate::security::{Lwe, SecretKind};
use crate::{Machine, Result, require};

const MOST_PRIMES: usize = 128;
const MOST_PLAINTEXT_PRIMES: usize = 64;
pub(super) const MOST_LEVELS: usize = 256;

/// King's variants, `Ss` and `Qe`, multiply without relinearization, and have no security rating.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    #[default]
    Standard,
    Ss,
    Qe,
}

/// The parameters of a BGV key set. Every prime is 1 modulo twice the ring's size, or a plaintext prime twice the slots.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RingParameters {
    pub ring_size: usize,
    /// A program runs once modulo each, on the same keys.
    pub plaintext_primes: Vec<u64>,
    /// The modulus of level 0.
    pub primes: Vec<u64>,
    /// How many of those, from the first, each level keeps.
    pub levels: Vec<usize>,
    /// They extend the modulus during a key switch.
    pub special_primes: Vec<u64>,
    /// A key switch splits its input into digits of this many primes. It is 0 if there is none.
    pub digit_primes: usize,
    pub noise_std: f64,
    #[serde(default)]
    pub variant: Variant,
    pub refresh: Option<Refresh>,
    #[serde(skip)]
    scheme: OnceLock<Arc<Scheme>>,
}

pub(crate) fn times(a: u64, b: u64, modulus: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(modulus)) as u64
}

fn power(base: u64, exponent: u64, modulus: u64) -> u64 {
    (0..64)
        .rev()
        .fold(1, |it, bit| times(times(it, it, modulus), if exponent >> bit & 1 == 1 { base } else { 1 }, modulus))
}

/// Miller and Rabin's test of an odd number, with the bases that make it exact below 2^64.
fn is_prime(n: u64) -> bool {
    let twos = (n - 1).trailing_zeros();
    [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37].into_iter().all(|base| {
        let first = power(base, (n - 1) >> twos, n);
        let mut squares = std::iter::successors(Some(first), |&it| Some(times(it, it, n))).take(twos as usize);
        base == n || first == 1 || squares.any(|it| it == n - 1)
    })
}

impl RingParameters {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { ring_size: size, plaintext_primes, primes, levels, special_primes, digit_primes, .. } = self;
        require!(
            size.is_power_of_two() && (16..=1 << 16).contains(size),
            "the ring size is {size}, but must be a power of two from 16 to 65536"
        );
        let counted = (1..=MOST_PLAINTEXT_PRIMES).contains(&plaintext_primes.len()) && levels.len() <= MOST_LEVELS;
        require!(counted && primes.len() + special_primes.len() <= MOST_PRIMES, "there are too many primes or levels");
        if let Some(plan) = &self.refresh {
            plan.check(*size, plaintext_primes)?;
            let fits = self.variant == Variant::Standard && *digit_primes > 0 && levels.len() > plan.top();
            require!(fits && is_prime(plan.subring_prime), "the plan of a refresh does not fit the other parameters");
        }
        let every = [&plaintext_primes[..], primes, special_primes].concat();
        for (at, &prime) in every.iter().enumerate() {
            let order = 2 * if at < plaintext_primes.len() { self.slots() } else { *size } as u64;
            let fits = (2..1 << 60).contains(&prime) && prime % order == 1 && is_prime(prime);
            require!(fits, "{prime} is not a prime that is 1 modulo {order}");
            require!(
                !((1 << 52) / 3..1 << 51).contains(&prime),
                "the prime {prime} lies between 2^52/3 and 2^51, where none is used"
            );
            require!(!every[..at].contains(&prime), "the prime {prime} is used twice");
        }
        let falling =
            levels.first() == Some(&primes.len()) && levels.is_sorted_by(|a, b| a >= b) && !levels.contains(&0);
        require!(falling, "levels must start at the number of primes, never rise, and end at 1 or more");
        require!(*digit_primes <= primes.len(), "a digit has more primes than the modulus");
        require!(special_primes.is_empty() || *digit_primes > 0, "there are special primes, but no key switch");
        require!(
            self.variant != Variant::Ss || special_primes.is_empty() && levels.len() == 1,
            "the ss variant cannot switch modulus"
        );
        require!(self.noise_std > 0.0 && self.noise_std <= 1024.0, "its noise is out of range");
        Ok(())
    }

    /// Refuses parameters that cannot run the graph, whatever its noise.
    pub(crate) fn check_fit(&self, graph: &FheGraph) -> Result<()> {
        let modulus = self.plaintext_modulus();
        let holds = graph.outputs.values().map(|output| output.port.window()).all(|(low, high)| &high - &low < modulus);
        let (down, low) = self.refresh.as_ref().map_or((0, 0), |plan| (plan.down.len(), plan.low_primes()));
        let refreshed = graph.operations.iter().filter(|op| matches!(op, Operation::Refresh { .. }));
        let mut starts = refreshed.flat_map(Operation::reads).map(|source| graph.types[source].state().level);
        let ends = starts.clone().map(|level| level + down);
        let levels = 1 + graph.types.iter().map(|made| made.state().level).chain(ends).max().unwrap_or(0);
        let switches = graph
            .operations
            .iter()
            .any(|op| matches!(op, Operation::RotateSlots { .. } | Operation::Relinearize { .. }));
        for (fits, fault) in [
            (self.slots() == graph.ring_size && self.variant == graph.variant, "they are for another ring or variant"),
            (self.refresh == graph.refresh, "they have another plan for a refresh"),
            (
                graph.plaintext_primes.is_empty() || graph.plaintext_primes == self.plaintext_primes,
                "it needs other plaintext primes",
            ),
            (holds, "their plaintext primes do not hold its results"),
            (self.levels.len() == levels, "they have another number of levels"),
            (self.digit_primes > 0 || !switches, "they have no key switch"),
            (starts.all(|level| self.levels.get(level) <= Some(&low)), "a refresh has more primes than its keys"),
        ] {
            require!(fits, "the parameters do not fit the program: {fault}");
        }
        Ok(())
    }

    /// The tables of its kernels, which are made once.
    pub fn scheme(&self, machine: &Machine) -> Result<&Scheme> {
        if let Some(scheme) = self.scheme.get() {
            return Ok(scheme);
        }
        let Self { ring_size, digit_primes, noise_std, .. } = *self;
        let (primes, special_primes, idempotent) =
            (self.primes.clone(), self.special_primes.clone(), self.variant == Variant::Ss);
        let parameters = lathe_bgv::Parameters {
            ring_size,
            primes,
            special_primes,
            digit_primes,
            noise_std,
            idempotent,
            refresh: self.refresh.clone(),
        };
        let scheme = Scheme::new(&machine.context, parameters, &self.plaintext_primes)?;
        Ok(self.scheme.get_or_init(|| Arc::new(scheme)))
    }

    pub fn slots(&self) -> usize {
        self.refresh.as_ref().map_or(self.ring_size, |plan| plan.slots)
    }

    pub(crate) fn plaintext_modulus(&self) -> Integer {
        capacity(&self.plaintext_primes)
    }

    /// log2 of a level's modulus.
    pub(crate) fn level_bits(&self, level: usize) -> f64 {
        log2_product(&self.primes[..self.levels[level]])
    }

    /// Counts the words of a ciphertext, with its copy for each plaintext prime.
    pub fn ciphertext_words(&self, state: State) -> u64 {
        (self.plaintext_primes.len() * (2 + usize::from(state.quadratic)) * self.levels[state.level] * self.ring_size)
            as u64
    }

    /// The residues of some integers, in a run for each plaintext prime.
    pub fn residues<'a>(&self, integers: impl IntoIterator<Item = &'a Integer> + Clone) -> Vec<u64> {
        self.plaintext_primes.iter().flat_map(|&t| integers.clone().into_iter().map(move |it| it.residue(t))).collect()
    }

    /// What a ciphertext in that state holds its values times, modulo each plaintext prime.
    ///
    /// With D the primes that level l + 1 lacks, F(0) = 1 and F(l + 1) = F(l)² / D. A raised ciphertext has F(l)².
    pub fn factor(&self, state: State) -> Vec<u64> {
        let factor = |&t: &u64| {
            let inverse = self.levels[..=state.level].windows(2).fold(1, |inverse, kept| {
                self.primes[kept[1]..kept[0]]
                    .iter()
                    .fold(times(inverse, inverse, t), |all, &prime| times(all, prime, t))
            });
            let settled = power(inverse, t - 2, t);
            if state.raised { times(settled, settled, t) } else { settled }
        };
        self.plaintext_primes.iter().map(factor).collect()
    }

    /// Divides one constant by another, modulo each plaintext prime.
    pub fn quotient(&self, constant: &[u64], divisor: &[u64]) -> Vec<u64> {
        let residues = constant.iter().zip(divisor).zip(&self.plaintext_primes);
        residues.map(|((&a, &b), &t)| times(a, power(b, t - 2, t), t)).collect()
    }

    /// Scales a written ciphertext of one plaintext prime t to the torus, where a coefficient m then has the phase
    /// `multiple` × m / t. Each word errs by less than a unit for each prime of the modulus Q.
    ///
    /// The phase m / t + e modulo Q is, as a fraction of Q, within 1 / 2t of i / t, where i = -m / Q modulo t.
    pub(crate) fn on_torus(&self, words: &[u64], state: State, multiple: u64) -> [Vec<u64>; 2] {
        let (t, primes) = (self.plaintext_primes[0], &self.primes[..self.levels[state.level]]);
        let wanted = primes.iter().fold(t - multiple % t, |all, &prime| times(all, prime, t));
        let weight = self.quotient(&[wanted], &self.factor(state))[0] as i64;
        let weight = if 2 * weight > t as i64 { weight - t as i64 } else { weight };
        [0, 1].map(|part| {
            let mut torus = vec![0u64; self.ring_size];
            for (limb, &prime) in words.chunks(self.ring_size).skip(part * primes.len()).zip(primes) {
                let others = primes.iter().filter(|&&it| it != prime).fold(1, |all, &it| times(all, it, prime));
                let factor = times(weight.rem_euclid(prime as i64) as u64, power(others, prime - 2, prime), prime);
                for (word, &residue) in torus.iter_mut().zip(limb) {
                    let share = (u128::from(times(residue, factor, prime)) << 64) / u128::from(prime);
                    *word = word.wrapping_add(share as u64);
                }
            }
            torus
        })
    }

    /// The LWE problem of each key, with its modulus rounded up to a power of two.
    pub(crate) fn problems(&self) -> Vec<(String, Lwe)> {
        let problem = |name: &str, dimension, bits: f64, secret| {
            let (log2_std, log2_modulus) = (self.noise_std.log2() - bits, bits.max(8.0) as usize);
            (name.into(), Lwe { dimension, log2_std, log2_modulus, secret })
        };
        let bits = log2_product(self.primes.iter().chain(&self.special_primes)).ceil();
        let subring = self.refresh.iter().map(|plan| {
            problem("subring key", plan.subring_size, (plan.subring_prime.ilog2() + 1).into(), SecretKind::Binary)
        });
        [problem("ring key", self.ring_size, bits, SecretKind::Ternary)].into_iter().chain(subring).collect()
    }
}

pub(crate) fn log2_product<'a>(primes: impl IntoIterator<Item = &'a u64>) -> f64 {
    primes.into_iter().map(|&prime| (prime as f64).log2()).sum()
}

/// Yields the integers from 0 that have those residues, which lie in an equal run for each prime.
pub(crate) fn recombined<'a>(residues: &'a [u64], primes: &[u64]) -> impl Iterator<Item = Integer> + use<'a> {
    let (modulus, length) = (capacity(primes), residues.len() / primes.len());
    let units: Vec<_> = primes.iter().map(|&prime| crt_unit(&modulus, &prime.into())).collect();
    (0..length).map(move |at| {
        let terms = units.iter().zip(residues[at..].iter().step_by(length));
        terms.fold(Integer::ZERO, |total, (unit, &residue)| &total + &(unit * &residue.into())).div_mod(&modulus).1
    })
}
