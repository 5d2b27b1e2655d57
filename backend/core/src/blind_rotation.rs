//! Blind rotation. It has one entry point, and the key's method chooses the variant.

use std::ops::Range;

use rayon::prelude::*;

use crate::automorphic_rotation::{self, Automorphisms};
use crate::block_rotation::Blocks;
use crate::error::ensure;
use crate::fourier::{Matrices, Shape, UnfoldedKey, WIDEST_EXTENSION};
use crate::glwe::{self, Glwes};
use crate::glwe_encryption::{self, phase_factor};
use crate::torus::to_turns;
use crate::{
    Context, Gadget, Lwes, Method, Noise, Result, Ring, Rounding, SecretKey, Seeded, classic_rotation, memory,
    unfolded_rotation,
};

/// The accumulators that share one pass over the key must stay in the second-level cache.
const TILE_BYTES: usize = 256 << 10;
/// Expanding a key costs more than those misses do.
const SEEDED_TILE_BYTES: usize = 2 << 20;
/// So does reading an unfolded key, which therefore serves this many slots of any size.
const UNFOLDED_TILE: usize = 8;
/// The GGSW ciphertexts of a seeded key that are expanded at a time.
const WINDOW: usize = 8;

pub struct BootstrapKey {
    pub(crate) ring: Ring,
    from: usize,
    method: Method,
    steps: Steps,
    /// A GLWE ciphertext of nearly zero, in turns, which makes a table's digits random. A bare table is smooth, so the
    /// floating-point error of its product would lie at the lowest frequencies, where the key's mean multiplies it:
    /// that one step could add the error of N / 25 others. For exact products it is zero, and the model has that term.
    blank: Vec<f64>,
}

enum Steps {
    /// A GGSW encryption of each bit of the input key.
    Classic(Matrices),
    /// The same, expanded as it is used (Guimarães §4.2.2).
    Seeded {
        key: Seeded<'static>,
        shape: Shape,
        exact: bool,
    },
    Blocks(Blocks),
    Unfolded(UnfoldedKey),
    Automorphic(Automorphisms),
}

impl BootstrapKey {
    /// The GLWE ciphertexts in a key.
    pub(crate) fn rows(from: usize, ring: Ring, gadget: Gadget, method: Method) -> usize {
        if method == Method::Automorphisms {
            let (ggsws, switches) = automorphic_rotation::rows(from, ring, gadget);
            return ggsws + switches;
        }
        let (width, terms) = method.step();
        from / width * terms * (ring.rank + 1) * gadget.levels
    }

    pub(crate) fn generate(
        context: &Context,
        (from, to): (&SecretKey, &SecretKey),
        (ring, gadget): (Ring, Gadget),
        method: Method,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        ensure!(method.suits(from), "the secret key is not of the kind that {method:?} rotates by");
        let (count, rows) = (Self::rows(from.dimension(), ring, gadget, method), (ring.rank + 1) * gadget.levels);
        glwe_encryption::encrypt(context, ring, to, noise, count, |row, words| {
            if method == Method::Automorphisms {
                return automorphic_rotation::message((from, to), ring, gadget, row, words);
            }
            let factor = method.selected(from, row / rows) * gadget.weight(row % gadget.levels);
            phase_factor(ring, to, row % rows / gadget.levels, factor, words);
        })
    }

    pub(crate) fn expand(
        context: &Context,
        seeded: &Seeded,
        from: usize,
        (ring, gadget): (Ring, Gadget),
        (method, stays_seeded): (Method, bool),
    ) -> Result<Self> {
        let ggsws = || seeded.expand_matrices(context, ring, ring.rank + 1, gadget);
        let shape = Shape { size: ring.size, inputs: ring.rank + 1, gadget, columns: ring.rank + 1 };
        let steps = match method {
            Method::Classic if stays_seeded => Steps::Seeded { key: seeded.to_owned()?, shape, exact: context.exact() },
            Method::Classic => Steps::Classic(ggsws()?),
            Method::Unfolded(bits) => {
                let fill = |ggsw, row, words: &mut _| seeded.expand_glwe(ring, ggsw * shape.rows() + row, words);
                Steps::Unfolded(UnfoldedKey::new(context, shape, (from / bits, bits), fill)?)
            }
            Method::Blocks(length) => Steps::Blocks(Blocks::new(context, ring, length, ggsws()?)?),
            Method::Automorphisms => Steps::Automorphic(Automorphisms::expand(context, seeded, from, ring, gadget)?),
        };
        // The last row of a GGSW ciphertext holds at most one unit of the last digit, in one coefficient.
        let mut words = vec![0; ring.words()];
        if !context.exact() {
            seeded.expand_glwe(ring, (ring.rank + 1) * gadget.levels - 1, &mut words);
        }
        Ok(Self { ring, from, method, steps, blank: words.into_iter().map(to_turns).collect() })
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
        inputs.expect_dimension(self.from)?;
        let widest = match self.steps {
            Steps::Classic(_) | Steps::Blocks(_) => slots,
            Steps::Unfolded(_) => WIDEST_EXTENSION,
            Steps::Seeded { .. } | Steps::Automorphic(_) => 1,
        };
        ensure!(slots <= widest, "this kind of bootstrap key takes an extension of at most {widest}, not {slots}");
        let mut output = memory::zeros(&[inputs.rows.len(), width])?;
        let (tiles, mut rest) = (self.tiles(context, inputs, slots), &mut output[..]);
        let outputs: Vec<_> = tiles.iter().filter_map(|tile| rest.split_off_mut(..tile.len() * width)).collect();
        let alone = tiles.len() < context.threads();
        let tile = |(tile, output): (&Range<usize>, &mut [u64])| {
            let lwes = &inputs.rows[tile.clone()];
            let exponents: Vec<_> = lwes.iter().map(|lwe| rounding.exponents(ring, self.method, lwe)).collect();
            let mut accumulators = Glwes::new(ring, lwes.len() * slots)?;
            let length = slots * ring.size;
            for (member, exponents) in exponents.iter().enumerate() {
                for (slot, index) in (0..slots).flat_map(|slot| (0..=ring.rank).map(move |index| (slot, index))) {
                    glwe::update(accumulators.get_mut(member * slots + slot), ring.size, index, |j, _| {
                        let at = j * slots + slot + exponents[inputs.dimension];
                        let value = table(tile.start + member, index, at & (length - 1));
                        self.blank[index * ring.size + j] + if at & length == 0 { value } else { -value }
                    });
                }
            }
            self.rotate_tile(context, &exponents, (slots, alone), &mut accumulators)?;
            let mut words = vec![0; ring.words()];
            for (member, output) in output.chunks_mut(width).enumerate() {
                glwe::to_words(accumulators.get(member * slots), ring.size, &mut words);
                finish(tile.start + member, &words, output);
            }
            Result::Ok(())
        };
        context.pool().install(|| tiles.par_iter().zip(outputs).with_max_len(1).try_for_each(tile))?;
        Ok(output)
    }

    /// The inputs that share each pass over the key. Where sums of the key can be shared too, the repeats of one
    /// input stay together, as far as the threads allow.
    fn tiles(&self, context: &Context, inputs: &Lwes, slots: usize) -> Vec<Range<usize>> {
        let (rows, count) = (&inputs.rows, inputs.rows.len());
        let bytes = if let Steps::Seeded { .. } = self.steps { SEEDED_TILE_BYTES } else { TILE_BYTES };
        let least = if let Steps::Unfolded(_) = self.steps { UNFOLDED_TILE.div_ceil(slots) } else { 1 };
        let share = context.share(count, least.max(bytes / (slots * self.ring.words() * size_of::<f64>())));
        let shares_sums = matches!(self.steps, Steps::Blocks(_) | Steps::Unfolded(_)) && slots == 1;
        let most = if shares_sums { context.share(count, 256).max(share) } else { share };
        let (mut tiles, mut start) = (Vec::new(), 0);
        while start < count {
            let last = count.min(start + most);
            let end = (start + share..last).find(|&at| !std::ptr::eq(rows[at], rows[at - 1])).unwrap_or(last);
            tiles.push(start..end);
            start = end;
        }
        tiles
    }

    fn rotate_tile(
        &self,
        context: &Context,
        exponents: &[Vec<usize>],
        (slots, alone): (usize, bool),
        glwes: &mut Glwes,
    ) -> Result<()> {
        match &self.steps {
            Steps::Classic(ggsws) => classic_rotation::rotate(context, (ggsws, 0), exponents, slots, glwes),
            Steps::Seeded { key, shape, exact } => (0..self.from).step_by(WINDOW).try_for_each(|first| {
                let fill =
                    |ggsw, row, words: &mut _| key.expand_glwe(self.ring, (first + ggsw) * shape.rows() + row, words);
                let ggsws =
                    Matrices::new(&context.with_exact_products(*exact), *shape, WINDOW.min(self.from - first), fill)?;
                classic_rotation::rotate(context, (&ggsws, first), exponents, 1, glwes)
            }),
            Steps::Unfolded(key) => unfolded_rotation::rotate(
                context,
                (key, self.ring, self.method.step().0),
                exponents,
                (slots, alone),
                glwes,
            ),
            Steps::Blocks(blocks) => blocks.rotate(context, exponents, slots, glwes),
            Steps::Automorphic(key) => (exponents.iter().enumerate())
                .try_for_each(|(member, exponents)| key.rotate(context, exponents, glwes.get_mut(member))),
        }
    }
}
