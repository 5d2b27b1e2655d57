//! Decrypts a program's results, and refuses what shows damage.

use lathe_core::Lwes;
use num_traits::ToPrimitive;

use super::{Cases, Client};
use crate::ciphertexts::{Block, Ciphertext, extract, too_noisy};
use crate::error::About;
use crate::keys::{KeyId, require_serves};
use crate::machine::{product, sum};
use crate::plain::{Array, Integer, Values};
use crate::program::{RUN, RingParameters, Secret, capacity, glwe_words, recombined, stray_slots};
use crate::{Ciphertexts, Machine, Result, SecretKeys, require};

/// Compressed results are expanded this many at a time.
const TILE: usize = 1024;

impl Client {
    /// Decrypts the results of one run, which hold every output or just one of them, into those of each real case.
    pub fn decrypt(&self, machine: &Machine, keys: &SecretKeys, results: &Ciphertexts) -> Result<Cases> {
        self.cases_of(self.decrypt_integers(machine, keys, results)?, results.cases)
    }

    /// Decrypts them into the integers of the whole run, which are not scaled or taken apart into cases.
    pub fn decrypt_integers(&self, machine: &Machine, keys: &SecretKeys, results: &Ciphertexts) -> Result<Values> {
        let held = self.results(keys.id, results)?;
        require_serves(keys.id, &keys.specification, &self.keys, true)?;
        let bytes = held.iter().map(|(_, it)| product([it.port.size() as u64, it.port.declared().item_bytes()]));
        machine.require_memory("these outputs", product([2, sum(bytes)]))?;
        let values = held.into_iter().map(|(name, result)| {
            let (own, keys) = self.maker(name).map_or((self, keys), |at| (&self.stages[at], &keys.stages[at]));
            let array = match &own.ring_parameters {
                Some(p) => own.out_of_slots(machine, keys, name, result, p),
                None => own.out_of_digits(machine, keys, name, result),
            };
            Ok((name.clone(), array?))
        });
        values.collect()
    }

    /// Returns every output in its order, or just the one that is held, once they fit the program.
    pub(crate) fn results<'a>(
        &'a self,
        key_id: KeyId,
        results: &'a Ciphertexts,
    ) -> Result<Vec<(&'a String, &'a Ciphertext)>> {
        let (held, outputs) = (results.held(self, key_id)?, &self.ports.outputs);
        for (name, origin) in held.iter().filter_map(|(name, each)| Some((name, each.origin.as_ref()?))) {
            let version = if origin.name == self.name { "another version of " } else { "" };
            require!(
                Some(origin.identity) == self.identity,
                "the ciphertext of output {name} was made for another program: it is a result of {version}{}, and this is {}",
                origin.name,
                self.name
            );
        }
        let just_one = held.len() == 1 && held.keys().all(|name| outputs.contains_key(name));
        let ports = outputs.iter().filter(|(name, _)| !just_one || held.contains_key(*name)).map(|(name, port)| {
            let secret = self.ports.output_secrets[name];
            let switched =
                held.get(name).filter(|it| it.compressed.is_some() && it.secret == Secret::Small(secret.part()));
            (name, port, switched.map_or(secret, |it| it.secret))
        });
        let ports: Vec<_> = ports.collect();
        results.require_fit(self, &ports, "output")?;
        for &(name, _, secret) in &ports {
            let own = self.maker(name).map_or(self, |number| &self.stages[number]);
            let is_result = held[name].is_result() && own.keys.dimension(secret).is_some();
            require!(is_result, "the ciphertext of {name} is not the result of an evaluation under these keys");
        }
        Ok(ports.into_iter().map(|(name, ..)| (name, &held[name])).collect())
    }

    fn out_of_digits(&self, machine: &Machine, keys: &SecretKeys, name: &str, result: &Ciphertext) -> Result<Array> {
        let (port, key, mut phases) = (&self.ports.outputs[name], keys.lwe(result.secret)?, Vec::new());
        self.each_tile(machine, name, result, |rows| {
            phases.extend(key.phases(&machine.context, &Lwes::new(key.dimension(), &[rows])?)?);
            Ok(())
        })?;
        let values = port.values(name, &phases)?;
        // A thousandth of the margin allows for rounding and dithering.
        let is_noisier = |(phase, modulus): (&u64, u64)| {
            let margins = (phase.wrapping_mul(modulus) as i64 as f64 / 2f64.powi(63)).abs();
            result.noise_limit.is_some_and(|limit| margins > 2.0 * limit * modulus as f64 + 2f64.powi(-10))
        };
        let moduli = port.encodings.iter().map(|each| each.modulus).cycle();
        if phases.iter().zip(moduli).any(is_noisier) { Err(too_noisy(name)) } else { Ok(values) }
    }

    /// Gives the whole LWE ciphertexts of a result to `read`, some at a time, whichever form it is in.
    pub(crate) fn each_tile(
        &self,
        machine: &Machine,
        name: &str,
        result: &Ciphertext,
        mut read: impl FnMut(&[u64]) -> Result<()>,
    ) -> Result<()> {
        let Some(form) = &result.compressed else { return read(result.whole_rows(self, name)?) };
        let (secret, count, context) = (&self.keys.secrets[&result.secret], result.port.rows(), &machine.context);
        let fits = form.words.shape().map(|it| it as u64) == form.form().shape(count, secret.rank, secret.size);
        require!(
            fits && (!form.packed || result.secret.is_large()),
            "the ciphertext of {name} is not a compressed result of this program"
        );
        machine.require_memory(
            "these results",
            sum([product([count, 8]), product([8, count.min(TILE as u64), secret.dimension() as u64 + 1])]),
        )?;
        if !form.packed {
            let mut tiles = form.words.chunks(TILE * form.words.shape()[1]);
            return tiles
                .try_for_each(|words| read(&lathe_core::decompress(context, words, secret.dimension(), form.bits)?));
        }
        let words = glwe_words(count, secret.rank, secret.size);
        machine.require_memory("these results", product([16, words]))?;
        let (glwes, count) = (lathe_core::decompress(context, &form.words, RUN - 1, form.bits)?, count as usize);
        // Fewer than N results are packed in fewer steps, and end up spread over the body.
        let step = secret.size / (count % secret.size).next_power_of_two();
        (0..count).step_by(TILE).try_for_each(|first| {
            let rows: Vec<_> = (first as u32..count.min(first + TILE) as u32).collect();
            read(&extract(machine, &glwes[..words as usize], secret, &rows, step)?)
        })
    }

    /// A whole program also knows the modulus, the factor and the most noise of each block.
    fn out_of_slots(
        &self,
        machine: &Machine,
        keys: &SecretKeys,
        name: &str,
        result: &Ciphertext,
        p: &RingParameters,
    ) -> Result<Array> {
        let (port, scheme, key, context) =
            (&self.ports.outputs[name], p.scheme(machine)?, keys.ring()?, &machine.context);
        let slots = |(number, block): (usize, &Block)| {
            let (Block::Whole { words, factor }, Some(limbs)) = (block, block.limbs(p)) else {
                unreachable!("it fits its port")
            };
            let known = self.blocks(name).map(|blocks| &blocks[number]);
            let expected =
                known.is_none_or(|known| limbs == p.levels[known.state.level] && *factor == p.factor(known.state));
            require!(
                expected,
                "the ciphertext of {name} is not a result of this program: its modulus or its plaintext factor differs"
            );
            let ciphertext =
                scheme.read(context, words, limbs).about(format_args!("the ciphertext of {name} is not valid"))?;
            let residues = scheme.decrypt(context, &key, &ciphertext, &p.quotient(&vec![1; factor.len()], factor))?;
            let (runs, length) = (residues.chunks(p.slots()), port.blocks[number].len());
            if runs.clone().any(|run| run[length..] != run[..p.slots() - length]) {
                return Err(stray_slots(name));
            }
            if let Some(known) = known
                && log2_noise(&scheme.noisy_messages(context, &key, &ciphertext)?, &p.primes[..limbs], p.ring_size)
                    > known.log2_limit
            {
                return Err(too_noisy(name));
            }
            let period: Vec<_> = runs.flat_map(|run| &run[..length]).copied().collect();
            Ok(recombined(&period, &p.plaintext_primes).collect())
        };
        let slots = result.blocks.iter().enumerate().map(slots).collect::<Result<Vec<_>>>()?;
        port.values_in_slots(name, &slots, &p.plaintext_modulus())
    }
}

/// log2 of the largest coefficient of m + t e, from its residues for each plaintext prime.
fn log2_noise(residues: &[u64], primes: &[u64], ring_size: usize) -> f64 {
    let modulus = capacity(primes);
    let coefficients = residues.chunks(primes.len() * ring_size).flat_map(|copy| recombined(copy, primes));
    let largest = coefficients.map(|it| (&modulus - &it).min(it)).fold(Integer::ONE, Integer::max);
    let dropped = largest.bits().saturating_sub(64);
    largest.shifted_right(dropped).to_big().to_f64().expect("it has 64 bits").log2() + dropped as f64
}
