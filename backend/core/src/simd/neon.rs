//! Arm's NEON. Every 64-bit Arm processor that runs an operating system has it, so nothing is detected.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;

use super::{Simd, intrinsics};
use crate::torus::Word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon;

const _: () = assert!(cfg!(target_feature = "neon"), "Lathe needs NEON on 64-bit Arm");

impl Simd<2> for Neon {
    type V = float64x2_t;

    #[inline(never)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        kernel()
    }

    intrinsics! {
        fn splat(x: f64) -> float64x2_t { vdupq_n_f64(x) }
        fn add(a: float64x2_t, b: float64x2_t) -> float64x2_t { vaddq_f64(a, b) }
        fn sub(a: float64x2_t, b: float64x2_t) -> float64x2_t { vsubq_f64(a, b) }
        fn mul(a: float64x2_t, b: float64x2_t) -> float64x2_t { vmulq_f64(a, b) }
        fn mul_add(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t { vfmaq_f64(c, a, b) }
        fn mul_sub(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t { vfmaq_f64(vnegq_f64(c), a, b) }
        fn neg_mul_add(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t { vfmsq_f64(c, a, b) }
        fn round(a: float64x2_t) -> float64x2_t { vrndnq_f64(a) }
        fn mul_add_words<T: Word>(a: float64x2_t, b: T, c: float64x2_t) -> float64x2_t {
            let (halves, b) = (vreinterpretq_u32_f64(a), b.low_bits());
            if T::BITS == 32 {
                vreinterpretq_f64_u32(vmlaq_n_u32(vreinterpretq_u32_f64(c), halves, b as u32))
            } else {
                // NEON has no 64-bit product. The two cross terms come from one product of 32-bit halves.
                let cross = vmulq_u32(halves, vreinterpretq_u32_u64(vdupq_n_u64(b.rotate_left(32))));
                let high = vaddq_u64(vshlq_n_u64::<32>(vpaddlq_u32(cross)), vreinterpretq_u64_f64(c));
                vreinterpretq_f64_u64(vmlal_n_u32(high, vmovn_u64(vreinterpretq_u64_f64(a)), b as u32))
            }
        }
        fn add_halves(a: float64x2_t, b: float64x2_t) -> float64x2_t { cast(vaddq_u32(cast(a), cast(b))) }
        fn xor_rotate_halves(a: float64x2_t, b: float64x2_t, bits: u32) -> float64x2_t {
            let (x, bits) = (veorq_u32(cast(a), cast(b)), bits as i32);
            cast(vorrq_u32(vshlq_u32(x, vdupq_n_s32(bits)), vshlq_u32(x, vdupq_n_s32(bits - 32))))
        }
        fn interleave_halves(a: float64x2_t, b: float64x2_t) -> [float64x2_t; 2] {
            cast([vzip1q_u32(cast(a), cast(b)), vzip2q_u32(cast(a), cast(b))])
        }
        fn transpose(rows: [float64x2_t; 2]) -> [float64x2_t; 2] {
            [vzip1q_f64(rows[0], rows[1]), vzip2q_f64(rows[0], rows[1])]
        }
    }
}

#[inline(always)]
pub fn prefetch<const FIRST_LEVEL: bool>(address: *const u8) {
    // SAFETY: this instruction changes no register or memory, and it never faults, whatever the address.
    unsafe {
        if FIRST_LEVEL {
            asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        } else {
            asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
}
