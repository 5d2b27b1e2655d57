//! Plain arrays, which the compiler vectorizes as far as the target allows.

use std::array::from_fn;

use super::Simd;
use crate::torus::nearest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portable;

type V = [f64; 4];

impl Simd<4> for Portable {
    type V = V;

    #[inline(never)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        kernel()
    }
    #[inline(always)]
    fn splat(self, x: f64) -> V {
        [x; 4]
    }
    #[inline(always)]
    fn add(self, a: V, b: V) -> V {
        from_fn(|i| a[i] + b[i])
    }
    #[inline(always)]
    fn sub(self, a: V, b: V) -> V {
        from_fn(|i| a[i] - b[i])
    }
    #[inline(always)]
    fn mul(self, a: V, b: V) -> V {
        from_fn(|i| a[i] * b[i])
    }
    #[inline(always)]
    fn mul_add(self, a: V, b: V, c: V) -> V {
        self.add(self.mul(a, b), c)
    }
    #[inline(always)]
    fn mul_sub(self, a: V, b: V, c: V) -> V {
        self.sub(self.mul(a, b), c)
    }
    #[inline(always)]
    fn neg_mul_add(self, a: V, b: V, c: V) -> V {
        self.sub(c, self.mul(a, b))
    }
    #[inline(always)]
    fn fraction(self, a: V) -> V {
        from_fn(|i| a[i] - nearest(a[i]))
    }
    #[inline(always)]
    fn transpose(self, rows: [V; 4]) -> [V; 4] {
        from_fn(|i| from_fn(|j| rows[j][i]))
    }
}
