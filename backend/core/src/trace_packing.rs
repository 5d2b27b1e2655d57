//! LWE ciphertexts become the boxes of an encrypted table by traces (Guimarães §4.1.7), on log N small keys.

use rayon::prelude::*;

use crate::error::ensure;
use crate::glwe::{self, Glwes};
use crate::trace::Tracer;
use crate::{Context, Lwes, Result, TraceKey, memory};

/// The most inputs that one thread merges at a time.
const SMALL_BRANCH: usize = 64;

impl TraceKey {
    /// Returns a GLWE ciphertext for each run of `boxes` inputs. Unless it is to `fill` its box, an input takes only
    /// the first coefficient.
    pub fn pack(&self, context: &Context, inputs: &Lwes, boxes: usize, fill: bool) -> Result<Vec<u64>> {
        let ring = self.ring;
        inputs.expect_dimension(ring.dimension())?;
        ensure!(boxes.is_power_of_two() && boxes <= ring.size, "a packed table's boxes must divide N");
        ensure!(inputs.rows.len().is_multiple_of(boxes), "a table takes {boxes} ciphertexts");
        let mut output = memory::zeros(&[inputs.rows.len() / boxes, ring.words()])?;
        let tables = inputs.rows.par_chunks(boxes).zip(output.par_chunks_mut(ring.words()));
        context.pool().install(|| tables.try_for_each(|(lwes, words)| self.pack_one(context, lwes, words)))?;
        if fill {
            output.chunks_mut(ring.size).for_each(|polynomial| fill_boxes(polynomial, ring.size / boxes));
        }
        Ok(output)
    }

    fn pack_one(&self, context: &Context, lwes: &[&[u64]], words: &mut [u64]) -> Result<()> {
        let (mut tracer, mut stack) = self.merged(context, lwes)?;
        tracer.project(lwes.len().ilog2() as usize, &mut [stack.get_mut(0)]);
        glwe::to_words(stack.get(0), self.ring.size, words);
        Ok(())
    }

    /// Merges the inputs into the first ciphertext of a stack. They are the leaves of a tree, in bit-reversed order.
    /// Threads share its large branches, and the stack holds the unfinished branches of a small one.
    fn merged(&self, context: &Context, lwes: &[&[u64]]) -> Result<(Tracer<'_>, Glwes)> {
        let (ring, depth) = (self.ring, lwes.len().ilog2());
        if lwes.len() > SMALL_BRANCH {
            let half = |odd| self.merged(context, &Vec::from_iter(lwes.iter().copied().skip(odd).step_by(2)));
            let (even, odd) = rayon::join(|| half(0), || half(1));
            let ((mut tracer, mut even), (_, mut odd)) = (even?, odd?);
            tracer.merge(depth as usize - 1, even.get_mut(0), odd.get_mut(0));
            return Ok((tracer, even));
        }
        let (mut tracer, mut stack) = (Tracer::new(self)?, Glwes::new(ring, depth as usize + 1)?);
        for leaf in 0..lwes.len() {
            context.proceed()?;
            let (top, place) = (leaf.count_ones() as usize, leaf.reverse_bits().unbounded_shr(usize::BITS - depth));
            glwe::embed(ring, lwes[place], stack.get_mut(top));
            for step in 0..leaf.trailing_ones() as usize {
                let (even, odd) = stack.pair_mut(top - step - 1, top - step);
                tracer.merge(step, even, odd);
            }
        }
        Ok((tracer, stack))
    }
}

/// Multiplies by 1 + X + ... + X^(width - 1), which copies the first coefficient of each box to the others.
fn fill_boxes(polynomial: &mut [u64], width: usize) {
    let old = polynomial.to_vec();
    let wrapped = old[old.len() - width..].iter().map(|word| word.wrapping_neg());
    let mut sum = wrapped.clone().fold(0, u64::wrapping_add);
    for (word, leaving) in polynomial.iter_mut().zip(wrapped.chain(old.iter().copied())) {
        sum = sum.wrapping_add(*word).wrapping_sub(leaving);
        *word = sum;
    }
}
