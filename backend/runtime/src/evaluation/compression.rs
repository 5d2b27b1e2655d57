//! Results in the compact form that their program was compiled to allow.

use std::collections::{BTreeMap, HashMap};

use lathe_core::Lwes;

use super::ExpandedKeys;
use crate::ciphertexts::{Ciphertext, Compressed};
use crate::format::Tensor;
use crate::machine::product;
use crate::plain::Values;
use crate::program::{Compression, RUN, Secret, SecretSpec};
use crate::{Ciphertexts, Client, KeyId, Machine, Program, Result, require};

/// Whole results are compressed this many at a time.
const TILE: usize = 1024;

/// Compresses an output whose rows come a tile at a time, in any order.
pub(super) struct Compressor<'a> {
    machine: &'a Machine,
    keys: &'a ExpandedKeys,
    form: Compression,
    /// The secret of the whole rows, and its dimension.
    origin: (Secret, usize),
    /// What the result will be, less its words, and its secret.
    result: Ciphertext,
    secret: SecretSpec,
    words: Vec<u64>,
    width: usize,
    /// For each GLWE ciphertext that is not yet full, the rows that it has, by place.
    waiting: HashMap<u64, BTreeMap<u64, Vec<u64>>>,
}

impl<'a> Compressor<'a> {
    /// Plans the compact form of a whole result. It has none if it has no room for more noise, or is in slots.
    pub fn new(
        machine: &'a Machine,
        program: &Program,
        keys: &'a ExpandedKeys,
        name: &str,
        whole: &Ciphertext,
    ) -> Result<Option<Self>> {
        if program.graph().reuse.is_some() {
            return Self::for_storage(machine, program.client(), keys, whole);
        }
        let Some((form, (log2_std, limits))) =
            program.graph().outputs[name].compression.zip(program.output_noise(name))
        else {
            return Ok(None);
        };
        require!(
            whole.log2_std == log2_std,
            "{name} is a result of another program, whose noise this one does not allow for"
        );
        let mut compressor = Self::of_form(machine, program.client(), keys, whole, form)?;
        (compressor.result.noise_limit, compressor.result.origin) = (limits.compressed, program.client().origin());
        Ok(Some(compressor))
    }

    /// Plans the form in which reusable programs read a result back, if they will still admit its noise.
    fn for_storage(
        machine: &'a Machine,
        client: &Client,
        keys: &'a ExpandedKeys,
        whole: &Ciphertext,
    ) -> Result<Option<Self>> {
        let reusable = client.ports.reuse.as_ref().zip(whole.reusable_noise.as_ref());
        let Some((form, louder)) = reusable.and_then(|(reuse, weights)| reuse.storing(weights)) else {
            return Ok(None);
        };
        let mut compressor = Self::of_form(machine, client, keys, whole, form)?;
        compressor.result.reusable_noise = Some(louder);
        Ok(Some(compressor))
    }

    fn of_form(
        machine: &'a Machine,
        client: &Client,
        keys: &'a ExpandedKeys,
        whole: &Ciphertext,
        form: Compression,
    ) -> Result<Self> {
        let secret = if form.switched { Secret::Small(whole.secret.part()) } else { whole.secret };
        let (result, secrets) =
            (Ciphertext { secret, log2_std: None, rows: None, ..whole.clone() }, &client.keys.secrets);
        let (origin, secret) = ((whole.secret, secrets[&whole.secret].dimension()), secrets[&secret]);
        let [rows, width] = form.shape(result.port.rows(), secret.rank, secret.size).map(|length| length as usize);
        let words = lathe_core::zeros(&[rows, width])?;
        Ok(Self { machine, keys, form, origin, result, secret, words, width, waiting: HashMap::new() })
    }

    /// Compresses a result that is whole already.
    fn all(mut self, rows: &Tensor<u64, 2>) -> Result<Ciphertext> {
        let [_, width] = rows.shape();
        for (first, tile) in (0..).step_by(TILE).zip(rows.chunks(TILE * width)) {
            self.add(&(first..first + (tile.len() / width) as u64).collect::<Vec<_>>(), tile)?;
        }
        Ok(self.finish())
    }

    /// Takes the whole rows at those places.
    pub fn add(&mut self, places: &[u64], words: &[u64]) -> Result<()> {
        let (context, (origin, dimension)) = (&self.machine.context, self.origin);
        if self.form.packed {
            return places
                .iter()
                .zip(words.chunks(dimension + 1))
                .try_for_each(|(&place, row)| self.add_to_pack(place, row));
        }
        let switch = || {
            Ok(self.keys.key_switch(origin, self.result.secret)?.switch(context, &Lwes::new(dimension, &[words])?)?)
        };
        let switched = self.form.switched.then::<Result<_>, _>(switch).transpose()?;
        let rows = Lwes::new(self.secret.dimension(), &[switched.as_deref().unwrap_or(words)])?;
        for (&place, row) in
            places.iter().zip(lathe_core::compress(context, &rows, self.form.bits, true)?.chunks(self.width))
        {
            self.words[place as usize * self.width..][..self.width].copy_from_slice(row);
        }
        Ok(())
    }

    /// Packs a GLWE ciphertext once it has all its rows. It starts a run of words, since a run's length divides N.
    fn add_to_pack(&mut self, place: u64, row: &[u64]) -> Result<()> {
        let (context, (origin, dimension), size) = (&self.machine.context, self.origin, self.secret.size);
        let (number, rows) = (place / size as u64, self.waiting.entry(place / size as u64).or_default());
        rows.insert(place, row.to_vec());
        let count = rows.len();
        if count as u64 != (self.result.port.rows() - number * size as u64).min(size as u64) {
            return Ok(());
        }
        // Fewer than N results take fewer steps, and end up spread over the body.
        let boxes = count.next_power_of_two();
        let repeated: Vec<_> = rows.values().map(Vec::as_slice).cycle().take(boxes).collect();
        let glwe = self.keys.trace(origin, origin)?.pack(context, &Lwes::new(dimension, &repeated)?, boxes, false)?;
        let body = glwe[dimension..].iter().step_by(size / boxes).take(count);
        let mut kept: Vec<_> = glwe[..dimension].iter().chain(body).copied().collect();
        kept.resize(kept.len().next_multiple_of(RUN), 0);
        let words = lathe_core::compress(context, &Lwes::new(RUN - 1, &[&kept])?, self.form.bits, false)?;
        self.words[number as usize * (dimension + size) / RUN * self.width..][..words.len()].copy_from_slice(&words);
        self.waiting.remove(&number);
        Ok(())
    }

    pub fn finish(self) -> Ciphertext {
        let (Compression { bits, switched, packed }, words) = (self.form, Tensor::from_rows(self.words, self.width));
        Ciphertext { compressed: Some(Compressed { bits, switched, packed, words }), ..self.result }
    }
}

impl Client {
    /// Puts whole values of a reusable program in their stored form, if they have room for the noise that this adds.
    pub fn store(&self, machine: &Machine, keys: &ExpandedKeys, mut values: Ciphertexts) -> Result<Ciphertexts> {
        for (name, each) in &mut values.encrypted {
            let rows = each.whole_rows(self, name)?;
            if let Some(compressor) = Compressor::for_storage(machine, self, keys, each)? {
                *each = compressor.all(rows)?;
            }
        }
        Ok(values)
    }
}

impl Program {
    /// Puts whole results in their compact form. The program's failure probability counts the noise that this adds.
    ///
    /// A result stays whole if it has no room for more noise, or is in slots. Only key-switch and trace keys are read.
    pub fn compress(
        &self,
        machine: &Machine,
        key_id: KeyId,
        keys: &ExpandedKeys,
        results: &Ciphertexts,
    ) -> Result<Ciphertexts> {
        machine.require_memory("these results", product([2, self.result_bytes(true)]))?;
        let compressed = self.client().results(key_id, results)?.into_iter().map(|(name, result)| {
            if !self.stages().is_empty() {
                return Ok((name.clone(), self.compress_in_stage(machine, (key_id, keys), name, result)?));
            }
            let planned = result.rows.is_some().then(|| Compressor::new(machine, self, keys, name, result));
            let Some(compressor) = planned.transpose()?.flatten() else {
                return Ok((name.clone(), result.clone()));
            };
            Ok((name.clone(), compressor.all(result.whole_rows(self.client(), name)?)?))
        });
        Ok(Ciphertexts::new(key_id, compressed.collect::<Result<_>>()?, Values::new(), results.cases))
    }
}
