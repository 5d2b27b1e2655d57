//! Integer linear maps on LWE ciphertexts.

use rayon::prelude::*;

use crate::error::ensure;
use crate::simd::dispatch;
use crate::{Context, Lwes, Result, memory};

/// Compressed sparse rows, with weights modulo 2^64 and a torus constant for each row.
pub struct SparseMatrix<'a> {
    /// Row i has the entries `starts[i]..starts[i + 1]`.
    pub starts: &'a [u32],
    pub columns: &'a [u32],
    pub weights: &'a [u64],
    pub constants: &'a [u64],
}

pub fn linear_map(context: &Context, matrix: &SparseMatrix, inputs: &Lwes) -> Result<Vec<u64>> {
    let SparseMatrix { starts, columns, weights, constants } = *matrix;
    ensure!(
        starts.len() == constants.len() + 1
            && starts.is_sorted()
            && starts[constants.len()] as usize == columns.len()
            && columns.len() == weights.len(),
        "the arrays of a sparse matrix do not fit together"
    );
    let terms = inputs.select(columns)?.rows;
    let mut output = memory::zeros(&[constants.len(), inputs.dimension + 1])?;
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
    context.pool().install(|| output.par_chunks_mut(inputs.dimension + 1).enumerate().try_for_each(row))?;
    Ok(output)
}
