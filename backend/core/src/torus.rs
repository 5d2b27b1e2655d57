//! The torus, as machine words and as fractions of a turn.

use bytemuck::Pod;

const TURN: f64 = 18_446_744_073_709_551_616.0;

/// The representative in [-1/2, 1/2).
#[inline(always)]
pub fn to_turns(word: u64) -> f64 {
    word as i64 as f64 / TURN
}

/// The nearest integer, for |x| < 2^51, without a call into the C library.
#[inline(always)]
pub fn nearest(x: f64) -> f64 {
    const SHIFT: f64 = 1.5 * (1u64 << 52) as f64;
    (x + SHIFT) - SHIFT
}

#[inline(always)]
pub fn from_turns(x: f64) -> u64 {
    ((x - nearest(x)) * TURN) as i64 as u64
}

/// A torus element held in 32 or 64 bits.
pub trait Word: Pod + Send + Sync {
    const BITS: u32;
    fn from_low_bits(x: u64) -> Self;
    fn low_bits(self) -> u64;
    /// self + a * b, wrapping.
    fn mul_add(self, a: Self, b: Self) -> Self;
    fn little_endian(self) -> Self;

    /// The same point as a 64-bit word.
    fn widen(self) -> u64 {
        self.low_bits() << (64 - Self::BITS)
    }

    /// The high bits of a 64-bit word.
    fn narrow(x: u64) -> Self {
        Self::from_low_bits(x >> (64 - Self::BITS))
    }
}

macro_rules! word {
    ($type:ty) => {
        impl Word for $type {
            const BITS: u32 = <$type>::BITS;
            #[inline(always)]
            fn from_low_bits(x: u64) -> Self {
                x as $type
            }
            #[inline(always)]
            fn low_bits(self) -> u64 {
                self.into()
            }
            #[inline(always)]
            fn mul_add(self, a: Self, b: Self) -> Self {
                self.wrapping_add(a.wrapping_mul(b))
            }
            #[inline(always)]
            fn little_endian(self) -> Self {
                <$type>::from_le(self)
            }
        }
    };
}
word!(u32);
word!(u64);
