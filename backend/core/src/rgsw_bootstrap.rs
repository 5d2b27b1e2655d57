//! The full RGSW bootstrap (Guimarães §4.1.6): the accumulator is a GGSW ciphertext, so what comes out is one of
//! X^-phase, and it turns any number of encrypted tables for one external product each.

use rayon::prelude::*;

use crate::error::ensure;
use crate::fourier::{Difference, Matrices, Prefetch, Product, Shape};
use crate::glwe::{self, Glwes, add_extracted};
use crate::torus::to_turns;
use crate::{BootstrapKey, Context, Gadget, Lwes, Result, Rounding, memory};

impl BootstrapKey {
    /// `tables` has equally many GLWE ciphertexts for each input. Returns an LWE ciphertext for each table.
    pub fn rgsw_bootstrap(
        &self,
        context: &Context,
        inputs: &Lwes,
        rounding: Rounding,
        gadget: Gadget,
        tables: &[u64],
    ) -> Result<Vec<u64>> {
        let (ring, count, width) = (self.ring, inputs.rows.len(), self.ring.dimension() + 1);
        ensure!(
            rounding.extension == 1 && rounding.stride == 1,
            "an RGSW bootstrap is neither extended nor interleaved"
        );
        ensure!(tables.len().is_multiple_of(count * ring.words()), "each input needs equally many whole tables");
        let shape = Shape { size: ring.size, inputs: ring.rank + 1, gadget, columns: ring.rank + 1 };
        // The rows of a GGSW ciphertext are GLWE ciphertexts, and each turns alone. They start as the gadget itself.
        let repeated: Vec<u32> = (0..count * shape.rows()).map(|row| (row / shape.rows()) as u32).collect();
        let start = |row: usize, index, at| {
            let here = at == 0 && index == row % shape.rows() / gadget.levels;
            if here { to_turns(gadget.weight(row % gadget.levels)) } else { 0.0 }
        };
        let keep = |_, glwe: &[u64], row: &mut [u64]| row.copy_from_slice(glwe);
        let rows = self.rotate(context, &inputs.select(&repeated)?, rounding, start, ring.words(), keep)?;
        let ggsws = Matrices::new(context, shape, count, |input, row, words| {
            words.copy_from_slice(&rows[(input * shape.rows() + row) * ring.words()..][..ring.words()]);
        })?;

        let total = tables.len() / ring.words();
        let mut output = memory::zeros(&[total, width])?;
        let turn = |(at, (table, lwe)): (usize, (&[u64], &mut [u64]))| {
            context.proceed()?;
            let (mut product, mut glwes, idle) =
                (Product::new(&ggsws)?, Glwes::new(ring, 2)?, &mut Prefetch::default());
            let (given, turned) = glwes.pair_mut(0, 1);
            glwe::from_words(table, ring.size, given);
            product.decompose(Difference { plus: given, shift: 0, minus: turned }, idle);
            product.multiply_into(ggsws.get(at / (total / count)), turned, idle);
            let mut words = vec![0; ring.words()];
            glwe::to_words(turned, ring.size, &mut words);
            add_extracted(ring, &words, 0, 1, lwe);
            Result::Ok(())
        };
        let jobs = tables.par_chunks(ring.words()).zip(output.par_chunks_mut(width));
        context.pool().install(|| jobs.enumerate().try_for_each(turn))?;
        Ok(output)
    }
}
