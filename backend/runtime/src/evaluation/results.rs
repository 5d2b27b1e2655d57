//! Turns the pieces of a run's outputs into results: it hides how they were made, compresses them and labels them.

use indexmap::IndexMap;
use rayon::prelude::*;

use super::compression::Compressor;
use super::cpu::rows_at;
use super::dithering::Dither;
use super::flooding::flooded;
use super::{ExpandedKeys, Run};
use crate::ciphertexts::{Block, Ciphertext};
use crate::format::Tensor;
use crate::plain::Values;
use crate::program::{FheGraph, Kind, Operation, Output, Weights};
use crate::{Ciphertexts, Machine, Program, Result, invalid, require};

/// Where the pieces of one output go.
enum Sink<'a> {
    Whole(Vec<u64>),
    Compressed(Box<Compressor<'a>>),
    /// They come in order.
    Blocks,
}

struct Pending<'a> {
    /// All but its words.
    result: Ciphertext,
    dither: Option<Dither>,
    sink: Sink<'a>,
}

pub(super) struct Results<'a> {
    machine: &'a Machine,
    program: &'a Program,
    run: &'a Run,
    outputs: IndexMap<&'a str, Pending<'a>>,
}

impl<'a> Results<'a> {
    pub fn new(
        machine: &'a Machine,
        program: &'a Program,
        run: &'a Run,
        compress: Option<&'a ExpandedKeys>,
    ) -> Result<Self> {
        Self::seeded_by(machine, program, run, compress, &encrypted_inputs(program, run))
    }

    /// Those of each stage of a mixed program. What crosses to a stage depends on the inputs of the others, so all of
    /// them seed its noise.
    pub fn of_stages(
        machine: &'a Machine,
        program: &'a Program,
        run: &'a Run,
        compress: Option<&'a ExpandedKeys>,
    ) -> Result<Vec<Self>> {
        let stages = program.stages().iter().zip(&run.stages);
        let inputs: Vec<_> = stages.clone().flat_map(|(stage, run)| encrypted_inputs(stage, run)).collect();
        let mut results = Vec::new();
        for (number, (stage, run)) in stages.enumerate() {
            results.push(Self::seeded_by(machine, stage, run, compress.map(|keys| &keys.stages[number]), &inputs)?);
        }
        Ok(results)
    }

    fn seeded_by(
        machine: &'a Machine,
        program: &'a Program,
        run: &'a Run,
        compress: Option<&'a ExpandedKeys>,
        inputs: &[&Ciphertext],
    ) -> Result<Self> {
        let (graph, client) = (program.graph(), program.client());
        let outputs = client.ports().outputs.keys().map(|name| {
            let output = &graph.outputs[name];
            let mut result =
                Ciphertext { origin: client.origin(), ..Ciphertext::empty(&output.port, graph.output_secret(output)) };
            let Some((log2_std, limits)) = program.output_noise(name) else {
                let plaintext_primes =
                    client.ring_parameters().iter().flat_map(|p| &p.plaintext_primes).copied().collect();
                // Only what comes straight from a refresh has the noise that inputs admit.
                let refreshed =
                    output.values().iter().all(|&at| matches!(graph.operations[at], Operation::Refresh { .. }));
                let reusable_noise = graph.reuse.as_ref().filter(|_| refreshed).map(|reuse| reuse.made());
                let result = Ciphertext { plaintext_primes, evaluated: true, reusable_noise, ..result };
                return Ok((&**name, Pending { result, dither: None, sink: Sink::Blocks }));
            };
            (result.log2_std, result.noise_limit, result.reusable_noise) =
                (log2_std, Some(limits.whole), weights(graph, output, run));
            let sink = match compress
                .map(|keys| Compressor::new(machine, program, keys, name, &result))
                .transpose()?
                .flatten()
            {
                Some(compressor) => Sink::Compressed(Box::new(compressor)),
                None => Sink::Whole(lathe_core::zeros(&[
                    output.port.rows() as usize,
                    program.row_words(Kind::Lwe(result.secret)) as usize,
                ])?),
            };
            Ok((&**name, Pending { result, dither: Dither::new(graph, name, inputs), sink }))
        });
        Ok(Self { machine, program, run, outputs: outputs.collect::<Result<_>>()? })
    }

    /// Takes the rows of an output at those places, or one of its blocks.
    pub fn add(&mut self, name: &str, places: &[u64], words: &[u64]) -> Result<()> {
        let (Pending { result, dither, sink }, client) = (&mut self.outputs[name], self.program.client());
        if let Some((p, blocks)) = client.ring_parameters().zip(client.blocks(name)) {
            let block = &blocks[places[0] as usize];
            result.blocks.push(Block::Whole {
                words: flooded(words, p, &block.flood_variance).into(),
                factor: p.factor(block.state),
            });
        } else if let Some(width) = words.len().checked_div(places.len()) {
            let context = &self.machine.context;
            match (sink, dither) {
                (Sink::Whole(all), dither) => {
                    let mut given: Vec<_> = places.iter().copied().zip(words.chunks(width)).collect();
                    given.sort_unstable_by_key(|&(place, _)| place);
                    let mut rows = rows_at(all, width, given.iter().map(|&(place, _)| place));
                    let copies = rows.par_iter_mut().zip(given);
                    context.pool().install(|| copies.for_each(|((_, row), (_, words))| row.copy_from_slice(words)));
                    dither.iter().for_each(|dither| dither.add(context, &result.port, &mut rows));
                }
                (Sink::Compressed(compressor), Some(dither)) => {
                    let mut words = words.to_vec();
                    let rows = places.iter().copied().zip(words.chunks_mut(width));
                    dither.add(context, &result.port, &mut Vec::from_iter(rows));
                    compressor.add(places, &words)?;
                }
                (Sink::Compressed(compressor), None) => compressor.add(places, words)?,
                (Sink::Blocks, _) => unreachable!("it has digits"),
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Ciphertexts> {
        let results = self.outputs.into_iter().map(|(name, Pending { result, sink, .. })| {
            let width = || self.program.row_words(Kind::Lwe(result.secret)) as usize;
            let result = match sink {
                Sink::Whole(words) => Ciphertext { rows: Some(Tensor::from_rows(words, width())), ..result },
                Sink::Compressed(compressor) => compressor.finish(),
                Sink::Blocks => result,
            };
            (name.into(), result)
        });
        Ok(Ciphertexts::new(self.run.inputs.key_id, results.collect(), Values::new(), self.run.inputs.cases))
    }
}

impl Program {
    /// Makes the results of a run whose operations a scheduler has done. It takes all the words of each output, by
    /// row or by block.
    pub fn results(&self, machine: &Machine, run: &Run, outputs: &IndexMap<String, &[u64]>) -> Result<Ciphertexts> {
        if !self.stages().is_empty() {
            let stages = self.stages().iter().zip(Results::of_stages(machine, self, run, None)?);
            let made = stages.map(|(stage, results)| stage.filled(results, outputs));
            return Ok(self.joined(run, made.collect::<Result<_>>()?));
        }
        self.filled(Results::new(machine, self, run, None)?, outputs)
    }

    fn filled(&self, mut results: Results, outputs: &IndexMap<String, &[u64]>) -> Result<Ciphertexts> {
        let graph = self.graph();
        for (name, output) in self.client().ports().outputs.keys().map(|name| (name, &graph.outputs[name])) {
            let fault = || invalid!("output {name} is missing, or has the wrong size");
            let mut words = *outputs.get(name).ok_or_else(fault)?;
            for (block, &value) in (0..).zip(output.values()) {
                let rows = graph.total_rows(value);
                let own =
                    words.split_off(..(rows * self.row_words(graph.types[value].kind)) as usize).ok_or_else(fault)?;
                results.add(name, &(block..block + rows).collect::<Vec<_>>(), own)?;
            }
            require!(words.is_empty(), "{}", fault());
        }
        results.finish()
    }
}

/// Lists them in the order of the graph, without those that cross from another stage.
fn encrypted_inputs<'a>(program: &Program, run: &'a Run) -> Vec<&'a Ciphertext> {
    program.graph().inputs.keys().filter_map(|name| run.inputs().get(name)).collect()
}

/// Bounds the noise of a reusable output. A digit that is an input keeps its noise, and any other has a result's.
fn weights(graph: &FheGraph, output: &Output, run: &Run) -> Option<Weights> {
    let mut weights = graph.reuse.as_ref()?.made();
    if graph.ancestors(output.values()[0], |op| op.part().is_none()).any(|op| matches!(op, Operation::Input { .. })) {
        for (source, given) in run.inputs().values().flat_map(|each| each.reusable_noise.iter().flatten()) {
            weights.get_mut(source).into_iter().for_each(|weight| *weight = given.max(*weight));
        }
    }
    Some(weights)
}
