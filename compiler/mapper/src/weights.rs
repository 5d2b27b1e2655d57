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
const PATIENCE: usize = 40_000;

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
    *work += 2000 + 4 * rows.len() * (functions.len() + count);
    let mut values = [None; 1 << MOST_LEAVES];
    rows.iter().for_each(|&(row, found)| values[row] = Some(found));
    let mut distinct: Vec<_> = rows.iter().map(|row| row.1).collect();
    distinct.sort_unstable();
    distinct.dedup();
    if distinct.len() > 2 * boxes {
        return None;
    }
    let changes =
        |leaf: usize| rows.iter().flat_map(move |&(row, own)| values[row ^ 1 << leaf].map(|other| own ^ other));
    let mut order: Vec<_> = (0..count).collect();
    order
        .sort_by_cached_key(|&leaf| (joint.parities >> leaf & 1 == 0, changes(leaf).filter(|&each| each != 0).count()));
    let all = u64::MAX >> (64 - functions.len());
    let exact = functions.iter().enumerate().map(|(number, each)| u64::from(each.exact) << number).sum();
    let fixed = joint.parities.count_ones() as usize;
    let mut flips = match order[..fixed].iter().find_map(|&leaf| changes(leaf).next()) {
        Some(flip) => vec![flip | exact],
        None => vec![all, exact],
    };
    flips.dedup();
    flips.into_iter().find_map(|flip| {
        let mut search = Search::new(&rows, &order, flip, boxes, fixed);
        let found = [1, 2, 4, 2 * boxes].into_iter().any(|width| search.descend(0, width));
        *work += rows.len() * rows.len() + search.work;
        found.then(|| {
            let mut weights = Weights::default();
            std::iter::zip(&order, search.weights).for_each(|(&leaf, weight)| weights[leaf] = weight);
            weights
        })
    })
}

/// Takes the leaves in turn, and gives each the lightest weights that the earlier ones allow.
///
/// The difference of two rows is a number in balanced ternary. Its top digit names the last leaf to get its weight, and
/// its lower digits index `sums`, which holds the weighted sum of every such difference.
struct Search {
    boxes: usize,
    /// The first leaves weigh `boxes`.
    fixed: usize,
    /// For each leaf, the differences whose sum must not be 0, and those whose sum must not be `boxes`.
    barred: Vec<[Vec<u16>; 2]>,
    sums: Vec<Vec<u8>>,
    weights: Weights,
    work: usize,
}

impl Search {
    fn new(rows: &[(usize, u64)], order: &[usize], flip: u64, boxes: usize, fixed: usize) -> Search {
        let ternary = |row: usize| order.iter().rev().fold(0, |total, leaf| 3 * total + (row >> leaf & 1));
        let rows: Vec<_> = rows.iter().map(|&(row, values)| (ternary(row), values)).collect();
        let sizes = (0..order.len() as u32).map(|leaf| 3usize.pow(leaf));
        let mut marks = vec![0u8; 3usize.pow(order.len() as u32) / 2 + 1];
        for (number, &(a, own)) in rows.iter().enumerate() {
            for &(b, other) in &rows[..number] {
                marks[a.abs_diff(b)] |= u8::from(own != other) | u8::from(own ^ other != flip) << 1;
            }
        }
        let marked = |size: usize, kind| {
            (0..size as u16).filter(|&low| marks[size / 2 + 1 + low as usize] & kind != 0).collect()
        };
        let barred = sizes.clone().map(|size| [marked(size, 1), marked(size, 2)]).collect();
        let sums = sizes.map(|size| vec![0; size]).collect();
        Search { boxes, fixed, barred, sums, weights: Weights::default(), work: 0 }
    }

    /// Tries at most `width` weights for each leaf.
    fn descend(&mut self, leaf: usize, width: usize) -> bool {
        let Some(barred) = self.barred.get(leaf) else { return true };
        let (boxes, mask) = (self.boxes as i8, 2 * self.boxes as u8 - 1);
        let taken =
            barred.each_ref().map(|list| list.iter().fold(0u64, |all, &at| all | 1 << self.sums[leaf][at as usize]));
        self.work += 40 + barred[0].len() + barred[1].len();
        let allowed =
            |weight: &i8| (taken[0] >> (-weight as u8 & mask) | taken[1] >> ((boxes - weight) as u8 & mask)) & 1 == 0;
        // Negating every weight changes nothing, so the first free one is not negative.
        let (least, signed) = (if leaf < self.fixed { boxes } else { 0 }, leaf > self.fixed);
        let weights = (least..=boxes).flat_map(|size| [Some(size), (signed && size % boxes != 0).then_some(-size)]);
        weights.flatten().filter(allowed).take(width).any(|weight| {
            self.weights[leaf] = weight;
            if let ([.., low], [high, ..]) = self.sums.split_at_mut(leaf + 1) {
                if self.work > PATIENCE {
                    return false;
                }
                for (third, shift) in std::iter::zip(high.chunks_mut(low.len()), [-weight, 0, weight]) {
                    std::iter::zip(third, &*low).for_each(|(high, low)| *high = low.wrapping_add(shift as u8) & mask);
                }
            }
            self.descend(leaf + 1, width)
        })
    }
}
