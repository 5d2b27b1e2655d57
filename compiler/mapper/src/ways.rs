//! The ways to make each node: for free from others, or by one table on a cut.

use crate::care::Cares;
use crate::funnels::funnels;
use crate::logic::{Cone, Logic, Node};
use crate::truth::{Cut, Leaves, MOST_LEAVES, Truth, projection};
use crate::weights::{Function, Joint, Solver};

/// Twice a node's number, plus 1 if it is wanted as an exact bit. Otherwise any integer of the same parity will do.
pub type Signal = usize;

const MOST_FREE_LEAVES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A constant and the weight of each leaf.
    Sum(i8, [i8; MOST_FREE_LEAVES]),
    Table,
}

#[derive(Clone, Copy)]
pub struct Way {
    cut: u8,
    /// A mask of the leaves whose parity is enough.
    parities: u8,
    pub kind: Kind,
}

/// How hard to look for cuts.
#[derive(Clone, Copy)]
pub struct Breadth {
    /// How many a node keeps, of the unions of its fanins' cuts.
    pub cuts: usize,
    /// Rows that cannot occur are looked for in cuts of up to so many leaves.
    pub searched: usize,
    /// The gates in which to look for funnels too.
    pub window: Option<usize>,
}

pub struct Ways {
    /// By node. The first is the node itself.
    cuts: Vec<Vec<Cut>>,
    /// By signal, the one of least area flow first. An input or a digit has none.
    pub of: Vec<Vec<Way>>,
}

impl Ways {
    pub fn new(logic: &Logic, solver: &mut Solver, breadth: Breadth) -> Ways {
        let Breadth { cuts: most, searched, window } = breadth;
        let (mut ways, levels) = (Ways { cuts: Vec::new(), of: Vec::new() }, logic.levels());
        let (mut cares, fanouts, mut flows) = (Cares::new(logic), logic.fanouts(), Vec::<u64>::new());
        for (node, gate) in logic.nodes.iter().enumerate() {
            ways.cuts.push(vec![Cut::of(node)]);
            let mut found = [Vec::new(), Vec::new()];
            let unions = ways.unions(gate, &flows, most);
            let low =
                window.filter(|_| !unions.is_empty()).map(|gates| funnels(logic, &levels, node, MOST_LEAVES, gates));
            let low = low.into_iter().flatten().map(|leaves| (leaves, None));
            for (leaves, pair) in unions.into_iter().map(|(leaves, pair)| (leaves, Some(pair))).chain(low) {
                let full = pair.is_some() && ways.cuts[node].len() > most;
                if full || ways.cuts[node].iter().any(|cut| leaves.includes(&cut.leaves)) {
                    continue;
                }
                let care = if (2..=searched).contains(&leaves.len()) { cares.of(&leaves) } else { Truth([!0; 4]) };
                let cut =
                    pair.map_or_else(|| simulated(logic, node, leaves, care), |pair| joined(gate, leaves, pair, care));
                let cut = cut.reduced();
                let new = [false, true].map(|exact| ways_on(&cut, ways.cuts[node].len() as u8, exact, solver));
                if new.iter().any(|new| !new.is_empty()) && ways.cuts[node].iter().all(|old| old.leaves != cut.leaves) {
                    ways.cuts[node].push(cut);
                    std::iter::zip(&mut found, new).for_each(|(found, new)| found.extend(new));
                }
            }
            let flow = |way: &Way| {
                let reads = ways.reads(2 * node, way).map(|read| flows[read]).sum::<u64>();
                reads + if way.kind == Kind::Table { ROTATION } else { 0 }
            };
            found.iter_mut().for_each(|found| found.sort_by_cached_key(flow));
            let [parity, exact] = found.each_ref().map(|found| found.first().map_or(u64::MAX / 2, flow));
            if !gate.fanins().is_empty() {
                let [from_exact, from_parity] = [(0, Kind::Sum(0, [1, 0, 0])), (1, Kind::Table)];
                for (exactly, first, (parities, kind)) in
                    [(0, exact <= parity, from_exact), (1, parity + ROTATION < exact, from_parity)]
                {
                    let place = if first { 0 } else { found[exactly].len() };
                    found[exactly].insert(place, Way { cut: 0, parities, kind });
                }
            }
            let least =
                if gate.fanins().is_empty() { [0, 0] } else { [parity.min(exact), exact.min(parity + ROTATION)] };
            flows.extend(least.map(|flow| flow / u64::from(fanouts[node].max(1))));
            ways.of.extend(found);
        }
        ways
    }

    /// Each union of a cut of each fanin, the likeliest first: a few of the smallest, then by area flow.
    fn unions(&self, gate: &Node, flows: &[u64], most: usize) -> Vec<(Leaves, [Cut; 2])> {
        let [a, b] = gate.fanins() else { return Vec::new() };
        let mut unions = Vec::new();
        for left in &self.cuts[a / 2] {
            for right in &self.cuts[b / 2] {
                unions.extend(left.leaves.union(&right.leaves, MOST_LEAVES).map(|leaves| (leaves, [left, right])));
            }
        }
        // The cut of the two fanins stays first, since one table can always read it.
        unions[1..].sort_by_key(|union| union.0);
        unions.dedup_by_key(|union| union.0);
        let smallest = unions.len().min(1 + most / 3);
        let flow = |leaves: &Leaves| leaves.nodes().map(|leaf| flows[2 * leaf + 1] + ROTATION / 64).sum::<u64>();
        unions[smallest..].sort_by_cached_key(|union| flow(&union.0));
        unions.into_iter().take(2 * most).map(|(leaves, pair)| (leaves, pair.map(|cut| *cut))).collect()
    }

    pub fn cut(&self, signal: Signal, way: &Way) -> &Cut {
        &self.cuts[signal / 2][way.cut as usize]
    }

    pub fn reads(&self, signal: Signal, way: &Way) -> impl Iterator<Item = Signal> + use<'_> {
        let parities = usize::from(way.parities);
        self.cut(signal, way).leaves.nodes().enumerate().map(move |(at, leaf)| 2 * leaf + (!parities >> at & 1))
    }

    pub fn function(&self, signal: Signal, way: &Way) -> Function<'_> {
        Function { cut: self.cut(signal, way), exact: signal % 2 == 1, parities: way.parities }
    }
}

/// In area flow.
const ROTATION: u64 = 1 << 12;

fn joined(gate: &Node, leaves: Leaves, pair: [Cut; 2], care: Truth) -> Cut {
    let rows = pair.each_ref().map(|cut| projection(leaves.len(), leaves.places_of(&cut.leaves)));
    let wide = |side: usize, table: &Truth| Truth::from_fn(leaves.len(), |row| table.at(rows[side][row].into())).0;
    let [tables, cares] =
        [[&pair[0].table, &pair[1].table], [&pair[0].care, &pair[1].care]].map(|[a, b]| [wide(0, a), wide(1, b)]);
    let care = Truth(std::array::from_fn(|word| care.0[word] & cares[0][word] & cares[1][word]));
    Cut {
        leaves,
        table: Truth(std::array::from_fn(|word| gate.apply(tables[0][word], tables[1][word]) & care.0[word])),
        care,
    }
}

fn simulated(logic: &Logic, node: usize, leaves: Leaves, care: Truth) -> Cut {
    let cone = Cone::above(logic, &leaves.nodes().collect::<Vec<_>>(), node);
    let words = cone.table(node);
    let table = Truth::from_fn(leaves.len(), |row| care.at(row) && words[row / 64] >> (row % 64) & 1 == 1);
    Cut { leaves, table, care: Truth::from_fn(leaves.len(), |row| care.at(row)) }
}

fn ways_on(cut: &Cut, number: u8, exact: bool, solver: &mut Solver) -> Vec<Way> {
    if let Some(kind) = free(cut, exact) {
        return vec![Way { cut: number, parities: if exact { 0 } else { u8::MAX }, kind }];
    }
    let linear = (0..cut.leaves.len()).map(|leaf| u8::from(cut.responds(leaf, true)) << leaf).sum();
    let mut choices = vec![linear, 0];
    choices.dedup();
    choices.retain(|&parities| {
        let functions = [Function { cut, exact, parities }];
        Joint::new(&functions).is_some_and(|joint| solver.weights(&joint, &functions).is_some())
    });
    choices.into_iter().map(|parities| Way { cut: number, parities, kind: Kind::Table }).collect()
}

/// The function as a sum of its leaves and a constant: an XOR, or an OR of bits that exclude each other, say.
fn free(cut: &Cut, exact: bool) -> Option<Kind> {
    let count = Some(cut.leaves.len()).filter(|&count| count <= MOST_FREE_LEAVES)?;
    (0..if exact { 1 << count } else { 1 }).find_map(|signs: usize| {
        let weights = std::array::from_fn(|leaf| if signs >> leaf & 1 == 0 { 1 } else { -1 });
        let rest = |row: usize| {
            let rest = i8::from(cut.table.at(row))
                - (0..count).map(|leaf| (row >> leaf & 1) as i8 * weights[leaf]).sum::<i8>();
            if exact { rest } else { rest & 1 }
        };
        let constant = cut.rows().next().map_or(0, rest);
        cut.rows().all(|row| rest(row) == constant).then_some(Kind::Sum(constant, weights))
    })
}
