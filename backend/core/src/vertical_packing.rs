//! Lookups by encrypted bits: a CMux tree chooses a polynomial of the table, and a rotation its coefficient.

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product, Shape};
use crate::glwe::{self, Glwes, PADDING};
use crate::simd::dispatch;
use crate::torus::{nearest, to_turns};
use crate::{Context, Result, Ring, memory};

/// A thread takes 2^this polynomials of a table at a time.
const BRANCH_BITS: usize = 6;

/// GGSW ciphertexts of bits.
pub struct Selectors {
    pub(crate) ring: Ring,
    pub(crate) ggsws: Matrices,
}

impl Selectors {
    /// Returns an LWE ciphertext of `units[i] * tables[i][index]` for each lookup i. Row i of `bits` lists the
    /// selectors that spell the index, lowest bit first.
    pub fn look_up(&self, context: &Context, bits: &[&[u32]], tables: &[&[u16]], units: &[u64]) -> Result<Vec<u64>> {
        ensure!(bits.len() == tables.len() && bits.len() == units.len(), "each lookup needs bits, a table and a unit");
        for (bits, table) in bits.iter().zip(tables) {
            ensure!(
                bits.len() <= 30 && table.len() == 1 << bits.len(),
                "a table does not have 2^{} entries",
                bits.len()
            );
            ensure!(bits.iter().all(|&bit| (bit as usize) < self.ggsws.count()), "a lookup names a missing selector");
        }
        let width = self.ring.dimension() + 1;
        let mut output = memory::zeros(&[bits.len(), width])?;
        let lookups = output.par_chunks_mut(width).enumerate();
        context
            .pool()
            .install(|| lookups.try_for_each(|(i, lwe)| self.select(context, bits[i], tables[i], units[i], lwe)))?;
        Ok(output)
    }

    fn select(&self, context: &Context, bits: &[u32], table: &[u16], unit: u64, lwe: &mut [u64]) -> Result<()> {
        let ring = self.ring;
        let (low, high) = bits.split_at(bits.len().min(ring.size.ilog2() as usize));
        let (mut chosen, mut product) = (self.tree(context, high, table, unit)?, Product::new(&self.ggsws)?);
        for (place, &bit) in low.iter().enumerate() {
            let next = low.get(place + 1).map(|&next| Prefetch::new(&self.ggsws, next as usize, 1));
            let (ahead, shift) = (&mut next.unwrap_or_default(), 2 * ring.size - (1 << place));
            product.decompose(Difference { plus: chosen.get(0), shift, minus: chosen.get(0) }, ahead);
            product.multiply_into(self.ggsws.get(bit as usize), chosen.get_mut(0), ahead);
        }
        let mut words = vec![0; ring.words()];
        glwe::to_words(chosen.get(0), ring.size, &mut words);
        glwe::add_extracted(ring, &words, 0, 1, lwe);
        Ok(())
    }

    /// Chooses a polynomial of the table, and returns it as the first of some ciphertexts. The tree is the same
    /// however many threads share its branches.
    fn tree(&self, context: &Context, bits: &[u32], table: &[u16], unit: u64) -> Result<Glwes> {
        let Some((&top, rest)) = bits.split_last().filter(|_| bits.len() > BRANCH_BITS) else {
            return self.branch(context, bits, table, unit);
        };
        let (low, high) = table.split_at(table.len() / 2);
        let (low, high) = rayon::join(|| self.tree(context, rest, low, unit), || self.tree(context, rest, high, unit));
        let (mut low, high, mut product, idle) = (low?, high?, Product::new(&self.ggsws)?, &mut Prefetch::default());
        product.decompose(Difference { plus: high.get(0), shift: 0, minus: low.get(0) }, idle);
        product.multiply_into(self.ggsws.get(top as usize), low.get_mut(0), idle);
        Ok(low)
    }

    /// The same on one thread. It goes depth first, and so holds one ciphertext for each level.
    fn branch(&self, context: &Context, bits: &[u32], table: &[u16], unit: u64) -> Result<Glwes> {
        let (ring, Shape { gadget, .. }, idle) = (self.ring, self.ggsws.shape, &mut Prefetch::default());
        let (mut stack, mut product) = (Glwes::new(ring, bits.len() + 1)?, Product::new(&self.ggsws)?);
        // The leaves have no mask, and no digit below the unit's lowest bit.
        let levels = (64 - unit.trailing_zeros() as usize).div_ceil(gadget.base_log).clamp(1, gadget.levels);
        let leaf_rows = ring.rank * gadget.levels..ring.rank * gadget.levels + levels;
        for (leaf, entries) in table.chunks(ring.size).enumerate() {
            context.proceed()?;
            let top = leaf.count_ones() as usize;
            let (mask, body) = stack.get_mut(top).split_at_mut(ring.rank * (ring.size + PADDING));
            mask.fill(0.0);
            dispatch!(context.isa(), |_simd| write_multiples(entries, unit, body));
            glwe::wrap(body);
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
