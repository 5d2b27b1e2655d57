//! The middle of a gadget product: pointwise products of the digits' spectra with the key's, summed over the rows.

use bytemuck::{Pod, Zeroable};

use super::butterfly::{Butterflies, Complex};
use super::prefetch::{PERIOD, Prefetch};
use crate::simd::Simd;

/// The columns whose sums fit in the registers together.
pub const GROUP: usize = 5;

/// `bundle` vectors of `count` rows, and the part of a matrix that they meet.
pub struct Sums<'a, V> {
    pub rows: &'a mut [Complex<V>],
    pub row_length: usize,
    pub bundle: usize,
    pub count: usize,
    /// The row that takes the first sum. It may be one that is read.
    pub output: usize,
    pub key: &'a [Complex<V>],
    /// The distance in the key from one vector to the next. That from one row to the next is `columns`.
    pub key_step: usize,
    pub columns: usize,
}

impl<V: Pod> Sums<'_, V> {
    /// Writes the sums for C columns, U vectors at a time. They stay in registers until every row is read.
    #[inline(always)]
    pub fn write<const W: usize, S: Simd<W, V = V>, const C: usize, const U: usize>(self, s: S, ahead: &mut Prefetch) {
        let Self { rows, row_length, bundle, count, output, key, key_step, columns } = self;
        assert!(count > 0 && bundle > 0 && bundle.is_multiple_of(U));
        assert!((count.max(output + C) - 1) * row_length + bundle <= rows.len());
        assert!((bundle - 1) * key_step + (count - 1) * columns + C <= key.len());
        for first in (0..bundle).step_by(U) {
            // SAFETY: row < count, first + u < bundle and c < C, so the assertions bound both indices.
            let factors = |row: usize, u: usize, c: usize| unsafe {
                let j = first + u;
                (*rows.get_unchecked(row * row_length + j), *key.get_unchecked(j * key_step + row * columns + c))
            };
            let mut sums = [[Complex::zeroed(); C]; U];
            for u in 0..U {
                for c in 0..C {
                    let (x, y) = factors(0, u, c);
                    sums[u][c] = s.times::<false>(x, y);
                }
            }
            // On Zen, stores wait for fused multiply-adds, and the smallest matrix has many stores for its size.
            let smallest = C == 2 && count == 2;
            for row in 1..count {
                if !smallest {
                    ahead.tick(PERIOD);
                }
                for u in 0..U {
                    for c in 0..C {
                        let (x, y) = factors(row, u, c);
                        sums[u][c] = if smallest {
                            s.sum_and_difference(sums[u][c], s.times::<false>(x, y))[0]
                        } else {
                            s.times_add(x, y, sums[u][c])
                        };
                    }
                }
            }
            for u in 0..U {
                for c in 0..C {
                    // SAFETY: the second assertion bounds this index too.
                    unsafe { *rows.get_unchecked_mut((output + c) * row_length + first + u) = sums[u][c] };
                }
            }
        }
    }
}
