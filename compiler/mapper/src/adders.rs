//! Finds full and half adders among the gates, and joins them into heaps.
//!
//! An adder says x + y + z = sum + 2 carry. A chain of them, linked by their carries, gives the digits of one sum. Any
//! adder whose two results are only terms of that sum is replaced by its three operands, and so on backwards.

use crate::leaves::Leaves;
use crate::logic::{Cone, FALSE, Heap, Literal, Logic, Node, TRUE};
use rustc_hash::FxHashMap;

const MOST_CUTS: usize = 12;
const SHORTEST_CHAIN: usize = 3;

#[derive(Clone, Copy)]
struct Adder {
    operands: [Literal; 3],
    sum: Option<Literal>,
    carry: Literal,
}

impl Adder {
    /// An adder of the complements gives the complements.
    fn flipped(self, flip: usize) -> Adder {
        let operands = self.operands.map(|operand| operand ^ flip);
        Adder { operands, sum: self.sum.map(|sum| sum ^ flip), carry: self.carry ^ flip }
    }
}

/// By the node of the carry.
fn full_adders(logic: &Logic) -> Vec<Option<Adder>> {
    let mut cuts: Vec<Vec<Leaves<3>>> = Vec::with_capacity(logic.nodes.len());
    let (mut sums, mut carries) = (FxHashMap::default(), Vec::new());
    for (node, gate) in logic.nodes.iter().enumerate() {
        let mut own = Vec::new();
        if let [a, b] = gate.fanins() {
            own.extend(cuts[a / 2].iter().flat_map(|a| cuts[b / 2].iter().flat_map(|b| a.union(b, 3))));
            own.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then(b.cmp(a)));
            own.dedup();
            own.truncate(MOST_CUTS);
        }
        for cut in own.iter().filter(|cut| cut.len() == 3) {
            let table = Cone::above(logic, &cut.nodes().collect::<Vec<_>>(), node).table(node)[0] as u8;
            if table == 0x96 || table == 0x69 {
                sums.entry(*cut).or_insert(2 * node + usize::from(table & 1));
            }
            let majority = |flips: &usize| (0..8).all(|x| (table >> x & 1 == 1) == ((x ^ flips).count_ones() >= 2));
            carries.extend((0..8).find(majority).map(|flips| (node, *cut, flips)));
        }
        own.push(Leaves::of(node));
        cuts.push(own);
    }
    let mut adders: Vec<Option<Adder>> = vec![None; logic.nodes.len()];
    for (node, cut, flips) in carries {
        if adders[node].is_none_or(|adder| adder.sum.is_none()) {
            let operands = [0, 1, 2].map(|place| 2 * cut[place] as usize + (flips >> place & 1));
            let sum = sums.remove(&cut).map(|sum| sum ^ flips.count_ones() as usize & 1);
            adders[node] = Some(Adder { operands, sum, carry: 2 * node });
        }
    }
    adders
}

/// The circuit with adders in place of their gates.
struct Adders<'a> {
    logic: &'a Logic,
    /// For each node, the adder that makes it, until a heap takes that.
    makers: Vec<Option<Adder>>,
    uses: Vec<u32>,
    /// For each node, an XOR outside any adder that reads it.
    xor_readers: Vec<Option<usize>>,
    /// Whether each node is an operand of an adder that has a sum.
    added: Vec<bool>,
    levels: Vec<usize>,
}

impl<'a> Adders<'a> {
    fn new(logic: &'a Logic) -> Self {
        let size = logic.nodes.len();
        let (makers, uses, xor_readers) = (full_adders(logic), vec![0; size], vec![None; size]);
        let mut found = Adders { logic, makers, uses, xor_readers, added: vec![false; size], levels: logic.levels() };
        found.makers.clone().into_iter().flatten().for_each(|adder| found.set(adder, Some(adder)));
        found.count_uses();
        let loose = |node: &usize| found.uses[*node] > 0 && found.makers[*node].is_none();
        let gates: Vec<_> = (0..size).filter(loose).collect();
        let key = |fanins: [Literal; 2]| (fanins[0].min(fanins[1]) / 2, fanins[0].max(fanins[1]) / 2);
        let mut xors = FxHashMap::default();
        for &node in &gates {
            if let Node::Xor(fanins) = logic.nodes[node] {
                xors.insert(key(fanins), (2 * node) ^ (fanins[0] ^ fanins[1]) & 1);
            }
        }
        for &node in &gates {
            if let Node::And([a, b]) = logic.nodes[node] {
                let sum = xors.remove(&key([a, b])).map(|sum| sum ^ (a ^ b) & 1);
                // Where the lowest bit of a sum is dropped, only the carry of its half adder is left.
                if sum.is_some() || [a, b].iter().any(|&each| found.is_lone_sum(each)) {
                    let adder = Adder { operands: [a, b, FALSE], sum, carry: 2 * node };
                    found.set(adder, Some(adder));
                }
            }
        }
        found.count_uses();
        found
    }

    fn is_lone_sum(&self, literal: Literal) -> bool {
        self.uses[literal / 2] == 1 && self.makers[literal / 2].is_some_and(|adder| adder.carry / 2 != literal / 2)
    }

    fn set(&mut self, adder: Adder, maker: Option<Adder>) {
        adder.sum.into_iter().chain([adder.carry]).for_each(|result| self.makers[result / 2] = maker);
    }

    fn count_uses(&mut self) {
        let mut counted = vec![false; self.uses.len()];
        self.uses.fill(0);
        self.xor_readers.fill(None);
        self.added.fill(false);
        self.logic.outputs.iter().for_each(|output| self.uses[output / 2] += 1);
        for (node, gate) in self.logic.nodes.iter().enumerate().rev() {
            match self.makers[node] {
                _ if self.uses[node] == 0 => {}
                Some(adder) if std::mem::replace(&mut counted[adder.carry / 2], true) => {}
                Some(adder) => {
                    for operand in adder.operands {
                        self.uses[operand / 2] += 1;
                        self.added[operand / 2] |= adder.sum.is_some();
                    }
                }
                None => {
                    for fanin in gate.fanins() {
                        self.uses[fanin / 2] += 1;
                        self.xor_readers[fanin / 2] = matches!(gate, Node::Xor(_)).then_some(node);
                    }
                }
            }
        }
    }

    /// The adder of which only one reader takes this as the carry.
    fn carrying(&self, literal: Literal) -> Option<Adder> {
        let adder = self.makers[literal / 2].filter(|adder| adder.carry / 2 == literal / 2)?;
        (self.uses[literal / 2] == 1).then(|| adder.flipped(adder.carry ^ literal))
    }

    fn rank(&self, adder: &Adder) -> usize {
        adder.operands.iter().map(|operand| self.levels[operand / 2]).max().unwrap_or(0)
    }

    /// The sum whose last adder this is. If it wraps, its top digit is an XOR of the last carry.
    fn heap(&mut self, last: Adder) -> Heap {
        let (mut top, mut arriving) = (last.carry, Vec::new());
        while let Some(reader) = self.xor_readers[top / 2].filter(|_| self.uses[top / 2] == 1) {
            let fanins = self.logic.nodes[reader].fanins();
            let side = usize::from(fanins[1] / 2 == top / 2);
            arriving.push((0, fanins[1 - side]));
            top ^= (2 * reader) ^ fanins[side];
        }
        // Columns are counted from the top until the lowest is known.
        let (mut heap, mut next) = (Heap { columns: vec![Vec::new()], digits: vec![Some(top)] }, Some(last));
        let mut places = FxHashMap::default();
        while let Some(adder) = next {
            self.set(adder, None);
            arriving.extend(adder.operands.map(|operand| (heap.columns.len(), operand)));
            heap.columns.push(Vec::new());
            heap.digits.push(adder.sum);
            self.absorb(&mut heap.columns, &mut places, &mut arriving);
            // The next digit down is a sum that is not merely added to something else.
            let is_final = |each: &Adder| !each.sum.is_some_and(|sum| self.uses[sum / 2] == 1 && self.added[sum / 2]);
            let lowest = heap.digits.len() - 1;
            let carries = heap.columns[lowest].iter().flat_map(|&term| self.carrying(term));
            next = carries.max_by_key(|each| (is_final(each), self.rank(each)));
            if let Some(lower) = next {
                heap.columns[lowest].retain(|&term| term != lower.carry);
            }
        }
        heap.columns.reverse();
        heap.digits.reverse();
        heap
    }

    /// Adds terms to the columns. `places` has the column and the literal of each that might yet be replaced.
    fn absorb(
        &mut self,
        columns: &mut [Vec<Literal>],
        places: &mut FxHashMap<usize, (usize, Literal)>,
        arriving: &mut Vec<(usize, Literal)>,
    ) {
        while let Some((column, term)) = arriving.pop() {
            let (node, lone) = (term / 2, self.uses[term / 2] == 1);
            if let (0, true, None, Node::Xor([a, b])) = (column, lone, self.makers[node], self.logic.nodes[node]) {
                arriving.extend([(0, a ^ term & 1), (0, b)]);
                continue;
            }
            self.xor_readers[node] = None;
            columns[column].push(term);
            let Some(adder @ Adder { sum: Some(sum), .. }) = self.makers[node].filter(|_| lone) else { continue };
            places.insert(node, (column, term));
            if let (Some(&(low, own)), Some(&(high, carry))) = (places.get(&(sum / 2)), places.get(&(adder.carry / 2)))
            {
                let adder = adder.flipped(sum ^ own);
                // In the top column, a complement is only an added 1.
                if low == high + 1 && (carry == adder.carry || high == 0) {
                    self.set(adder, None);
                    for (column, term) in [(low, own), (high, carry)] {
                        let row = columns[column].iter().rposition(|&each| each == term);
                        row.into_iter().for_each(|row| _ = columns[column].swap_remove(row));
                    }
                    columns[0].extend((carry != adder.carry).then_some(TRUE));
                    arriving.extend(adder.operands.map(|operand| (low, operand)));
                }
            }
        }
    }
}

/// Two equal terms are one of the next column, and a term and its complement are 1.
fn simplify(heap: &mut Heap) {
    let mut carried = Vec::new();
    for column in &mut heap.columns {
        let mut terms = [std::mem::take(column), std::mem::take(&mut carried)].concat();
        terms.sort_unstable();
        let mut ones = 0;
        for term in terms {
            match column.last() {
                _ if term <= TRUE => ones += term,
                Some(&last) if last == term => carried.extend(column.pop()),
                Some(&last) if last == term ^ 1 => ones += column.pop().map_or(0, |_| 1),
                _ => column.push(term),
            }
        }
        column.extend(vec![TRUE; ones % 2]);
        carried.extend(vec![TRUE; ones / 2]);
    }
}

pub fn heaps(logic: &Logic) -> Vec<Heap> {
    let mut adders = Adders::new(logic);
    let is_carry = |node: &usize| adders.makers[*node].is_some_and(|adder| adder.carry / 2 == *node);
    let mut lasts: Vec<_> = (0..logic.nodes.len()).filter(|node| adders.uses[*node] > 0).filter(is_carry).collect();
    lasts.sort_by_key(|&node| adders.makers[node].map(|adder| adders.rank(&adder)));
    let mut found = Vec::new();
    for &node in lasts.iter().rev() {
        if let Some(last) = adders.makers[node] {
            let mut heap = adders.heap(last);
            simplify(&mut heap);
            if heap.columns.len() > SHORTEST_CHAIN || is_tall(&heap) {
                found.push(heap);
            }
        }
    }
    found
}

/// Whether it adds more than two numbers and a carry.
pub fn is_tall(heap: &Heap) -> bool {
    heap.columns.iter().any(|column| column.len() > 3)
        || heap.columns.iter().map(Vec::len).sum::<usize>() > 2 * heap.columns.len() + 1
}
