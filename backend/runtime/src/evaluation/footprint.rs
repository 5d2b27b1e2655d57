//! The memory that a run's ciphertexts take on the CPU.

use std::collections::BTreeSet;

use super::sections::Section;
use super::tiling::{Tiling, tile_lanes};
use super::waves::{is_small, lookahead};
use crate::machine::{product, sum};
use crate::program::{Kind, Operation, Secret};
use crate::{Machine, Program, Result, require};

impl Program {
    /// Refuses so many runs unless they fit the machine's memory, as many at once as it has threads.
    pub fn require_room(&self, machine: &Machine, tiling: &Tiling, runs: usize, compress: bool) -> Result<()> {
        for (stage, tiling) in self.stages().iter().zip(&tiling.stages) {
            stage.require_room(machine, tiling, 1, compress)?;
        }
        let (graph, threads) = (self.graph(), if self.stages().is_empty() { machine.context.threads() } else { 1 });
        let rows = |at: usize| product([graph.types[at].rows as u64, tiling.most_copies(graph, graph.region_of(at))]);
        require!(
            (0..graph.types.len()).all(|at| rows(at) <= u32::MAX.into()),
            "a tile of this program has too many ciphertexts"
        );
        let running = product([runs.min(threads) as u64, self.run_bytes(tiling, machine.context.threads(), compress)]);
        let kept = product([runs.saturating_sub(threads) as u64, self.result_bytes(compress)]);
        machine.require_memory("this program's ciphertexts", sum([running, kept]))
    }

    /// The words of one row of a value.
    pub fn row_words(&self, kind: Kind) -> u64 {
        let set = |part: u8| &self.client().parameter_sets()[usize::from(part)];
        let glwe = |part| product([set(part).glwe_dimension + 1, set(part).polynomial_size]);
        match kind {
            Kind::Plain => 1,
            Kind::Lwe(secret) => self.client().keys().secrets[&secret].dimension() as u64 + 1,
            Kind::Glwe(part) => glwe(part),
            Kind::Ggsw(part) => glwe(part) * product([set(part).glwe_dimension + 1, set(part).cbs_level]),
            Kind::Packed(state) => self.client().ring_parameters().map_or(0, |p| p.ciphertext_words(state)),
        }
    }

    /// The size of a value in one lane. A GGSW ciphertext exists twice while it is transformed.
    fn lane_bytes(&self, position: usize) -> u64 {
        let made = self.graph().types[position];
        product([if matches!(made.kind, Kind::Ggsw(_)) { 16 } else { 8 }, self.row_words(made.kind), made.rows as u64])
    }

    /// The size of a run's results, whole or in their compact form.
    pub fn result_bytes(&self, compressed: bool) -> u64 {
        let (graph, secrets) = (self.graph(), &self.client().keys().secrets);
        let stored = graph.reuse.as_ref().and_then(|reuse| reuse.stored).map(|form| form.compression());
        if !self.stages().is_empty() {
            return sum(self.stages().iter().map(|stage| stage.result_bytes(compressed)));
        }
        let outputs = self.client().ports().outputs.keys().map(|name| &graph.outputs[name]);
        sum(outputs.map(|output| match stored.or(output.compression).filter(|_| compressed) {
            Some(form) => {
                let own = graph.output_secret(output);
                let secret = &secrets[&if form.switched { Secret::Small(own.part()) } else { own }];
                // Whole rows wait until they fill a GLWE ciphertext.
                let waiting = if form.packed { 2 * output.port.rows().min(secret.size as u64) } else { 0 };
                product([
                    8,
                    sum([
                        product(form.shape(output.port.rows(), secret.rank, secret.size)),
                        waiting * (secret.dimension() as u64 + 1),
                    ]),
                ])
            }
            None => sum(output.values().iter().map(|&at| product([self.lane_bytes(at), graph.lanes(at), graph.cases]))),
        }))
    }

    /// The most that the ciphertexts of one tile take while it is made. A run takes at least this much.
    pub fn working_bytes(&self, threads: usize) -> u64 {
        if let Some(most) = self.stages().iter().map(|stage| stage.working_bytes(threads)).max() {
            return sum([most, self.crossing_bytes()]);
        }
        let graph = self.graph();
        self.tile_bytes(threads, |region| {
            tile_lanes(graph, region).min(graph.regions[region].lanes.saturating_mul(graph.cases))
        })
    }

    fn tile_bytes(&self, threads: usize, copies: impl Fn(usize) -> u64) -> u64 {
        let (graph, operations) = (self.graph(), &self.graph().operations);
        let copies: Vec<_> = (0..graph.regions.len()).map(copies).collect();
        let mut deaths: Vec<_> = (0..operations.len()).collect();
        operations.iter().enumerate().for_each(|(at, op)| op.reads().for_each(|source| deaths[source] = at));
        graph.outputs.values().flat_map(|output| output.values()).for_each(|&value| deaths[value] = operations.len());
        let (mut freed, mut held, mut most, mut scratch) = (vec![0; operations.len() + 1], 0u128, 0, 0);
        for (at, op) in operations.iter().enumerate() {
            let copies = copies[graph.region_of(at)];
            let size = u128::from(product([self.lane_bytes(at), copies]));
            most = most.max(held + size);
            freed[deaths[at]] += size;
            held = held + size - freed[at];
            // Each thread holds the accumulators of one extended rotation.
            if let Operation::Rotate { part, extension: extension @ 2.., rows, .. } = op {
                let at_once = product([copies, rows.len() as u64]).min(threads as u64);
                scratch = scratch.max(product([8, at_once, *extension as u64, self.row_words(Kind::Glwe(*part))]));
            }
        }
        // Packed values also take their written results, the tables of the primes, and one step's scratch.
        let packed = self.client().ring_parameters().map_or(0, |p| {
            let (extended, copies) = (p.primes.len() + p.special_primes.len(), p.plaintext_primes.len());
            // A refresh keeps its diagonals, and holds the products of a stage or the powers of its polynomial.
            let refreshing = p.refresh.as_ref().map_or(0, |plan| {
                let limbs = |up: bool, primes: usize| {
                    let words = |stage: &lathe_bgv::Stage| stage.diagonals() * p.ring_size.min(4 * stage.dimension());
                    plan.stages(up).iter().map(words).sum::<usize>().div_ceil(p.ring_size) * primes
                };
                let held = (1 << plan.leaves()) + 4 * plan.depth();
                limbs(false, plan.low_primes() + p.special_primes.len()) + limbs(true, extended) + held * extended
            });
            let limbs = 5 * (extended + copies) + copies * (10 * extended + refreshing);
            // Small operations run ahead of their turn, and each thread has the scratch of one.
            let small = (0..operations.len()).filter(|&at| is_small(self, at, 1, threads));
            let early = small.clone().count().min(lookahead(threads) + 4 * threads) as u64;
            let early = product([early, small.map(|at| self.lane_bytes(at)).fold(0, u64::max)]);
            sum([self.result_bytes(false), product([8, limbs, p.ring_size]), early])
        });
        sum([most, scratch.into(), packed.into(), self.client().keys().slots_working_bytes().into()])
    }

    /// The most that the ciphertexts of a run take, with its results and the tiles that wait for a reader.
    pub fn run_bytes(&self, tiling: &Tiling, threads: usize, compressed: bool) -> u64 {
        let stages = self.stages().iter().zip(&tiling.stages);
        if let Some(most) = stages.map(|(stage, tiling)| stage.run_bytes(tiling, threads, compressed)).max() {
            return sum([most, self.crossing_bytes(), self.result_bytes(compressed)]);
        }
        let graph = self.graph();
        let working = self.tile_bytes(threads, |region| tiling.most_copies(graph, region));
        let results = if graph.ring_size > 0 { 0 } else { self.result_bytes(compressed) };
        sum([
            working,
            results,
            if graph.is_one_tile() && tiling.sections.len() == 1 { 0 } else { self.waiting_bytes(tiling) },
        ])
    }

    /// The size of what a tile of a section reads, and of what it makes.
    fn section_bytes(&self, tiling: &Tiling, section: &Section) -> [u64; 2] {
        let graph = self.graph();
        if let Some(ring) = section.ring() {
            let size = self.client().parameter_sets()[0].polynomial_size as u64;
            let packed = product([8, section.size.div_ceil(size), self.row_words(Kind::Glwe(0))]);
            if section.packs() {
                return [product([8, size, self.row_words(graph.types[ring].kind)]), packed];
            }
            return [packed, product([packed, graph.operations[ring].slot_tables() as u64])];
        }
        [&section.reads.iter().map(|read| read.position).collect(), &section.exported].map(|values: &Vec<_>| {
            product([sum(values.iter().map(|&at| self.lane_bytes(at))), tiling.most_copies(graph, section.region)])
        })
    }

    /// Follows a run without doing it. A tile holds what it has read while it waits, and then what it has made.
    fn waiting_bytes(&self, tiling: &Tiling) -> u64 {
        let graph = self.graph();
        let sizes = tiling.sections.iter().map(|section| self.section_bytes(tiling, section).map(u128::from));
        let (sizes, mut made) = (sizes.collect::<Vec<_>>(), BTreeSet::new());
        let mut readers = tiling.readers(tiling.result_tiles(graph), |_| false);
        let (mut held, mut most, mut stack) = (0, 0, Vec::new());
        for result in tiling.result_tiles(graph) {
            stack.push((result, 0));
            while let Some((tile, done)) = stack.pop() {
                let [read, own] = sizes[tile.section];
                if !made.contains(&tile) {
                    held += if done == 1 { read } else { 0 };
                    if let Some(&next) = tiling.reads()[&tile].get(done) {
                        stack.extend([(tile, done + 1), (next, 0)]);
                        continue;
                    }
                    made.insert(tile);
                    most = most.max(held + own);
                    held = held + own - if done > 0 { read } else { 0 };
                }
                let left = readers.get_mut(&tile).expect("each tile has a reader");
                *left -= 1;
                held -= if *left == 0 { own } else { 0 };
            }
        }
        sum([most])
    }
}
