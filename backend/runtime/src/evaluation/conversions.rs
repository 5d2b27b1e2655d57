//! Converts the values that cross between the stages of a mixed program.
//!
//! A value leaves BGV in the coefficients of its blocks. Each block is scaled to the torus and switched to a GLWE
//! secret, and the next stage extracts what it reads. A value leaves TFHE as LWE ciphertexts of bits. Those are rounded
//! to each plaintext prime, and the next stage reads their bodies as an input and their masks as plaintexts.

use std::collections::HashMap;

use lathe_bgv::{Ciphertext, RingSwitchKey, Scheme, SecretLayout};
use lathe_core::Packed;

use super::{Call, CpuBuffer, ExpandedKeys};
use crate::error::About;
use crate::keys::Seeded;
use crate::machine::{product, sum};
use crate::program::{Crossing, CrossingKey, Direction, Kind, Operation, Port, RingParameters, State, torus_word};
use crate::{Machine, Program, Result, invalid};

/// A value on its way to a later stage.
pub struct Arrival<'a> {
    pub crossing: &'a Crossing,
    /// That of the crossing.
    number: usize,
    stages: [&'a Program; 2],
    key: &'a Seeded,
    direction: Direction,
    switch_key: Option<RingSwitchKey>,
    /// GLWE ciphertexts for each block, or an LWE ciphertext for each element.
    words: Vec<u64>,
    /// The words of each of those.
    width: usize,
    /// Where the GLWE ciphertexts have each element.
    positions: Vec<u32>,
}

/// The coefficient that a slot's value is moved to: its place in its row, with the bits reversed.
fn coefficient_of(ring_size: usize, slot: usize) -> usize {
    let row = ring_size / 2;
    slot & row | (slot % row).reverse_bits() >> (usize::BITS - row.ilog2())
}

/// The nearest integer to a torus word times t.
fn rounded(word: u64, t: u64) -> u64 {
    ((u128::from(word) * u128::from(t) + (1 << 63)) >> 64) as u64
}

impl<'a> Arrival<'a> {
    /// Returns how many blocks or elements a crossing has, and the words that each becomes.
    fn shape(program: &Program, number: usize) -> Result<(Direction, [usize; 2])> {
        let (crossing, keys) = (&program.crossings()[number], program.client().keys());
        let (key @ CrossingKey { secret, .. }, source) = (&keys.crossings[number], program.ends(crossing)[0]);
        let (direction, port) = (keys.direction(key)?.0, &source.graph().outputs[&crossing.name].port);
        let shape = match &direction {
            Direction::ToLwe(switch) => [port.blocks.len(), switch.result_words()],
            Direction::ToSlots(_) => [port.size(), source.row_words(Kind::Lwe(*secret)) as usize],
        };
        Ok((direction, shape))
    }

    /// Bounds the words that it holds, with its expanded key.
    pub fn words(program: &Program, number: usize) -> u64 {
        match Self::shape(program, number) {
            Ok((Direction::ToLwe(switch), shape)) => {
                sum([product(shape), product([3, switch.rank + 1, switch.key_words()])])
            }
            found => found.map_or(0, |(_, shape)| product(shape)),
        }
    }

    pub fn new(machine: &Machine, program: &'a Program, number: usize, keys: &'a ExpandedKeys) -> Result<Self> {
        let ((direction, shape), crossing) = (Self::shape(program, number)?, &program.crossings()[number]);
        let (stages, key, words) = (program.ends(crossing), &keys.crossings[number], lathe_core::zeros(&shape)?);
        let (mut switch_key, mut positions) = (None, Vec::new());
        if let Direction::ToLwe(switch) = direction {
            switch_key = Some(switch.expand(&machine.context, key.kernel()).about("these keys cannot be used")?);
            let port = &stages[0].graph().outputs[&crossing.name].port;
            positions.resize(port.size(), 0);
            for (first, block) in (0..).step_by(shape[1] / (switch.rank + 1)).zip(&port.blocks) {
                for (slot, &item) in block.iter().enumerate().filter(|(_, item)| **item > 0) {
                    let position = first + switch.position(coefficient_of(switch.ring_size, slot));
                    positions[item as usize - 1] = position as u32;
                }
            }
        }
        Ok(Self { crossing, number, stages, key, direction, switch_key, words, width: shape[1], positions })
    }

    /// Takes a block of the output, or its rows at those places.
    pub fn add(&mut self, machine: &Machine, places: &[u64], words: &[u64]) -> Result<()> {
        let switched = self.switch_key.as_ref().map(|key| self.switched(machine, key, places[0] as usize, words));
        let switched = switched.transpose()?;
        for (&place, row) in places.iter().zip(switched.as_deref().unwrap_or(words).chunks(self.width)) {
            self.words[place as usize * self.width..][..self.width].copy_from_slice(row);
        }
        Ok(())
    }

    /// The port that it arrives at.
    fn port(&self) -> &Port {
        &self.stages[1].graph().inputs[&self.crossing.name]
    }

    /// Puts each coefficient of a block at the phase that the port asks for, under the GLWE secret.
    fn switched(&self, machine: &Machine, key: &RingSwitchKey, block: usize, words: &[u64]) -> Result<Vec<u64>> {
        let (graph, p) = (self.stages[0].graph(), self.stages[0].client().ring_parameters().expect("it has a ring"));
        let (state, port) = (graph.types[graph.outputs[&self.crossing.name].values()[block]].state(), self.port());
        let (scale, modulus) = (&port.encodings[0].scale, port.encodings[0].modulus);
        let multiple = rounded(torus_word(scale, modulus), p.plaintext_primes[0]);
        let [mut body, mask] = p.on_torus(words, state, multiple);
        let offset = torus_word(&(&port.layout.offset * scale), modulus);
        body.iter_mut().for_each(|word| *word = word.wrapping_sub(offset));
        Ok(key.switch(&machine.context, [&body, &mask], block << 12 | self.number)?)
    }

    /// The LWE ciphertext of an item of the port, which counts from 1.
    fn row(&self, item: u32) -> Option<&[u64]> {
        item.checked_sub(1).map(|element| &self.words[element as usize * self.width..][..self.width])
    }

    /// Twice each rounded body of a block. It takes half of what rounding has moved the mask, so that each of those
    /// errors meets s - 1/2 rather than s.
    fn bodies(&self, p: &RingParameters, block: usize) -> Vec<u64> {
        let body = |row: &[u64], t: u64| {
            let (body, mask) = row.split_last().expect("it has a body");
            let drift: i128 = mask.iter().map(|word| -i128::from(word.wrapping_mul(t) as i64)).sum();
            (2 * ((i128::from(*body) * i128::from(t) + drift / 2 + (1 << 63)) >> 64)).rem_euclid(t.into()) as u64
        };
        let items = &self.port().blocks[block];
        let modulo = |&t: &u64| items.iter().map(move |&item| self.row(item).map_or(0, |row| body(row, t)));
        p.plaintext_primes.iter().flat_map(modulo).collect()
    }

    /// Minus twice the rounded word of a mask that each slot of the rotated secret meets.
    fn masks(&self, p: &RingParameters, layout: SecretLayout, [block, before, after]: [usize; 3]) -> Vec<u64> {
        let (items, circle) = (&self.port().blocks[block], layout.period().min(p.ring_size / 2));
        let moved = |slot: usize, distance: usize| slot & !(circle - 1) | slot.wrapping_add(distance) & (circle - 1);
        let word = |slot: usize| {
            let row = self.row(items[moved(slot, after.wrapping_neg()) & (layout.rows - 1)])?;
            row[..self.width - 1].get(layout.coefficient(moved(slot, before))).copied()
        };
        let words: Vec<_> = (0..layout.period()).map(|slot| word(slot).unwrap_or(0)).collect();
        let modulo = |&t: &u64| words.iter().map(move |&word| 2 * (t - rounded(word, t)) % t);
        p.plaintext_primes.iter().flat_map(modulo).collect()
    }
}

/// The values that have crossed to one stage.
pub struct Arrivals<'a> {
    machine: &'a Machine,
    arrivals: Vec<Arrival<'a>>,
    /// By the number of a plaintext: its arrival, and the rest of its diagonal's line.
    diagonals: HashMap<usize, (usize, [usize; 3])>,
}

impl<'a> Arrivals<'a> {
    pub fn new(machine: &'a Machine, arrivals: Vec<Arrival<'a>>) -> Self {
        let mut diagonals = HashMap::new();
        for (number, arrival) in arrivals.iter().enumerate() {
            for line in arrival.crossing.decryption.iter().flat_map(|it| it.diagonals.chunks(4)) {
                diagonals.insert(line[0] as usize, (number, [1, 2, 3].map(|at| line[at] as usize)));
            }
        }
        Self { machine, arrivals, diagonals }
    }

    fn named(&self, name: &str) -> Option<&Arrival<'a>> {
        let is_key = |arrival: &Arrival| arrival.crossing.decryption.as_ref().is_some_and(|it| it.key == name);
        self.arrivals.iter().find(|arrival| arrival.crossing.name == name || is_key(arrival))
    }

    /// Runs an operation that reads a part of some LWE ciphertexts, and no other.
    fn on_packed(&self, call: &Call, p: &RingParameters, sources: &[&CpuBuffer]) -> Result<Option<Ciphertext>> {
        let (scheme, context): (&Scheme, _) = (p.scheme(self.machine)?, &self.machine.context);
        Ok(Some(match call.operation() {
            Operation::SlotInput { name, block, .. } => match self.named(name) {
                None => return Ok(None),
                Some(arrival) if arrival.crossing.name != *name => scheme.expand(context, &arrival.key.kernel())?,
                Some(arrival) => {
                    let zeros = vec![0; p.ciphertext_words(State::default()) as usize];
                    let (zero, factor) = (scheme.read(context, &zeros, p.primes.len())?, p.factor(State::default()));
                    scheme.add_plain(context, &zero, &arrival.bodies(p, *block), &factor)?
                }
            },
            Operation::MultiplyPlain { sources: [source], plaintext, .. } => {
                let Some(&(number, line)) = self.diagonals.get(plaintext) else { return Ok(None) };
                let (arrival, factor) = (&self.arrivals[number], p.factor(call.program.graph().types[*source].state()));
                let (Direction::ToSlots(layout), CpuBuffer::Packed(secret)) = (&arrival.direction, sources[0]) else {
                    return Err(invalid!("it reads a kind of ciphertext that it does not accept"));
                };
                scheme.multiply_plain(context, secret, &arrival.masks(p, *layout, line), &factor)?
            }
            _ => return Ok(None),
        }))
    }

    /// Runs an operation that reads a value that has crossed, and no other. It is the hook of the stage's CPU.
    pub fn run(&self, call: &Call, sources: &[&CpuBuffer]) -> Result<Option<CpuBuffer>> {
        let client = call.program.client();
        if let Operation::Input { name } = call.operation()
            && let Some(arrival) = self.named(name)
        {
            let ring = client.keys().secrets[&call.program.graph().input_secrets[name]].ring()?;
            let rows = call.tile.port_rows(call.program, call.position);
            let positions: Vec<_> = rows.map(|row| arrival.positions[row as usize]).collect();
            return Ok(Some(CpuBuffer::Words(
                Packed::whole(ring, &arrival.words)?.extract(&self.machine.context, &positions)?,
            )));
        }
        Ok(client.ring_parameters().map_or(Ok(None), |p| self.on_packed(call, p, sources))?.map(CpuBuffer::Packed))
    }
}
