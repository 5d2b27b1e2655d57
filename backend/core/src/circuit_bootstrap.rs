//! Circuit bootstraps: an LWE ciphertext of a bit, at phase 0 or 1/2, becomes a GGSW ciphertext of it.

use rayon::prelude::*;

use crate::digit_matrix::DigitMatrix;
use crate::error::ensure;
use crate::glwe_encryption::{self, phase_factor};
use crate::torus::to_turns;
use crate::{
    BootstrapKey, Context, Gadget, GgswBatch, Lwes, Noise, Result, Ring, Rounding, SecretKey, Seeded, Tables, TraceKey,
    glwe, memory,
};

/// The private functional key switches of the classic circuit bootstrap. Row (i, level) has a GLWE ciphertext for
/// each polynomial j of a GGSW level: of the level's weight, times what word i and polynomial j meet in a phase.
pub struct FunctionalKey {
    ring: Ring,
    rows: DigitMatrix<u64>,
}

impl FunctionalKey {
    pub(crate) fn rows(ring: Ring, gadget: Gadget) -> usize {
        (ring.dimension() + 1) * gadget.levels * (ring.rank + 1)
    }

    pub(crate) fn generate(
        context: &Context,
        key: &SecretKey,
        ring: Ring,
        gadget: Gadget,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        glwe_encryption::encrypt(context, ring, key, noise, Self::rows(ring, gadget), |row, words| {
            let (row, index) = (row / (ring.rank + 1), row % (ring.rank + 1));
            let sign = key.bits.get(row / gadget.levels).map_or(1, |bit| bit.wrapping_neg());
            phase_factor(ring, key, index, sign.wrapping_mul(gadget.weight(row % gadget.levels)), words);
        })
    }

    pub(crate) fn expand(context: &Context, seeded: &Seeded, ring: Ring, gadget: Gadget) -> Result<Self> {
        let glwes = ring.rank + 1;
        let rows = DigitMatrix::new(context, ring.dimension() + 1, gadget, glwes * ring.words(), |row, words| {
            for (index, glwe) in words.chunks_mut(ring.words()).enumerate() {
                seeded.expand_glwe(ring, row * glwes + index, glwe);
            }
        })?;
        Ok(Self { ring, rows })
    }
}

/// How a rotated table becomes GGSW rows.
#[derive(Clone, Copy)]
pub enum Conversion<'a> {
    /// A rotation for each level, then private functional key switches (Bergerat, Algorithm 3).
    Classic(&'a FunctionalKey),
    /// One rotation for all the levels, then a trace and a scheme switch for each (ePrint 2024/1318).
    Refined(&'a TraceKey),
    /// As `Refined`, but each rotation gives two GGSW ciphertexts. The second has the bit of the phase plus 1/4, which
    /// the rotated table holds half way along. So the phases -1/8, 1/8, 3/8 and 5/8 give a Gray code.
    Paired(&'a TraceKey),
}

impl BootstrapKey {
    pub fn circuit_bootstrap(
        &self,
        context: &Context,
        inputs: &Lwes,
        centered: bool,
        gadget: Gadget,
        conversion: Conversion,
    ) -> Result<GgswBatch> {
        let (ring, levels) = (self.ring, gadget.levels);
        ensure!(gadget.base_log * levels < 64, "a circuit bootstrap needs half of its last level's weight");
        let (Conversion::Classic(&FunctionalKey { ring: other, .. })
        | Conversion::Refined(&TraceKey { ring: other, .. })
        | Conversion::Paired(&TraceKey { ring: other, .. })) = conversion;
        ensure!(other == ring, "the two keys of a circuit bootstrap are for different rings");
        // A table of one box gives -h for bit 0 and h for bit 1. Adding h makes that 0 or the level's weight.
        let halves: Vec<u64> = (0..levels).map(|level| gadget.weight(level) / 2).collect();
        let rounding = Rounding::plain(1, centered);
        // By input, bit, level and polynomial.
        let rows = match conversion {
            Conversion::Classic(key) => self.classic_rows(context, inputs, rounding, &halves, key)?,
            Conversion::Refined(key) => self.refined_rows(context, inputs, rounding, &halves, key, 1)?,
            Conversion::Paired(key) => self.refined_rows(context, inputs, rounding, &halves, key, 2)?,
        };
        GgswBatch::from_rows(context, ring, gadget, &rows)
    }

    fn classic_rows(
        &self,
        context: &Context,
        inputs: &Lwes,
        rounding: Rounding,
        halves: &[u64],
        key: &FunctionalKey,
    ) -> Result<Vec<u64>> {
        let (ring, dimension) = (self.ring, self.ring.dimension());
        let pairs =
            (0..inputs.rows.len() as u32).flat_map(|input| (0..halves.len() as u32).map(move |level| (input, level)));
        let (repeated, levels): (Vec<u32>, Vec<u32>) = pairs.unzip();
        let entries: Vec<u64> = halves.iter().map(|half| half.wrapping_neg()).collect();
        let tables = Tables::Plain { entries: &entries, tables: 1 };
        let mut bits = self.bootstrap(context, &inputs.select(&repeated)?, rounding, tables, &levels)?;
        for (lwe, &half) in bits.chunks_mut(dimension + 1).zip(halves.iter().cycle()) {
            lwe[dimension] = lwe[dimension].wrapping_add(half);
        }
        let mut rows = memory::zeros(&[levels.len(), ring.rank + 1, ring.words()])?;
        key.rows.multiply(context, &Lwes::new(dimension, &[&bits])?.rows, &mut rows)?;
        Ok(rows)
    }

    fn refined_rows(
        &self,
        context: &Context,
        inputs: &Lwes,
        rounding: Rounding,
        halves: &[u64],
        key: &TraceKey,
        bits: usize,
    ) -> Result<Vec<u64>> {
        let ring = self.ring;
        let (stride, level_words) = (halves.len().next_power_of_two(), (ring.rank + 1) * ring.words());
        ensure!(bits * stride <= ring.size, "the levels of a circuit bootstrap do not fit in its table");
        let table = |_, index, at: usize| match halves.get(at & (stride - 1)) {
            Some(&half) if index == ring.rank => -to_turns(half),
            _ => 0.0,
        };
        // The body row of each level starts as the rotated table, with that level's coefficient brought to the front.
        let distribute = |_, rotated: &[u64], rows: &mut [u64]| {
            for (at, rows) in rows.chunks_mut(level_words).enumerate() {
                let (bit, level) = (at / halves.len(), at % halves.len());
                let row = &mut rows[ring.rank * ring.words()..];
                row.copy_from_slice(rotated);
                glwe::bring_to_front(row, ring.size, bit * ring.size / 2 + level);
                row[ring.dimension()] = row[ring.dimension()].wrapping_add(halves[level]);
            }
        };
        let rounding = Rounding { stride, ..rounding };
        let mut rows = self.rotate(context, inputs, rounding, table, bits * halves.len() * level_words, distribute)?;
        let fill = |level: &mut [u64]| context.proceed().and_then(|()| key.fill_rows(level));
        context.pool().install(|| rows.par_chunks_mut(level_words).try_for_each(fill))?;
        Ok(rows)
    }
}
