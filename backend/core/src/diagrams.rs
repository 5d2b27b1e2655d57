//! Decision diagrams on encrypted bits: each node is a CMux between two earlier nodes or clear leaves.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Prefetch, Product};
use crate::glwe::{self, Glwes};
use crate::torus::to_turns;
use crate::{Context, GgswBatch, Result, memory};

/// The most values in one leaf. Its filler takes the rest of twice as many coefficients.
pub const WIDEST_LEAF: usize = 32;

/// A selector, and what is chosen when its bit is 0 and when it is 1.
pub type DiagramNode = [u32; 3];

/// Diagrams that share no node. The last node of each is its root.
///
/// A choice below `leaves.len()` is the leaf whose values start there. Any other is an earlier node of the same
/// diagram, counted from `leaves.len()`.
#[derive(Clone, Copy)]
pub struct Diagrams<'a> {
    pub nodes: &'a [DiagramNode],
    /// Where the nodes of each diagram end.
    pub ends: &'a [u32],
    /// How many values each leaf of a diagram has.
    pub widths: &'a [u32],
    /// Torus words.
    pub leaves: &'a [u64],
}

impl Diagrams<'_> {
    /// Checks them against a number of selectors, and counts the values that they give.
    pub fn rows(&self, selectors: usize) -> Result<usize> {
        let last = self.ends.last().map(|&end| end as usize);
        ensure!(self.ends.len() == self.widths.len(), "each diagram needs an end and a width");
        let ordered = self.ends.first() > Some(&0) && self.ends.is_sorted_by(|a, b| a < b);
        ensure!(ordered && last == Some(self.nodes.len()), "its diagrams are out of order");
        for (number, &width) in self.widths.iter().enumerate() {
            let (width, leaves) = (width as usize, self.leaves.len());
            ensure!((1..=WIDEST_LEAF).contains(&width), "a leaf must have 1 to {WIDEST_LEAF} values");
            for (at, node) in self.nodes[self.span(number)].iter().enumerate() {
                let [selector, low, high] = node.map(|index| index as usize);
                let exists = |choice: usize| {
                    choice.checked_sub(leaves).map_or(width <= leaves.saturating_sub(choice), |it| it < at)
                };
                ensure!(selector < selectors && exists(low) && exists(high), "an index is out of range");
            }
        }
        Ok(self.widths.iter().map(|&width| width as usize).sum())
    }

    fn span(&self, number: usize) -> Range<usize> {
        number.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[number] as usize
    }
}

impl GgswBatch {
    /// Returns an LWE ciphertext of each value of the leaf that each diagram reaches. The batch holds the selectors of
    /// `copies` cases in turn, and so does the result.
    ///
    /// Beside its values, each leaf has a pseudo-random filler that depends on `seed` and on its diagram. It gives
    /// the CMuxes of different diagrams unrelated digits, and so uncorrelated noise, even if the diagrams are equal.
    pub fn decide(&self, context: &Context, diagrams: Diagrams, copies: usize, seed: u64) -> Result<Vec<u64>> {
        ensure!(copies > 0 && self.ggsws.count().is_multiple_of(copies), "the cases do not share the selectors");
        ensure!(self.ring.size >= 2 * WIDEST_LEAF, "a diagram needs N of {} or more", 2 * WIDEST_LEAF);
        let (selectors, width) = (self.ggsws.count() / copies, self.ring.dimension() + 1);
        let mut output = memory::zeros(&[copies, diagrams.rows(selectors)?, width])?;
        let mut rest = &mut output[..];
        let jobs: Vec<_> = (0..copies)
            .flat_map(|copy| diagrams.widths.iter().enumerate().map(move |(number, &rows)| (copy, number, rows)))
            .map(|(copy, number, rows)| (copy, number, rest.split_off_mut(..rows as usize * width).unwrap_or_default()))
            .collect();
        context.pool().install(|| {
            jobs.into_par_iter().try_for_each_init(
                || None,
                |walker: &mut Option<Walker>, (copy, number, lwes)| {
                    let walker = match walker {
                        Some(walker) => walker,
                        None => walker.insert(Walker::new(self, diagrams, seed)?),
                    };
                    walker.evaluate(context, number, copy * selectors, lwes)
                },
            )
        })?;
        Ok(output)
    }
}

/// One thread's scratch space. It holds the result of a node only until the last node that reads it.
struct Walker<'a> {
    batch: &'a GgswBatch,
    diagrams: Diagrams<'a>,
    seed: u64,
    product: Product,
    /// A ciphertext with no mask for each of the two choices of a node.
    leaves: Glwes,
    spare: Vec<Glwes>,
}

impl<'a> Walker<'a> {
    fn new(batch: &'a GgswBatch, diagrams: Diagrams<'a>, seed: u64) -> Result<Self> {
        let (product, leaves) = (Product::new(&batch.ggsws)?, Glwes::new(batch.ring, 2)?);
        Ok(Self { batch, diagrams, seed, product, leaves, spare: Vec::new() })
    }

    /// Evaluates one diagram, on the selectors from `first` on.
    fn evaluate(&mut self, context: &Context, number: usize, first: usize, lwes: &mut [u64]) -> Result<()> {
        let (GgswBatch { ring, ggsws }, nodes) = (self.batch, &self.diagrams.nodes[self.diagrams.span(number)]);
        let (leaves, rows) = (self.diagrams.leaves.len(), ggsws.shape.rows());
        let node_at = |choice: u32| (choice as usize).checked_sub(leaves);
        let mut last_readers = vec![0; nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            node[1..].iter().filter_map(|&choice| node_at(choice)).for_each(|read| last_readers[read] = at);
        }
        let mut made: Vec<Option<Glwes>> = Vec::with_capacity(nodes.len());
        for (at, &[selector, low, high]) in nodes.iter().enumerate() {
            context.proceed()?;
            for (side, choice) in [low, high].into_iter().enumerate().filter(|&(_, it)| node_at(it).is_none()) {
                self.write_leaf(side, number, choice as usize);
            }
            let chosen = |side, choice| {
                node_at(choice).and_then(|it| made[it].as_ref()).map_or(self.leaves.get(side), |it| it.get(0))
            };
            let (minus, plus) = (chosen(0, low), chosen(1, high));
            let next = nodes.get(at + 1).map(|next| Prefetch::new(ggsws, first + next[0] as usize, 1));
            let ahead = &mut next.unwrap_or_default();
            // The difference of two leaves has no mask to decompose.
            let masked = node_at(low).or(node_at(high)).is_some();
            let live = if masked { 0..rows } else { rows - ggsws.shape.gadget.levels..rows };
            self.product.decompose_rows(Difference { plus, shift: 0, minus }, live, ahead);
            let mut result = self.spare.pop().map_or_else(|| Glwes::new(*ring, 1), Ok)?;
            result.get_mut(0).copy_from_slice(minus);
            self.product.multiply_into(ggsws.get(first + selector as usize), result.get_mut(0), ahead);
            made.push(Some(result));
            let done = [low, high].into_iter().filter_map(node_at).filter(|&read| last_readers[read] == at);
            self.spare.extend(done.filter_map(|read| made[read].take()));
        }
        let (root, mut words) = (made.pop().flatten().expect("a diagram has a node"), vec![0; ring.words()]);
        glwe::to_words(root.get(0), ring.size, &mut words);
        for (coefficient, lwe) in lwes.chunks_mut(ring.dimension() + 1).enumerate() {
            glwe::add_extracted(*ring, &words, coefficient, 1, lwe);
        }
        self.spare.push(root);
        Ok(())
    }

    fn write_leaf(&mut self, side: usize, number: usize, start: usize) {
        let (ring, width) = (self.batch.ring, self.diagrams.widths[number] as usize);
        let values = &self.diagrams.leaves[start..][..width];
        let origin = scramble(scramble(self.seed) ^ ((number as u64) << 32 | start as u64));
        let body = &mut self.leaves.get_mut(side)[ring.rank * (ring.size + glwe::PADDING)..];
        for (j, turn) in body[..2 * WIDEST_LEAF].iter_mut().enumerate() {
            *turn = to_turns(values.get(j).copied().unwrap_or_else(|| scramble(origin.wrapping_add(j as u64))));
        }
        glwe::wrap(body);
    }
}

/// The output function of SplitMix64. The filler is public, and only has to be unrelated from leaf to leaf.
fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
