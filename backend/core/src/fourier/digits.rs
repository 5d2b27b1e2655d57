//! The first stage of a gadget product: rotation, subtraction and decomposition, in one sweep.

use std::hint::black_box;

use bytemuck::Zeroable;

use super::accumulation::reduced;
use super::butterfly::{Butterflies, Complex};
use super::plan::{Pass, split_mut, with_radix};
use super::prefetch::Prefetch;
use crate::Gadget;
use crate::glwe::PADDING;
use crate::simd::Simd;

/// A sum with this number has no bits past the point. On Intel's cores, that rounds at half the cost of rounding.
const WHOLE: f64 = (3u64 << 51) as f64;

/// X^shift * plus - minus, for each input polynomial. Both are laid out as in [`crate::glwe::Glwes`].
#[derive(Clone, Copy)]
pub struct Difference<'a> {
    pub plus: &'a [f64],
    pub shift: usize,
    pub minus: &'a [f64],
}

/// One level of a gadget. Multiplying by `scale` moves the digits above it past the point.
#[derive(Clone, Copy)]
pub struct Level {
    scale: f64,
    base: f64,
}

impl Level {
    #[inline(always)]
    pub fn new(gadget: Gadget, level: usize) -> Self {
        Self { scale: (1u64 << (gadget.base_log * level)) as f64, base: (1u64 << gadget.base_log) as f64 }
    }

    /// Every step is exact, so the levels add up although each is computed alone. The `FIRST` has a scale of 1.
    #[inline(always)]
    fn digit<const W: usize, S: Simd<W>, const FIRST: bool>(self, s: S, x: S::V) -> S::V {
        let above = if FIRST { x } else { s.mul(x, s.splat(self.scale)) };
        self.leading(s, s.fraction(above))
    }

    /// The first digit of a fraction.
    #[inline(always)]
    fn leading<const W: usize, S: Simd<W>>(self, s: S, fraction: S::V) -> S::V {
        s.sub(s.mul_add(fraction, s.splat(self.base), s.splat(WHOLE)), s.splat(WHOLE))
    }

    /// Replaces each value in `row` by its digit.
    #[inline(always)]
    pub(super) fn keep_digits<const W: usize, S: Simd<W>, const FIRST: bool>(
        self,
        s: S,
        row: &mut [Complex<S::V>],
        ahead: &mut Prefetch,
    ) {
        let one = s.splat(black_box(1.0));
        for values in bytemuck::cast_slice_mut::<_, S::V>(row).as_chunks_mut::<8>().0 {
            ahead.tick(4 * W);
            for x in values {
                let above = if FIRST { *x } else { s.mul(*x, s.splat(self.scale)) };
                *x = self.leading(s, reduced(s, above, one));
            }
        }
    }

    /// Takes the last pass of an inverse transform, and keeps only the first digit of each value.
    #[inline(always)]
    pub(super) fn join_into_digits<const W: usize, S: Simd<W>>(
        self,
        s: S,
        pass: &Pass,
        row: &mut [Complex<S::V>],
        ahead: &mut Prefetch,
    ) {
        let one = s.splat(black_box(1.0));
        with_radix!(pass.radix, W, |R| {
            let stride = pass.span / R;
            let (chunks, powers) = (split_mut::<_, R>(row, stride), s.broadcast::<R>(&pass.powers));
            for j in 0..stride {
                ahead.tick(2 * R * W);
                let mut x = [Complex::zeroed(); R];
                for t in 0..R {
                    x[t] = chunks[t][j];
                }
                s.butterfly::<R, true>(&mut x, &powers);
                for t in 0..R {
                    let (re, im) = (reduced(s, x[t].re, one), reduced(s, x[t].im, one));
                    chunks[t][j] = Complex { re: self.leading(s, re), im: self.leading(s, im) };
                }
            }
        });
    }
}

impl Difference<'_> {
    /// Writes one level of the digits of polynomial `index`, after the first pass of their transform.
    #[inline(always)]
    pub(super) fn write_first_pass<const W: usize, S: Simd<W>>(
        self,
        s: S,
        (index, level): (usize, Level),
        pass: &Pass,
        row: &mut [Complex<S::V>],
        ahead: &mut Prefetch,
    ) {
        // A larger butterfly in the sweep would make the chain of dependent instructions too long to overlap.
        match (pass.radix, level.scale == 1.0) {
            (2, true) => self.sweep::<W, S, 2, true>(s, index, level, &pass.powers, row),
            (2, false) => self.sweep::<W, S, 2, false>(s, index, level, &pass.powers, row),
            (_, true) => self.sweep::<W, S, 1, true>(s, index, level, &pass.powers, row),
            (_, false) => self.sweep::<W, S, 1, false>(s, index, level, &pass.powers, row),
        }
        if pass.radix != 2 {
            pass.apply::<W, S, false>(s, row, 0, pass.span, ahead);
        }
    }

    /// The digits after a pass of radix R, which may be 1.
    #[inline(always)]
    fn sweep<const W: usize, S: Simd<W>, const R: usize, const FIRST: bool>(
        self,
        s: S,
        index: usize,
        level: Level,
        powers: &[Complex<f64>],
        row: &mut [Complex<S::V>],
    ) {
        let (size, stride, powers) = (2 * W * row.len(), row.len() / R, s.broadcast::<R>(powers));
        let (plus, minus) = (&self.plus[index * (size + PADDING)..], &self.minus[index * (size + PADDING)..]);
        // A butterfly reads 2R places, evenly spaced. At one butterfly, one of them passes X^N and changes sign.
        let turn = (self.shift & (stride * W - 1)).div_ceil(W);
        for (first, count) in [(0, turn), (turn, stride - turn)] {
            let (mut runs, mut output) = ([[Run::<W>::default(); 2]; R], split_mut::<_, R>(row, stride));
            for t in 0..R {
                output[t] = &mut std::mem::take(&mut output[t])[first..][..count];
                for part in 0..2 {
                    let at = (t * stride + first) * W + part * size / 2;
                    let from = at.wrapping_sub(self.shift);
                    runs[t][part] = Run {
                        sign: [1.0, -1.0][usize::from(from & size != 0)],
                        plus: &plus[from & (size - 1)..].as_chunks().0[..count],
                        minus: &minus[at..].as_chunks().0[..count],
                    };
                }
            }
            for j in 0..count {
                let mut x = [Complex::zeroed(); R];
                for t in 0..R {
                    let (re, im) = (runs[t][0].get(s, j), runs[t][1].get(s, j));
                    x[t] = Complex { re: level.digit::<W, S, FIRST>(s, re), im: level.digit::<W, S, FIRST>(s, im) };
                }
                s.butterfly::<R, false>(&mut x, &powers);
                for t in 0..R {
                    output[t][j] = x[t];
                }
            }
        }
    }
}

/// Consecutive vectors of `sign * plus - minus`. Only the last may reach into the padding.
#[derive(Clone, Copy, Default)]
struct Run<'a, const W: usize> {
    sign: f64,
    plus: &'a [[f64; W]],
    minus: &'a [[f64; W]],
}

impl<const W: usize> Run<'_, W> {
    #[inline(always)]
    fn get<S: Simd<W>>(&self, s: S, j: usize) -> S::V {
        s.mul_sub(s.splat(self.sign), s.load(&self.plus[j]), s.load(&self.minus[j]))
    }
}
