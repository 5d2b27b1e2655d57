//! The passes of a transform, and their roots of unity.

use std::f64::consts::PI;

use bytemuck::Zeroable;

use super::butterfly::{Butterflies, Complex};
use crate::memory::Buffer;
use crate::simd::Simd;
use crate::{Isa, Result};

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
    /// The passes above the leaves. There is at least one.
    pub passes: Vec<Pass>,
    leaf_powers: Vec<Complex<f64>>,
    /// After its transposition, a leaf has another root in each lane.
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
        let mut bits = (span / lanes).ilog2();
        let mut passes = Vec::new();
        for left in (1..=bits.div_ceil(lanes.ilog2())).rev() {
            let radix = 1 << (bits / left);
            passes.push(Pass { radix, span, powers: split(radix) });
            span /= radix;
            bits -= bits / left;
        }
        let leaf_powers = split(lanes);
        let mut lane_powers = Buffer::zeroed(&[size])?;
        for (index, power) in split(lanes).into_iter().enumerate() {
            let (leaf, lane, t) = (index / (lanes * lanes), index / lanes % lanes, index % lanes);
            let at = 2 * lanes * (leaf * lanes + t) + lane;
            (lane_powers[at], lane_powers[at + lanes]) = (power.re, power.im);
        }
        Ok(Self { isa, passes, leaf_powers, lane_powers })
    }

    /// The last two passes, on the `W` vectors of leaf `index`.
    #[inline(always)]
    pub fn leaf<const W: usize, S: Simd<W>, const INVERSE: bool>(
        &self,
        s: S,
        index: usize,
        x: &mut [Complex<S::V>; W],
    ) {
        let lanes: &[[Complex<S::V>; W]] = bytemuck::cast_slice(&self.lane_powers);
        if INVERSE {
            s.butterfly::<W, true>(x, &lanes[index]);
            s.transpose_complex(x);
        }
        s.butterfly::<W, INVERSE>(x, &s.broadcast(&self.leaf_powers, index));
        if !INVERSE {
            s.transpose_complex(x);
            s.butterfly::<W, false>(x, &lanes[index]);
        }
    }
}

impl Pass {
    /// Splits or joins block `index` of one polynomial, and calls `tick` at each butterfly.
    #[inline(always)]
    pub fn apply<const W: usize, S: Simd<W>, const INVERSE: bool>(
        &self,
        s: S,
        polynomial: &mut [Complex<S::V>],
        index: usize,
        mut tick: impl FnMut(usize),
    ) {
        with_radix!(self.radix, W, |R| {
            let stride = self.span / R;
            let chunks = split_mut::<_, R>(&mut polynomial[index * self.span..], stride);
            let powers = s.broadcast::<R>(&self.powers, index);
            for j in 0..stride {
                tick(R);
                let mut x = [Complex::zeroed(); R];
                for t in 0..R {
                    x[t] = chunks[t][j];
                }
                s.butterfly::<R, INVERSE>(&mut x, &powers);
                for t in 0..R {
                    chunks[t][j] = x[t];
                }
            }
        })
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
fn half_turns(angle: f64) -> Complex<f64> {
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
