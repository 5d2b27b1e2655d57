//! Which keys a program needs. A key set serves every program whose specification it contains.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use indexmap::IndexMap;
use lathe_core::{Gadget, Method, Noise, NoiseShape, Ring};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::parameters::{KEY_SWITCH_DEGREES, LARGEST_DIMENSION, whole_word};
use super::{CrossingKey, Distribution, NoiseKind, RingKey, RingKeys, Secret, one};
use crate::machine::{product, sum};
use crate::{Result, require};

pub(super) const MISFIT: &str = "the keys that it lists do not match its parameters";

/// A secret of `rank` polynomials with `size` coefficients, and the noise of whatever is encrypted under it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretSpec {
    pub rank: usize,
    pub size: usize,
    #[serde(default)]
    pub distribution: Distribution,
    #[serde(default = "one")]
    pub block_length: usize,
    /// The secret that it starts with.
    pub prefix: Option<Secret>,
    pub noise: NoiseKind,
    pub log2_std: f64,
}

impl SecretSpec {
    pub fn dimension(&self) -> usize {
        self.rank * self.size
    }

    /// The ring of a GLWE secret.
    pub fn ring(&self) -> Result<Ring> {
        Ok(Ring::new(self.rank, self.size)?)
    }

    pub(crate) fn sampler(&self) -> Result<Noise> {
        let shape = if self.noise == NoiseKind::Gaussian { NoiseShape::Gaussian } else { NoiseShape::TUniform };
        Ok(Noise::new(shape, self.log2_std)?)
    }

    /// The method of the rotations by it.
    pub fn method(&self, unfolding: usize) -> Method {
        match self.distribution {
            Distribution::Binary if unfolding == 1 => Method::Classic,
            Distribution::Binary => Method::Unfolded(unfolding),
            Distribution::BlockBinary => Method::Blocks(self.block_length),
            Distribution::Ternary => Method::Automorphisms,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyKind {
    KeySwitch,
    Bootstrap,
    Packing,
    Functional,
    Trace,
}

/// An evaluation key: an encryption of the secret `source` under the secret `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeySpec {
    pub kind: KeyKind,
    pub source: Secret,
    pub target: Secret,
    pub base_log: usize,
    pub level: usize,
    #[serde(default = "whole_word")]
    pub word_bits: usize,
    /// That of the ring in which a key switch multiplies.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub degree: usize,
    #[serde(default = "one")]
    pub boxes: usize,
    #[serde(default = "one")]
    pub unfolding: usize,
    /// Whether it is expanded only as it is used.
    #[serde(default)]
    pub seeded: bool,
}

impl KeySpec {
    /// A key of whole words with none of the optional methods: no ring products, boxes, unfolding or seed.
    pub fn plain(kind: KeyKind, source: Secret, target: Secret, base_log: usize, level: usize) -> Self {
        Self { kind, source, target, base_log, level, word_bits: 64, degree: 1, boxes: 1, unfolding: 1, seeded: false }
    }
}

fn is_one(count: &usize) -> bool {
    *count == 1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeySpecification {
    pub secrets: IndexMap<Secret, SecretSpec>,
    pub evaluation: Vec<KeySpec>,
    /// Whether they are expanded for exact products. Stored keys serve either way.
    #[serde(default)]
    pub reproducible: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ring: Option<RingKeys>,
    /// The parameters of the keys with which lookups under the first GLWE secret share a ring of slots.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<lathe_slots::Parameters>,
    /// A mixed program has no other keys than those of its stages, and one for each crossing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<KeySpecification>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crossings: Vec<CrossingKey>,
}

impl KeySpecification {
    /// Checks the ranges of its numbers, and that it has the secrets that it names.
    pub(crate) fn check(&self) -> Result<()> {
        for stage in &self.stages {
            require!(stage.stages.is_empty() && self.secrets.is_empty() && self.ring.is_none(), "{MISFIT}");
            stage.check()?;
        }
        self.crossing_words()?;
        let has = |secret: Secret| self.secrets.contains_key(&secret);
        for (&name, secret) in &self.secrets {
            let sized = (1..=LARGEST_DIMENSION as u64).contains(&product([secret.rank, secret.size]));
            let known =
                (1..=6).contains(&secret.block_length) && secret.prefix.is_none_or(has) && secret.log2_std < 0.0;
            require!(
                name != Secret::Ring && sized && known,
                "its {name} secret has an impossible size or distribution"
            );
        }
        let mut names = HashSet::new();
        for key in &self.evaluation {
            Gadget::new(key.base_log, key.level)?;
            require!(KEY_SWITCH_DEGREES.contains(&key.degree), "{MISFIT}");
            let known = names.insert((key.kind, key.source, key.target))
                && [32, 64].contains(&key.word_bits)
                && (1..=4).contains(&key.unfolding);
            require!(
                known && has(key.source) && has(key.target),
                "the keys that it holds are not those that its header lists"
            );
        }
        if let Some(RingKeys { ring_size, refresh: Some(plan), .. }) = &self.ring {
            plan.check(*ring_size, &[])?;
        }
        require!(
            self.slots.is_none() || has(Secret::Large(0)),
            "the keys that it holds are not those that its header lists"
        );
        Ok(self.slots_and_ring()?.map_or(Ok(()), |(slots, ring)| slots.check(ring))?)
    }

    /// The parameters of its ring of slots, if it has one, and the ring of the GLWE secret that they serve.
    pub fn slots_and_ring(&self) -> Result<Option<(&lathe_slots::Parameters, Ring)>> {
        self.slots.as_ref().map(|slots| Ok((slots, self.secrets[&Secret::Large(0)].ring()?))).transpose()
    }

    /// How many lookups share a ring.
    pub fn slots_of_a_ring(&self) -> u64 {
        self.slots.as_ref().map_or(0, |slots| slots.slots as u64)
    }

    /// Counts the words of each stored part of the keys of its slots.
    pub(crate) fn slots_words(&self) -> Result<Vec<u64>> {
        let words = self.slots_and_ring()?.map_or(Vec::new(), |(slots, ring)| slots.key_words(ring));
        Ok(words.into_iter().map(|count| count as u64).collect())
    }

    /// What the bootstrap of one ring takes beside its keys.
    pub fn slots_working_bytes(&self) -> u64 {
        self.slots_and_ring().ok().flatten().map_or(0, |(slots, ring)| slots.memory(ring) - slots.expanded_bytes(ring))
    }

    /// The words of the key of each crossing.
    pub(crate) fn crossing_words(&self) -> Result<Vec<u64>> {
        self.crossings.iter().map(|key| Ok(self.direction(key)?.1)).collect()
    }

    /// Adds up a size of its stages, and the keys of its crossings, which are expanded only while they are used.
    fn staged_bytes(&self, bytes: fn(&Self) -> Result<u64>) -> Result<u64> {
        let stages = self.stages.iter().map(bytes).collect::<Result<Vec<_>>>()?;
        Ok(sum([sum(stages), product([8, sum(self.crossing_words()?)])]))
    }

    pub fn ring_keys(&self) -> &[RingKey] {
        self.ring.as_ref().map_or(&[], |ring| &ring.evaluation)
    }

    /// The coefficients of a secret, if it has that one.
    pub fn dimension(&self, secret: Secret) -> Option<usize> {
        match secret {
            Secret::Ring => self.ring.as_ref().map(|ring| ring.ring_size),
            _ => self.secrets.get(&secret).map(SecretSpec::dimension),
        }
    }

    /// The place of a key in `evaluation`.
    pub fn position(&self, kind: KeyKind, source: Secret, target: Secret) -> Option<usize> {
        self.evaluation.iter().position(|key| (key.kind, key.source, key.target) == (kind, source, target))
    }

    /// Says why these keys do not serve a program that needs those. Encryption needs no evaluation key of a ring.
    pub(crate) fn shortfall(&self, needed: &Self, with_ring_keys: bool) -> Option<String> {
        if !needed.stages.is_empty() {
            return (self != needed).then(|| "this program is mixed, and needs keys of its own".into());
        }
        if let Some(wanted) = &needed.ring {
            let Some(own) = &self.ring else { return Some("this program needs BGV keys".into()) };
            let own_parameters = RingKeys { evaluation: wanted.evaluation.clone(), ..own.clone() };
            if own_parameters != *wanted {
                let (own, wanted) = (json!(own_parameters), json!(wanted));
                let field = wanted.as_object().and_then(|fields| fields.keys().find(|&name| own[name] != wanted[name]));
                return Some(format!("it has other parameters ({})", field.map_or("refresh", String::as_str)));
            }
            let held: BTreeSet<_> = own.evaluation.iter().collect();
            if let Some(key) = wanted.evaluation.iter().find(|key| with_ring_keys && !held.contains(key)) {
                return Some(format!("it needs {key}"));
            }
        } else if self.secrets.is_empty() {
            return Some("this program needs TFHE keys".into());
        }
        if let Some((name, secret)) =
            needed.secrets.iter().find(|(name, secret)| self.secrets.get(*name) != Some(secret))
        {
            let (SecretSpec { rank, size, log2_std, .. }, distribution) = (secret, json!(secret.distribution));
            let shape = format!("{rank} × {size} {} coefficients", distribution.as_str().unwrap_or_default());
            return Some(format!("it needs a {name} secret of {shape} and σ = 2^{log2_std:.2}"));
        }
        if needed.slots.is_some() && needed.slots != self.slots {
            return Some("it needs different keys for the pattern slots".into());
        }
        needed.evaluation.iter().find(|key| !self.evaluation.contains(key)).map(|key| format!("it needs {key}"))
    }

    /// One of its keys, as the kernels describe it.
    pub fn kernel(&self, key: &KeySpec) -> Result<lathe_core::KeySpec> {
        use lathe_core::KeySpec::*;
        let (source, target, seeded) = (&self.secrets[&key.source], &self.secrets[&key.target], key.seeded);
        let (from, gadget) = (source.dimension(), Gadget::new(key.base_log, key.level)?);
        Ok(match key.kind {
            KeyKind::KeySwitch => {
                let (narrow, shared) = (key.word_bits == 32, source.prefix == Some(key.target));
                KeySwitch { from, to: target.dimension(), gadget, degree: key.degree, narrow, shared, seeded }
            }
            KeyKind::Bootstrap => {
                Bootstrap { from, ring: target.ring()?, gadget, method: source.method(key.unfolding), seeded }
            }
            KeyKind::Packing => Packing { ring: target.ring()?, gadget, boxes: key.boxes },
            KeyKind::Functional => Functional { ring: target.ring()?, gadget },
            KeyKind::Trace => Trace { ring: target.ring()?, gadget },
        })
    }

    /// The size of the evaluation keys on disk, where a seed stands for the masks.
    pub fn stored_bytes(&self) -> Result<u64> {
        if !self.stages.is_empty() {
            return self.staged_bytes(Self::stored_bytes);
        }
        let words = self.evaluation.iter().map(|key| Ok(self.kernel(key)?.stored_words()?));
        Ok(product([8, sum([sum(words.collect::<Result<Vec<_>>>()?), self.ring_words(), sum(self.slots_words()?)])]))
    }

    /// The size of the evaluation keys in memory.
    pub fn expanded_bytes(&self) -> Result<u64> {
        if !self.stages.is_empty() {
            return self.staged_bytes(Self::expanded_bytes);
        }
        let bytes = |key: &KeySpec| {
            let (words, target) = (self.kernel(key)?.stored_words()?, &self.secrets[&key.target]);
            let each = match (key.seeded, key.degree) {
                (true, _) => 8,
                (false, 1) => (target.rank + 1) * key.word_bits / 8 * self.limbs(key),
                // Beside its body, a row has its share of a mask, in a double for each 32 bits.
                (false, degree) => 8 + target.rank / degree * key.word_bits / 4,
            };
            Ok(product([words, each as u64]))
        };
        Ok(sum(self
            .evaluation
            .iter()
            .map(bytes)
            .chain([Ok(product([16, self.ring_words()]))])
            .chain(self.slots_and_ring()?.map(|(slots, ring)| Ok(slots.expanded_bytes(ring))))
            .collect::<Result<Vec<_>>>()?))
    }

    fn ring_words(&self) -> u64 {
        sum(self.ring.iter().flat_map(|ring| ring.evaluation.iter().map(|&key| ring.words(key))))
    }

    /// How many times a key is held for exact products. `lathe_core`'s `fourier::limbs` proves the rule.
    fn limbs(&self, key: &KeySpec) -> usize {
        let SecretSpec { rank, size, .. } = self.secrets[&key.target];
        let polynomials = match key.kind {
            KeyKind::Bootstrap if self.reproducible => rank + 1,
            KeyKind::Packing if self.reproducible => 4,
            KeyKind::Trace if self.reproducible => rank,
            _ => return 1,
        };
        let (rows, size, base_log) = ((polynomials * key.level) as f64, size as f64, key.base_log as f64);
        let bits = 54.0 - base_log - (rows * size * (21.0 * size.log2() + 6.0 * rows)).log2().floor();
        let needed = base_log * (key.level + 1) as f64 + ((rows * size).log2() / 2.0).ceil() + 1.0;
        (needed.min(64.0) / bits.max(2.0)).ceil() as usize
    }
}

impl fmt::Display for KeySpec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kind = ["key-switch", "bootstrap", "packing", "functional", "trace"][self.kind as usize];
        write!(
            out,
            "a {kind} key with {} × {} bits of digits{}",
            self.level,
            self.base_log,
            if self.seeded { ", seeded" } else { "" }
        )?;
        if self.degree > 1 {
            write!(out, ", of degree {}", self.degree)?;
        }
        if self.unfolding > 1 { write!(out, ", unfolded by {}", self.unfolding) } else { Ok(()) }
    }
}
