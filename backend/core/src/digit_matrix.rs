//! A key switch as a matrix product: the digits of a batch of ciphertexts, times a matrix of words.

use std::array::from_fn;

use rayon::prelude::*;

use crate::memory::Buffer;
use crate::simd::{Simd, dispatch, prefetch_span};
use crate::torus::Word;
use crate::{Context, Gadget, Result};

/// Input coefficients in a block. One panel of one block stays in the first-level cache.
const BLOCK: usize = 32;
/// Ciphertexts that share one pass over the matrix.
const BATCH: usize = 64;
/// The panels that one ciphertext alone reads side by side. Their sums fill AVX2's registers.
const STREAMS: usize = 3;

/// A few columns of one row: 32 narrow words or 16 wide ones, in the type that vectors are loaded from.
type Panel = [f64; PANEL_VALUES];
const PANEL_VALUES: usize = 16;

/// A row for each level of each input coefficient, laid out by block, panel and row.
pub struct DigitMatrix<T> {
    inputs: usize,
    gadget: Gadget,
    columns: usize,
    words: Words<T>,
}

type Fill<T> = dyn Fn(usize, &mut [T]) + Send + Sync;

enum Words<T> {
    Held(Buffer<Panel>),
    OnDemand(Box<Fill<T>>),
}

impl<T: Word> DigitMatrix<T> {
    const PANEL: usize = size_of::<Panel>() / size_of::<T>();

    /// `fill(row, words)` writes one row.
    pub fn new(
        context: &Context,
        inputs: usize,
        gadget: Gadget,
        columns: usize,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Self> {
        let (rows, panels) = (BLOCK * gadget.levels, columns.div_ceil(Self::PANEL));
        let mut words = Buffer::zeroed(&[inputs.div_ceil(BLOCK), panels, rows])?;
        context.pool().install(|| {
            words.par_chunks_mut(panels * rows).enumerate().try_for_each(|(index, block)| {
                Self::write_block((inputs, gadget, columns), &fill, index, block);
                context.proceed()
            })
        })?;
        Ok(Self { inputs, gadget, columns, words: Words::Held(words) })
    }

    /// The same matrix, of which each pass makes one block at a time.
    pub fn on_demand(
        inputs: usize,
        gadget: Gadget,
        columns: usize,
        fill: impl Fn(usize, &mut [T]) + Send + Sync + 'static,
    ) -> Self {
        Self { inputs, gadget, columns, words: Words::OnDemand(Box::new(fill)) }
    }

    fn write_block(
        (inputs, gadget, columns): (usize, Gadget, usize),
        fill: impl Fn(usize, &mut [T]),
        index: usize,
        block: &mut [Panel],
    ) {
        let (rows, mut line) = (BLOCK * gadget.levels, vec![Panel::default(); columns.div_ceil(Self::PANEL)]);
        let used = rows.min(inputs * gadget.levels - index * rows);
        for row in 0..rows {
            if row < used {
                fill(index * rows + row, &mut bytemuck::cast_slice_mut(&mut line)[..columns]);
            } else {
                line.fill(Panel::default());
            }
            line.iter().enumerate().for_each(|(panel, words)| block[panel * rows + row] = *words);
        }
    }

    /// Writes each ciphertext's product to `output`, in 64-bit words. The threads divide the rows of the matrix
    /// between them, so they share its memory traffic too; integer sums do not depend on that division.
    pub fn multiply(&self, context: &Context, ciphertexts: &[&[u64]], output: &mut [u64]) -> Result<()> {
        let (blocks, panels) = (self.inputs.div_ceil(BLOCK), self.columns.div_ceil(Self::PANEL));
        let parts = context.threads().div_ceil(ciphertexts.len().div_ceil(BATCH).max(1));
        let parts = if context.threads() > 1 { 2 * parts } else { 1 }.min(blocks);
        let batch = |(batch, output): (&[&[u64]], &mut [u64])| {
            let part = |part: usize| {
                let mut sums = Buffer::<Panel>::zeroed(&[batch.len(), panels])?;
                let mut digits = vec![T::zeroed(); batch.len() * BLOCK * self.gadget.levels];
                let length = panels * BLOCK * self.gadget.levels;
                let mut made = Buffer::zeroed(&[if let Words::Held(_) = self.words { 0 } else { length }])?;
                for block in part * blocks / parts..(part + 1) * blocks / parts {
                    context.proceed()?;
                    let words = match &self.words {
                        Words::Held(words) => &words[block * length..][..length],
                        Words::OnDemand(fill) => {
                            Self::write_block((self.inputs, self.gadget, self.columns), fill, block, &mut made);
                            &made
                        }
                    };
                    dispatch!(context.isa(), |s| self.add_block(s, (block, words), batch, &mut digits, &mut sums));
                }
                Ok(sums)
            };
            output.fill(0);
            for sums in (0..parts).into_par_iter().map(part).collect::<Result<Vec<_>>>()? {
                for (output, sums) in output.chunks_mut(self.columns).zip(sums.chunks(panels)) {
                    let sums: &[T] = bytemuck::cast_slice(sums);
                    output.iter_mut().zip(sums).for_each(|(x, sum)| *x = x.wrapping_add(sum.widen()));
                }
            }
            Ok(())
        };
        let batches = ciphertexts.par_chunks(BATCH).zip(output.par_chunks_mut(BATCH * self.columns));
        context.pool().install(|| batches.try_for_each(batch))
    }

    #[inline(always)]
    fn add_block<const W: usize, S: Simd<W>>(
        &self,
        s: S,
        (block, words): (usize, &[Panel]),
        batch: &[&[u64]],
        digits: &mut [T],
        sums: &mut [Panel],
    ) {
        let (levels, panels) = (self.gadget.levels, self.columns.div_ceil(Self::PANEL));
        let rows = BLOCK * levels;
        for (ciphertext, digits) in batch.iter().zip(digits.chunks_mut(rows)) {
            for (&x, digits) in ciphertext[block * BLOCK..self.inputs].iter().zip(digits.chunks_mut(levels)) {
                self.gadget.decompose(x, |level, digit| digits[level] = T::from_low_bits(digit));
            }
        }
        let (paired, last) = (batch.len() / 2 * 2, batch.len() - 1);
        let panel = |index: usize| &words[index * rows..][..rows];
        if paired < batch.len() {
            // With little arithmetic, memory is the limit, and it is faster in several streams.
            let (digits, sums, length) = (&digits[last * rows..], &mut sums[last * panels..], panels / STREAMS);
            for first in 0..length {
                let at: [_; STREAMS] = from_fn(|stream| stream * length + first);
                add_panels::<W, S, T, STREAMS, false>(s, at.map(panel), [digits; STREAMS], (sums, at));
            }
            for at in STREAMS * length..panels {
                add_panels::<W, S, T, 1, false>(s, [panel(at)], [digits], (sums, [at]));
            }
        }
        for at in 0..panels {
            for first in (0..paired).step_by(2) {
                let digits = [&digits[first * rows..], &digits[(first + 1) * rows..]];
                let sums = (&mut sums[first * panels..], [at, panels + at]);
                add_panels::<W, S, T, 2, true>(s, [panel(at); 2], digits, sums);
            }
        }
    }
}

/// Adds the rows of each panel, times its digits, to the sum at its place, which stays in registers. `AHEAD` fetches
/// the panel that follows the first.
#[inline(always)]
fn add_panels<const W: usize, S: Simd<W>, T: Word, const COUNT: usize, const AHEAD: bool>(
    s: S,
    mut words: [&[Panel]; COUNT],
    mut digits: [&[T]; COUNT],
    (sums, places): (&mut [Panel], [usize; COUNT]),
) {
    let (rows, mut totals) = (words[0].len(), [[s.splat(0.0); PANEL_VALUES / 2]; COUNT]);
    for index in 0..COUNT {
        (words[index], digits[index]) = (&words[index][..rows], &digits[index][..rows]);
        totals[index][..PANEL_VALUES / W].copy_from_slice(bytemuck::cast_slice(&sums[places[index]]));
    }
    for at in 0..rows {
        if AHEAD {
            prefetch_span(words[0][at].as_ptr(), size_of_val(words[0]), size_of::<Panel>());
        }
        for column in 0..PANEL_VALUES / W {
            for index in 0..COUNT {
                let values = s.load(&words[index][at].as_chunks().0[column]);
                totals[index][column] = s.mul_add_words(values, digits[index][at], totals[index][column]);
            }
        }
    }
    for index in 0..COUNT {
        sums[places[index]].copy_from_slice(bytemuck::cast_slice(&totals[index][..PANEL_VALUES / W]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Isa, Seed};

    fn matches_the_plain_product<T: Word>(gadget: Gadget) {
        let (inputs, columns, count) = (75, 235, 67);
        let seed = Seed::from([5; 32]);
        let mut words = vec![0u64; count * inputs];
        seed.stream(usize::MAX).fill(&mut words);
        let ciphertexts: Vec<_> = words.chunks(inputs).collect();
        let mut expected = vec![0u64; count * columns];
        for (ciphertext, sums) in ciphertexts.iter().zip(expected.chunks_mut(columns)) {
            for (index, &x) in ciphertext.iter().enumerate() {
                gadget.decompose(x, |level, digit| {
                    let mut row = vec![T::zeroed(); columns];
                    seed.stream(index * gadget.levels + level).fill(&mut row);
                    sums.iter_mut()
                        .zip(row)
                        .for_each(|(sum, x)| *sum = sum.wrapping_add(x.widen().wrapping_mul(digit)));
                });
            }
        }
        for (isa, threads) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 3)]) {
            let context = Context::new(threads, isa).unwrap();
            let matrix =
                DigitMatrix::<T>::new(&context, inputs, gadget, columns, |row, words| seed.stream(row).fill(words));
            let mut output = vec![1; expected.len()];
            matrix.unwrap().multiply(&context, &ciphertexts, &mut output).unwrap();
            assert_eq!(output, expected);
        }
    }

    #[test]
    fn both_word_sizes_match_the_plain_product() {
        for (base_log, levels) in [(3, 5), (8, 4), (1, 1)] {
            matches_the_plain_product::<u32>(Gadget::new(base_log, levels).unwrap());
            matches_the_plain_product::<u64>(Gadget::new(2 * base_log, levels).unwrap());
        }
    }
}
