//! Plain arrays, which the compiler vectorizes as far as the target allows.

use std::array::from_fn;

use super::Simd;
use crate::torus::Word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portable<const W: usize>;

impl<const W: usize> Simd<W> for Portable<W> {
    type V = [f64; W];

    #[inline(never)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    #[inline(always)]
    fn splat(self, x: f64) -> Self::V {
        [x; W]
    }
    #[inline(always)]
    fn add(self, a: Self::V, b: Self::V) -> Self::V {
        from_fn(|i| a[i] + b[i])
    }
    #[inline(always)]
    fn sub(self, a: Self::V, b: Self::V) -> Self::V {
        from_fn(|i| a[i] - b[i])
    }
    #[inline(always)]
    fn mul(self, a: Self::V, b: Self::V) -> Self::V {
        from_fn(|i| a[i] * b[i])
    }
    #[inline(always)]
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        self.add(self.mul(a, b), c)
    }
    #[inline(always)]
    fn mul_sub(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        self.sub(self.mul(a, b), c)
    }
    #[inline(always)]
    fn neg_mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        self.sub(c, self.mul(a, b))
    }
    #[inline(always)]
    fn round(self, a: Self::V) -> Self::V {
        from_fn(|i| round(a[i]))
    }
    #[inline(always)]
    fn mul_add_words<T: Word>(self, a: Self::V, b: T, mut c: Self::V) -> Self::V {
        let (sums, words): (&mut [T], &[T]) = (bytemuck::cast_slice_mut(&mut c), bytemuck::cast_slice(&a));
        sums.iter_mut().zip(words).for_each(|(sum, &word)| *sum = sum.mul_add(word, b));
        c
    }
    #[inline(always)]
    fn transpose(self, rows: [Self::V; W]) -> [Self::V; W] {
        from_fn(|i| from_fn(|j| rows[j][i]))
    }
}

/// Plain x86-64 has no instruction for this, and would call into the C library.
#[inline(always)]
fn round(x: f64) -> f64 {
    const WHOLE: f64 = (1u64 << 52) as f64;
    if cfg!(target_arch = "x86_64") {
        let shift = if x.abs() < WHOLE { WHOLE.copysign(x) } else { 0.0 };
        (x + shift) - shift
    } else {
        x.round_ties_even()
    }
}
