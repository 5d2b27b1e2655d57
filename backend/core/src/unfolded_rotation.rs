//! The unfolded rotation, which takes several bits of a binary key in a step. The step multiplies the accumulator by a
//! sum of GGSW ciphertexts, each times a monomial.
//!
//! That sum does not depend on the accumulator. It is usually made in registers as the product needs it. But idle
//! threads make it ahead of time, and tables that are read on one input share it (Guimarães §4.2.1).
//!
//! The steps of an extended rotation are sorted as those of a classic one are. Once all exponents that are left are
//! multiples of a gap, the slots between the gaps are dropped, and the rest are an accumulator of fewer slots.

use rayon::prelude::*;

use crate::fourier::{Chain, Difference, Extension, Prefetch, UnfoldedKey};
use crate::glwe::Glwes;
use crate::memory::Buffer;
use crate::{Context, Result, Ring};

/// The steps that are prepared at a time, for each thread.
const STEPS_AHEAD: usize = 2;

/// The steps of one rotation.
#[derive(PartialEq)]
struct Steps {
    /// For each step, the largest power of two, up to the number of slots, that divides all its exponents.
    gaps: Vec<usize>,
    /// The exponents, each divided by its step's gap.
    exponents: Vec<usize>,
    bits: usize,
}

impl Steps {
    fn new(exponents: &[usize], bits: usize, slots: usize) -> Self {
        let gap = |step: &[usize]| 1 << step.iter().fold(slots, |all, a| all | a).trailing_zeros();
        let gaps: Vec<usize> = exponents.chunks_exact(bits).map(gap).collect();
        Self { exponents: (0..gaps.len() * bits).map(|at| exponents[at] / gaps[at / bits]).collect(), gaps, bits }
    }

    fn get(&self, step: usize) -> &[usize] {
        &self.exponents[step * self.bits..][..self.bits]
    }

    /// Each step falls short by half the sum of its exponents, rounded down. This adds those up, modulo `period`.
    fn shortfall(&self, period: usize) -> usize {
        let each = self.gaps.iter().enumerate().map(|(step, gap)| self.get(step).iter().sum::<usize>() / 2 * gap);
        each.fold(0, |sum, short| (sum + short) % period)
    }
}

/// `alone` says that other threads have nothing to do. It changes no bit of the result.
pub fn rotate(
    context: &Context,
    (key, ring, bits): (&UnfoldedKey, Ring, usize),
    exponents: &[Vec<usize>],
    (slots, alone): (usize, bool),
    glwes: &mut Glwes,
) -> Result<()> {
    let steps: Vec<_> = exponents.iter().map(|exponents| Steps::new(exponents, bits, slots)).collect();
    let (mut chain, zero) = (Chain::new(key, steps.len(), slots)?, Glwes::new(ring, 1)?);
    for (member, steps) in steps.iter().enumerate() {
        let shift = steps.shortfall(2 * ring.size * slots);
        for source in 0..slots {
            let (plus, to) = (glwes.get(member * slots + source), source + shift);
            chain.start((member, to % slots), Difference { plus, shift: to / slots, minus: zero.get(0) });
        }
    }
    for gap in (0..=slots.ilog2()).map(|power| 1 << power) {
        let extension = key.extension(slots / gap)?;
        match &steps[..] {
            [steps] if alone => with_helpers(context, key, (gap, extension), steps, &mut chain)?,
            _ => in_turn(context, key, (gap, extension), &steps, &mut chain)?,
        }
    }
    (0..steps.len()).for_each(|member| chain.finish(member, glwes.get_mut(member * slots)));
    Ok(())
}

/// Takes the steps that have this gap, in each accumulator.
fn in_turn(
    context: &Context,
    key: &UnfoldedKey,
    (gap, extension): (usize, &Extension),
    steps: &[Steps],
    chain: &mut Chain,
) -> Result<()> {
    let members: Vec<usize> = (0..steps.len()).collect();
    let runs: Vec<_> = members.chunk_by(|&a, &b| steps[a] == steps[b]).collect();
    let shares = usize::from(runs.len() < members.len());
    let mut matrices = Buffer::zeroed(&[shares, extension.slots, key.matrix_length()])?;
    for step in 0..steps[0].gaps.len() {
        context.proceed()?;
        let due = runs.iter().filter(|run| steps[run[0]].gaps[step] == gap);
        let (shared, single): (Vec<&[usize]>, Vec<_>) = due.clone().partition(|run| run.len() > 1);
        let due: Vec<usize> = due.flat_map(|run| run.iter().copied()).collect();
        if due.is_empty() {
            continue;
        }
        let (early, late) = Prefetch::phases(key, key.terms(step), due.len() * extension.slots);
        chain.decompose(extension, &due, early);
        let single = Vec::from_iter(single.iter().map(|run| (run[0], steps[run[0]].get(step))));
        chain.multiply(extension, step, &single, late);
        for run in &shared {
            let exponents = steps[run[0]].get(step);
            key.sum(extension, step, exponents, &mut matrices);
            run.iter().for_each(|&member| chain.multiply_by(extension, &matrices, (member, exponents)));
        }
    }
    Ok(())
}

/// The same for one accumulator. One thread multiplies by some steps' sums, then joins the others in making the next.
fn with_helpers(
    context: &Context,
    key: &UnfoldedKey,
    (gap, extension): (usize, &Extension),
    steps: &Steps,
    chain: &mut Chain,
) -> Result<()> {
    let due: Vec<usize> = (0..steps.gaps.len()).filter(|&step| steps.gaps[step] == gap).collect();
    let (count, length) = ((STEPS_AHEAD * context.threads()).min(due.len()), extension.slots * key.matrix_length());
    let (mut ready, mut next) = (Buffer::zeroed(&[count, length])?, Buffer::zeroed(&[count, length])?);
    let mut present: &[usize] = &[];
    for coming in due.chunks(count.max(1)).chain([&[][..]]) {
        context.proceed()?;
        let multiply = || {
            for (matrices, &step) in ready.chunks(length).zip(present) {
                chain.decompose(extension, &[0], Prefetch::phases(key, matrices, extension.slots).0);
                chain.multiply_by(extension, matrices, (0, steps.get(step)));
            }
        };
        let sums = next.par_chunks_mut(length).zip(coming);
        rayon::join(multiply, || sums.for_each(|(sum, &step)| key.sum(extension, step, steps.get(step), sum)));
        (ready, next, present) = (next, ready, coming);
    }
    Ok(())
}
