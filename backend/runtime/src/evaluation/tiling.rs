//! Cuts each section of a program into tiles, and knows which read which.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Tile;
use super::sections::{Read, Section, Way, sections};
use crate::machine::{product, sum};
use crate::program::{FheGraph, Operation, RegionKind};
use crate::{Machine, Program, Result};

/// About how many rows of one operation go through a kernel together.
const TILE: u64 = 256;
/// Cases run side by side until the kernels get about this many rows at a time.
const BUSY: f64 = 64.0;
/// What is kept of each tile, at most, besides the list of those that it reads.
const TILE_BYTES: u64 = 128;

/// Names a tile, whichever of the [`Tiling::case_groups`] it is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TileId {
    pub section: usize,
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

/// The tiles that a program's outputs need.
pub struct Tiling {
    pub(super) sections: Vec<Section>,
    /// The last section of each region.
    lasts: Vec<usize>,
    /// How many cases a tile has.
    cases: u64,
    /// How many cases a group has. It is all of them if rings gather their lookups, and otherwise those of a tile.
    /// The tiles of a group are numbered by their cases, and then by their lanes.
    together: u64,
    /// The sections that hold outputs.
    results: BTreeSet<usize>,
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
        let cases = side_by_side(graph).min(most_cases.unwrap_or(u64::MAX)).max(1);
        let (sections, lasts) = sections(program, cases);
        let outputs = graph.outputs.values().flat_map(|output| output.values());
        let results = outputs.map(|&value| lasts[graph.region_of(value)]).collect();
        let together = if sections.iter().any(|section| section.ring().is_some()) { graph.cases } else { cases };
        let stages = program.stages().iter().map(|it| Self::new(machine, it, most_cases)).collect::<Result<_>>()?;
        let mut tiling = Self { sections, lasts, cases, together, results, reads: BTreeMap::new(), stages };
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
                for &read @ Read { position, section, way } in &self.sections[tile.section].reads {
                    let mut numbers = match (way, &graph.operations[position]) {
                        (Way::Linked, Operation::Carry { .. }) => {
                            Vec::from_iter(self.previous(graph, tile).is_none().then_some(0))
                        }
                        (Way::Linked, _) if self.sections[section].is_source => continue,
                        (Way::Linked, _) => {
                            let taps = self.taps(machine, graph, tile, position)?;
                            taps.iter().map(|tap| tap.lane / self.sections[section].size).collect()
                        }
                        _ => {
                            reads.extend(self.pieces(graph, tile, read).map(|(from, _)| from));
                            continue;
                        }
                    };
                    numbers.dedup();
                    reads.extend(numbers.into_iter().map(|number| self.beside(graph, tile, section, number)));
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
        let in_scan = graph.regions[self.sections[tile.section].region].kind == RegionKind::Scan;
        (in_scan && self.lanes(graph, tile).start > 0).then(|| TileId { number: tile.number - 1, ..tile })
    }

    /// How many tiles share out the lanes of a section.
    fn across(&self, graph: &FheGraph, section: usize) -> u64 {
        graph.regions[self.sections[section].region].lanes.div_ceil(self.sections[section].size)
    }

    /// Among the tiles of a section that have the same cases as `tile`, names the one with that number.
    pub(super) fn beside(&self, graph: &FheGraph, tile: TileId, section: usize, number: u64) -> TileId {
        TileId {
            section,
            number: tile.number / self.across(graph, tile.section) * self.across(graph, section) + number,
        }
    }

    /// Lays the tiles of a section end to end, and gives the place of one among the arguments of a `slots` operation.
    pub(super) fn arguments(&self, graph: &FheGraph, tile: TileId, position: usize) -> Range<u64> {
        let (section, source) =
            (&self.sections[tile.section], graph.operations[position].reads().next().expect("it has one"));
        if section.ring().is_some() {
            return tile.number * section.size..graph.total_rows(source).min((tile.number + 1) * section.size);
        }
        let (lanes, cases) = (self.lanes(graph, tile), self.cases(graph, tile, &(0..graph.cases)));
        let before = |lane: u64| cases.start * graph.lanes(source) + lane * (cases.end - cases.start);
        before(lanes.start) * graph.types[source].rows as u64..before(lanes.end) * graph.types[source].rows as u64
    }

    /// Yields the tiles of its own region that a tile reads, each with the arguments that they have in common. Those
    /// are counted from the start of the tile that is read.
    pub(super) fn pieces(
        &self,
        graph: &FheGraph,
        tile: TileId,
        Read { position, section, way }: Read,
    ) -> impl DoubleEndedIterator<Item = (TileId, Range<usize>)> {
        let own = if way == Way::Kept { 0..0 } else { self.arguments(graph, tile, position) };
        let holder = |argument: u64| match way {
            Way::Extracted | Way::Bootstrapped => argument / self.sections[section].size,
            _ => {
                let source = graph.operations[position].reads().next().expect("it has one");
                let (copy, lanes) = (argument / graph.types[source].rows as u64, graph.lanes(source));
                let first = copy / lanes / self.cases * self.cases;
                let lane = (copy - first * lanes) / self.cases.min(graph.cases - first);
                first / self.cases * self.across(graph, section) + lane / self.sections[section].size
            }
        };
        let numbers =
            if way == Way::Kept { tile.number..=tile.number } else { holder(own.start)..=holder(own.end - 1) };
        numbers.map(move |number| {
            let from = TileId { section, number };
            let Range { start, end } = if way == Way::Kept { 0..0 } else { self.arguments(graph, from, position) };
            (from, (own.start.max(start) - start) as usize..(own.end.min(end) - start) as usize)
        })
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
        machine.require_memory("the indices that a tile reads", bytes)?;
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

    pub(super) fn lanes(&self, graph: &FheGraph, tile: TileId) -> Range<u64> {
        let (Section { region, size, .. }, number) =
            (&self.sections[tile.section], tile.number % self.across(graph, tile.section));
        number * size..graph.regions[*region].lanes.min((number + 1) * size)
    }

    fn cases(&self, graph: &FheGraph, tile: TileId, group: &Range<u64>) -> Range<u64> {
        let first = group.start + tile.number / self.across(graph, tile.section) * self.cases;
        first..group.end.min(first + self.cases)
    }

    /// The lanes and the cases of a tile that is not a ring, in one of the groups.
    pub fn tile(&self, graph: &FheGraph, tile: TileId, group: &Range<u64>) -> Tile {
        Tile { lanes: self.lanes(graph, tile).collect(), cases: self.cases(graph, tile, group) }
    }

    /// The region whose outputs a tile holds, if it holds any.
    pub fn region_of_results(&self, tile: TileId) -> Option<usize> {
        self.results.contains(&tile.section).then(|| self.sections[tile.section].region)
    }

    /// Yields the cases whose tiles may read each other, in turn.
    pub fn case_groups(&self, graph: &FheGraph) -> impl Iterator<Item = Range<u64>> {
        (0..graph.cases).step_by(self.together as usize).map(|first| first..graph.cases.min(first + self.together))
    }

    /// How many times the fullest tile of a region does each operation.
    pub(super) fn most_copies(&self, graph: &FheGraph, region: usize) -> u64 {
        self.cases * self.sections[self.lasts[region]].size.min(graph.regions[region].lanes)
    }

    /// Yields the tiles that hold outputs.
    pub fn result_tiles(&self, graph: &FheGraph) -> impl Iterator<Item = TileId> {
        (0..self.together.div_ceil(self.cases)).flat_map(move |row| {
            self.results.iter().flat_map(move |&section| {
                let across = self.across(graph, section);
                (row * across..(row + 1) * across).map(move |number| TileId { section, number })
            })
        })
    }

    /// Every tile that is needed, with those that it reads. Each comes after those.
    pub fn reads(&self) -> &BTreeMap<TileId, Vec<TileId>> {
        &self.reads
    }

    /// The work of one run, in which a row of a bootstrap counts 100 and any other 1.
    pub fn weight(&self, graph: &FheGraph) -> u64 {
        let length = |range: Range<u64>| range.end - range.start;
        let weights = self.reads.keys().map(|&tile| {
            let (section, all) = (&self.sections[tile.section], 0..graph.cases);
            if let Some(ring) = section.ring() {
                return product([section.weight, length(self.arguments(graph, tile, ring))]);
            }
            let cases = if self.together == self.cases { graph.cases } else { length(self.cases(graph, tile, &all)) };
            product([section.weight, length(self.lanes(graph, tile)), cases])
        });
        sum(weights)
    }

    /// How often each tile is asked for, if the `wanted` ones are made and some others are given.
    pub(super) fn readers(
        &self,
        wanted: impl IntoIterator<Item = TileId>,
        is_given: impl Fn(&TileId) -> bool,
    ) -> BTreeMap<TileId, usize> {
        let (mut readers, mut pending) = (BTreeMap::new(), Vec::from_iter(wanted));
        while let Some(tile) = pending.pop() {
            let count = readers.entry(tile).or_default();
            *count += 1;
            if *count == 1 && !is_given(&tile) {
                pending.extend(&self.reads[&tile]);
            }
        }
        readers
    }
}
