//! TFHE's operations on the CPU.

use lathe_core::{Conversion, Gadget, GgswBatch, Lwes, Packed, Rounding, SentBits, SparseMatrix, Tables};
use rayon::prelude::*;

use super::{Cpu, CpuBuffer};
use crate::ciphertexts::extract;
use crate::evaluation::Call;
use crate::program::{self, Form, Kind, ModulusSwitch, Operation, Parameters, Secret, torus_word};
use crate::{Result, invalid};

impl Cpu<'_> {
    /// The operations that need no ring.
    pub(super) fn on_lwes(&self, call: &Call, sources: &[&CpuBuffer]) -> Result<Vec<u64>> {
        let (context, width) = (&self.machine.context, self.width(self.program.graph().types[call.position].kind));
        Ok(match call.operation() {
            Operation::Input { name } => {
                let rows: Vec<_> = call.tile.port_rows(self.program, call.position).map(|row| row as u32).collect();
                let input = &call.run.inputs()[name];
                match (&input.seeded, &input.coefficients) {
                    (Some(seeded), _) => seeded.kernel().expand_rows(context, width - 1, &rows)?,
                    (_, Some(sent)) => extract(
                        &self.machine,
                        &sent.glwes,
                        &self.program.client().keys().secrets[&input.secret],
                        &rows,
                        1,
                    )?,
                    _ => input
                        .rows
                        .iter()
                        .flat_map(|whole| rows.iter().map(|&row| whole.row(row as usize)))
                        .collect::<Vec<_>>()
                        .concat(),
                }
            }
            Operation::Unpack { name, positions } => self.packed_input(call, name)?.extract(context, positions)?,
            Operation::Plain { values, scales, moduli } => {
                let encodings = scales.iter().zip(moduli.iter()).cycle();
                call.publics(values)
                    .zip(encodings)
                    .map(|(value, (&scale, &modulus))| torus_word(&(value * &scale.into()), modulus as u64))
                    .collect()
            }
            Operation::Linear { starts, columns, weights, constants, .. } => self.linear(
                call,
                sources,
                SparseMatrix { starts, columns, weights: bytemuck::cast_slice(weights), constants },
            )?,
            Operation::Scale { factors, .. } => {
                let rows = sources[0].words().chunks(width).zip(call.publics(factors).map(|factor| factor.word()));
                rows.flat_map(|(row, factor)| row.iter().map(move |word| word.wrapping_mul(factor))).collect()
            }
            Operation::Halve { .. } => sources[0].words().iter().map(|word| word >> 1).collect(),
            Operation::KeySwitch { origin, target, .. } => {
                self.keys.key_switch(*origin, *target)?.switch(context, &self.lwes(call, sources)?)?
            }
            _ => return Err(invalid!("the executor runs a link itself")),
        })
    }

    /// Applies one lane's matrix to each copy in the tile. The terms that read plain values join the constants.
    fn linear(&self, call: &Call, sources: &[&CpuBuffer], matrix: SparseMatrix) -> Result<Vec<u64>> {
        let (types, context) = (&self.program.graph().types, &self.machine.context);
        let width = self.width(types[call.position].kind);
        let (mut rows, mut places, mut counts) = (Vec::new(), Vec::new(), [0u32; 2]);
        for (position, source) in call.operation().reads().zip(sources) {
            let (is_plain, count) = (types[position].kind == Kind::Plain, types[position].rows);
            rows.push((is_plain, source.words(), if is_plain { count } else { count * width }));
            places.extend((counts[usize::from(is_plain)]..).take(count).map(|place| (is_plain, place)));
            counts[usize::from(is_plain)] += count as u32;
        }
        let (mut starts, mut columns, mut weights, mut plain) = (vec![0], Vec::new(), Vec::new(), Vec::new());
        for (row, ends) in matrix.starts.windows(2).enumerate() {
            for entry in ends[0] as usize..ends[1] as usize {
                match places[matrix.columns[entry] as usize] {
                    (true, place) => plain.push((row, place as usize, matrix.weights[entry])),
                    (false, place) => (columns.push(place), weights.push(matrix.weights[entry])).0,
                }
            }
            starts.push(columns.len() as u32);
        }
        let apply = |(copy, output): (usize, &mut [u64])| {
            let [masked, bare] = [false, true].map(|plain| {
                rows.iter()
                    .filter(|it| it.0 == plain)
                    .map(|&(_, words, each)| &words[copy * each..][..each])
                    .collect::<Vec<_>>()
            });
            let (bare, mut constants) = (bare.concat(), matrix.constants.to_vec());
            plain.iter().for_each(|&(row, at, weight)| {
                constants[row] = constants[row].wrapping_add(bare[at].wrapping_mul(weight))
            });
            let matrix = SparseMatrix { starts: &starts, columns: &columns, weights: &weights, constants: &constants };
            lathe_core::write_linear_map(context, &matrix, &Lwes::new(width - 1, &masked)?, output)
        };
        let (copies, each) = (call.tile.size(), matrix.constants.len() * width);
        let mut words = lathe_core::zeros(&[copies, each])?;
        context.pool().install(|| words.par_chunks_mut(each.max(1)).enumerate().try_for_each(apply))?;
        Ok(words)
    }

    /// The operations in the ring of a part.
    pub(super) fn in_ring(&self, part: u8, call: &Call, sources: &[&CpuBuffer]) -> Result<CpuBuffer> {
        let (context, keys, large, p) = (&self.machine.context, self.keys, Secret::Large(part), self.set(part));
        let (copies, gadget) = (call.tile.size(), || Gadget::new(p.cbs_base_log, p.cbs_level));
        let words = match (call.operation(), sources) {
            (Operation::InputBits { names, inputs, positions, .. }, _) => {
                let sent = names.iter().map(|name| match call.run.inputs()[name].port.form() {
                    Form::PackedGgsw => Ok(SentBits::Packed(self.packed_input(call, name)?, keys.trace(large, large)?)),
                    _ => self.packed_input(call, name).map(SentBits::Single),
                });
                let sent = sent.collect::<Result<Vec<_>>>()?;
                let cases = self.program.graph().cases;
                let in_a_case: Vec<_> = names.iter().map(|name| call.run.inputs()[name].port.rows() / cases).collect();
                let bit =
                    |case: u64, input: usize, at: u32| (&sent[input], (case * in_a_case[input]) as usize + at as usize);
                let pairs = || inputs.iter().zip(positions.iter());
                let of_a_case = |case| pairs().map(move |(&input, &at)| bit(case, input as usize, at));
                let bits: Vec<_> = call.tile.cases.clone().flat_map(of_a_case).collect();
                let ring = self.program.client().keys().secrets[&large].ring()?;
                return Ok(CpuBuffer::Ggsw(Box::new(GgswBatch::sent(context, ring, gadget()?, &bits)?)));
            }
            (&Operation::CircuitBootstrap { paired, .. }, _) => {
                let conversion = match p.circuit_bootstrap {
                    _ if paired => Conversion::Paired(keys.trace(large, large)?),
                    Some(program::CircuitBootstrap::Classic) => Conversion::Classic(keys.functional(large, large)?),
                    _ => Conversion::Refined(keys.trace(large, large)?),
                };
                let (inputs, centered) = (self.lwes(call, sources)?, p.modulus_switch == ModulusSwitch::Centered);
                let made =
                    self.bootstrap_key(part)?.circuit_bootstrap(context, &inputs, centered, gadget()?, conversion)?;
                return Ok(CpuBuffer::Ggsw(Box::new(made)));
            }
            (Operation::VerticalPacking { bits, tables, selectors, units, .. }, [CpuBuffer::Ggsw(ggsws)]) => {
                let chosen = call.selected(selectors).zip(tables.iter().cycle());
                let lines: Vec<_> = chosen
                    .map(|(line, &table)| self.program.graph().tables[table as usize].row(line as usize))
                    .collect();
                ggsws.look_up(context, &split(&call.source_rows(bits), lines.len()), &lines, &units.repeat(copies))?
            }
            (Operation::ReadTable { bits, name, starts, .. }, [CpuBuffer::Ggsw(ggsws)]) => {
                ggsws.read(context, &split(bits, starts.len()), &self.packed_input(call, name)?, starts)?
            }
            (op, [CpuBuffer::Ggsw(ggsws)]) if op.diagrams().is_some() => {
                ggsws.decide(context, op.diagrams().expect("it has them"), copies, call.position as u64)?
            }
            (Operation::TensorProduct { rows, moduli, .. }, _) => {
                let (inputs, pairs) = (self.lwes(call, sources)?, call.source_rows(rows));
                keys.trace(large, large)?.tensor_products(context, &inputs, &pairs, &moduli.repeat(copies))?
            }
            (Operation::Slots { digits, tables, .. }, _) => self.look_up_in_slots(digits, tables, sources)?,
            (Operation::Pack { rows, by_trace, .. }, _) => {
                let inputs = self.lwes(call, sources)?.select(&call.source_rows(rows))?;
                match by_trace {
                    true => keys.trace(large, large)?.pack(context, &inputs, rows.shape()[1], true)?,
                    false => keys.packing(large, large)?.pack(context, &inputs)?,
                }
            }
            _ => self.rotate(call, sources)?,
        };
        Ok(CpuBuffer::Words(words))
    }

    fn rotate(&self, call: &Call, sources: &[&CpuBuffer]) -> Result<Vec<u64>> {
        let rotation = call
            .operation()
            .rotation()
            .ok_or_else(|| invalid!("it reads a kind of ciphertext that it does not accept"))?;
        let (context, p, key) = (&self.machine.context, self.set(rotation.part), self.bootstrap_key(rotation.part)?);
        let rows = call.source_rows(rotation.rows);
        let share = call.share.clone().unwrap_or(0..rows.len());
        let inputs = self.lwes(call, sources)?.select(
            rows.get(share.clone()).ok_or_else(|| invalid!("it reads a part of its source that does not exist"))?,
        )?;
        let rounding = call.operation().rounding(p).expect("it is a rotation");
        let (tables, choices, selectors, offsets) = match call.operation() {
            Operation::Rotate { tables, choices, selectors, offsets, .. } => {
                (Tables::Plain { entries: tables, tables: rotation.results }, choices, selectors, offsets)
            }
            Operation::MultiValue { steps, unit, extract, choices, selectors, offsets, .. } => (
                Tables::Steps { steps, tables: rotation.results, unit: *unit, extract: *extract },
                choices,
                selectors,
                offsets,
            ),
            Operation::RotateRgsw { .. } => {
                return Ok(key.rgsw_bootstrap(
                    context,
                    &inputs,
                    rounding,
                    Gadget::new(p.cbs_base_log, p.cbs_level)?,
                    sources[1].words(),
                )?);
            }
            _ => {
                let (tables, choices) =
                    (Tables::Encrypted { words: sources[1].words() }, Vec::from_iter(0..rows.len() as u32));
                return Ok(key.bootstrap(context, &inputs, rounding, tables, &choices)?);
            }
        };
        let chosen: Vec<_> =
            call.selected(selectors).zip(choices.iter().cycle()).map(|(selected, choice)| choice + selected).collect();
        let mut words = key.bootstrap(context, &inputs, rounding, tables, &chosen[share.clone()])?;
        let offsets = chosen[share].iter().flat_map(|&set| offsets.row(set as usize));
        words
            .iter_mut()
            .skip(p.dimension())
            .step_by(p.dimension() + 1)
            .zip(offsets)
            .for_each(|(body, it)| *body = body.wrapping_add(*it));
        Ok(words)
    }

    fn set(&self, part: u8) -> &Parameters {
        &self.program.client().parameter_sets()[usize::from(part)]
    }

    fn bootstrap_key(&self, part: u8) -> Result<&lathe_core::BootstrapKey> {
        self.keys.bootstrap(self.program.graph().rotated(part).expect("the part rotates"), Secret::Large(part))
    }

    /// The first source of an operation.
    fn lwes<'b>(&self, call: &Call, sources: &[&'b CpuBuffer]) -> Result<Lwes<'b>> {
        let source = call.operation().reads().next().expect("it has a source");
        Ok(Lwes::new(self.width(self.program.graph().types[source].kind) - 1, &[sources[0].words()])?)
    }

    fn packed_input<'b>(&self, call: &Call<'b>, name: &str) -> Result<Packed<'b>> {
        let input = &call.run.inputs()[name];
        let ring = self.program.client().keys().secrets[&input.secret].ring()?;
        Ok(match (&input.seeded, &input.coefficients) {
            (Some(seeded), _) => Packed::seeded(ring, seeded.kernel())?,
            (_, sent) => Packed::whole(ring, sent.as_ref().map_or(&[], |sent| &sent.glwes))?,
        })
    }
}

/// Cuts a list into so many equal lines, which may be empty.
fn split(items: &[u32], lines: usize) -> Vec<&[u32]> {
    (0..lines).map(|line| &items[line * (items.len() / lines)..][..items.len() / lines]).collect()
}

impl Operation {
    /// How a rotation under those parameters rounds its input.
    pub fn rounding(&self, p: &Parameters) -> Option<Rounding> {
        let (rotation, centered) = (self.rotation()?, p.modulus_switch == ModulusSwitch::Centered);
        let plain = Rounding { boxes: rotation.boxes, centered, extension: 1, companion: 0, stride: 1 };
        Some(match *self {
            Self::Rotate { extension, companion, .. } => {
                Rounding { extension, companion, stride: rotation.results.next_power_of_two(), ..plain }
            }
            _ => plain,
        })
    }
}
