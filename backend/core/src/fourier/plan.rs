//! The passes of a transform, and their roots of unity.

use std::f64::consts::PI;

use bytemuck::Zeroable;

use super::butterfly::{Butterflies, Complex, Leaf};
use super::prefetch::Prefetch;
use crate::memory::Buffer;
use crate::simd::Simd;
use crate::{Isa, Result};

/// The part of a polynomial that takes its passes at a time.
const CACHED_BYTES: usize = 16 << 10;

/// One level of splitting, across vectors.
pub struct Pass {
    pub radix: usize,
    /// The vectors in each block that this pass splits.
    pub span: usize,
    /// For each block, the powers 0..radix of its root.
    pub powers: Vec<Complex<f64>>,
}

pub struct Plan {
    pub isa: Isa,
    /// The passes above the leaves. There are at least two.
    pub passes: Vec<Pass>,
    /// For each leaf, the powers of the root in each of its lanes.
    lane_powers: Buffer<f64>,
}

/// Expands to the body with the constant `R` set to a pass's radix.
macro_rules! with_radix {
    ($radix:expr, $lanes:expr, |$r:ident| $body:expr) => {
        if $lanes >= 8 && $radix == 8 {
            const $r: usize = 8;
            $body
        } else if $radix == 4 {
            const $r: usize = 4;
            $body
        } else {
            const $r: usize = 2;
            $body
        }
    };
}
pub(super) use with_radix;

impl Plan {
    /// Uses narrower vectors than `widest` where the polynomial is too small to fill two leaves.
    pub fn new(size: usize, widest: Isa) -> Result<Self> {
        let mut usable = Isa::available().into_iter().skip_while(|&isa| isa != widest);
        let isa = usable.find(|isa| size >= 4 * isa.lanes().pow(2)).expect("a ring fills two portable leaves");
        let lanes = isa.lanes();
        let mut span = size / 2 / lanes;
        // A block is a residue modulo X^m - exp(iπ angle).
        let mut angles = vec![0.5];
        let mut split = |radix: usize| -> Vec<Complex<f64>> {
            let each = |f: fn(f64, f64) -> f64| -> Vec<f64> {
                angles.iter().flat_map(|&a| (0..radix).map(move |t| f(a, t as f64) / radix as f64)).collect()
            };
            let powers = each(|angle, t| angle * t).into_iter().map(half_turns).collect();
            angles = each(|angle, t| angle + 2.0 * t);
            powers
        };
        // As few passes as the registers allow, as even as possible, the smallest first.
        let mut bits = span.ilog2();
        let mut passes = Vec::new();
        for left in (1..=bits.div_ceil(lanes.max(4).ilog2())).rev() {
            let radix = 1 << (bits / left);
            passes.push(Pass { radix, span, powers: split(radix) });
            span /= radix;
            bits -= bits / left;
        }
        let mut lane_powers = Buffer::zeroed(&[size])?;
        for (index, power) in split(lanes).into_iter().enumerate() {
            let (leaf, lane, t) = (index / (lanes * lanes), index / lanes % lanes, index % lanes);
            let at = 2 * lanes * (leaf * lanes + t) + lane;
            (lane_powers[at], lane_powers[at + lanes]) = (power.re, power.im);
        }
        Ok(Self { isa, passes, lane_powers })
    }

    /// All passes but the first, on one polynomial. They run depth first, so that a large polynomial is in the
    /// first-level cache for most of them.
    #[inline(always)]
    pub fn later_passes<const W: usize, S: Simd<W>, const INVERSE: bool>(
        &self,
        s: S,
        polynomial: &mut [Complex<S::V>],
        ahead: &mut Prefetch,
    ) {
        let (whole, inner) = (self.passes[0].span, &self.passes[1..]);
        let bundle = whole.min(CACHED_BYTES / size_of::<Complex<S::V>>());
        for at in (0..whole).step_by(bundle) {
            if INVERSE {
                self.leaves::<W, S, true>(s, polynomial, at, bundle, ahead);
            }
            for index in 0..inner.len() {
                let pass = &inner[if INVERSE { inner.len() - 1 - index } else { index }];
                let (length, edge) = (pass.span.max(bundle), if INVERSE { at + bundle } else { at });
                if edge & (length - 1) == 0 {
                    pass.apply::<W, S, INVERSE>(s, polynomial, at & !(length - 1), length, ahead);
                }
            }
            if !INVERSE {
                self.leaves::<W, S, false>(s, polynomial, at, bundle, ahead);
            }
        }
    }

    /// The last pass, on `length` vectors from `at` on. It splits a vector into its lanes, which a transposition of
    /// W vectors (a leaf) has turned into vectors.
    #[inline(always)]
    pub fn leaves<const W: usize, S: Simd<W>, const INVERSE: bool>(
        &self,
        s: S,
        polynomial: &mut [Complex<S::V>],
        at: usize,
        length: usize,
        ahead: &mut Prefetch,
    ) {
        let powers = &self.leaf_powers::<W, S>()[at / W..];
        for (leaf, powers) in polynomial[at..][..length].as_chunks_mut().0.iter_mut().zip(powers) {
            ahead.tick(W * W);
            *leaf = s.leaf::<INVERSE>(*leaf, powers);
        }
    }

    #[inline(always)]
    pub fn leaf_powers<const W: usize, S: Simd<W>>(&self) -> &[Leaf<S::V, W>] {
        bytemuck::cast_slice(&self.lane_powers)
    }
}

impl Pass {
    /// Splits or joins the blocks in `length` vectors of one polynomial, from vector `at` on.
    #[inline(always)]
    pub fn apply<const W: usize, S: Simd<W>, const INVERSE: bool>(
        &self,
        s: S,
        polynomial: &mut [Complex<S::V>],
        at: usize,
        length: usize,
        ahead: &mut Prefetch,
    ) {
        let vectors = &mut polynomial[at..][..length];
        let powers = &self.powers[(at >> self.span.trailing_zeros()) * self.radix..];
        // The short strides are constants, which spares their loops most of the address arithmetic.
        if self.radix == W && self.span == W {
            split_blocks::<W, S, W, INVERSE>(s, vectors, 1, powers, ahead)
        } else if self.radix == W && self.span == W * W {
            split_blocks::<W, S, W, INVERSE>(s, vectors, W, powers, ahead)
        } else {
            with_radix!(self.radix, W, |R| split_blocks::<W, S, R, INVERSE>(s, vectors, self.span / R, powers, ahead))
        }
    }
}

#[inline(always)]
fn split_blocks<const W: usize, S: Simd<W>, const R: usize, const INVERSE: bool>(
    s: S,
    mut vectors: &mut [Complex<S::V>],
    stride: usize,
    powers: &[Complex<f64>],
    ahead: &mut Prefetch,
) {
    for powers in powers.as_chunks::<R>().0 {
        let Some((block, rest)) = vectors.split_at_mut_checked(R * stride) else { break };
        let (chunks, powers) = (split_mut::<_, R>(block, stride), s.broadcast::<R>(powers));
        for j in 0..stride {
            ahead.tick(R * W);
            let mut x = [Complex::zeroed(); R];
            for t in 0..R {
                x[t] = chunks[t][j];
            }
            s.butterfly::<R, INVERSE>(&mut x, &powers);
            for t in 0..R {
                chunks[t][j] = x[t];
            }
        }
        vectors = rest;
    }
}

/// The first R chunks of `length` items. Their equal, known length lets loops over them drop their bounds checks.
#[inline(always)]
pub fn split_mut<T, const R: usize>(mut items: &mut [T], length: usize) -> [&mut [T]; R] {
    let mut chunks: [&mut [T]; R] = std::array::from_fn(|_| Default::default());
    for t in 0..R {
        (chunks[t], items) = items.split_at_mut(length);
    }
    chunks
}

/// exp(iπ angle), for a dyadic angle, to the last bit or so: the error of these roots becomes ciphertext noise.
pub fn half_turns(angle: f64) -> Complex<f64> {
    /// π less its nearest `f64`.
    const PI_LOW: f64 = 1.224_646_799_147_353_2e-16;
    let quarters = (2.0 * angle).round();
    let rest = angle - quarters / 2.0;
    let high = rest * PI;
    let low = rest.mul_add(PI, -high) + rest * PI_LOW;
    let (sin, cos) = high.sin_cos();
    let (sin, cos) = (sin + low * cos, cos - low * sin);
    let (re, im) = [(cos, sin), (-sin, cos), (-cos, -sin), (sin, -cos)][quarters as usize % 4];
    Complex { re, im }
}
