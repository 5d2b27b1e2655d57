//! WebAssembly's vectors of 128 bits. A module that has them does not load without them, so nothing is detected.

use std::arch::wasm32::*;

use bytemuck::cast;

use super::{Portable, Simd};
use crate::torus::Word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd128;

impl Simd<2> for Simd128 {
    type V = v128;

    #[inline(never)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    #[inline(always)]
    fn splat(self, x: f64) -> v128 {
        f64x2_splat(x)
    }
    #[inline(always)]
    fn add(self, a: v128, b: v128) -> v128 {
        f64x2_add(a, b)
    }
    #[inline(always)]
    fn sub(self, a: v128, b: v128) -> v128 {
        f64x2_sub(a, b)
    }
    #[inline(always)]
    fn mul(self, a: v128, b: v128) -> v128 {
        f64x2_mul(a, b)
    }
    #[inline(always)]
    fn mul_add(self, a: v128, b: v128, c: v128) -> v128 {
        f64x2_add(f64x2_mul(a, b), c)
    }
    #[inline(always)]
    fn mul_sub(self, a: v128, b: v128, c: v128) -> v128 {
        f64x2_sub(f64x2_mul(a, b), c)
    }
    #[inline(always)]
    fn neg_mul_add(self, a: v128, b: v128, c: v128) -> v128 {
        f64x2_sub(c, f64x2_mul(a, b))
    }
    #[inline(always)]
    fn round(self, a: v128) -> v128 {
        f64x2_nearest(a)
    }
    #[inline(always)]
    fn mul_add_words<T: Word>(self, a: v128, b: T, c: v128) -> v128 {
        cast(Portable::<2>.mul_add_words(cast(a), b, cast(c)))
    }
    #[inline(always)]
    fn transpose(self, [a, b]: [v128; 2]) -> [v128; 2] {
        [i64x2_shuffle::<0, 2>(a, b), i64x2_shuffle::<1, 3>(a, b)]
    }
}
