//! Complex vectors, and the transforms of 2, 4 and 8 of them.

use std::f64::consts::FRAC_1_SQRT_2;

use bytemuck::{Pod, Zeroable};

use crate::simd::Simd;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Complex<V> {
    pub re: V,
    pub im: V,
}

// SAFETY: two fields of one `Pod` type under `repr(C)` leave no padding and admit any bits.
unsafe impl<V: Pod> Zeroable for Complex<V> {}
// SAFETY: as above.
unsafe impl<V: Pod> Pod for Complex<V> {}

/// W vectors, which a transposition turns from lanes into vectors and back.
pub type Leaf<V, const W: usize> = [Complex<V>; W];

/// Complex arithmetic for every instruction set. `INVERSE` conjugates the roots of unity.
pub trait Butterflies<const W: usize>: Simd<W> {
    #[inline(always)]
    fn sum_and_difference(self, a: Complex<Self::V>, b: Complex<Self::V>) -> [Complex<Self::V>; 2] {
        [
            Complex { re: self.add(a.re, b.re), im: self.add(a.im, b.im) },
            Complex { re: self.sub(a.re, b.re), im: self.sub(a.im, b.im) },
        ]
    }

    /// a + ib and a - ib.
    #[inline(always)]
    fn quarter_turn<const INVERSE: bool>(self, a: Complex<Self::V>, b: Complex<Self::V>) -> [Complex<Self::V>; 2] {
        let plus = Complex { re: self.sub(a.re, b.im), im: self.add(a.im, b.re) };
        let minus = Complex { re: self.add(a.re, b.im), im: self.sub(a.im, b.re) };
        if INVERSE { [minus, plus] } else { [plus, minus] }
    }

    /// a + (re + i im) / √2 and a - (re + i im) / √2. The constant is rounded up on the way in and down on the way back,
    /// so that its errors do not add up over the passes.
    #[inline(always)]
    fn diagonal<const INVERSE: bool>(self, a: Complex<Self::V>, re: Self::V, im: Self::V) -> [Complex<Self::V>; 2] {
        let scale = self.splat(if INVERSE { FRAC_1_SQRT_2.next_down() } else { FRAC_1_SQRT_2 });
        [
            Complex { re: self.mul_add(scale, re, a.re), im: self.mul_add(scale, im, a.im) },
            Complex { re: self.neg_mul_add(scale, re, a.re), im: self.neg_mul_add(scale, im, a.im) },
        ]
    }

    #[inline(always)]
    fn times<const INVERSE: bool>(self, a: Complex<Self::V>, w: Complex<Self::V>) -> Complex<Self::V> {
        let (re, im) = (self.mul(a.re, w.re), self.mul(a.im, w.re));
        if INVERSE {
            Complex { re: self.mul_add(a.im, w.im, re), im: self.neg_mul_add(a.re, w.im, im) }
        } else {
            Complex { re: self.neg_mul_add(a.im, w.im, re), im: self.mul_add(a.re, w.im, im) }
        }
    }

    #[inline(always)]
    fn times_add(self, a: Complex<Self::V>, b: Complex<Self::V>, sum: Complex<Self::V>) -> Complex<Self::V> {
        Complex {
            re: self.neg_mul_add(a.im, b.im, self.mul_add(a.re, b.re, sum.re)),
            im: self.mul_add(a.re, b.im, self.mul_add(a.im, b.re, sum.im)),
        }
    }

    #[inline(always)]
    fn dft4<const INVERSE: bool>(self, x: [Complex<Self::V>; 4]) -> [Complex<Self::V>; 4] {
        let ([a, b], [c, d]) = (self.sum_and_difference(x[0], x[2]), self.sum_and_difference(x[1], x[3]));
        let ([y0, y2], [y1, y3]) = (self.sum_and_difference(a, c), self.quarter_turn::<INVERSE>(b, d));
        [y0, y1, y2, y3]
    }

    #[inline(always)]
    fn dft8<const INVERSE: bool>(self, x: [Complex<Self::V>; 8]) -> [Complex<Self::V>; 8] {
        let even = self.dft4::<false>([x[0], x[2], x[4], x[6]]);
        let odd = self.dft4::<false>([x[1], x[3], x[5], x[7]]);
        let [y0, y4] = self.sum_and_difference(even[0], odd[0]);
        let [y1, y5] =
            self.diagonal::<INVERSE>(even[1], self.sub(odd[1].re, odd[1].im), self.add(odd[1].re, odd[1].im));
        let [y2, y6] = self.quarter_turn::<false>(even[2], odd[2]);
        let [y7, y3] =
            self.diagonal::<INVERSE>(even[3], self.add(odd[3].re, odd[3].im), self.sub(odd[3].im, odd[3].re));
        if INVERSE { [y0, y7, y6, y5, y4, y3, y2, y1] } else { [y0, y1, y2, y3, y4, y5, y6, y7] }
    }

    #[inline(always)]
    fn dft<const R: usize, const INVERSE: bool>(self, x: &mut [Complex<Self::V>; R]) {
        match x[..] {
            [_] => (),
            [a, b] => x.copy_from_slice(&self.sum_and_difference(a, b)),
            [a, b, c, d] => x.copy_from_slice(&self.dft4::<INVERSE>([a, b, c, d])),
            [a, b, c, d, e, f, g, h] => x.copy_from_slice(&self.dft8::<INVERSE>([a, b, c, d, e, f, g, h])),
            _ => unreachable!("a radix is 1, 2, 4 or 8"),
        }
    }

    /// Splits R chunks modulo X^m - w^R into their R residues, or joins them again (times R). `powers[t]` is w^t.
    #[inline(always)]
    fn butterfly<const R: usize, const INVERSE: bool>(
        self,
        x: &mut [Complex<Self::V>; R],
        powers: &[Complex<Self::V>; R],
    ) {
        if INVERSE {
            self.dft::<R, true>(x);
        }
        for t in 1..R {
            x[t] = self.times::<INVERSE>(x[t], powers[t]);
        }
        if !INVERSE {
            self.dft::<R, false>(x);
        }
    }

    /// The same R powers in every lane.
    #[inline(always)]
    fn broadcast<const R: usize>(self, powers: &[Complex<f64>]) -> [Complex<Self::V>; R] {
        let powers = &powers[..R];
        let mut vectors = [Complex::zeroed(); R];
        for t in 1..R {
            vectors[t] = Complex { re: self.splat(powers[t].re), im: self.splat(powers[t].im) };
        }
        vectors
    }

    /// The last pass. It splits each vector into its lanes, or joins them again.
    #[inline(always)]
    fn leaf<const INVERSE: bool>(self, mut x: Leaf<Self::V, W>, powers: &Leaf<Self::V, W>) -> Leaf<Self::V, W> {
        if !INVERSE {
            self.transpose_complex(&mut x);
        }
        self.butterfly::<W, INVERSE>(&mut x, powers);
        if INVERSE {
            self.transpose_complex(&mut x);
        }
        x
    }

    #[inline(always)]
    fn transpose_complex(self, x: &mut [Complex<Self::V>; W]) {
        let (mut re, mut im) = ([Zeroable::zeroed(); W], [Zeroable::zeroed(); W]);
        for t in 0..W {
            (re[t], im[t]) = (x[t].re, x[t].im);
        }
        let (re, im) = (self.transpose(re), self.transpose(im));
        for t in 0..W {
            x[t] = Complex { re: re[t], im: im[t] };
        }
    }
}

impl<const W: usize, S: Simd<W>> Butterflies<W> for S {}
