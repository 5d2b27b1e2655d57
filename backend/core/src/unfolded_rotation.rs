//! The unfolded rotation, which takes several bits of a binary key in a step. The step multiplies the accumulator by a
//! sum of GGSW ciphertexts, each times a monomial.
//!
//! That sum does not depend on the accumulator. It is usually made in registers as the product needs it. But idle
//! threads make it ahead of time, and tables that are read on one input share it (Guimarães §4.2.1).

use rayon::prelude::*;

use crate::fourier::{Chain, Difference, Prefetch, UnfoldedKey};
use crate::glwe::Glwes;
use crate::memory::Buffer;
use crate::{Context, Result, Ring};

/// The steps that are prepared at a time, for each thread.
const STEPS_AHEAD: usize = 2;

/// `alone` says that other threads have nothing to do. It changes no bit of the result.
pub fn rotate(
    context: &Context,
    (key, ring, bits): (&UnfoldedKey, Ring, usize),
    exponents: &[Vec<usize>],
    alone: bool,
    glwes: &mut Glwes,
) -> Result<()> {
    let steps: Vec<Vec<&[usize]>> = exponents.iter().map(|exponents| exponents.chunks_exact(bits).collect()).collect();
    let (mut chain, zero) = (Chain::new(key, steps.len())?, Glwes::new(ring, 1)?);
    for (member, steps) in steps.iter().enumerate() {
        // Each step falls short by half the sum of its exponents, rounded down.
        let shift = steps.iter().fold(0, |shift, step| (shift + step.iter().sum::<usize>() / 2) % (2 * ring.size));
        chain.start(member, Difference { plus: glwes.get(member), shift, minus: zero.get(0) });
    }
    match &steps[..] {
        [steps] if alone => with_helpers(context, key, steps, &mut chain)?,
        _ => in_turn(context, key, &steps, &mut chain)?,
    }
    (0..steps.len()).for_each(|member| chain.finish(member, glwes.get_mut(member)));
    Ok(())
}

/// `steps` holds the exponents of each step, for each accumulator.
fn in_turn(context: &Context, key: &UnfoldedKey, steps: &[Vec<&[usize]>], chain: &mut Chain) -> Result<()> {
    let members: Vec<usize> = (0..steps.len()).collect();
    let (shared, single): (Vec<_>, Vec<_>) =
        members.chunk_by(|&a, &b| steps[a] == steps[b]).partition(|run| run.len() > 1);
    let mut matrix = Buffer::zeroed(&[shared.len().min(1), key.matrix_length()])?;
    for step in 0..steps[0].len() {
        context.proceed()?;
        let (early, late) = Prefetch::phases(key, key.terms(step), steps.len());
        if step > 0 {
            chain.decompose(early);
        }
        chain.multiply(step, &Vec::from_iter(single.iter().map(|run| (run[0], steps[run[0]][step]))), late);
        for run in &shared {
            key.sum(step, steps[run[0]][step], &mut matrix);
            run.iter().for_each(|&member| chain.multiply_by(&matrix, (member, steps[member][step])));
        }
    }
    Ok(())
}

/// One thread multiplies by some steps' sums, then joins the others in making the next ones.
fn with_helpers(context: &Context, key: &UnfoldedKey, steps: &[&[usize]], chain: &mut Chain) -> Result<()> {
    let (count, length) = ((STEPS_AHEAD * context.threads()).min(steps.len()), key.matrix_length());
    let (mut ready, mut next) = (Buffer::zeroed(&[count, length])?, Buffer::zeroed(&[count, length])?);
    for first in (0..steps.len() + count).step_by(count) {
        context.proceed()?;
        let multiply = || {
            for (matrix, step) in ready.chunks(length).zip(first.saturating_sub(count)..first.min(steps.len())) {
                if step > 0 {
                    chain.decompose(Prefetch::phases(key, matrix, 1).0);
                }
                chain.multiply_by(matrix, (0, steps[step]));
            }
        };
        let coming = next.par_chunks_mut(length).zip(first.min(steps.len())..steps.len());
        rayon::join(multiply, || coming.for_each(|(matrix, step)| key.sum(step, steps[step], matrix)));
        (ready, next) = (next, ready);
    }
    Ok(())
}
