//! The middle of a gadget product. A leaf of each row takes its last pass, meets the key, and takes its first inverse
//! pass, so the sums are never stored.

use bytemuck::Pod;

use super::butterfly::{Butterflies, Leaf};
use super::prefetch::Prefetch;
use crate::simd::Simd;

/// As many leaves of each row as there are `powers`, and the part of a matrix that they meet.
pub struct Leaves<'a, V, const W: usize> {
    pub rows: &'a mut [Leaf<V, W>],
    pub row_length: usize,
    pub powers: &'a [Leaf<V, W>],
    pub key: &'a [Leaf<V, W>],
    /// The distance in the key from one column to the next.
    pub column_length: usize,
    pub columns: usize,
}

impl<V: Pod, const W: usize> Leaves<'_, V, W> {
    /// Replaces the first rows by the columns of the product. `spectra` has room for a leaf of each row that is read.
    #[inline(always)]
    pub fn multiply<S: Simd<W, V = V>>(self, s: S, spectra: &mut [Leaf<V, W>], ahead: &mut Prefetch) {
        let Self { rows, row_length, powers, key, column_length, columns } = self;
        for (leaf, powers) in powers.iter().enumerate() {
            for (index, spectrum) in spectra.iter_mut().enumerate() {
                ahead.tick(W * W);
                *spectrum = s.leaf::<false>(rows[index * row_length + leaf], powers);
            }
            for column in 0..columns {
                let key = &key[(leaf * columns + column) * column_length..][..spectra.len()];
                let mut sum = spectra[0];
                for t in 0..W {
                    sum[t] = s.times::<false>(sum[t], key[0][t]);
                }
                for (spectrum, key) in spectra[1..].iter().zip(&key[1..]) {
                    ahead.tick(W * W);
                    for t in 0..W {
                        sum[t] = s.times_add(spectrum[t], key[t], sum[t]);
                    }
                }
                ahead.tick(W * W);
                rows[column * row_length + leaf] = s.leaf::<true>(sum, powers);
            }
        }
    }
}
