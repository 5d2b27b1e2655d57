//! Blind rotation, classic and extended, behind one entry point.

use rayon::prelude::*;

use crate::fourier::{Difference, Matrices, Prefetch, Product};
use crate::glwe::{self, Glwes};
use crate::glwe_encryption::{self, phase_factor};
use crate::{Context, Gadget, Lwes, Noise, Result, Ring, Rounding, SecretKey, Seeded, memory};

/// The accumulators that share one pass over the key must stay in the second-level cache.
const TILE_BYTES: usize = 256 << 10;

/// A GGSW encryption of each bit of the input key.
pub struct BootstrapKey {
    pub(crate) ring: Ring,
    ggsws: Matrices,
}

impl BootstrapKey {
    pub(crate) fn generate(
        context: &Context,
        (from, to): (&SecretKey, &SecretKey),
        ring: Ring,
        gadget: Gadget,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let rows = (ring.rank + 1) * gadget.levels;
        glwe_encryption::encrypt(context, ring, to, noise, from.dimension() * rows, |row, words| {
            let factor = from.bits[row / rows] * gadget.weight(row % gadget.levels);
            phase_factor(ring, to, row % rows / gadget.levels, factor, words);
        })
    }

    pub(crate) fn expand(context: &Context, seeded: &Seeded, ring: Ring, gadget: Gadget) -> Result<Self> {
        Ok(Self { ring, ggsws: seeded.expand_matrices(context, ring, ring.rank + 1, gadget)? })
    }

    /// Rotates a table by the phase of each input, and returns `width` words for each.
    ///
    /// `table(input, polynomial, coefficient)` is a GLWE ciphertext of `extension * N` coefficients, in turns.
    /// `finish(input, glwe, words)` reads the rotated table: of an extended one, every `extension`-th coefficient.
    pub(crate) fn rotate(
        &self,
        context: &Context,
        inputs: &Lwes,
        rounding: Rounding,
        table: impl Fn(usize, usize, usize) -> f64 + Sync,
        width: usize,
        finish: impl Fn(usize, &[u64], &mut [u64]) + Sync,
    ) -> Result<Vec<u64>> {
        let (ring, slots) = (self.ring, rounding.extension);
        rounding.check(ring)?;
        inputs.expect_dimension(self.ggsws.count())?;
        let mut output = memory::zeros(&[inputs.rows.len(), width])?;
        let share = context.share(inputs.rows.len(), TILE_BYTES / (slots * ring.words() * size_of::<f64>()));
        let tile = |(tile, (lwes, output)): (usize, (&[&[u64]], &mut [u64]))| {
            let exponents: Vec<_> = lwes.iter().map(|lwe| rounding.exponents(ring, lwe)).collect();
            let mut accumulators = Glwes::new(ring, lwes.len() * slots)?;
            let length = slots * ring.size;
            for (member, exponents) in exponents.iter().enumerate() {
                for (slot, index) in (0..slots).flat_map(|slot| (0..=ring.rank).map(move |index| (slot, index))) {
                    glwe::update(accumulators.get_mut(member * slots + slot), ring.size, index, |j, _| {
                        let at = j * slots + slot + exponents[inputs.dimension];
                        let value = table(tile * share + member, index, at & (length - 1));
                        if at & length == 0 { value } else { -value }
                    });
                }
            }
            self.rotate_tile(context, &exponents, slots, &mut accumulators)?;
            let mut words = vec![0; ring.words()];
            for (member, output) in output.chunks_mut(width).enumerate() {
                glwe::to_words(accumulators.get(member * slots), ring.size, &mut words);
                finish(tile * share + member, &words, output);
            }
            Result::Ok(())
        };
        let tiles = inputs.rows.par_chunks(share).zip(output.par_chunks_mut(share * width));
        context.pool().install(|| tiles.enumerate().with_max_len(1).try_for_each(tile))?;
        Ok(output)
    }

    /// Slot j holds the coefficients that are j modulo `slots`, and only slot 0 is read at the end. The steps are
    /// sorted by the power of two that divides their exponent (ePrint 2025/2214): once every exponent left is a
    /// multiple of `gap`, only every `gap`-th slot can still reach slot 0, and the others are dropped.
    fn rotate_tile(&self, context: &Context, exponents: &[Vec<usize>], slots: usize, glwes: &mut Glwes) -> Result<()> {
        let members = |gap: usize, bit: usize| {
            let exponents = exponents.iter().map(move |exponents| exponents[bit]).enumerate();
            exponents.filter(move |&(_, a)| a != 0 && 1 << (a | slots).trailing_zeros() == gap)
        };
        let steps = (0..=slots.ilog2()).flat_map(|power| (0..self.ggsws.count()).map(move |bit| (1 << power, bit)));
        let mut steps = steps.filter(|&(gap, bit)| members(gap, bit).next().is_some()).peekable();
        let (mut product, mut held) = (Product::new(&self.ggsws)?, Product::new(&self.ggsws)?);
        while let Some((gap, bit)) = steps.next() {
            context.proceed()?;
            let products = members(gap, bit).count() * slots / gap;
            let next = steps.peek().map(|&(_, next)| Prefetch::new(&self.ggsws, next, products));
            let (ggsw, ahead) = (self.ggsws.get(bit), &mut next.unwrap_or_default());
            for (member, a) in members(gap, bit) {
                let (first, step) = (member * slots, a % slots);
                // Slot j reads slot j - step, and the live slots form one cycle. Going down it, each is read
                // before it changes, provided that the digits for the last one are taken first.
                held.decompose(rotated(glwes, first, slots, step, a), ahead);
                let mut slot = 0;
                while slot != step {
                    product.decompose(rotated(glwes, first, slots, slot, a), ahead);
                    product.multiply_into(ggsw, glwes.get_mut(first + slot), ahead);
                    slot = (slot + slots - step) % slots;
                }
                held.multiply_into(ggsw, glwes.get_mut(first + step), ahead);
            }
        }
        Ok(())
    }
}

/// One slot of (X^a - 1) times the extended accumulator that starts at `first`.
fn rotated(glwes: &Glwes, first: usize, slots: usize, slot: usize, a: usize) -> Difference<'_> {
    let source = (slot + slots - a % slots) % slots;
    Difference { plus: glwes.get(first + source), shift: (a + source) / slots, minus: glwes.get(first + slot) }
}
