//! Lookups by encrypted bits: a CMux tree chooses a polynomial of the table, and a rotation its coefficient.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product, Shape};
use crate::glwe::{self, Glwes, PADDING};
use crate::simd::dispatch;
use crate::torus::{nearest, to_turns};
use crate::{Context, Gadget, Packed, Result, Ring, memory};

/// A thread takes 2^this polynomials of a table at a time.
const BRANCH_BITS: usize = 5;
/// The most reads that share one pass over a secret table.
const TILE: usize = 16;

/// GGSW ciphertexts of bits.
pub struct GgswBatch {
    pub(crate) ring: Ring,
    pub(crate) ggsws: Matrices,
}

#[derive(Clone, Copy)]
enum Table<'a> {
    /// Entries, and the unit that they are multiplied by.
    Clear(&'a [u16], u64),
    Secret(&'a Packed<'a>),
}

impl GgswBatch {
    /// `rows` are GLWE ciphertexts, by bit, level and polynomial.
    pub(crate) fn from_rows(context: &Context, ring: Ring, gadget: Gadget, rows: &[u64]) -> Result<Self> {
        let (shape, levels) =
            (Shape { size: ring.size, inputs: ring.rank + 1, gadget, columns: ring.rank + 1 }, gadget.levels);
        let ggsws = Matrices::new(context, shape, rows.len() / ring.words() / shape.rows(), |bit, row, words| {
            let at = (bit * levels + row % levels) * (ring.rank + 1) + row / levels;
            words.copy_from_slice(&rows[at * ring.words()..][..ring.words()]);
        })?;
        Ok(Self { ring, ggsws })
    }

    /// Returns an LWE ciphertext of `units[i] * tables[i][index]` for each lookup i. Row i of `bits` lists the
    /// selectors that spell the index, lowest bit first.
    pub fn look_up(&self, context: &Context, bits: &[&[u32]], tables: &[&[u16]], units: &[u64]) -> Result<Vec<u64>> {
        ensure!(bits.len() == tables.len() && bits.len() == units.len(), "each lookup needs bits, a table and a unit");
        for (bits, table) in bits.iter().zip(tables) {
            ensure!(table.len() == self.entries(bits)?, "a table does not have 2^{} entries", bits.len());
        }
        let width = self.ring.dimension() + 1;
        let mut output = memory::zeros(&[bits.len(), width])?;
        let select = |(i, lwe)| self.select(context, &bits[i..=i], Table::Clear(tables[i], units[i]), 0, lwe);
        context.pool().install(|| output.par_chunks_mut(width).enumerate().try_for_each(select))?;
        Ok(output)
    }

    /// Returns an LWE ciphertext of position `starts[i] + index` of a secret table, for each read i. A start is a
    /// multiple of its number of entries. Neighbours that read the same entries share the work of unseeding them.
    pub fn read(&self, context: &Context, bits: &[&[u32]], table: &Packed, starts: &[u32]) -> Result<Vec<u64>> {
        ensure!(bits.len() == starts.len(), "each read needs bits and a start");
        ensure!(table.ring == self.ring, "a table and its index are in different rings");
        for (bits, &start) in bits.iter().zip(starts) {
            let (start, entries) = (start as usize, self.entries(bits)?);
            let inside = start.is_multiple_of(entries) && start + entries <= table.count() * self.ring.size;
            ensure!(inside, "a table has no run of 2^{} entries at {start}", bits.len());
        }
        let width = self.ring.dimension() + 1;
        let mut output = memory::zeros(&[bits.len(), width])?;
        let mut reads: Vec<_> = starts.iter().zip(bits).zip(output.chunks_mut(width)).collect();
        let runs = reads.chunk_by_mut(|(a, _), (b, _)| (a.0, a.1.len()) == (b.0, b.1.len()));
        let tiles: Vec<_> = runs.flat_map(|run| run.chunks_mut(context.share(run.len(), TILE))).collect();
        context.pool().install(|| {
            tiles.into_par_iter().try_for_each(|tile| {
                let indices: Vec<_> = tile.iter().map(|((_, bits), _)| **bits).collect();
                let mut lwes = memory::zeros(&[tile.len(), width])?;
                self.select(context, &indices, Table::Secret(table), *tile[0].0.0 as usize, &mut lwes)?;
                tile.iter_mut().zip(lwes.chunks(width)).for_each(|((_, output), lwe)| output.copy_from_slice(lwe));
                Result::Ok(())
            })
        })?;
        Ok(output)
    }

    /// How many entries an index reaches.
    fn entries(&self, bits: &[u32]) -> Result<usize> {
        ensure!(bits.len() <= 30, "an index of {} bits is too wide", bits.len());
        ensure!(bits.iter().all(|&bit| (bit as usize) < self.ggsws.count()), "a lookup names a missing selector");
        Ok(1 << bits.len())
    }

    /// For indices of one width.
    fn select(
        &self,
        context: &Context,
        indices: &[&[u32]],
        table: Table,
        start: usize,
        lwes: &mut [u64],
    ) -> Result<()> {
        let (ring, width) = (self.ring, indices[0].len());
        let low = width.min(ring.size.ilog2() as usize);
        let mut chosen = self.tree(context, indices, low..width, table, start / ring.size)?;
        let (mut product, mut words) = (Product::new(&self.ggsws)?, vec![0; ring.words()]);
        for ((bits, chosen), lwe) in indices.iter().zip(&mut chosen).zip(lwes.chunks_mut(ring.dimension() + 1)) {
            for (place, &bit) in bits[..low].iter().enumerate() {
                let next = bits[..low].get(place + 1).map(|&next| Prefetch::new(&self.ggsws, next as usize, 1));
                let (ahead, shift) = (&mut next.unwrap_or_default(), 2 * ring.size - (1 << place));
                product.decompose(Difference { plus: chosen.get(0), shift, minus: chosen.get(0) }, ahead);
                product.multiply_into(self.ggsws.get(bit as usize), chosen.get_mut(0), ahead);
            }
            glwe::to_words(chosen.get(0), ring.size, &mut words);
            glwe::add_extracted(ring, &words, start % ring.size, 1, lwe);
        }
        Ok(())
    }

    /// For each index, the polynomial that those places of it choose, counted from `first`, as the first of some
    /// ciphertexts. The tree is the same however many threads share its branches.
    fn tree(
        &self,
        context: &Context,
        indices: &[&[u32]],
        places: Range<usize>,
        table: Table,
        first: usize,
    ) -> Result<Vec<Glwes>> {
        if places.len() <= BRANCH_BITS {
            return self.branches(context, indices, places, table, first);
        }
        let (top, rest) = (places.end - 1, places.start..places.end - 1);
        let half = |first| self.tree(context, indices, rest.clone(), table, first);
        let (low, high) = rayon::join(|| half(first), || half(first + (1 << rest.len())));
        let (mut low, high, mut product, idle) = (low?, high?, Product::new(&self.ggsws)?, &mut Prefetch::default());
        for ((bits, low), high) in indices.iter().zip(&mut low).zip(&high) {
            product.decompose(Difference { plus: high.get(0), shift: 0, minus: low.get(0) }, idle);
            product.multiply_into(self.ggsws.get(bits[top] as usize), low.get_mut(0), idle);
        }
        Ok(low)
    }

    /// The same on one thread.
    fn branches(
        &self,
        context: &Context,
        indices: &[&[u32]],
        places: Range<usize>,
        table: Table,
        first: usize,
    ) -> Result<Vec<Glwes>> {
        let (ring, shape, count) = (self.ring, self.ggsws.shape, 1 << places.len());
        let each = |rows: Range<usize>, write: &dyn Fn(usize, &mut [f64])| {
            indices.iter().map(|bits| self.branch(context, &bits[places.clone()], rows.clone(), write)).collect()
        };
        match table {
            Table::Clear(entries, unit) => {
                // The leaves have no mask, and no digit below the unit's lowest bit.
                let Gadget { base_log, levels } = shape.gadget;
                let live = (64 - unit.trailing_zeros() as usize).div_ceil(base_log).clamp(1, levels);
                each(ring.rank * levels..ring.rank * levels + live, &|leaf, glwe| {
                    let (mask, body) = glwe.split_at_mut(ring.rank * (ring.size + PADDING));
                    let entries = &entries[(first + leaf) * ring.size..];
                    mask.fill(0.0);
                    dispatch!(context.isa(), |_simd| write_multiples(entries, unit, &mut body[..ring.size]));
                    glwe::wrap(body);
                })
            }
            Table::Secret(packed) => {
                let mut leaves = memory::zeros(&[count, ring.words()])?;
                (first..).zip(leaves.chunks_mut(ring.words())).for_each(|(row, words)| packed.write(row, words));
                each(0..shape.rows(), &|leaf, glwe| {
                    let words = &leaves[leaf * ring.words()..][..ring.words()];
                    dispatch!(context.isa(), |_simd| glwe::from_words(words, ring.size, glwe));
                })
            }
        }
    }

    /// It goes depth first, and so holds one ciphertext for each level. The digits of leaves are zero outside
    /// `leaf_rows`.
    fn branch(
        &self,
        context: &Context,
        bits: &[u32],
        leaf_rows: Range<usize>,
        write: &dyn Fn(usize, &mut [f64]),
    ) -> Result<Glwes> {
        let (mut stack, mut product) = (Glwes::new(self.ring, bits.len() + 1)?, Product::new(&self.ggsws)?);
        let idle = &mut Prefetch::default();
        for leaf in 0..1usize << bits.len() {
            context.proceed()?;
            let top = leaf.count_ones() as usize;
            write(leaf, stack.get_mut(top));
            for (level, &bit) in bits[..leaf.trailing_ones() as usize].iter().enumerate() {
                let (plus, minus) = (stack.get(top - level), stack.get(top - level - 1));
                let rows = if level == 0 { leaf_rows.clone() } else { 0..self.ggsws.shape.rows() };
                product.decompose_rows(Difference { plus, shift: 0, minus }, rows, idle);
                product.multiply_into(self.ggsws.get(bit as usize), stack.get_mut(top - level - 1), idle);
            }
        }
        Ok(stack)
    }
}

/// Writes each entry times `unit`, in turns. The unit is cut in two so that both products are exact.
#[inline(always)]
fn write_multiples(entries: &[u16], unit: u64, turns: &mut [f64]) {
    let (high, low) = (to_turns(unit >> 32 << 32), to_turns(unit << 32 >> 32));
    for (turn, &entry) in turns.iter_mut().zip(entries) {
        let product = f64::from(entry) * high;
        *turn = product - nearest(product) + f64::from(entry) * low;
    }
}
