//! Which values some nodes can take together. Every answer is proven: a row is left out only if no input gives it.

use crate::logic::{Cone, Logic, Node};
use crate::truth::{Leaves, Truth};
use rustc_hash::FxHashMap;

const WINDOW_LEAVES: usize = 10;
const WINDOW_GATES: usize = 48;
/// The most words that the truth tables of a whole circuit may take.
const WHOLE_WORDS: usize = 1 << 20;

pub struct Cares<'a> {
    logic: &'a Logic,
    whole: Option<Cone>,
    known: FxHashMap<Leaves, Truth>,
}

impl<'a> Cares<'a> {
    pub fn new(logic: &'a Logic) -> Self {
        let is_gate = |node: &usize| matches!(logic.nodes[*node], Node::And(_) | Node::Xor(_));
        let (gates, sources): (Vec<_>, Vec<_>) = (1..logic.nodes.len()).partition(is_gate);
        let few = sources.len() <= 16 && logic.nodes.len() << sources.len() <= 64 * WHOLE_WORDS;
        Cares { logic, whole: few.then(|| Cone::new(logic, &sources, &gates)), known: FxHashMap::default() }
    }

    pub fn of(&mut self, leaves: &Leaves) -> Truth {
        *self.known.entry(*leaves).or_insert_with(|| match &self.whole {
            Some(cone) => reached(cone, leaves),
            None => window(self.logic, leaves).map_or(Truth([!0; 4]), |cone| reached(&cone, leaves)),
        })
    }
}

/// Goes back from the leaves, by the gates that widen the cone least. None if no two paths meet.
fn window(logic: &Logic, leaves: &Leaves) -> Option<Cone> {
    let (mut frontier, mut gates, mut meets) = (leaves.nodes().collect::<Vec<_>>(), Vec::new(), false);
    while gates.len() < WINDOW_GATES {
        let is_new = |node: &usize| !frontier.contains(node) && !gates.contains(node);
        let fresh = |node: usize| logic.nodes[node].fanins().iter().map(|fanin| fanin / 2).filter(is_new);
        let open = frontier.iter().copied().filter(|&node| !logic.nodes[node].fanins().is_empty());
        let Some(gate) = open.min_by_key(|&node| (fresh(node).count(), !node)) else { break };
        let added: Vec<_> = fresh(gate).collect();
        if frontier.len() + added.len() > WINDOW_LEAVES + 1 {
            break;
        }
        meets |= added.len() < 2;
        frontier.retain(|&node| node != gate);
        frontier.extend(added);
        gates.push(gate);
    }
    meets.then(|| Cone::new(logic, &frontier, &gates))
}

fn reached(cone: &Cone, leaves: &Leaves) -> Truth {
    fn descend(words: &[u64], cases: u64, row: usize, rows: &mut Truth) {
        match words.split_last() {
            _ if cases == 0 => {}
            None => rows.0[row / 64] |= 1 << (row % 64),
            Some((word, rest)) => {
                descend(rest, cases & !word, 2 * row, rows);
                descend(rest, cases & word, 2 * row + 1, rows);
            }
        }
    }
    let tables: Vec<_> = leaves.nodes().map(|leaf| cone.table(leaf)).collect();
    let (mut rows, all) = (Truth::default(), Truth::from_fn(leaves.len(), |_| true));
    let (length, mut words, mut last) = (tables.first().map_or(1, |table| table.len()), Vec::new(), Vec::new());
    for step in 0..length {
        // An odd stride visits every word, and varies the high inputs early.
        words.clear();
        words.extend(tables.iter().map(|table| table[step * 397 % length]));
        if step == 0 || words != last {
            descend(&words, !0, 0, &mut rows);
        }
        if rows == all {
            break;
        }
        std::mem::swap(&mut words, &mut last);
    }
    rows
}
