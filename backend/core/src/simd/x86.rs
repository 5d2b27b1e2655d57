//! AVX2 and AVX-512. Only `detect` makes the two types, so holding one proves that its instructions exist.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Simd, intrinsics};
use crate::torus::Word;

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

impl Simd<4> for Avx2 {
    type V = __m256d;

    #[inline(always)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma")]
        fn enabled<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(kernel) }
    }

    intrinsics! {
        fn splat(x: f64) -> __m256d { _mm256_set1_pd(x) }
        fn add(a: __m256d, b: __m256d) -> __m256d { _mm256_add_pd(a, b) }
        fn sub(a: __m256d, b: __m256d) -> __m256d { _mm256_sub_pd(a, b) }
        fn mul(a: __m256d, b: __m256d) -> __m256d { _mm256_mul_pd(a, b) }
        fn mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fmadd_pd(a, b, c) }
        fn mul_sub(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fmsub_pd(a, b, c) }
        fn neg_mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fnmadd_pd(a, b, c) }
        fn round(a: __m256d) -> __m256d { _mm256_round_pd::<NEAREST>(a) }
        fn mul_add_words<T: Word>(a: __m256d, b: T, c: __m256d) -> __m256d {
            let (a, b, c) = (_mm256_castpd_si256(a), b.low_bits(), _mm256_castpd_si256(c));
            _mm256_castsi256_pd(if T::BITS == 32 {
                _mm256_add_epi32(_mm256_mullo_epi32(a, _mm256_set1_epi32(b as i32)), c)
            } else {
                // The two cross terms come from one product of 32-bit halves.
                let b = _mm256_set1_epi64x(b as i64);
                let cross = _mm256_mullo_epi32(a, _mm256_shuffle_epi32::<0xb1>(b));
                let high = _mm256_slli_epi64::<32>(_mm256_add_epi32(cross, _mm256_shuffle_epi32::<0xb1>(cross)));
                _mm256_add_epi64(_mm256_add_epi64(_mm256_mul_epu32(a, b), high), c)
            })
        }
        fn add_halves(a: __m256d, b: __m256d) -> __m256d { cast(_mm256_add_epi32(cast(a), cast(b))) }
        fn xor_rotate_halves(a: __m256d, b: __m256d, bits: u32) -> __m256d {
            let (x, bits) = (_mm256_xor_si256(cast(a), cast(b)), bits as i32);
            let (left, right) = (_mm256_set1_epi32(bits), _mm256_set1_epi32(32 - bits));
            cast(_mm256_or_si256(_mm256_sllv_epi32(x, left), _mm256_srlv_epi32(x, right)))
        }
        fn interleave_halves(a: __m256d, b: __m256d) -> [__m256d; 2] {
            cast([_mm256_unpacklo_epi32(cast(a), cast(b)), _mm256_unpackhi_epi32(cast(a), cast(b))])
        }
        fn transpose(rows: [__m256d; 4]) -> [__m256d; 4] {
            let (a, b) = (_mm256_unpacklo_pd(rows[0], rows[1]), _mm256_unpackhi_pd(rows[0], rows[1]));
            let (c, d) = (_mm256_unpacklo_pd(rows[2], rows[3]), _mm256_unpackhi_pd(rows[2], rows[3]));
            [
                _mm256_permute2f128_pd::<0x20>(a, c),
                _mm256_permute2f128_pd::<0x20>(b, d),
                _mm256_permute2f128_pd::<0x31>(a, c),
                _mm256_permute2f128_pd::<0x31>(b, d),
            ]
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq")).then_some(Self(()))
    }
}

impl Simd<8> for Avx512 {
    type V = __m512d;

    #[inline(always)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512dq")]
        fn enabled<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(kernel) }
    }

    intrinsics! {
        fn splat(x: f64) -> __m512d { _mm512_set1_pd(x) }
        fn add(a: __m512d, b: __m512d) -> __m512d { _mm512_add_pd(a, b) }
        fn sub(a: __m512d, b: __m512d) -> __m512d { _mm512_sub_pd(a, b) }
        fn mul(a: __m512d, b: __m512d) -> __m512d { _mm512_mul_pd(a, b) }
        fn mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fmadd_pd(a, b, c) }
        fn mul_sub(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fmsub_pd(a, b, c) }
        fn neg_mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fnmadd_pd(a, b, c) }
        fn round(a: __m512d) -> __m512d { _mm512_roundscale_pd::<NEAREST>(a) }
        fn mul_add_words<T: Word>(a: __m512d, b: T, c: __m512d) -> __m512d {
            let (a, b, c) = (_mm512_castpd_si512(a), b.low_bits(), _mm512_castpd_si512(c));
            _mm512_castsi512_pd(if T::BITS == 32 {
                _mm512_add_epi32(_mm512_mullo_epi32(a, _mm512_set1_epi32(b as i32)), c)
            } else {
                _mm512_add_epi64(_mm512_mullo_epi64(a, _mm512_set1_epi64(b as i64)), c)
            })
        }
        fn add_halves(a: __m512d, b: __m512d) -> __m512d { cast(_mm512_add_epi32(cast(a), cast(b))) }
        fn xor_rotate_halves(a: __m512d, b: __m512d, bits: u32) -> __m512d {
            cast(_mm512_rolv_epi32(_mm512_xor_si512(cast(a), cast(b)), _mm512_set1_epi32(bits as i32)))
        }
        fn interleave_halves(a: __m512d, b: __m512d) -> [__m512d; 2] {
            cast([_mm512_unpacklo_epi32(cast(a), cast(b)), _mm512_unpackhi_epi32(cast(a), cast(b))])
        }
        fn fraction(a: __m512d) -> __m512d { _mm512_reduce_pd::<NEAREST>(a) }
        fn transpose(rows: [__m512d; 8]) -> [__m512d; 8] {
            // Three perfect shuffles: of lanes, then twice of pairs of lanes.
            let (mut lanes, mut pairs, mut columns) = (rows, rows, rows);
            for i in 0..4 {
                lanes[i] = _mm512_unpacklo_pd(rows[2 * i], rows[2 * i + 1]);
                lanes[i + 4] = _mm512_unpackhi_pd(rows[2 * i], rows[2 * i + 1]);
            }
            for i in 0..4 {
                pairs[i] = _mm512_shuffle_f64x2::<0x88>(lanes[2 * i], lanes[2 * i + 1]);
                pairs[i + 4] = _mm512_shuffle_f64x2::<0xdd>(lanes[2 * i], lanes[2 * i + 1]);
            }
            for i in 0..4 {
                columns[i] = _mm512_shuffle_f64x2::<0x88>(pairs[2 * i], pairs[2 * i + 1]);
                columns[i + 4] = _mm512_shuffle_f64x2::<0xdd>(pairs[2 * i], pairs[2 * i + 1]);
            }
            columns
        }
    }
}

#[inline(always)]
pub fn prefetch<const FIRST_LEVEL: bool>(address: *const u8) {
    // SAFETY: every x86-64 processor has this instruction, and it never faults, whatever the address.
    unsafe {
        if FIRST_LEVEL {
            _mm_prefetch::<_MM_HINT_T0>(address.cast());
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
    }
}
