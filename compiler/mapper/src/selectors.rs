//! Maps a circuit to wide tables, read by vertical packing. Only the circuit bootstrap of each index bit costs much, and
//! it reads a parity, so every XOR between the tables is free. Tables at one depth share the bits that they read.

use crate::emission::LONGEST_SUM;
use crate::funnels::funnels;
use crate::logic::{Cone, Logic, Node};
use crate::mapped::{Argument, Lookup, Mapped, Sum};
use rustc_hash::FxHashSet;

const WIDEST: usize = 16;
type Leaves = crate::leaves::Leaves<WIDEST>;

/// The cost of a circuit bootstrap.
const SELECTOR: u64 = 1 << 12;
const PASSES: usize = 3;
/// The gates in which to look for a node's funnels, for each cut that it keeps.
const WINDOW: usize = 32;

/// A CMux for each bit, and one for each polynomial of the table.
fn table_cost(bits: usize) -> u64 {
    SELECTOR * (bits as u64 + (1 << bits) / 512) / 600
}

/// For each node, the bits that its table reads. An XOR without any is the sum of its fanins.
struct Choices(Vec<Option<Leaves>>);

#[derive(Clone, Copy)]
struct Style {
    widest: usize,
    /// Whether the fewest levels come first, and a bit then costs only its own bootstrap.
    shallow: bool,
    cuts: usize,
}

impl Choices {
    /// One pass of priority cuts. `readers` estimates how many tables and XORs share each node.
    fn new(logic: &Logic, style: Style, funnels: &[Vec<Leaves>], readers: &[u64]) -> Choices {
        let size = logic.nodes.len();
        let (mut cuts, mut choices) = (Vec::<Vec<Leaves>>::with_capacity(size), Vec::with_capacity(size));
        let (mut depths, mut flows) = (vec![0; size], vec![0; size]);
        for (node, gate) in logic.nodes.iter().enumerate() {
            let (mut kept, mut choice) = (Vec::<Leaves>::new(), None);
            if let [a, b] = *gate.fanins() {
                let (a, b) = (a / 2, b / 2);
                let share =
                    |node: usize, own: u64| (own + if style.shallow { 0 } else { flows[node] }) * 16 / readers[node];
                let rank = |leaves: &Leaves| {
                    let depth = leaves.nodes().map(|leaf| depths[leaf] + usize::from(style.shallow)).max().unwrap_or(0);
                    (depth, table_cost(leaves.len()) + leaves.nodes().map(|leaf| share(leaf, SELECTOR)).sum::<u64>())
                };
                let unions =
                    cuts[a].iter().flat_map(|left| cuts[b].iter().flat_map(|right| left.union(right, style.widest)));
                let low = funnels[node].iter().copied().filter(|leaves| leaves.len() <= style.widest);
                let mut ranked: Vec<_> = unions.chain(low).map(|leaves| (rank(&leaves), leaves)).collect();
                ranked.sort_unstable();
                let (mut best, first) = ranked[0];
                let free = (depths[a].max(depths[b]), share(a, 0) + share(b, 0));
                if matches!(gate, Node::Xor(_)) && (free.0 < best.0 || !style.shallow && free.1 <= best.1) {
                    best = free;
                } else {
                    choice = Some(first);
                }
                // Half of the cuts are the cheapest, and the rest are those that leave most room.
                for most in [style.cuts / 2, style.cuts] {
                    for (_, leaves) in &ranked {
                        if kept.len() < most && !kept.iter().any(|old| leaves.includes(old)) {
                            kept.push(*leaves);
                        }
                    }
                    ranked.sort_by_key(|((depth, _), leaves)| (*depth, leaves.len()));
                }
                (depths[node], flows[node]) = best;
            }
            kept.push(Leaves::of(node));
            cuts.push(kept);
            choices.push(choice);
        }
        Choices(choices)
    }

    fn reads(&self, logic: &Logic, node: usize) -> Vec<usize> {
        self.0[node].map_or_else(
            || logic.nodes[node].fanins().iter().map(|fanin| fanin / 2).collect(),
            |leaves| leaves.nodes().collect(),
        )
    }

    fn readers(&self, logic: &Logic) -> Vec<u64> {
        let mut readers = vec![0; logic.nodes.len()];
        logic.outputs.iter().for_each(|output| readers[output / 2] += 1);
        for node in (0..readers.len()).rev() {
            if readers[node] > 0 {
                self.reads(logic, node).into_iter().for_each(|read| readers[read] += 1);
            }
        }
        readers
    }

    fn cost(&self, logic: &Logic, readers: &[u64]) -> u64 {
        let (mut depths, mut selectors, mut total) = (vec![0; readers.len()], FxHashSet::default(), 0);
        for node in (0..readers.len()).filter(|&node| readers[node] > 0) {
            depths[node] = self.reads(logic, node).into_iter().map(|read| depths[read]).max().unwrap_or(0);
            if let Some(leaves) = self.0[node] {
                selectors.extend(leaves.nodes().map(|leaf| (leaf, depths[node])));
                depths[node] += 1;
                total += table_cost(leaves.len());
            }
        }
        total + SELECTOR * selectors.len() as u64
    }

    fn emit(&self, logic: &Logic) -> Mapped {
        let (mut mapped, readers) = (Mapped { inputs: logic.inputs, ..Mapped::default() }, self.readers(logic));
        let mut sums = vec![Sum::default(); readers.len()];
        for node in (1..readers.len()).filter(|&node| readers[node] > 0) {
            sums[node] = match (self.0[node], logic.nodes[node].fanins()) {
                (Some(leaves), _) => {
                    let (cone, bits) = (Cone::above(logic, &leaves.nodes().collect::<Vec<_>>(), node), leaves.nodes());
                    select(&mut mapped, bits.map(|leaf| sums[leaf].clone()).collect(), cone.table(node))
                }
                (None, &[a, b]) => Sum::new((a ^ b) as i32 & 1, [(&sums[a / 2], 1), (&sums[b / 2], 1)]).modulo(2),
                _ => Sum::of(node - 1),
            };
            if sums[node].terms.len() > LONGEST_SUM as usize {
                sums[node] = select(&mut mapped, vec![sums[node].clone()], &[0b10]);
            }
        }
        mapped.outputs = logic
            .outputs
            .iter()
            .map(|&output| mapped.argument(Argument::parity(sums[output / 2].flipped(output))))
            .collect();
        mapped.pruned()
    }
}

/// A lookup on some parities, the lowest first. Their constants go into the table, so that `x` and `not x` are one bit.
fn select(mapped: &mut Mapped, bits: Vec<Sum>, table: &[u64]) -> Sum {
    let flips: usize = bits.iter().enumerate().map(|(place, bit)| (bit.constant as usize & 1) << place).sum();
    let table =
        (0..1 << bits.len()).map(|row| row ^ flips).map(|row| (table[row / 64] >> (row % 64) & 1) as i16).collect();
    let arguments =
        bits.into_iter().rev().map(|bit| mapped.argument(Argument::parity(Sum { constant: 0, ..bit }))).collect();
    Sum::of(mapped.lookup(Lookup { arguments, share: 0, table }))
}

/// The cheapest of several styles, and its cost in circuit bootstraps.
pub fn map(logic: &Logic, widths: &[usize], cuts: usize) -> (f64, Mapped) {
    let (levels, most) = (logic.levels(), widths.iter().max().map_or(0, |&widest| widest.min(WIDEST)));
    let below = |node: usize| match logic.nodes[node] {
        Node::And(_) => funnels(logic, &levels, node, most, WINDOW * cuts),
        _ => Vec::new(),
    };
    let funnels: Vec<_> = (0..levels.len()).map(below).collect();
    let mut best: Option<(u64, Choices)> = None;
    for (&widest, shallow) in widths.iter().flat_map(|widest| [(widest, true), (widest, false)]) {
        // In sixteenths.
        let mut estimates: Vec<_> = logic.fanouts().into_iter().map(|count| 16 * u64::from(count.max(1))).collect();
        for _ in 0..PASSES {
            let style = Style { widest: widest.clamp(2, WIDEST), shallow, cuts };
            let choices = Choices::new(logic, style, &funnels, &estimates);
            let readers = choices.readers(logic);
            std::iter::zip(&mut estimates, &readers).for_each(|(old, new)| *old = (*old + 32 * new.max(&1)) / 3);
            let cost = choices.cost(logic, &readers);
            if best.as_ref().is_none_or(|best| cost < best.0) {
                best = Some((cost, choices));
            }
        }
    }
    best.map(|(cost, choices)| (cost as f64 / SELECTOR as f64, choices.emit(logic))).unwrap_or_default()
}
