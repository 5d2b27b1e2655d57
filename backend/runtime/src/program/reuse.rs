//! How the results of a reusable program become inputs again, and how much noise they may gain on the way.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Compression, KeyKind, KeySpec, Secret};
use crate::{Result, require};

const SOURCES: [&str; 5] = ["large_input", "public_input", "bootstrap_key", "bootstrap_rounding", "bootstrap_fft"];

/// The weight of each source in a ciphertext's noise, at most.
pub type Weights = IndexMap<String, f64>;

/// Results are packed by a trace key of this gadget, and each word is rounded to `bits`.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoredForm {
    pub base_log: usize,
    pub level: usize,
    pub bits: usize,
    /// The variance that this adds, over that of a result.
    pub share: f64,
}

impl StoredForm {
    pub fn compression(self) -> Compression {
        Compression { bits: self.bits, switched: false, packed: true }
    }

    /// The trace key that packs.
    pub fn key(self) -> KeySpec {
        KeySpec::plain(KeyKind::Trace, Secret::Large(0), Secret::Large(0), self.base_log, self.level)
    }
}

/// Says that a graph's inputs may be results, of its own or of the graphs that it was compiled with.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reuse {
    /// That of an input. It is empty for packed values, which come straight from a refresh.
    pub noise: Weights,
    /// Whether any of those graphs has circuit bootstraps. They all have the same keys.
    pub selects: bool,
    /// An input may have this share more variance than a result has, so that a result can be stored or moved.
    #[serde(default)]
    pub headroom: f64,
    pub stored: Option<StoredForm>,
    /// For packed values, the distances by which any of those graphs rotates.
    #[serde(default)]
    pub rotations: Vec<usize>,
}

impl Reuse {
    pub(crate) fn is_packed(&self) -> bool {
        self.noise.is_empty()
    }

    fn weight(&self, source: &str) -> f64 {
        self.noise.get(source).copied().unwrap_or(0.0)
    }

    pub(crate) fn check(&self, public_key: bool) -> Result<()> {
        if self.is_packed() {
            require!(
                !self.selects && self.headroom == 0.0 && self.stored.is_none(),
                "it is a BGV program, but has fields that only TFHE uses"
            );
            return Ok(());
        }
        require!(self.rotations.is_empty(), "it is a TFHE program, but has fields that only BGV uses");
        let known = self.noise.iter().all(|(source, &weight)| SOURCES.contains(&&**source) && weight >= 0.0);
        require!(known && (0.0..=1.0).contains(&self.headroom), "an input has a kind of noise that cannot be reused");
        require!(self.weight("large_input") >= 1.0 + self.headroom, "its inputs must admit fresh encryptions");
        require!(!public_key || self.weight("public_input") >= 1.0, "its inputs must admit the noise of a public key");
        require!(
            self.stored.is_none_or(|form| form.share >= 0.0),
            "the noise that storing a result adds must not be negative"
        );
        self.stored.iter().try_for_each(|form| form.compression().check())
    }

    /// The weights of a result that comes straight from its bootstraps, and of a fresh encryption.
    pub fn made(&self) -> Weights {
        self.noise.iter().map(|(source, weight)| (source.clone(), weight / (1.0 + self.headroom))).collect()
    }

    pub fn admits(&self, weights: &Weights) -> bool {
        weights.iter().all(|(source, &weight)| weight <= self.weight(source) * (1.0 + 1e-9))
    }

    /// The stored form of a result with those weights, and its weights in that form, if they would still be admitted.
    pub fn storing(&self, weights: &Weights) -> Option<(Compression, Weights)> {
        let (form, mut louder) = (self.stored?, weights.clone());
        self.made().into_iter().for_each(|(source, weight)| *louder.entry(source).or_default() += form.share * weight);
        self.admits(&louder).then_some((form.compression(), louder))
    }
}
