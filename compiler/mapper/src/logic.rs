//! An XOR-AND graph, in which some nodes may be the digits of sums.

use std::iter::zip;

/// Twice a node's number, plus 1 for its complement.
pub type Literal = usize;
pub const FALSE: Literal = 0;
pub const TRUE: Literal = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Node {
    /// Node 0, which is false, or an input.
    Given,
    And([Literal; 2]),
    Xor([Literal; 2]),
    /// Of the heap with this number.
    Digit(usize),
}

impl Node {
    pub fn fanins(&self) -> &[Literal] {
        match self {
            Node::And(fanins) | Node::Xor(fanins) => fanins,
            _ => &[],
        }
    }

    /// A gate's value in 64 cases, from those of the nodes that it reads.
    pub fn apply(&self, a: u64, b: u64) -> u64 {
        let [a, b] = [0, 1].map(|side| [a, b][side] ^ (self.fanins()[side] as u64 & 1).wrapping_neg());
        if matches!(self, Node::Xor(_)) { a ^ b } else { a & b }
    }
}

/// A sum of bits, modulo 2 to the number of its columns. Those of column k weigh 2^k.
#[derive(Clone, Default)]
pub struct Heap {
    pub columns: Vec<Vec<Literal>>,
    /// What each bit of the sum is, where anything reads it.
    pub digits: Vec<Option<Literal>>,
}

/// Nodes come after those that they read, and the inputs are nodes 1..=inputs.
#[derive(Clone)]
pub struct Logic {
    pub inputs: usize,
    pub nodes: Vec<Node>,
    pub heaps: Vec<Heap>,
    pub outputs: Vec<Literal>,
}

enum Task {
    Node(usize),
    Heap(usize),
}

impl Logic {
    pub fn levels(&self) -> Vec<usize> {
        let (mut levels, mut of_heaps) = (Vec::with_capacity(self.nodes.len()), vec![None; self.heaps.len()]);
        for node in &self.nodes {
            let after = |reads: &[Literal]| reads.iter().map(|read| levels[read / 2] + 1).max().unwrap_or(0);
            levels.push(match *node {
                Node::Digit(heap) => *of_heaps[heap].get_or_insert_with(|| after(&self.heaps[heap].columns.concat())),
                _ => after(node.fanins()),
            });
        }
        levels
    }

    pub fn fanouts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.nodes.len()];
        let terms = self.heaps.iter().flat_map(|heap| heap.columns.iter().flatten());
        for literal in self.nodes.iter().flat_map(Node::fanins).chain(terms).chain(&self.outputs) {
            counts[literal / 2] += 1;
        }
        counts
    }

    /// The same function, with heaps in place of the gates that compute their digits, and its nodes in order of level.
    ///
    /// A digit that its own heap depends on keeps its gates.
    pub fn with_heaps(&self, heaps: &[Heap]) -> Logic {
        let mut owners = vec![None; self.nodes.len()];
        for (number, heap) in heaps.iter().enumerate() {
            heap.digits.iter().flatten().for_each(|digit| _ = owners[digit / 2].get_or_insert(number));
        }
        let mut made: Vec<_> = (0..self.nodes.len()).map(|node| (node <= self.inputs).then_some(2 * node)).collect();
        let (mut nodes, mut kept) = (vec![Node::Given; self.inputs + 1], Vec::new());
        let mut opened = vec![false; heaps.len()];
        let mut tasks: Vec<_> = self.outputs.iter().rev().map(|output| Task::Node(output / 2)).collect();
        let renamed = |made: &[Option<Literal>], literal: Literal| made[literal / 2].map(|new| new ^ literal & 1);
        while let Some(task) = tasks.pop() {
            match task {
                Task::Heap(number) => {
                    let terms = |column: &Vec<_>| column.iter().flat_map(|&term| renamed(&made, term)).collect();
                    let mut heap = Heap { columns: heaps[number].columns.iter().map(terms).collect(), digits: vec![] };
                    for digit in &heaps[number].digits {
                        heap.digits.push(digit.filter(|digit| made[digit / 2].is_none()).map(|digit| {
                            made[digit / 2] = Some((2 * nodes.len()) ^ digit & 1);
                            nodes.push(Node::Digit(kept.len()));
                            2 * (nodes.len() - 1)
                        }));
                    }
                    kept.push(heap);
                }
                Task::Node(node) if made[node].is_some() => {}
                Task::Node(node) => {
                    let fanins = self.nodes[node].fanins();
                    if let Some(number) = owners[node].filter(|&number| !opened[number]) {
                        opened[number] = true;
                        tasks.push(Task::Heap(number));
                        tasks.extend(heaps[number].columns.iter().flatten().map(|term| Task::Node(term / 2)));
                    } else if let [Some(a), Some(b)] = [0, 1].map(|side| renamed(&made, fanins[side])) {
                        made[node] = Some(2 * nodes.len());
                        nodes.push(self.nodes[node].reading([a, b]));
                    } else {
                        tasks.extend([node, fanins[1] / 2, fanins[0] / 2].map(Task::Node));
                    }
                }
            }
        }
        let outputs = self.outputs.iter().flat_map(|&output| renamed(&made, output)).collect();
        Logic { inputs: self.inputs, nodes, heaps: kept, outputs }.by_level()
    }

    fn by_level(mut self) -> Logic {
        let levels = self.levels();
        let mut order: Vec<_> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&node| levels[node]);
        let mut places = vec![0; order.len()];
        zip(0.., &order).for_each(|(place, &node)| places[node] = place);
        let renamed = |literal: Literal| 2 * places[literal / 2] + (literal & 1);
        let moved = |node: Node| match node {
            Node::And(fanins) | Node::Xor(fanins) => node.reading(fanins.map(renamed)),
            _ => node,
        };
        self.nodes = order.iter().map(|&node| moved(self.nodes[node])).collect();
        for heap in &mut self.heaps {
            let literals = heap.columns.iter_mut().flatten().chain(heap.digits.iter_mut().flatten());
            literals.for_each(|literal| *literal = renamed(*literal));
        }
        self.outputs.iter_mut().for_each(|literal| *literal = renamed(*literal));
        self
    }
}

impl Node {
    fn reading(self, fanins: [Literal; 2]) -> Node {
        if matches!(self, Node::Xor(_)) { Node::Xor(fanins) } else { Node::And(fanins) }
    }
}

/// Word `word` of the truth table of a variable.
pub fn variable(number: usize, word: usize) -> u64 {
    match number {
        0..6 => !(u64::MAX / ((1 << (1 << number)) + 1)),
        _ => (word as u64 >> (number - 6) & 1).wrapping_neg(),
    }
}

/// Truth tables of some gates over the leaves of their cone.
pub struct Cone {
    nodes: Vec<usize>,
    words: usize,
    tables: Vec<u64>,
}

impl Cone {
    /// Each of `gates` reads only `leaves` and others of them.
    pub fn new(logic: &Logic, leaves: &[usize], gates: &[usize]) -> Cone {
        let mut nodes = [leaves, gates].concat();
        nodes.sort_unstable();
        let words = 1 << leaves.len().saturating_sub(6);
        let mut tables = Vec::with_capacity(nodes.len() * words);
        for &node in &nodes {
            if let Some(number) = leaves.iter().position(|&leaf| leaf == node) {
                tables.extend((0..words).map(|word| variable(number, word)));
                continue;
            }
            let gate = logic.nodes[node];
            let [a, b] = [0, 1].map(|side| words * nodes.partition_point(|&at| at < gate.fanins()[side] / 2));
            for word in 0..words {
                tables.push(gate.apply(tables[a + word], tables[b + word]));
            }
        }
        Cone { nodes, words, tables }
    }

    pub fn table(&self, node: usize) -> &[u64] {
        &self.tables[self.words * self.nodes.partition_point(|&at| at < node)..][..self.words]
    }

    /// Of all that lies between a node and a cut of it.
    pub fn above(logic: &Logic, leaves: &[usize], root: usize) -> Cone {
        let (mut gates, mut seen) = (vec![root], rustc_hash::FxHashSet::from_iter(leaves.iter().copied()));
        let mut next = 0;
        while let Some(&gate) = gates.get(next) {
            gates.extend(logic.nodes[gate].fanins().iter().map(|fanin| fanin / 2).filter(|&node| seen.insert(node)));
            next += 1;
        }
        Cone::new(logic, leaves, &gates)
    }
}
