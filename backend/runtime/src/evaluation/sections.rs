//! Divides a program into sections, whose tiles the executor makes one at a time.
//!
//! A region is one section, unless it has `slots` operations. Each of those is two sections of its own. A tile of the
//! first packs some arguments into one GLWE ciphertext, and a tile of the second bootstraps a whole ring of them. The
//! results stay packed until a reader extracts the few that it needs. The sections around them make cheap values again,
//! and do not keep them. So no section holds a ring's worth of LWE ciphertexts, unless a dear value is read on both
//! sides of a ring.

use std::collections::{BTreeSet, HashMap};

use super::tiling::{tile_lanes, weight};
use crate::Program;
use crate::machine::product;
use crate::program::{FheGraph, Operation};

/// Of the matrix products of one tile.
const MOST_TERMS: u64 = 1 << 22;

/// How a section gets a value from an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// By the link that makes the value.
    Linked,
    /// From the tile with the same lanes and cases.
    Kept,
    /// From the rings that hold its rows.
    Extracted,
    /// It packs the arguments of the operation that makes the value.
    Packed,
    /// It is a ring, and bootstraps those arguments once they are packed.
    Bootstrapped,
}

#[derive(Clone, Copy)]
pub(super) struct Read {
    pub position: usize,
    pub section: usize,
    pub way: Way,
}

#[derive(Clone, Default)]
pub(super) struct Section {
    pub region: usize,
    /// The lanes of a tile, or the lookups of a GLWE ciphertext or of a ring.
    pub size: u64,
    pub reads: Vec<Read>,
    /// Its operations that read no earlier section.
    pub body: Vec<usize>,
    /// Its values that are outputs, or that a later section reads.
    pub exported: Vec<usize>,
    /// Whether it only encodes inputs, so that each reader makes the lanes that it needs, and it has no tiles.
    pub is_source: bool,
    /// That of one lane's body, or of one lookup of a ring.
    pub weight: u64,
}

impl Section {
    /// The position of its `slots` operation, if its tiles are that operation's packed arguments or its rings.
    pub fn ring(&self) -> Option<usize> {
        self.reads.first().filter(|read| matches!(read.way, Way::Packed | Way::Bootstrapped)).map(|read| read.position)
    }

    /// Whether its tiles are packed arguments.
    pub fn packs(&self) -> bool {
        self.reads.first().is_some_and(|read| read.way == Way::Packed)
    }
}

/// Lists the sections, each after those that it reads, and then the last section of each region.
pub(super) fn sections(program: &Program, cases: u64) -> (Vec<Section>, Vec<usize>) {
    let graph = program.graph();
    let links = graph.operations.iter().filter(|op| op.is_link()).flat_map(Operation::reads);
    let read: BTreeSet<_> = links.chain(graph.outputs.values().flat_map(|output| output.values()).copied()).collect();
    let mut plan = Plan { graph, sections: Vec::new(), lasts: Vec::new(), makers: HashMap::new() };
    for region in 0..graph.regions.len() {
        let (positions, mut start) = (graph.positions(region), graph.positions(region).start);
        let terms = positions.clone().map(|at| match &graph.operations[at] {
            Operation::Contract { taps, places, .. } => product([taps.count(), *places]),
            _ => 1,
        });
        let size = (tile_lanes(graph, region).min(MOST_TERMS / terms.fold(1, u64::max)) / cases).max(1);
        let blank = Section { region, size, ..Section::default() };
        for ring in positions.clone().filter(|&at| matches!(graph.operations[at], Operation::Slots { .. })) {
            plan.add_ring(&blank, start, ring, program);
            start = ring + 1;
        }
        let exported: Vec<_> = read.range(positions.clone()).copied().collect();
        let wanted = if start == positions.start { positions.clone().collect() } else { exported.clone() };
        let is_source = positions
            .map(|at| &graph.operations[at])
            .all(|op| matches!(op, Operation::Input { .. } | Operation::Linear { .. } | Operation::Plain { .. }));
        let last = plan.add(Section { exported, is_source, ..blank }, wanted);
        plan.lasts.push(last);
    }
    (plan.sections, plan.lasts)
}

struct Plan<'a> {
    graph: &'a FheGraph,
    sections: Vec<Section>,
    lasts: Vec<usize>,
    /// The section of each value that is too dear to make again.
    makers: HashMap<usize, usize>,
}

impl Plan<'_> {
    /// Adds the sections of the operations from `start` to the `slots` operation at `ring`.
    fn add_ring(&mut self, blank: &Section, start: usize, ring: usize, program: &Program) {
        let operations = &self.graph.operations;
        let is_dear = |op: &Operation| {
            op.part().is_some() || matches!(op, Operation::Contract { .. } | Operation::KeySwitch { .. })
        };
        let dear: Vec<_> = (start..ring).filter(|&at| is_dear(&operations[at])).collect();
        if !dear.is_empty() {
            let keeper = self.add(blank.clone(), dear.clone());
            self.makers.extend(dear.into_iter().map(|at| (at, keeper)));
        }
        let arguments: Vec<_> = operations[ring].reads().collect();
        let weight = weight(self.graph, ring) / self.graph.types[arguments[0]].rows as u64;
        let section = self.add(Section { exported: arguments.clone(), ..blank.clone() }, arguments);
        let (client, read) = (program.client(), |section, way| vec![Read { position: ring, section, way }]);
        let (in_a_glwe, in_a_ring) =
            (client.parameter_sets()[0].polynomial_size as u64, client.keys().slots_of_a_ring());
        self.sections.push(Section { size: in_a_glwe, reads: read(section, Way::Packed), ..blank.clone() });
        self.makers.insert(ring, self.sections.len());
        let reads = read(section + 1, Way::Bootstrapped);
        self.sections.push(Section { size: in_a_ring, reads, weight, ..blank.clone() });
    }

    /// Adds a section that makes the `wanted` values, and all that they need and no earlier section keeps.
    fn add(&mut self, mut section: Section, mut wanted: Vec<usize>) -> usize {
        let (operations, mut needed) = (&self.graph.operations, BTreeSet::new());
        while let Some(at) = wanted.pop() {
            if needed.insert(at) && !self.makers.contains_key(&at) && !operations[at].is_link() {
                wanted.extend(operations[at].reads());
            }
        }
        for position in needed {
            if let Some(&maker) = self.makers.get(&position) {
                let made = &mut self.sections[maker];
                let way = if made.ring().is_some() { Way::Extracted } else { Way::Kept };
                made.exported.extend((!made.exported.contains(&position)).then_some(position));
                section.reads.push(Read { position, section: maker, way });
            } else if operations[position].is_link() {
                section.reads.push(Read { position, section: self.origin(position), way: Way::Linked });
            } else {
                section.weight += weight(self.graph, position);
                section.body.push(position);
            }
        }
        self.sections.push(section);
        self.sections.len() - 1
    }

    /// The section that a link reads. One that only extracts is repeated, so that its tiles wait for no other link.
    fn origin(&mut self, link: usize) -> usize {
        let source = self.graph.operations[link].reads().next().expect("a link has a source");
        let last = self.lasts[self.graph.region_of(source)];
        let reads = &self.sections[last].reads;
        if reads.is_empty() || reads.iter().any(|read| read.way != Way::Extracted) {
            return last;
        }
        self.sections.push(self.sections[last].clone());
        self.sections.len() - 1
    }
}
