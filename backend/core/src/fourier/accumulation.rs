//! The last stage of a gadget product: the last inverse pass, the addition and the reduction modulo 1, in one sweep.

use std::hint::black_box;

use bytemuck::Zeroable;

use super::butterfly::{Butterflies, Complex};
use super::plan::{Pass, split_mut, with_radix};
use super::prefetch::Prefetch;
use crate::glwe;
use crate::simd::Simd;

impl Pass {
    /// Joins `row`, and adds it to a padded polynomial. An `EXACT` row is the product with a limb of that `weight`. It
    /// is first rounded to the integer that it is, so all that follows is the same on every processor.
    #[inline(always)]
    pub fn accumulate<const W: usize, S: Simd<W>, const EXACT: bool>(
        &self,
        s: S,
        (row, weight): (&mut [Complex<S::V>], f64),
        polynomial: &mut [f64],
        ahead: &mut Prefetch,
    ) {
        let (one, weight) = (s.splat(black_box(1.0)), s.splat(weight));
        with_radix!(self.radix, W, |R| {
            let (stride, mut powers) = (self.span / R, s.broadcast::<R>(&self.powers));
            for power in &mut powers {
                power.im = s.sub(s.splat(0.0), power.im);
            }
            let (low, high) = bytemuck::cast_slice_mut::<_, S::V>(polynomial).split_at_mut(self.span);
            let (low, high) = (split_mut::<_, R>(low, stride), split_mut::<_, R>(high, stride));
            let row = split_mut::<_, R>(row, stride);
            for j in 0..stride {
                ahead.tick(R * W);
                let mut x = [Complex::zeroed(); R];
                for t in 0..R {
                    x[t] = row[t][j];
                }
                s.dft::<R, true>(&mut x);
                for t in 0..R {
                    let (x, old) = (x[t], Complex { re: low[t][j], im: high[t][j] });
                    if EXACT {
                        let x = if t == 0 { x } else { s.times::<false>(x, powers[t]) };
                        low[t][j] = s.add(old.re, s.fraction(s.mul(s.round(x.re), weight)));
                        high[t][j] = s.add(old.im, s.fraction(s.mul(s.round(x.im), weight)));
                    } else {
                        let x = if t == 0 { s.sum_and_difference(old, x)[0] } else { s.times_add(x, powers[t], old) };
                        low[t][j] = reduced(s, x.re, one);
                        high[t][j] = reduced(s, x.im, one);
                    }
                }
            }
        });
        glwe::wrap(polynomial);
    }
}

/// With AVX2 the adders limit the loop, and a factor of `one` that the compiler cannot see moves the subtraction off
/// them.
#[inline(always)]
pub fn reduced<const W: usize, S: Simd<W>>(s: S, x: S::V, one: S::V) -> S::V {
    if W == 4 { s.neg_mul_add(s.round(x), one, x) } else { s.fraction(x) }
}
