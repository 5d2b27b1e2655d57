//! The parameters of one part of a TFHE program, as they are stored.

use serde::{Deserialize, Serialize};

use super::one;
use crate::security::{Lwe, SecretKind};
use crate::{Result, require};

pub const LARGEST_DIMENSION: usize = 1 << 21;
pub const KEY_SWITCH_DEGREES: [usize; 4] = [1, 16, 32, 64];

/// How a secret's coefficients are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    #[default]
    Binary,
    BlockBinary,
    Ternary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoiseKind {
    #[default]
    Gaussian,
    Tuniform,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModulusSwitch {
    #[default]
    Centered,
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CircuitBootstrap {
    Classic,
    Refined,
}

pub(crate) fn whole_word() -> usize {
    64
}

/// Deviations are fractions of the modulus. A level of 0 means that there is no such key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    pub lwe_dimension: usize,
    pub glwe_dimension: usize,
    pub polynomial_size: usize,
    pub pbs_base_log: usize,
    pub pbs_level: usize,
    pub ks_base_log: usize,
    pub ks_level: usize,
    /// Above 1, the LWE key is a module key over a ring of this degree, and keys are switched by products there.
    #[serde(default = "one")]
    pub ks_degree: usize,
    pub lwe_log2_std: f64,
    pub glwe_log2_std: f64,
    #[serde(default)]
    pub modulus_switch: ModulusSwitch,
    #[serde(default)]
    pub pack_base_log: usize,
    #[serde(default)]
    pub pack_level: usize,
    #[serde(default)]
    pub cbs_base_log: usize,
    #[serde(default)]
    pub cbs_level: usize,
    pub circuit_bootstrap: Option<CircuitBootstrap>,
    #[serde(default)]
    pub noise: NoiseKind,
    #[serde(default = "whole_word")]
    pub lwe_log2_modulus: usize,
    #[serde(default = "whole_word")]
    pub glwe_log2_modulus: usize,
    /// Whether products are exact, so that every machine gives the same ciphertexts.
    #[serde(default)]
    pub reproducible: bool,
    #[serde(default)]
    pub key_distribution: Distribution,
    #[serde(default = "one")]
    pub block_length: usize,
    #[serde(default = "one")]
    pub unfolding: usize,
    /// How many keys are expanded from their seed as they are used: first the key switch's, then the bootstrap's.
    #[serde(default)]
    pub seeded_keys: usize,
    /// Those of the lookups that share a ring of slots.
    pub slots: Option<lathe_slots::Parameters>,
}

/// The LWE problem that the main key of a ring of slots rests on.
pub(crate) fn slots_problem(slots: &lathe_slots::Parameters) -> Lwe {
    let (log2_std, log2_modulus) = (slots.log2_std(), slots.log2_modulus() as usize);
    Lwe { dimension: slots.ring_size, log2_std, log2_modulus, secret: SecretKind::Ternary }
}

impl Parameters {
    pub(crate) fn check(&self) -> Result<()> {
        let ring = lathe_core::Ring::new(self.glwe_dimension, self.polynomial_size)?;
        self.slots.iter().try_for_each(|slots| slots.check(ring))?;
        require!(
            self.slots.is_none() || !self.reproducible && !self.is_shared() && self.noise == NoiseKind::Gaussian,
            "a ring of slots needs a uniform binary GLWE key with Gaussian noise, and is not reproducible"
        );
        require!((1..=LARGEST_DIMENSION).contains(&self.lwe_dimension), "lwe_dimension must be 1 to 2^21");
        let keys = [(self.lwe_log2_std, self.lwe_log2_modulus), (self.glwe_log2_std, self.glwe_log2_modulus)];
        let in_range = keys.iter().all(|(log2_std, bits)| (-128.0..0.0).contains(log2_std) && [32, 64].contains(bits));
        require!(in_range, "a deviation or a modulus is out of range");
        for (name, base_log, level, word) in [
            ("pbs", self.pbs_base_log, self.pbs_level, self.glwe_log2_modulus),
            ("ks", self.ks_base_log, self.ks_level, self.lwe_log2_modulus),
            ("pack", self.pack_base_log, self.pack_level, self.glwe_log2_modulus),
            ("cbs", self.cbs_base_log, self.cbs_level, self.glwe_log2_modulus - 1),
        ] {
            require!((base_log == 0) == (level == 0), "{name}_base_log and {name}_level must both be at least 1");
            require!(base_log.saturating_mul(level) <= word, "{name}_base_log × {name}_level is too many bits");
        }
        require!(
            self.circuit_bootstrap.is_none() || self.cbs_level > 0,
            "circuit_bootstrap needs a cbs_level of at least 1"
        );
        if self.noise == NoiseKind::Tuniform {
            let of_a_bound = |key: &Lwe| {
                let log2_std =
                    |bound: usize| ((4f64.powi(bound as i32) + 0.5) / 3.0).log2() / 2.0 - key.log2_modulus as f64;
                (0..key.log2_modulus).any(|bound| (log2_std(bound) - key.log2_std).abs() <= 0.005)
            };
            require!(
                self.problems().iter().all(|(_, key)| of_a_bound(key)),
                "a standard deviation is not that of any TUniform distribution"
            );
        }
        self.check_key_switch()?;
        self.check_method()
    }

    fn check_key_switch(&self) -> Result<()> {
        let degree = self.ks_degree;
        require!(KEY_SWITCH_DEGREES.contains(&degree), "ks_degree must be 1, 16, 32 or 64, not {degree}");
        require!(self.lwe_dimension.is_multiple_of(degree), "lwe_dimension must be a multiple of ks_degree");
        require!(
            degree == 1 || (1..=5).contains(&self.ks_base_log),
            "a ks_degree over 1 needs a ks_base_log of 1 to 5"
        );
        require!(degree == 1 || !self.is_shared(), "block-binary keys have a ks_degree of 1");
        Ok(())
    }

    fn check_method(&self) -> Result<()> {
        let (binary, shared) = (self.key_distribution == Distribution::Binary, self.is_shared());
        let known = (1..=6).contains(&self.block_length) && (1..=4).contains(&self.unfolding) && self.seeded_keys <= 2;
        require!(
            known && shared == (self.block_length > 1) && (binary || self.unfolding == 1),
            "its parameters name no known method of blind rotation"
        );
        let classic = binary && self.unfolding == 1;
        require!(
            classic || self.seeded_keys < 2 && !self.reproducible,
            "only the classic blind rotation can be seeded or reproducible"
        );
        let width = self.block_length * self.unfolding;
        require!(self.lwe_dimension.is_multiple_of(width), "lwe_dimension must be a multiple of {width}");
        require!(
            binary || self.ks_level > 0 && self.pbs_level > 0,
            "block-binary and ternary keys need a key switch and a bootstrap"
        );
        require!(
            !shared || self.lwe_dimension < self.dimension(),
            "a block-binary LWE key must be shorter than the GLWE key"
        );
        Ok(())
    }

    /// Whether the GLWE key starts with the LWE key.
    pub(crate) fn is_shared(&self) -> bool {
        self.key_distribution == Distribution::BlockBinary
    }

    /// That of the GLWE key, read as an LWE key.
    pub fn dimension(&self) -> usize {
        self.glwe_dimension * self.polynomial_size
    }

    /// The LWE problem that each secret key rests on. One that starts with blocks is rated as if it were all blocks.
    pub(crate) fn problems(&self) -> Vec<(&'static str, Lwe)> {
        let secret = SecretKind::of(self.key_distribution, self.block_length);
        let small = Lwe {
            dimension: self.lwe_dimension,
            log2_std: self.lwe_log2_std,
            log2_modulus: self.lwe_log2_modulus,
            secret,
        };
        let secret = if self.is_shared() { secret } else { SecretKind::Binary };
        let large = Lwe {
            dimension: self.dimension(),
            log2_std: self.glwe_log2_std,
            log2_modulus: self.glwe_log2_modulus,
            secret,
        };
        let slots = self.slots.as_ref().map(slots_problem);
        let others = [(self.ks_level > 0).then_some(("LWE key", small)), slots.map(|lwe| ("key of the slots", lwe))];
        [("GLWE key", large)].into_iter().chain(others.into_iter().flatten()).collect()
    }
}
