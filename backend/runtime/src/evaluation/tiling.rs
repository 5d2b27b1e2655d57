//! Cuts each region of a program into tiles, and knows which read which.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::machine::{product, sum};
use crate::program::{FheGraph, Operation, RegionKind};
use crate::{Machine, Program, Result};

/// About how many rows of one operation go through a kernel together.
const TILE: u64 = 256;
/// Of the matrix products of one tile.
const MOST_TERMS: u64 = 1 << 22;
/// Cases run side by side until the kernels get about this many rows at a time.
const BUSY: f64 = 64.0;
/// What is kept of each tile, at most, besides the list of those that it reads.
const TILE_BYTES: u64 = 128;

/// Names a tile, whichever cases it is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TileId {
    pub region: usize,
    pub number: u64,
}

/// A tap of one of a tile's lines. A line is a lane of a gather, or the lanes of a contraction that have the same taps.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    /// The lane of the source that it reads, and the element of that lane.
    pub lane: u64,
    pub element: u32,
    pub line: u32,
    pub tap: u32,
}

pub(super) struct RegionTiles {
    /// The lanes of a tile.
    pub size: u64,
    /// Its operations that read an earlier region, and its others.
    pub links: Vec<usize>,
    pub body: Vec<usize>,
    /// Its values that are outputs, or that a later region reads.
    pub exported: Vec<usize>,
    /// Whether it only encodes inputs, so that each reader makes the lanes that it needs, and it has no tiles.
    pub is_source: bool,
    /// That of one lane's body.
    pub weight: u64,
}

/// The tiles that a program's outputs need.
pub struct Tiling {
    pub(super) regions: Vec<RegionTiles>,
    /// How many cases run together.
    cases: u64,
    /// The regions that hold outputs.
    pub(super) results: BTreeSet<usize>,
    /// What each tile reads, in order, once for each operation that reads it.
    reads: BTreeMap<TileId, Vec<TileId>>,
    /// That of each stage of a mixed program.
    pub stages: Vec<Tiling>,
}

/// The share of a progress bar that an operation has in one lane.
pub(super) fn weight(graph: &FheGraph, position: usize) -> u64 {
    graph.types[position].rows as u64 * if graph.operations[position].is_slow() { 100 } else { 1 }
}

/// How many lanes fill a region's kernels without making its widest value too large.
pub(super) fn tile_lanes(graph: &FheGraph, region: usize) -> u64 {
    let widest = graph.positions(region).map(|at| graph.types[at].rows as u64).fold(1, u64::max);
    (8 * TILE / widest).clamp(1, TILE)
}

fn side_by_side(graph: &FheGraph) -> u64 {
    let slow = || (0..graph.operations.len()).filter(|&at| graph.operations[at].part().is_some());
    let rows = sum(slow().map(|at| graph.total_rows(at) / graph.cases));
    let calls = sum(slow()
        .map(|at| graph.regions[graph.region_of(at)])
        .map(|it| if it.kind == RegionKind::Scan { it.lanes } else { 1 }));
    let wanted = if rows == 0 { TILE } else { (BUSY * calls as f64 / rows as f64) as u64 };
    wanted.clamp(1, (0..graph.regions.len()).map(|region| tile_lanes(graph, region)).fold(1, u64::max)).min(graph.cases)
}

impl Tiling {
    /// Plans the tiles. With `most_cases`, no tile has more cases than that.
    pub fn new(machine: &Machine, program: &Program, most_cases: Option<u64>) -> Result<Self> {
        let graph = program.graph();
        let (cases, operations) = (side_by_side(graph).min(most_cases.unwrap_or(u64::MAX)).max(1), &graph.operations);
        let outputs = || graph.outputs.values().flat_map(|output| output.values()).copied();
        let read: BTreeSet<_> =
            operations.iter().filter(|op| op.is_link()).flat_map(Operation::reads).chain(outputs()).collect();
        let regions = (0..graph.regions.len()).map(|region| {
            let (links, body): (Vec<_>, Vec<_>) = graph.positions(region).partition(|&at| operations[at].is_link());
            let terms = links.iter().map(|&at| match &operations[at] {
                Operation::Contract { taps, places, .. } => product([taps.count(), *places]),
                _ => 1,
            });
            let encodes = |at: usize| {
                matches!(operations[at], Operation::Input { .. } | Operation::Linear { .. } | Operation::Plain { .. })
            };
            RegionTiles {
                size: (tile_lanes(graph, region).min(MOST_TERMS / terms.fold(1, u64::max)) / cases).max(1),
                exported: read.range(graph.positions(region)).copied().collect(),
                is_source: graph.positions(region).all(encodes),
                weight: body.iter().map(|&at| weight(graph, at)).sum(),
                links,
                body,
            }
        });
        let results = outputs().map(|value| graph.region_of(value)).collect();
        let stages = program.stages().iter().map(|it| Self::new(machine, it, most_cases)).collect::<Result<_>>()?;
        let mut tiling = Self { regions: regions.collect(), cases, results, reads: BTreeMap::new(), stages };
        tiling.reads = tiling.explore(machine, graph)?;
        Ok(tiling)
    }

    fn explore(&self, machine: &Machine, graph: &FheGraph) -> Result<BTreeMap<TileId, Vec<TileId>>> {
        let (mut found, mut bytes) = (BTreeMap::new(), 0);
        for result in self.result_tiles(graph) {
            let mut pending = vec![result];
            while let Some(tile) = pending.pop() {
                if found.contains_key(&tile) {
                    continue;
                }
                let mut reads = Vec::from_iter(self.previous(graph, tile));
                for &link in &self.regions[tile.region].links {
                    let region = graph.region_of(graph.operations[link].reads().next().expect("a link has a source"));
                    let mut numbers = match graph.operations[link] {
                        Operation::Carry { .. } => Vec::from_iter((tile.number == 0).then_some(0)),
                        _ if self.regions[region].is_source => continue,
                        _ => self
                            .taps(machine, graph, tile, link)?
                            .iter()
                            .map(|tap| tap.lane / self.regions[region].size)
                            .collect(),
                    };
                    numbers.dedup();
                    reads.extend(numbers.into_iter().map(|number| TileId { region, number }));
                }
                bytes += TILE_BYTES + 48 * reads.len() as u64;
                machine.require_memory("this program's tiles", bytes)?;
                machine.context.proceed()?;
                pending.extend(&reads);
                found.insert(tile, reads);
            }
        }
        Ok(found)
    }

    /// The tile that holds the steps of a scan before this one's.
    pub(super) fn previous(&self, graph: &FheGraph, tile: TileId) -> Option<TileId> {
        let number = tile.number.checked_sub(1).filter(|_| graph.regions[tile.region].kind == RegionKind::Scan)?;
        Some(TileId { number, ..tile })
    }

    /// Lists what a tile reads through a gather or a contraction, by the lane of the source.
    pub(super) fn taps(&self, machine: &Machine, graph: &FheGraph, tile: TileId, link: usize) -> Result<Vec<Tap>> {
        let (source, places, taps, columns) = match &graph.operations[link] {
            Operation::Gather { source, places, taps } => (*source, *places, taps, 1),
            Operation::Contract { source, places, taps, weights } => {
                (*source, *places, taps, weights.shape()[2] as u64)
            }
            _ => return Ok(Vec::new()),
        };
        let (lanes, elements) = (self.lanes(graph, tile), (graph.types[source].rows / places) as u64);
        let lines = lanes.start / columns..lanes.end.div_ceil(columns);
        let bytes = product([lines.end - lines.start, taps.count() as u64, 3 * size_of::<Tap>() as u64]);
        machine.require_memory("the taps of a tile", bytes)?;
        let of_a_line = |line: u64| {
            let tap = move |(tap, at): (u32, Option<u64>)| {
                Some(Tap { lane: at? / elements, element: (at? % elements) as u32, line: line as u32, tap })
            };
            (0..).zip(taps.at(line)).filter_map(tap)
        };
        let mut found: Vec<_> = lines.flat_map(of_a_line).collect();
        found.sort_unstable_by_key(|tap| tap.lane);
        Ok(found)
    }

    pub fn lanes(&self, graph: &FheGraph, tile: TileId) -> Range<u64> {
        let size = self.regions[tile.region].size;
        tile.number * size..graph.regions[tile.region].lanes.min((tile.number + 1) * size)
    }

    /// Yields the cases that run together, in turn.
    pub fn case_groups(&self, graph: &FheGraph) -> impl Iterator<Item = Range<u64>> {
        (0..graph.cases).step_by(self.cases as usize).map(|first| first..graph.cases.min(first + self.cases))
    }

    /// How many times the fullest tile of a region does each operation.
    pub(super) fn most_copies(&self, graph: &FheGraph, region: usize) -> u64 {
        self.cases * self.regions[region].size.min(graph.regions[region].lanes)
    }

    /// Yields the tiles that hold outputs.
    pub fn result_tiles(&self, graph: &FheGraph) -> impl Iterator<Item = TileId> {
        let count = |region: usize| graph.regions[region].lanes.div_ceil(self.regions[region].size);
        self.results.iter().flat_map(move |&region| (0..count(region)).map(move |number| TileId { region, number }))
    }

    /// Every tile that is needed, with those that it reads. Each comes after those.
    pub fn reads(&self) -> &BTreeMap<TileId, Vec<TileId>> {
        &self.reads
    }

    /// The work of one run, in which a row of a bootstrap counts 100 and any other 1.
    pub fn weight(&self, graph: &FheGraph) -> u64 {
        let weights = self
            .reads
            .keys()
            .map(|&tile| product([self.regions[tile.region].weight, self.lanes(graph, tile).count() as u64]));
        product([graph.cases, sum(weights)])
    }

    /// How often each tile is asked for.
    pub(super) fn readers(&self, graph: &FheGraph) -> BTreeMap<TileId, usize> {
        let mut readers = BTreeMap::new();
        self.reads
            .values()
            .flatten()
            .copied()
            .chain(self.result_tiles(graph))
            .for_each(|tile| *readers.entry(tile).or_default() += 1);
        readers
    }
}
