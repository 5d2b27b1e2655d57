//! Chooses a way for each signal that is needed, and which tables share a rotation, by simulated annealing.
//!
//! A move gives one signal another way. What that newly reads comes alive, what nothing reads any more dies, and each
//! new table joins a rotation that one sum can still serve, if there is any. So a move is priced by its exact area.

use crate::logic::{Heap, Logic, Node};
use crate::random::Random;
use crate::truth::{Leaves, MOST_LEAVES};
use crate::ways::{Kind, Signal, Way, Ways};
use crate::weights::{Function, Joint, Solver, Weights};

const ROTATION: i64 = 1000;
/// What the tables of a rotation add to it at most. The cost is concave, which drains the emptier rotations.
const TABLES: i64 = 400;
const EXACT_DIGIT: i64 = 150;
const IMPOSSIBLE: i64 = 1 << 40;
const HOTTEST: i64 = 110;
const MOST_REVIVED: usize = 6;
const MOST_HOSTS: usize = 4;
/// The variance of a typical table of a shared rotation, in that of a plain one.
const TYPICAL_VARIANCE: i64 = 3;
/// Only tables of one band share a rotation, so that no cycle can leave a band. It has this many nodes and levels.
const BAND: (usize, usize) = (3000, 16);

#[derive(Clone, Copy)]
struct State {
    way: usize,
    readers: u32,
    /// The next table of its rotation, in a ring.
    next: Option<Signal>,
}

pub struct Cover<'a> {
    pub logic: &'a Logic,
    pub ways: &'a Ways,
    pub solver: Solver,
    /// The variance above which a sum needs costlier parameters.
    loudest: i64,
    /// Whether tables may share a rotation.
    shares: bool,
    states: Vec<State>,
    /// What the current move has overwritten, and what it has given a way.
    journal: Vec<(Signal, State)>,
    revived: Vec<Signal>,
    /// For each node, tables that read it, or lately did.
    users: Vec<Vec<Signal>>,
    /// Those that were alive at the start of the sweep.
    tables: Vec<Signal>,
    /// For each node, the first of its band.
    bands: Vec<usize>,
    /// Whether each node is an input or an XOR of inputs, which have next to no noise.
    fresh: Vec<bool>,
    marks: Vec<u64>,
    walks: u64,
    random: Random,
}

/// The signal of each term. Those of the top column count only modulo 2.
pub fn terms(heap: &Heap) -> impl Iterator<Item = Signal> {
    let top = heap.columns.len() - 1;
    heap.columns
        .iter()
        .enumerate()
        .flat_map(move |(at, terms)| terms.iter().map(move |term| term & !1 | usize::from(at < top)))
}

impl<'a> Cover<'a> {
    pub fn new(logic: &'a Logic, ways: &'a Ways, solver: Solver, loudest: i64, shares: bool) -> Self {
        let (levels, size) = (logic.levels(), logic.nodes.len());
        let (mut bands, mut fresh) = (Vec::with_capacity(size), Vec::with_capacity(size));
        for (node, gate) in logic.nodes.iter().enumerate() {
            let first = bands.last().copied().unwrap_or(0);
            let full =
                node - first >= BAND.0 && levels[node] - levels[first] >= BAND.1 && levels[node] > levels[node - 1];
            bands.push(if full { node } else { first });
            fresh
                .push(matches!(gate, Node::Given | Node::Xor(_)) && gate.fanins().iter().all(|fanin| fresh[fanin / 2]));
        }
        let mut cover = Cover {
            logic,
            ways,
            solver,
            loudest,
            shares,
            states: vec![State { way: 0, readers: 0, next: None }; 2 * size],
            journal: Vec::new(),
            revived: Vec::new(),
            users: vec![Vec::new(); size],
            tables: Vec::new(),
            bands,
            fresh,
            marks: vec![0; 2 * size],
            walks: 0,
            random: Random::default(),
        };
        let mut wanted: Vec<_> = logic.heaps.iter().flat_map(terms).chain(cover.roots()).collect();
        while let Some(signal) = wanted.pop() {
            cover.states[signal].readers += 1;
            if let Some(way) = cover.way(signal).filter(|_| cover.states[signal].readers == 1) {
                cover.states[signal].next = (way.kind == Kind::Table).then_some(signal);
                wanted.extend(ways.reads(signal, way));
            }
        }
        cover
    }

    pub fn roots(&self) -> impl Iterator<Item = Signal> + use<'a> {
        self.logic.outputs.iter().map(|output| output & !1)
    }

    pub fn way(&self, signal: Signal) -> Option<&'a Way> {
        self.ways.of[signal].get(self.states[signal].way)
    }

    pub fn is_alive(&self, signal: Signal) -> bool {
        self.states[signal].readers > 0
    }

    /// The tables of its rotation, from itself on.
    pub fn members(&self, signal: Signal) -> impl Iterator<Item = Signal> {
        std::iter::successors(Some(signal), move |&at| self.states[at].next.filter(|&next| next != signal))
    }

    pub fn functions(&self, members: impl Iterator<Item = Signal>) -> Vec<Function<'a>> {
        members.flat_map(|member| self.way(member).map(|way| self.ways.function(member, way))).collect()
    }

    pub fn solved(&mut self, functions: &[Function]) -> Option<(Joint, Weights)> {
        let joint = Joint::new(functions)?;
        self.solver.weights(&joint, functions).map(|weights| (joint, weights))
    }

    /// Anneals until `effort` is spent, or for `sweeps`.
    pub fn improve(&mut self, effort: usize, sweeps: usize) {
        let start = self.solver.work;
        self.sweep(0, false);
        for sweep in 0..sweeps {
            let done = (1000 * sweep / sweeps).max(1000 * (self.solver.work - start) / effort) as i64;
            if done >= 1000 {
                break;
            }
            self.sweep(HOTTEST * (900 - done).max(0) / 900, true);
        }
        self.sweep(0, false);
    }

    fn sweep(&mut self, heat: i64, varies: bool) {
        self.tables = (0..self.states.len()).filter(|&signal| self.states[signal].next.is_some()).collect();
        self.users.iter_mut().for_each(Vec::clear);
        self.tables.clone().into_iter().for_each(|table| self.announce(table));
        for signal in 0..self.states.len() {
            if self.is_alive(signal) && !self.ways.of[signal].is_empty() {
                let way = if varies { self.proposal(signal) } else { self.states[signal].way };
                let allowance = self.random.exponential(heat);
                self.attempt(signal, way, allowance);
            }
        }
    }

    fn announce(&mut self, table: Signal) {
        if let Some(way) = self.way(table).filter(|way| way.kind == Kind::Table) {
            self.ways.reads(table, way).for_each(|read| self.users[read / 2].push(table));
        }
    }

    /// A guess at what a way adds. An exact bit and its parity cannot be made from each other.
    fn guess(&self, signal: Signal, way: &Way) -> i64 {
        let revival = |read: Signal| match self.way(read) {
            Some(own) if read == signal ^ 1 && self.is_alive(read) && self.ways.reads(read, own).eq([signal]) => {
                IMPOSSIBLE
            }
            Some(_) if !self.is_alive(read) => 2 + 2 * i64::from(self.ways.of[read][0].kind == Kind::Table),
            _ => 0,
        };
        self.ways.reads(signal, way).map(revival).sum::<i64>() + 3 * i64::from(way.kind == Kind::Table)
    }

    /// The likelier of two ways.
    fn proposal(&mut self, signal: Signal) -> usize {
        let ways = &self.ways.of[signal];
        let [a, b] = [(); 2].map(|()| self.random.below(ways.len()));
        if self.guess(signal, &ways[a]) <= self.guess(signal, &ways[b]) { a } else { b }
    }

    fn attempt(&mut self, signal: Signal, way: usize, allowance: i64) {
        let (old, new) = (&self.ways.of[signal][self.states[signal].way], &self.ways.of[signal][way]);
        self.solver.work += 500;
        if self.guess(signal, new) >= IMPOSSIBLE || new.kind != Kind::Table && way == self.states[signal].way {
            return;
        }
        self.journal.clear();
        self.revived.clear();
        let mut change = self.leave(signal);
        self.change(signal).way = way;
        let mut accepted = self.read(signal, &mut change);
        if accepted {
            change += self.release(self.ways.reads(signal, old).collect());
            for place in 0..self.revived.len() {
                // Joining a rotation saves no more than it would cost alone, so the move may be lost already.
                if change <= allowance {
                    change += self.place(self.revived[place]);
                }
            }
            let floor = self.revived.iter().map(|each| self.bands[each / 2]).min().unwrap_or(0);
            accepted = change <= allowance && self.walk(vec![signal], floor, &mut Vec::new());
        }
        if accepted {
            self.revived.clone().into_iter().for_each(|table| self.announce(table));
        } else {
            self.journal.iter().rev().for_each(|&(signal, state)| self.states[signal] = state);
        }
    }

    fn change(&mut self, signal: Signal) -> &mut State {
        self.journal.push((signal, self.states[signal]));
        &mut self.states[signal]
    }

    /// Counts a signal among the readers of what its way reads. False if that revives too much.
    fn read(&mut self, signal: Signal, change: &mut i64) -> bool {
        let Some(way) = self.way(signal) else {
            *change += self.digit_cost(signal);
            return true;
        };
        self.revived.push(signal);
        self.revived.len() <= MOST_REVIVED
            && self.ways.reads(signal, way).all(|read| {
                self.change(read).readers += 1;
                if self.states[read].readers > 1 {
                    return true;
                }
                let (ways, salt) = (&self.ways.of[read], self.random.word());
                self.solver.work += 30 * ways.len();
                let rank =
                    |&way: &usize| 2 * self.guess(read, &ways[way]) + (salt.rotate_right(3 * way as u32) % 8) as i64;
                self.states[read].way = (0..ways.len()).min_by_key(rank).unwrap_or(0);
                self.read(read, change)
            })
    }

    fn digit_cost(&self, signal: Signal) -> i64 {
        if signal % 2 == 1 && signal / 2 > self.logic.inputs { EXACT_DIGIT } else { 0 }
    }

    fn release(&mut self, mut signals: Vec<Signal>) -> i64 {
        let mut change = 0;
        while let Some(signal) = signals.pop() {
            self.change(signal).readers -= 1;
            match self.way(signal) {
                _ if self.is_alive(signal) => {}
                None => change -= self.digit_cost(signal),
                Some(way) => {
                    change += self.leave(signal);
                    signals.extend(self.ways.reads(signal, way));
                }
            }
        }
        change
    }

    fn cost(&mut self, functions: &[Function]) -> i64 {
        if functions.is_empty() {
            return 0;
        }
        let Some((joint, weights)) = self.solved(functions) else { return IMPOSSIBLE };
        let noisy = |&(at, leaf): &(usize, usize)| {
            leaf > self.logic.inputs && !(self.fresh[leaf] && joint.parities >> at & 1 == 1)
        };
        let squares: i64 =
            joint.leaves.nodes().enumerate().filter(noisy).map(|(at, _)| i64::from(weights[at]).pow(2)).sum();
        // Weights with a common factor make a rotation on fewer boxes, which bears more noise.
        let factor = weights.iter().fold(self.solver.boxes as i8, |all, weight| all | weight).trailing_zeros();
        let load = ROTATION * TYPICAL_VARIANCE * (squares >> (2 * factor)) / self.loudest;
        let noise = load.min(ROTATION) / 16 + (load - ROTATION).clamp(0, ROTATION);
        ROTATION + TABLES - TABLES / functions.len() as i64 + noise
    }

    /// Takes a table out of its rotation.
    fn leave(&mut self, signal: Signal) -> i64 {
        let Some(next) = self.states[signal].next else { return 0 };
        let (functions, last) = (self.functions(self.members(signal)), self.members(signal).last().unwrap_or(signal));
        self.change(last).next = Some(next);
        self.change(signal).next = None;
        self.cost(&functions[1..]) - self.cost(&functions)
    }

    /// Puts a table in the rotation where it costs least, or in one of its own.
    fn place(&mut self, signal: Signal) -> i64 {
        let Some(way) = self.way(signal).filter(|way| way.kind == Kind::Table) else { return 0 };
        let own = self.ways.function(signal, way);
        let (mut least, mut best) = (self.cost(&[own]), signal);
        for (_, host) in if self.shares { self.hosts(signal, own) } else { Vec::new() } {
            let functions = self.functions([signal].into_iter().chain(self.members(host)));
            let joined = self.cost(&functions);
            if joined < IMPOSSIBLE {
                (least, best) = (least, best).min(((joined - self.cost(&functions[1..])).max(0), host));
            }
        }
        self.change(signal).next = self.states[best].next;
        self.change(best).next = Some(signal);
        least
    }

    /// A table of each of a few rotations that a function might join, after the leaves that it would add to them.
    fn hosts(&mut self, signal: Signal, own: Function) -> Vec<(usize, Signal)> {
        let mut found = self.revived.clone();
        for users in own.cut.leaves.nodes().map(|leaf| &self.users[leaf]) {
            let start = self.random.below(users.len());
            found.extend(users[start..].iter().chain(&users[..start]).take(5));
        }
        let near = self.tables.partition_point(|&table| table < signal);
        for reach in [8, 64] {
            found.extend(self.tables.get((near + self.random.below(2 * reach)).wrapping_sub(reach)));
        }
        found.retain(|&host| self.states[host].next.is_some() && self.bands[host / 2] == self.bands[signal / 2]);
        found.iter_mut().for_each(|host| *host = self.members(*host).min().unwrap_or(*host));
        found.sort_unstable();
        found.dedup();
        self.solver.work += 200 * found.len();
        let mut hosts = Vec::new();
        for host in found {
            let cut = |member| self.way(member).map(|way| &self.ways.cut(member, way).leaves);
            let leaves =
                self.members(host).flat_map(cut).try_fold(Leaves::NONE, |all, cut| all.union(cut, MOST_LEAVES));
            let reads_it = self.members(host).any(|member| own.cut.leaves.contains(&(member as u32 / 2)));
            if let Some(leaves) = leaves.filter(|leaves| !reads_it && !leaves.contains(&(signal as u32 / 2)))
                && let Some(union) = leaves.union(&own.cut.leaves, MOST_LEAVES)
            {
                hosts.push((4 * (union.len() - leaves.len().max(own.cut.leaves.len())) + self.random.below(6), host));
            }
        }
        hosts.sort_unstable();
        hosts.truncate(MOST_HOSTS);
        hosts
    }

    /// Lists one signal for each step that `pending` need, after those that it reads. A step is a sum, a rotation or a
    /// heap. Nodes below `floor` are left out. False if there is a cycle.
    pub fn walk(&mut self, mut pending: Vec<Signal>, floor: usize, order: &mut Vec<Signal>) -> bool {
        const FINISH: Signal = 1 << (Signal::BITS - 1);
        self.walks += 2;
        let (open, closed) = (self.walks, self.walks + 1);
        while let Some(entry) = pending.pop() {
            self.solver.work += 10;
            let signal = entry & !FINISH;
            if signal / 2 < floor || self.marks[signal] == closed {
                continue;
            }
            if entry == signal && self.marks[signal] == open {
                return false;
            }
            let mark = if entry == signal { open } else { closed };
            if mark == open {
                pending.push(signal | FINISH)
            } else {
                order.push(signal)
            }
            if let Node::Digit(heap) = self.logic.nodes[signal / 2] {
                let heap = &self.logic.heaps[heap];
                heap.digits.iter().flatten().for_each(|&digit| self.marks[digit..digit + 2].fill(mark));
                pending.extend(terms(heap).take_while(|_| mark == open));
                continue;
            }
            let mut member = signal;
            loop {
                self.marks[member] = mark;
                if let Some(way) = self.way(member).filter(|_| mark == open) {
                    pending.extend(self.ways.reads(member, way));
                }
                member = self.states[member].next.unwrap_or(signal);
                if member == signal {
                    break;
                }
            }
        }
        true
    }
}
