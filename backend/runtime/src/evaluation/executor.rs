//! Runs a program on a device: whole runs side by side, or the single tasks of a scheduler.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::body::{Body, Made};
use super::results::Results;
use super::walk::Walk;
use super::{Device, ExpandedKeys, Run, Tile, TileId, Tiling};
use crate::machine::product;
use crate::program::Kind;
use crate::{Ciphertexts, Error, Machine, Program, Progress, Result, require};

/// Values outside any device, by position. The last state of a scan's tile is at its carry's position plus the number
/// of operations.
pub type Words = HashMap<usize, Vec<u64>>;

/// Runs a program on a device. It owns the tiles, the scans, the cases, the life of each value, and the threads.
///
/// Cancelling the machine's context stops it between two operations, and the CPU device within one.
pub struct Executor<'a, D> {
    pub(super) machine: &'a Machine,
    pub(super) program: &'a Program,
    pub(super) tiling: &'a Tiling,
    pub(super) device: &'a D,
}

impl<'a, D: Device> Executor<'a, D> {
    /// The tiling and the device must be those of the program, which must have admitted every run that is given.
    pub fn new(machine: &'a Machine, program: &'a Program, tiling: &'a Tiling, device: &'a D) -> Self {
        Self { machine, program, tiling, device }
    }

    /// Does several runs side by side, so that narrow ones fill the threads together.
    ///
    /// Given keys to `compress` with, it compresses each tile of the results as it is made.
    pub fn evaluate(
        &self,
        runs: &[impl Borrow<Run> + Sync],
        compress: Option<&ExpandedKeys>,
        progress: Progress,
    ) -> Result<Vec<Ciphertexts>> {
        self.program.require_room(self.machine, self.tiling, runs.len(), compress.is_some())?;
        let evaluate = |run: &Run| {
            let mut results = Results::new(self.machine, self.program, run, compress)?;
            self.each_piece(run, progress, |name, positions, words| results.add(name, positions, words))?;
            results.finish()
        };
        let (next, at_once) = (AtomicUsize::new(0), runs.len().min(self.machine.context.threads()));
        if at_once <= 1 {
            return runs.iter().map(|run| evaluate(run.borrow())).collect();
        }
        let work = || {
            let numbered =
                std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|&number| number < runs.len()));
            let done =
                numbered.map(|number| Ok((number, evaluate(runs[number].borrow())?))).collect::<Result<Vec<_>>>();
            done.inspect_err(|_| next.store(runs.len(), Relaxed))
        };
        std::thread::scope(|scope| {
            let workers: std::io::Result<Vec<_>> =
                (0..at_once).map(|_| std::thread::Builder::new().spawn_scoped(scope, work)).collect();
            let mut results = BTreeMap::new();
            for worker in workers.map_err(|error| Error::System(format!("cannot start threads: {error}")))? {
                results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(results.into_values().collect())
        })
    }

    /// Does one run, and gives `sink` each piece of each output: its name, the places of its rows in the port or of
    /// its block among the port's, and their words. They have not had the noise added that hides how they were made.
    pub fn each_piece(
        &self,
        run: &Run,
        progress: Progress,
        mut sink: impl FnMut(&str, &[u64], &[u64]) -> Result<()>,
    ) -> Result<()> {
        require!(self.program.stages().is_empty(), "an executor runs one stage of a mixed program at a time");
        let graph = self.program.graph();
        let readers = self.tiling.readers(self.tiling.result_tiles(graph), |_| false);
        for cases in self.tiling.case_groups(graph) {
            let mut walk =
                Walk { executor: self, run, cases, progress, readers: readers.clone(), made: HashMap::new() };
            for wanted in self.tiling.result_tiles(graph) {
                let (made, tile) = (walk.take(wanted)?, walk.tile(wanted));
                for (name, output) in &graph.outputs {
                    for (block, &value) in (0..).zip(output.values()).filter(|(_, value)| made.contains_key(value)) {
                        let places: Vec<_> = tile.port_rows(self.program, value).map(|row| row + block).collect();
                        sink(name, &places, &self.device.download(&made[&value])?)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Does some operations of a program that has one lane and one case, for a scheduler that divides its runs.
    ///
    /// `given` holds what they read and do not make. With a `share`, the one operation does only those rotations.
    pub fn run_operations(
        &self,
        run: &Run,
        positions: &[usize],
        share: Option<Range<usize>>,
        given: Words,
        wanted: &[usize],
        progress: Progress,
    ) -> Result<Words> {
        let (graph, mut known) = (self.program.graph(), given.keys().copied().collect::<HashSet<_>>());
        let mut is_ready = |at: usize| {
            graph.operations.get(at).is_some_and(|op| op.reads().all(|it| known.contains(&it))) && known.insert(at)
        };
        let fits = graph.is_one_tile() && positions.is_sorted() && positions.iter().all(|&at| is_ready(at));
        require!(
            fits && wanted.iter().all(|at| known.contains(at)),
            "a worker's task names operations or tiles that the program does not have"
        );
        let body = Body { positions, wanted, tile: &Tile::first(), share };
        self.downloaded(&self.run_body(
            run,
            body,
            self.uploaded(given, |at| (graph.types[at].kind, graph.types[at].rows))?,
            progress,
        )?)
    }

    /// Makes one tile in some cases, for such a scheduler. `given` holds the tiles that [its task](Tiling::tasks) reads,
    /// in the same cases.
    pub fn run_tile(
        &self,
        run: &Run,
        wanted: TileId,
        cases: Range<u64>,
        given: Vec<(TileId, Words)>,
        progress: Progress,
    ) -> Result<Words> {
        let graph = self.program.graph();
        let fits =
            self.tiling.reads().contains_key(&wanted) && self.tiling.case_groups(graph).any(|group| group == cases);
        require!(
            fits && given.iter().all(|(tile, _)| self.tiling.reads().contains_key(tile)),
            "a worker's task names operations or tiles that the program does not have"
        );
        let mut walk = Walk { executor: self, run, cases, progress, readers: BTreeMap::new(), made: HashMap::new() };
        for (tile, words) in given {
            let section = &self.tiling.sections[tile.section];
            let values = self.uploaded(words, |at| match section.ring() {
                Some(ring) => {
                    let count = self.tiling.arguments(graph, tile, ring).count();
                    let tables = if section.packs() { 1 } else { graph.operations[ring].slot_tables() };
                    (Kind::Glwe(0), tables * count.div_ceil(self.program.client().parameter_sets()[0].polynomial_size))
                }
                None => (graph.types[at].kind, graph.types[at].rows * walk.tile(tile).size()),
            })?;
            let mut held = section.exported.iter().copied().chain(section.ring());
            require!(held.all(|at| values.contains_key(&at)), "a worker's task lacks a value that it must return");
            walk.made.insert(tile, values);
        }
        walk.readers = self.tiling.readers([wanted], |tile| walk.made.contains_key(tile));
        self.downloaded(&walk.take(wanted)?)
    }

    /// `form` gives the kind and the rows of the value at a position.
    fn uploaded(&self, given: Words, form: impl Fn(usize) -> (Kind, usize)) -> Result<Made<D>> {
        let types = &self.program.graph().types;
        let upload = |(at, words): (usize, Vec<u64>)| {
            let (kind, rows) = form(at % types.len());
            let expected = product([self.program.row_words(kind), rows as u64]);
            require!(
                at >= types.len() || words.len() as u64 == expected,
                "a worker's task was given a value of the wrong size"
            );
            Ok((at, Arc::new(self.device.upload(kind, words)?)))
        };
        given.into_iter().map(upload).collect()
    }

    fn downloaded(&self, made: &Made<D>) -> Result<Words> {
        made.iter().map(|(&at, buffer)| Ok((at, self.device.download(buffer)?.into_owned()))).collect()
    }
}
