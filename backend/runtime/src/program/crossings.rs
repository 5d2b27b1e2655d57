//! Mixed programs. Each *stage* is a program in one scheme, and a *crossing* converts an output of one stage into an
//! input of a later one. docs/reference/mixed.md has the method.

use std::collections::HashSet;

use lathe_bgv::{RingSwitch, SecretLayout};
use serde::{Deserialize, Serialize};

use super::{Distribution, Form, KeySpecification, Operation, Port, Program, Secret, torus_word};
use crate::format::{Stored, Tensor};
use crate::machine::product;
use crate::plain::Integer;
use crate::{Result, invalid, require};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Crossing {
    /// That of an output of the stage `source`, and of an input of the stage `target`.
    pub name: String,
    pub source: usize,
    pub target: usize,
    /// Only if it leads to slots.
    pub decryption: Option<Decryption>,
}

/// How a BGV stage decrypts LWE ciphertexts.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decryption {
    /// The input that is the LWE secret.
    pub key: String,
    /// It serves the noise analysis, and no run.
    #[serde(rename = "reach")]
    _reach: u64,
    /// For each plaintext that stands for masks: its number, the block of the input, the rotation that the secret has
    /// had, and the one that the product is still to have.
    pub diagonals: Tensor<u32, 2>,
}

/// The key of a crossing: an encryption of a secret of the stage `source` under one of the stage `target`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CrossingKey {
    pub source: usize,
    pub target: usize,
    /// The one of the two that is TFHE's.
    pub secret: Secret,
    /// If it leads to slots: the layout of the secret there, and the plaintext primes. Otherwise there are none.
    pub dimension: usize,
    pub rows: usize,
    pub plaintext_primes: Vec<u64>,
}

pub enum Direction {
    ToLwe(RingSwitch),
    ToSlots(SecretLayout),
}

impl KeySpecification {
    /// Says what a key of one of its crossings is for, and how many words it has, unless it does not fit the stages.
    pub(crate) fn direction(&self, key: &CrossingKey) -> Result<(Direction, u64)> {
        let fault = || invalid!("the key of a crossing does not fit its stages");
        let ends = self.stages.get(key.source).zip(self.stages.get(key.target));
        let (source, target) = ends.filter(|_| key.source < key.target).ok_or_else(fault)?;
        if let (Some(ring), Some(secret)) = (&source.ring, target.secrets.get(&key.secret)) {
            let switch = RingSwitch { ring_size: ring.ring_size, rank: secret.rank, size: secret.size };
            require!(key.secret.is_large(), "{}", fault());
            return Ok((Direction::ToLwe(switch), switch.key_words() as u64));
        }
        let (secret, ring) = source.secrets.get(&key.secret).zip(target.ring.as_ref()).ok_or_else(fault)?;
        let layout = SecretLayout { ring_size: ring.ring_size, dimension: key.dimension, rows: key.rows };
        require!(layout.check().is_ok() && secret.dimension() <= key.dimension, "{}", fault());
        Ok((Direction::ToSlots(layout), product([key.plaintext_primes.len(), ring.primes.len(), ring.ring_size])))
    }
}

/// Bounds the error of a value that leaves BGV for a port of one digit, in turns. It comes from the nearest multiple of
/// 1/t to the port's step, from BGV's own noise, and from rounding each word to 64 bits.
fn conversion_error(port: &Port, t: u64, ring_size: usize, limbs: usize) -> Option<f64> {
    let (scale, modulus) = (&port.encodings[0].scale, port.encodings[0].modulus);
    let size = port.low.to_i64()?.unsigned_abs().max(port.high.to_i64()?.unsigned_abs());
    let [word, scale, modulus, t] = [torus_word(scale, modulus), scale.residue(modulus), modulus, t].map(u128::from);
    let (multiple, turn) = ((word * t + (1 << 63)) >> 64, t * modulus);
    let off = (multiple * modulus).abs_diff(scale * t) % turn;
    let rounding = ((ring_size + 2) * limbs) as f64 / 2f64.powi(64);
    Some(size as f64 * off.min(turn - off) as f64 / turn as f64 + 0.5 / t as f64 + rounding)
}

impl Program {
    /// Checks a mixed program. Its stages' clients then have no port that crosses.
    pub(super) fn check_stages(&mut self) -> Result<()> {
        let graph = &self.graph;
        let is_empty = graph.inputs.is_empty() && graph.outputs.is_empty() && graph.operations.is_empty();
        require!(is_empty && graph.reuse.is_none(), "a mixed program has operations only in its stages");
        for stage in &mut self.stages {
            require!(stage.stages.is_empty(), "a stage cannot have stages of its own");
            stage.check()?;
        }
        require!(self.crossings.len() == self.client.keys.crossings.len(), "each crossing needs a key");
        let keys = self.stages.iter().map(|stage| &stage.client.keys);
        require!(keys.eq(&self.client.keys.stages), "the keys that it lists are not those that its stages need");
        let mut names = HashSet::new();
        for (crossing, key) in self.crossings.iter().zip(&self.client.keys.crossings) {
            let mut own = [&crossing.name].into_iter().chain(crossing.decryption.iter().map(|it| &it.key));
            let is_new = own.all(|name| names.insert(name) && !self.client.inputs.contains_key(name));
            require!(
                is_new && self.fits(crossing, key)? == Some(true),
                "crossing {} does not match the stages that it joins",
                crossing.name
            );
        }
        for Crossing { name, source, target, decryption } in &self.crossings {
            let ports = &mut self.stages[*source].client.ports;
            ports.outputs.shift_remove(name);
            ports.output_secrets.shift_remove(name);
            for name in decryption.iter().map(|it| &it.key).chain([name]) {
                let client = &mut self.stages[*target].client;
                client.inputs.shift_remove(name);
                client.ports.inputs.shift_remove(name);
                client.ports.input_secrets.shift_remove(name);
            }
        }
        for stage in &mut self.stages {
            (stage.client.name, stage.client.identity) = (self.client.name.clone(), self.client.identity);
        }
        self.client.stages = self.stages.iter().map(|stage| stage.client.clone()).collect();
        self.client.ports = self.client.joined_ports(&self.output_order, self.graph.public_key)?;
        self.client.check()?;
        require!(
            self.client.public_inputs() == self.graph.public.inputs,
            "the inputs that it declares are not those that its operations read"
        );
        Ok(())
    }

    /// It is `None` if a port is missing.
    fn fits(&self, crossing: &Crossing, key: &CrossingKey) -> Result<Option<bool>> {
        let (direction, _) = self.client.keys.direction(key)?;
        let (source, target, name) = (&self.stages[key.source], &self.stages[key.target], &crossing.name);
        let fits = || {
            let (output, input) = (source.graph.outputs.get(name)?, target.graph.inputs.get(name)?);
            let (packed, slots, lwe) = match direction {
                Direction::ToLwe(_) => (source, &output.port, input),
                Direction::ToSlots(_) => (target, input, &output.port),
            };
            let p = packed.client.ring_parameters()?;
            let alike = (crossing.source, crossing.target) == (key.source, key.target)
                && (slots.in_slots() && slots.bits.unwrap_or(1) == 1 && slots.holders.is_none())
                && (lwe.form() == Form::Lwe && lwe.encodings.len() == 1 && lwe.shape == slots.shape)
                && p.ring_size == packed.graph.ring_size;
            let own = match (&direction, &crossing.decryption) {
                (Direction::ToLwe(switch), None) => {
                    let [t] = p.plaintext_primes[..] else { return None };
                    // The conversion multiplies by a constant. Such a weight does nothing, but the noise allows for it.
                    let leaves_room = |&step: &usize| match &source.graph.operations[step] {
                        Operation::Combine { weights, .. } => weights[..] == [Integer::from(t + 1)],
                        _ => false,
                    };
                    let limbs = |&step: &usize| p.levels[source.graph.types[step].state().level];
                    let error = conversion_error(lwe, t, p.ring_size, output.values().iter().map(limbs).max()?)?;
                    output.values().iter().all(leaves_room)
                        && (lwe.low == slots.low && lwe.high == slots.high)
                        && error <= target.graph.converted.get(name)? * (1.0 + 1e-9)
                        && target.graph.input_secrets[name] == key.secret
                        && product([slots.blocks.len(), switch.result_words()]) < 1 << 32
                }
                (Direction::ToSlots(layout), Some(Decryption { key: secret, diagonals, .. })) => {
                    let limits = [target.graph.plaintexts.len(), slots.blocks.len(), p.ring_size, p.ring_size];
                    let is_within = |row: &[u32]| row.iter().zip(limits).all(|(&it, limit)| (it as usize) < limit);
                    (diagonals.shape()[1] == limits.len() && diagonals.chunks(limits.len()).all(is_within))
                        && (lwe.encodings[0].modulus == 2 && source.graph.output_secret(output) == key.secret)
                        && diagonals.chunks(limits.len()).all(|row| target.graph.plaintexts[row[0] as usize].len() > 1)
                        && output.margin.is_some_and(|margin| margin > 0.0 && margin < 0.25)
                        && !matches!(source.client.keys.secrets[&key.secret].distribution, Distribution::Ternary)
                        && slots.blocks.iter().all(|block| block.len() == layout.rows)
                        && target.graph.inputs.get(secret)?.blocks.len() == 1
                }
                _ => false,
            };
            Some(alike && own)
        };
        Ok(fits())
    }
}
