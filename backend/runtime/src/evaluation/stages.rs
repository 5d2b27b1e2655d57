//! Runs a mixed program, one stage after another, on the CPU.

use std::borrow::Borrow;

use indexmap::IndexMap;

use super::conversions::{Arrival, Arrivals};
use super::results::Results;
use super::{Cpu, Executor, ExpandedKeys, Hook, Run, Tiling};
use crate::ciphertexts::Ciphertext;
use crate::machine::{product, sum};
use crate::plain::Values;
use crate::program::Crossing;
use crate::{Ciphertexts, KeyId, Machine, Program, Progress, Result, invalid, require};

impl Program {
    /// Has each stage admit its own copy of the inputs that it reads.
    pub(super) fn admit_to_stages(&self, machine: &Machine, inputs: &Ciphertexts) -> Result<Vec<Run>> {
        let mut shares = vec![IndexMap::new(); self.stages().len()];
        for (name, first) in &inputs.encrypted {
            let fits = self.client().readers(name).count() == 1 + first.copies.len();
            require!(
                fits,
                "the ciphertext of input {name} was made for another program, whose stages read it in other forms"
            );
            for ((number, _), each) in self.client().readers(name).zip([first].into_iter().chain(&first.copies)) {
                shares[number].insert(name.clone(), Ciphertext { copies: Vec::new(), ..each.clone() });
            }
        }
        let admit = |(stage, share): (&Self, _)| {
            stage.admit(machine, inputs.key_id, Ciphertexts::new(inputs.key_id, share, inputs.public.clone(), None))
        };
        self.stages().iter().zip(shares).map(admit).collect()
    }

    /// Does runs of a mixed program, as [`Executor::evaluate`] does those of any other.
    pub(super) fn evaluate_stages(
        &self,
        machine: &Machine,
        (keys, tiling): (&ExpandedKeys, &Tiling),
        runs: &[impl Borrow<Run>],
        compress: bool,
        progress: Progress,
    ) -> Result<Vec<Ciphertexts>> {
        self.require_room(machine, tiling, runs.len(), compress)?;
        self.require_stage_keys(keys)?;
        let evaluate = |run: &Run| {
            let mut results = Results::of_stages(machine, self, run, compress.then_some(keys))?;
            self.each_staged_piece(machine, (keys, tiling), run, progress, |name, places, words| {
                results[self.client().maker(name).expect("it is an output")].add(name, places, words)
            })?;
            Ok(self.joined(run, results.into_iter().map(Results::finish).collect::<Result<_>>()?))
        };
        runs.iter().map(|run| evaluate(run.borrow())).collect()
    }

    /// Does one run of a mixed program, as [`Executor::each_piece`] does that of any other.
    pub fn each_staged_piece(
        &self,
        machine: &Machine,
        (keys, tiling): (&ExpandedKeys, &Tiling),
        run: &Run,
        progress: Progress,
        mut sink: impl FnMut(&str, &[u64], &[u64]) -> Result<()>,
    ) -> Result<()> {
        self.require_stage_keys(keys)?;
        let mut waiting = Vec::new();
        for (number, stage) in self.stages().iter().enumerate() {
            let leaving = (0..self.crossings().len()).filter(|&at| self.crossings()[at].source == number);
            let mut leaving = leaving.map(|at| Arrival::new(machine, self, at, keys)).collect::<Result<Vec<_>>>()?;
            let arrivals = waiting.extract_if(.., |it: &mut Arrival| it.crossing.target == number).collect();
            let arrivals = Arrivals::new(machine, arrivals);
            let convert: Hook = &|call, sources| arrivals.run(call, sources);
            let device = Cpu::new(machine, stage, &keys.stages[number])?.with_hook(convert);
            let executor = Executor::new(machine, stage, &tiling.stages[number], &device);
            executor.each_piece(&run.stages[number], progress, |name, places, words| {
                match leaving.iter_mut().find(|it| it.crossing.name == name) {
                    Some(arrival) => arrival.add(machine, places, words),
                    None => sink(name, places, words),
                }
            })?;
            waiting.extend(leaving);
        }
        Ok(())
    }

    fn require_stage_keys(&self, keys: &ExpandedKeys) -> Result<()> {
        let counted = keys.stages.len() == self.stages().len() && keys.crossings.len() == self.crossings().len();
        require!(counted, "the evaluation keys lack those for a stage or a crossing of this mixed program");
        Ok(())
    }

    /// Puts the results of the stages in the order of the outputs.
    pub(super) fn joined(&self, run: &Run, results: Vec<Ciphertexts>) -> Ciphertexts {
        let mut all: IndexMap<_, _> = results.into_iter().flat_map(|each| each.encrypted).collect();
        all.sort_by_cached_key(|name, _| self.client().ports().outputs.get_index_of(name));
        Ciphertexts::new(run.inputs.key_id, all, Values::new(), run.inputs.cases)
    }

    /// Has the stage that made a result compress it.
    pub(super) fn compress_in_stage(
        &self,
        machine: &Machine,
        (key_id, keys): (KeyId, &ExpandedKeys),
        name: &str,
        result: &Ciphertext,
    ) -> Result<Ciphertext> {
        self.require_stage_keys(keys)?;
        let number = self.client().maker(name).ok_or_else(|| invalid!("there is no output {name}"))?;
        let alone = Ciphertexts::new(key_id, IndexMap::from([(name.into(), result.clone())]), Values::new(), None);
        let mut made = self.stages()[number].compress(machine, key_id, &keys.stages[number], &alone)?;
        Ok(made.encrypted.swap_remove(name).expect("it has that one"))
    }

    /// The most that the values between the stages take, with the keys that convert them.
    pub(super) fn crossing_bytes(&self) -> u64 {
        sum((0..self.crossings().len()).map(|at| product([8, Arrival::words(self, at)])))
    }

    pub(super) fn ends(&self, crossing: &Crossing) -> [&Self; 2] {
        [crossing.source, crossing.target].map(|number| &self.stages()[number])
    }
}
