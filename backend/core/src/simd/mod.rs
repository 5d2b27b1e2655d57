//! Vectors of `f64`. A kernel is written once, over [`Simd`], and [`dispatch`] compiles it for each instruction set.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_feature = "simd128")]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::array::from_fn;

use bytemuck::{Pod, cast};
#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512};

use crate::torus::Word;

/// Proof that the processor has vectors of `W` lanes, and the operations on them.
pub trait Simd<const W: usize>: Copy {
    type V: Pod;

    /// Runs `kernel` with this instruction set enabled. All that it calls must be inlined to benefit.
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T;
    fn splat(self, x: f64) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    /// a * b + c
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// a * b - c
    fn mul_sub(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// c - a * b
    fn neg_mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// The nearest integer, the even one in a tie.
    fn round(self, a: Self::V) -> Self::V;
    fn transpose(self, rows: [Self::V; W]) -> [Self::V; W];
    /// a * b + c, where the bits of the vectors are read as words, which wrap.
    fn mul_add_words<T: Word>(self, a: Self::V, b: T, c: Self::V) -> Self::V;

    /// a + b, where the bits of the vectors are read as 32-bit halves of lanes, which wrap.
    #[inline(always)]
    fn add_halves(self, a: Self::V, b: Self::V) -> Self::V {
        let [a, b]: [[[u32; 2]; W]; 2] = cast([a, b]);
        cast::<[[u32; 2]; W], _>(from_fn(|i| from_fn(|half| a[i][half].wrapping_add(b[i][half]))))
    }

    /// a ^ b, with each half then rotated left by 1 to 31 bits.
    #[inline(always)]
    fn xor_rotate_halves(self, a: Self::V, b: Self::V, bits: u32) -> Self::V {
        let [a, b]: [[[u32; 2]; W]; 2] = cast([a, b]);
        cast::<[[u32; 2]; W], _>(from_fn(|i| from_fn(|half| (a[i][half] ^ b[i][half]).rotate_left(bits))))
    }

    /// Makes a lane of each half of a and the same half of b. The even lanes fill one result, and the odd the other.
    #[inline(always)]
    fn interleave_halves(self, a: Self::V, b: Self::V) -> [Self::V; 2] {
        let [a, b]: [[[u32; 2]; W]; 2] = cast([a, b]);
        cast::<[[[u32; 2]; W]; 2], _>(from_fn(|odd| from_fn(|i| [a, b].map(|x| x[i / 2 * 2 + odd][i % 2]))))
    }

    /// The signed distance from the nearest integer.
    #[inline(always)]
    fn fraction(self, a: Self::V) -> Self::V {
        self.sub(a, self.round(a))
    }

    #[inline(always)]
    fn load(self, values: &[f64; W]) -> Self::V {
        bytemuck::pod_read_unaligned(bytemuck::bytes_of(values))
    }
}

/// Defines methods whose bodies are intrinsics on registers alone.
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
macro_rules! intrinsics {
    ($(fn $name:ident$(<$generic:ident: $bound:ident>)?($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name$(<$generic: $bound>)?(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` proves that the processor has these instructions, and they touch no memory.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
use intrinsics;

#[cfg(not(target_feature = "simd128"))]
type TwoLanes = Portable<2>;
#[cfg(target_feature = "simd128")]
type TwoLanes = wasm::Simd128;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    /// Two lanes, as SSE2 and WebAssembly have. With four, a butterfly outgrows the registers.
    Portable(TwoLanes),
    /// Tests the kernels at AVX-512's width on any processor.
    #[cfg(test)]
    EightLanes(Portable<8>),
}

impl Isa {
    /// The fastest comes first.
    pub fn available() -> Vec<Isa> {
        let found = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Isa::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Isa::Avx2),
            #[cfg(target_arch = "aarch64")]
            Some(Isa::Neon(Neon)),
            #[cfg(test)]
            Some(Isa::EightLanes(Portable)),
            Some(Isa::Portable(TwoLanes {})),
        ];
        found.into_iter().flatten().collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => "neon",
            Isa::Portable(_) => "portable",
            #[cfg(test)]
            Isa::EightLanes(_) => "eight lanes",
        }
    }

    pub(crate) fn lanes(self) -> usize {
        fn of<const W: usize>(_: impl Simd<W>) -> usize {
            W
        }
        dispatch!(self, |simd| of(simd))
    }
}

/// Evaluates the body with `simd` bound to the instruction set's [`Simd`], and that set enabled.
macro_rules! dispatch {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512($simd) => $crate::simd::Simd::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2($simd) => $crate::simd::Simd::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon($simd) => $crate::simd::Simd::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(test)]
            $crate::Isa::EightLanes($simd) => $crate::simd::Simd::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
            $crate::Isa::Portable($simd) => $crate::simd::Simd::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
        }
    };
}
pub(crate) use dispatch;

/// Asks for the cache line at `address`, which need not be valid, in the first-level cache or else in the second.
#[inline(always)]
pub fn prefetch_into<const FIRST_LEVEL: bool>(address: *const u8) {
    #[cfg(target_arch = "aarch64")]
    neon::prefetch::<FIRST_LEVEL>(address);
    #[cfg(target_arch = "x86_64")]
    x86::prefetch::<FIRST_LEVEL>(address);
    let _ = address;
}

/// Asks for the cache line at `address` in the second-level cache.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    prefetch_into::<false>(address);
}

/// The same for `bytes` bytes, which begin `ahead` bytes after `from`.
#[inline(always)]
pub fn prefetch_span<T>(from: *const T, ahead: usize, bytes: usize) {
    for line in (0..bytes).step_by(crate::memory::CACHE_LINE) {
        prefetch(from.cast::<u8>().wrapping_add(ahead + line));
    }
}
