//! Finds one weighted sum, modulo 2p, from which a blind rotation on p boxes can read several functions.
//!
//! Two rows may have the same sum only if every function agrees on them. Their sums may be opposite, p apart, only if
//! each function that must be an exact bit differs on them, since a table is negacyclic. A function that is needed only
//! as a parity lies at phase 0 or 1/2, which is its own negation: it may differ on all opposite rows, or on none.

use crate::random::mix;
use crate::truth::{Cut, Leaves, MOST_LEAVES, Truth, projection};
use rustc_hash::FxHashMap;

pub const MOST_FUNCTIONS: usize = 64;
/// Of one search, in differences looked at.
const PATIENCE: usize = 30_000;

pub type Weights = [i8; MOST_LEAVES];

#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub cut: &'a Cut,
    pub exact: bool,
    /// A mask of the leaves that it has only as parities, which must weigh p.
    pub parities: u8,
}

/// Functions on the union of their leaves.
pub struct Joint {
    pub leaves: Leaves,
    /// The leaves that no function has as exact bits.
    pub parities: usize,
}

impl Joint {
    pub fn new(functions: &[Function]) -> Option<Joint> {
        let leaves = functions.iter().try_fold(Leaves::NONE, |all, each| all.union(&each.cut.leaves, MOST_LEAVES))?;
        let mut parities = 0;
        if functions.iter().any(|function| function.parities != 0) {
            let is_exact = |function: &Function, node| {
                function
                    .cut
                    .leaves
                    .iter()
                    .position(|leaf| leaf == node)
                    .is_some_and(|at| function.parities >> at & 1 == 0)
            };
            for (place, node) in leaves.iter().enumerate() {
                parities |= usize::from(!functions.iter().any(|function| is_exact(function, node))) << place;
            }
        }
        (functions.len() <= MOST_FUNCTIONS).then_some(Joint { leaves, parities })
    }

    /// Each row that can occur, with a bit for the value of each function.
    pub fn rows(&self, functions: &[Function]) -> Vec<(usize, u64)> {
        let mut rows: Vec<_> = (0..1 << self.leaves.len()).map(|row| (row, 0)).collect();
        for (number, Function { cut, .. }) in functions.iter().enumerate() {
            let own = projection(self.leaves.len(), self.leaves.places_of(&cut.leaves));
            rows.retain_mut(|(row, values)| {
                *values |= u64::from(cut.table.at(own[*row].into())) << number;
                cut.care.at(own[*row].into())
            });
        }
        rows
    }

    /// The same for the same problem on other nodes, in any order of the functions.
    fn key(&self, functions: &[Function]) -> u128 {
        let each = |Function { cut, exact, .. }: &Function| {
            let shape = self.leaves.places_of(&cut.leaves) << 9 | self.parities << 1 | usize::from(*exact);
            let (Truth(table), Truth(care)) = (cut.table, cut.care);
            let words = [table, care].map(|words| words.into_iter().take(1 << cut.leaves.len().saturating_sub(6)));
            let start = (mix(shape as u64), mix(!shape as u64));
            let (a, b) =
                words.into_iter().flatten().fold(start, |(a, b), word| (mix(a ^ word), mix(b.wrapping_add(word))));
            u128::from(a) << 64 | u128::from(b)
        };
        functions.iter().map(each).fold(0, u128::wrapping_add)
    }
}

pub struct Solver {
    pub boxes: usize,
    /// Roughly in nanoseconds, but counted, so that it is the same on every machine.
    pub work: usize,
    known: FxHashMap<u128, Option<Weights>>,
}

impl Solver {
    pub fn new(boxes: usize) -> Solver {
        Solver { boxes, work: 0, known: FxHashMap::default() }
    }

    pub fn weights(&mut self, joint: &Joint, functions: &[Function]) -> Option<Weights> {
        self.work += 100 + 100 * functions.len();
        *self.known.entry(joint.key(functions)).or_insert_with(|| solve(joint, functions, self.boxes, &mut self.work))
    }
}

fn solve(joint: &Joint, functions: &[Function], boxes: usize, work: &mut usize) -> Option<Weights> {
    let (rows, count) = (joint.rows(functions), joint.leaves.len());
    *work += 1500 + 4 * rows.len() * (functions.len() + count);
    let mut values = [None; 1 << MOST_LEAVES];
    rows.iter().for_each(|&(row, found)| values[row] = Some(found));
    let changes = |leaf: usize| rows.iter().filter_map(move |&(row, own)| Some(own ^ values[row ^ 1 << leaf]?));
    let influences: Vec<_> = (0..count).map(|leaf| changes(leaf).filter(|&each| each != 0).count()).collect();
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_key(|&leaf| (joint.parities >> leaf & 1 == 0, influences[leaf]));
    let mut rows_in_order = vec![0];
    order
        .iter()
        .for_each(|leaf| (0..rows_in_order.len()).for_each(|at| rows_in_order.push(rows_in_order[at] | 1 << leaf)));
    let ordered: Vec<_> = rows_in_order.into_iter().map(|row| values[row]).collect();
    let exact = functions.iter().enumerate().map(|(number, each)| u64::from(each.exact) << number).sum();
    let fixed = joint.parities.count_ones() as usize;
    let mut flips = match order[..fixed].iter().find_map(|&leaf| changes(leaf).next()) {
        Some(flip) => vec![flip | exact],
        None => vec![u64::MAX >> (64 - functions.len()), exact],
    };
    flips.dedup();
    flips.into_iter().filter(|&flip| fits(&rows, flip, boxes)).find_map(|flip| {
        let (barred, sums, weights) = (Vec::new(), [0; SUMS], Weights::default());
        let mut search =
            Search { boxes, fixed, flip, values: &ordered, barred, sums, weights, work: 0, narrowed: true };
        let found =
            [1, 3, 2 * boxes].into_iter().any(|width| std::mem::take(&mut search.narrowed) && search.descend(0, width));
        *work += search.work;
        found.then(|| {
            let mut weights = Weights::default();
            std::iter::zip(&order, search.weights).for_each(|(&leaf, weight)| weights[leaf] = weight);
            weights
        })
    })
}

/// Whether there is a box for each value, which it can share only with its opposite.
fn fits(rows: &[(usize, u64)], flip: u64, boxes: usize) -> bool {
    let mut seen = Vec::with_capacity(boxes + 1);
    rows.iter().map(|row| row.1.min(row.1 ^ flip)).all(|value| {
        if !seen.contains(&value) {
            seen.push(value);
        }
        seen.len() <= boxes
    })
}

const SUMS: usize = 3usize.pow(MOST_LEAVES as u32) / 2;
/// The bits of each row, read as ternary digits.
const TERNARY: [usize; 1 << MOST_LEAVES] = {
    let (mut numbers, mut row) = ([0; 1 << MOST_LEAVES], 1);
    while row < numbers.len() {
        numbers[row] = 3 * numbers[row / 2] + row % 2;
        row += 1;
    }
    numbers
};

/// Takes the leaves in turn, and gives each the lightest weights that the earlier ones allow.
///
/// The difference of two rows is a number in balanced ternary, whose top digit names the last leaf to get its weight.
/// `sums` holds, for one leaf after another, the weighted sum of every choice of the digits below it.
struct Search<'a> {
    boxes: usize,
    /// The first leaves weigh `boxes`.
    fixed: usize,
    /// The functions that differ on opposite rows.
    flip: u64,
    values: &'a [Option<u64>],
    /// For each leaf reached so far, the differences whose sum must not be 0, and those whose sum must not be `boxes`.
    barred: Vec<[Vec<u16>; 2]>,
    sums: [u8; SUMS],
    weights: Weights,
    work: usize,
    /// Whether any weight was left untried for lack of width.
    narrowed: bool,
}

impl Search<'_> {
    fn bar(&mut self, leaf: usize) {
        let size = TERNARY[1 << leaf];
        let mut marks = vec![0u8; size];
        for (low, high) in self.values.chunks(2 << leaf).map(|block| block.split_at(1 << leaf)) {
            for (own, a) in std::iter::zip(high, TERNARY).filter_map(|(own, a)| Some(((*own)?, a + size / 2))) {
                for (other, b) in std::iter::zip(low, &TERNARY) {
                    marks[a - b] |=
                        other.map_or(0, |other| u8::from(own != other) | u8::from(own ^ other != self.flip) << 1);
                }
            }
        }
        self.work += 200 + (self.values.len() << leaf) + 2 * size;
        let marked =
            |kind: u8| (0..size).filter(|&at| marks[at] & kind != 0).map(|at| (size / 2 + at) as u16).collect();
        self.barred.push([marked(1), marked(2)]);
    }

    /// A mask of the weights that a leaf may have.
    fn allowed(&mut self, leaf: usize) -> u64 {
        let (mask, mut allowed) = (2 * self.boxes - 1, u64::MAX >> (64 - 2 * self.boxes));
        for (barred, sum) in [(&self.barred[leaf][1], self.boxes), (&self.barred[leaf][0], 0)] {
            for chunk in barred.chunks(32) {
                chunk
                    .iter()
                    .for_each(|&at| allowed &= !(1 << (sum.wrapping_sub(self.sums[at as usize].into()) & mask)));
                self.work += 10 + chunk.len();
                if allowed == 0 {
                    return 0;
                }
            }
        }
        allowed
    }

    /// Tries at most `width` weights for each leaf.
    fn descend(&mut self, leaf: usize, width: usize) -> bool {
        if 1 << leaf == self.values.len() {
            return true;
        }
        if leaf == self.barred.len() {
            self.bar(leaf);
        }
        let (boxes, size, mut allowed) = (self.boxes, TERNARY[1 << leaf], self.allowed(leaf));
        // Negating every weight changes nothing, so the first free one is not negative.
        allowed &= if leaf < self.fixed {
            1 << boxes
        } else if leaf == self.fixed {
            (2 << boxes) - 1
        } else {
            !0
        };
        for _ in 0..width {
            if allowed == 0 || self.work > PATIENCE {
                return false;
            }
            let (up, down) = (allowed.trailing_zeros() as i8, 2 * boxes as i8 - allowed.ilog2() as i8);
            let weight = if up <= down { up } else { -down };
            allowed &= !(1 << (weight as usize % (2 * boxes)));
            self.weights[leaf] = weight;
            if 2 << leaf < self.values.len() {
                let (low, high) = self.sums[size / 2..].split_at_mut(size);
                for (third, shift) in std::iter::zip(high.chunks_mut(size), [-weight, 0, weight]) {
                    std::iter::zip(third, &*low).for_each(|(high, low)| *high = low.wrapping_add(shift as u8));
                }
            }
            self.work += 30 + size / 4;
            if self.descend(leaf + 1, width) {
                return true;
            }
        }
        self.narrowed |= allowed != 0;
        false
    }
}
