//! The base-aware packing key switch (Guimarães §3.3.1): LWE ciphertexts become the boxes of an encrypted table.

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product};
use crate::glwe::{self, Glwes, PADDING};
use crate::torus::to_turns;
use crate::{Context, Gadget, Lwes, Noise, Result, Ring, SecretKey, Seeded, glwe_encryption, memory};

/// Key coefficients in each matrix. They share the inverse transforms of one product.
const GROUP: usize = 4;
/// Tables that share one pass over the key.
const TILE: usize = 4;

/// Row (i, level) encrypts -s_i times the level's weight, in every coefficient of the first box. A power of X
/// moves it to any other box, so one row serves them all, where the thesis keeps one for each.
pub struct PackingKey {
    ring: Ring,
    boxes: usize,
    rows: Matrices,
}

impl PackingKey {
    pub(crate) fn generate(
        context: &Context,
        key: &SecretKey,
        ring: Ring,
        gadget: Gadget,
        boxes: usize,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        glwe_encryption::encrypt(context, ring, key, noise, ring.dimension() * gadget.levels, |row, words| {
            let bit = key.bits[row / gadget.levels];
            words[..ring.size / boxes].fill(gadget.weight(row % gadget.levels).wrapping_mul(bit.wrapping_neg()));
        })
    }

    pub(crate) fn expand(context: &Context, seeded: &Seeded, ring: Ring, gadget: Gadget, boxes: usize) -> Result<Self> {
        Ok(Self { ring, boxes, rows: seeded.expand_matrices(context, ring, GROUP, gadget)? })
    }

    /// Returns a GLWE ciphertext for each run of `boxes` inputs.
    pub fn pack(&self, context: &Context, inputs: &Lwes) -> Result<Vec<u64>> {
        let (ring, boxes) = (self.ring, self.boxes);
        inputs.expect_dimension(ring.dimension())?;
        ensure!(inputs.rows.len().is_multiple_of(boxes), "the packing key takes {boxes} ciphertexts for each table");
        let count = inputs.rows.len() / boxes;
        let mut output = memory::zeros(&[count, ring.words()])?;
        let share = context.share(count, TILE);
        let tiles = inputs.rows.par_chunks(share * boxes).zip(output.par_chunks_mut(share * ring.words()));
        context.pool().install(|| tiles.try_for_each(|(lwes, output)| self.pack_tile(context, lwes, output)))?;
        Ok(output)
    }

    fn pack_tile(&self, context: &Context, lwes: &[&[u64]], output: &mut [u64]) -> Result<()> {
        let (ring, width, count) = (self.ring, self.ring.size / self.boxes, lwes.len() / self.boxes);
        let (mut tables, mut product) = (Glwes::new(ring, count)?, Product::new(&self.rows)?);
        // Polynomial i has one mask coefficient of each ciphertext, at the start of its box. The second group is zero.
        let mut masks = Glwes::of_polynomials(ring.size, GROUP, 2)?;
        for (table, lwes) in lwes.chunks(self.boxes).enumerate() {
            glwe::update(tables.get_mut(table), ring.size, ring.rank, |j, _| {
                to_turns(lwes[j / width][ring.dimension()])
            });
        }
        for matrix in 0..self.rows.count() {
            context.proceed()?;
            let ahead = &mut Prefetch::new(&self.rows, (matrix + 1) % self.rows.count(), count);
            for (table, lwes) in lwes.chunks(self.boxes).enumerate() {
                for (index, polynomial) in masks.get_mut(0).chunks_mut(ring.size + PADDING).enumerate() {
                    for (at, lwe) in lwes.iter().enumerate() {
                        polynomial[at * width] = to_turns(lwe[matrix * GROUP + index]);
                    }
                    glwe::wrap(polynomial);
                }
                product.decompose(Difference { plus: masks.get(0), shift: 0, minus: masks.get(1) }, ahead);
                product.multiply_into(self.rows.get(matrix), tables.get_mut(table), ahead);
            }
        }
        for (table, words) in output.chunks_mut(ring.words()).enumerate() {
            glwe::to_words(tables.get(table), ring.size, words);
        }
        Ok(())
    }
}
