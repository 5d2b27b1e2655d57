//! Lookups by encrypted bits: a CMux tree chooses a polynomial of the table, and a rotation its coefficient.

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product};
use crate::glwe::{self, Glwes};
use crate::torus::to_turns;
use crate::{Context, Result, Ring, memory};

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
        let (mut stack, mut product) = (Glwes::new(ring, high.len() + 1)?, Product::new(&self.ggsws)?);
        let mut cmux = |stack: &mut Glwes, bit: u32, other: usize, shift: usize, into: usize| {
            let idle = &mut Prefetch::default();
            product.decompose(Difference { plus: stack.get(other), shift, minus: stack.get(into) }, idle);
            product.multiply_into(self.ggsws.get(bit as usize), stack.get_mut(into), idle);
        };
        // Depth first, so that the tree holds one ciphertext for each of its levels.
        for (leaf, entries) in table.chunks(ring.size).enumerate() {
            context.proceed()?;
            let top = leaf.count_ones() as usize;
            stack.get_mut(top).fill(0.0);
            glwe::update(stack.get_mut(top), ring.size, ring.rank, |j, _| {
                entries.get(j).map_or(0.0, |&entry| to_turns(unit.wrapping_mul(entry.into())))
            });
            for (level, &bit) in high[..leaf.trailing_ones() as usize].iter().enumerate() {
                cmux(&mut stack, bit, top - level, 0, top - level - 1);
            }
        }
        for (place, &bit) in low.iter().enumerate() {
            cmux(&mut stack, bit, 0, 2 * ring.size - (1 << place), 0);
        }
        let mut words = vec![0; ring.words()];
        glwe::to_words(stack.get(0), ring.size, &mut words);
        glwe::add_extracted(ring, &words, 0, 1, lwe);
        Ok(())
    }
}
