//! Integer linear maps on LWE ciphertexts.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::error::ensure;
use crate::simd::dispatch;
use crate::{Context, Lwes, Result, memory};

/// The words of each ciphertext that a dense map adds up at a time. Their sums stay in registers.
const PANEL: usize = 32;
/// A map is dense if it has so many terms for each row and for each input.
const DENSE: usize = 8;

/// Compressed sparse rows, with weights modulo 2^64 and a torus constant for each row.
pub struct SparseMatrix<'a> {
    /// Row i has the entries `starts[i]..starts[i + 1]`.
    pub starts: &'a [u32],
    pub columns: &'a [u32],
    pub weights: &'a [u64],
    pub constants: &'a [u64],
}

pub fn linear_map(context: &Context, matrix: &SparseMatrix, inputs: &Lwes) -> Result<Vec<u64>> {
    let mut output = memory::zeros(&[matrix.constants.len(), inputs.dimension + 1])?;
    write_linear_map(context, matrix, inputs, &mut output)?;
    Ok(output)
}

/// The same, into an `output` that holds zeros.
pub fn write_linear_map(context: &Context, matrix: &SparseMatrix, inputs: &Lwes, output: &mut [u64]) -> Result<()> {
    let SparseMatrix { starts, columns, weights, constants } = *matrix;
    ensure!(
        starts.len() == constants.len() + 1
            && starts.is_sorted()
            && starts[constants.len()] as usize == columns.len()
            && columns.len() == weights.len()
            && output.len() == constants.len() * (inputs.dimension + 1),
        "the arrays of a sparse matrix do not fit together"
    );
    let terms = inputs.select(columns)?.rows;
    if columns.len() > DENSE * constants.len().max(inputs.rows.len()) && repeats_weights(matrix) {
        let share = constants.len().div_ceil(context.threads());
        let shares = output.par_chunks_mut(share * (inputs.dimension + 1)).enumerate();
        return context
            .pool()
            .install(|| shares.try_for_each(|(at, sums)| dense(context, matrix, at * share, inputs, sums)));
    }
    let row = |(row, sum): (usize, &mut [u64])| {
        sum[inputs.dimension] = constants[row];
        dispatch!(context.isa(), |_simd| for entry in starts[row] as usize..starts[row + 1] as usize {
            let weight = weights[entry];
            for (sum, x) in sum.iter_mut().zip(terms[entry]) {
                *sum = sum.wrapping_add(x.wrapping_mul(weight));
            }
        });
        context.proceed()
    };
    context.pool().install(|| output.par_chunks_mut(inputs.dimension + 1).enumerate().try_for_each(row))
}

/// Says whether the middle row has three terms or more for each distinct weight.
fn repeats_weights(matrix: &SparseMatrix) -> bool {
    let row = matrix.constants.len() / 2;
    let weights = &matrix.weights[matrix.starts[row] as usize..matrix.starts[row + 1] as usize];
    3 * BTreeSet::from_iter(weights).len() <= weights.len()
}

/// Computes the rows from `first` on, a panel at a time, so that the inputs stay in the cache for all of them.
///
/// The terms of one weight are added before they are multiplied, and a layer's weights take few values.
fn dense(context: &Context, matrix: &SparseMatrix, first: usize, inputs: &Lwes, sums: &mut [u64]) -> Result<()> {
    let width = inputs.dimension + 1;
    let runs = |row: usize| {
        let entries = matrix.starts[row] as usize..matrix.starts[row + 1] as usize;
        let mut terms: Vec<_> = entries.map(|entry| (matrix.weights[entry], matrix.columns[entry])).collect();
        terms.sort_unstable_by_key(|term| term.0);
        let runs: Vec<_> = terms.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.len())).collect();
        (runs, Vec::from_iter(terms.iter().map(|term| term.1)))
    };
    let rows: Vec<_> = (first..first + sums.len() / width).map(runs).collect();
    let mut panels = memory::Buffer::<[u64; PANEL]>::zeroed(&[inputs.rows.len()])?;
    for start in (0..width).step_by(PANEL) {
        context.proceed()?;
        let (length, panels) = (PANEL.min(width - start), &mut panels[..]);
        panels.iter_mut().zip(&inputs.rows).for_each(|(to, row)| to[..length].copy_from_slice(&row[start..][..length]));
        dispatch!(context.isa(), |_simd| for ((runs, columns), sum) in rows.iter().zip(sums.chunks_mut(width)) {
            let (mut total, mut columns) = ([0u64; PANEL], columns.iter());
            for &(weight, count) in runs {
                let mut run = [0u64; PANEL];
                for &column in columns.by_ref().take(count) {
                    let panel = &panels[column as usize];
                    for word in 0..PANEL {
                        run[word] = run[word].wrapping_add(panel[word]);
                    }
                }
                for word in 0..PANEL {
                    total[word] = total[word].wrapping_add(run[word].wrapping_mul(weight));
                }
            }
            sum[start..][..length].copy_from_slice(&total[..length]);
        });
    }
    let bodies = sums.iter_mut().skip(inputs.dimension).step_by(width);
    bodies.zip(&matrix.constants[first..]).for_each(|(body, constant)| *body = body.wrapping_add(*constant));
    Ok(())
}
