//! The stages of the transforms between slots and coefficients, on ciphertexts.

use lathe_core::{Context, Result};

use super::Run;
use super::plain::Plain;
use super::plan::Stage;
use crate::Scheme;
use crate::rns::{GiantStep, Plaintext, Polynomial, each};

/// The diagonals of each stage, by giant step and then by baby step.
pub fn matrices(context: &Context, scheme: &Scheme, plain: &Plain, stages: &[Stage]) -> Result<Vec<Vec<Plaintext>>> {
    let matrix = |at: usize| {
        let (stage, shift) = (stages[at], stages[..at].iter().map(|earlier| earlier.shift()).sum());
        let (columns, rns) = (columns(context, plain, stage)?, scheme.rns_of(stage.key(0))?);
        each(context, stage.diagonals(), |number| {
            rns.plaintext(context, &plain.coefficients(diagonal(stage, &columns, shift, number)))
        })
    };
    (0..stages.len()).map(matrix).collect()
}

/// Which of the slots that a stage mixes with each other a slot is.
fn digit(stage: Stage, row: usize, place: usize) -> usize {
    (place >> stage.low) * stage.rows() + row % stage.rows()
}

/// What a stage makes of ones in all the slots that have a digit, for each digit.
fn columns(context: &Context, plain: &Plain, stage: Stage) -> Result<Vec<Vec<u64>>> {
    let length = stage.dimension() / 2;
    each(context, stage.rows() << (stage.high - stage.low), |own| {
        let has_it = |at: usize| u64::from(digit(stage, at / length, at % length) == own);
        let mut values: Vec<_> = (0..2 * length).map(has_it).collect();
        plain.butterflies(&mut values, stage.butterflies(), stage.wide);
        Ok(values)
    })
}

/// The slots of a diagonal, for a source that is rotated by `shift`. They are rotated back by the giant steps to come.
fn diagonal(stage: Stage, columns: &[Vec<u64>], shift: usize, number: usize) -> Vec<u64> {
    let (giant, (baby, swaps)) = (number / stage.baby_steps() * stage.giant(), stage.baby(number % stage.baby_steps()));
    let length = stage.dimension() / 2;
    let entry = |at: usize| {
        let (row, target) = (at / length, (at + shift + stage.shift() + 2 * length - giant) % length);
        let source = (target + giant + baby).wrapping_sub(stage.shift());
        let source = if stage.wraps { source % length } else { source };
        if source < length { columns[digit(stage, row ^ swaps, source)][row * length + target] } else { 0 }
    };
    (0..2 * length).map(entry).collect()
}

impl Run<'_> {
    /// Multiplies by a stage's matrix, and keeps the primes of the next level.
    pub(super) fn stage(
        &self,
        (stage, matrix): (Stage, &[Plaintext]),
        source: &[Polynomial],
        kept: usize,
    ) -> Result<Vec<Polynomial>> {
        let rotation = |kind| Ok(self.key(kind)?.as_rotation());
        let babies: Vec<_> =
            [Ok(None)].into_iter().chain(self.plan.baby_keys(stage).map(rotation)).collect::<Result<_>>()?;
        let giant = |(number, diagonals): (usize, _)| {
            let rotation = if number > 0 { rotation(stage.key(stage.giant()))? } else { None };
            Ok(GiantStep { diagonals: (0..).zip(diagonals).collect(), rotation })
        };
        let giants: Vec<_> = matrix.chunks(babies.len()).enumerate().rev().map(giant).collect::<Result<_>>()?;
        self.scheme.rns_of(stage.key(0))?.diagonal_product(self.context, source, (&babies, &giants), kept)
    }
}
