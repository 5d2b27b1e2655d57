//! Seeded choices, so that the same circuit always gets the same mapping.

/// The finalizer of SplitMix64.
pub fn mix(mut word: u64) -> u64 {
    word = (word ^ word >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    word ^ word >> 31
}

#[derive(Default)]
pub struct Random(u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        mix(self.0)
    }

    pub fn below(&mut self, count: usize) -> usize {
        (((self.word() >> 32) * count as u64) >> 32) as usize
    }

    /// A number that exceeds k times `scale` with probability 2^-k. No floating point, which may differ by machine.
    pub fn exponential(&mut self, scale: i64) -> i64 {
        i64::from(self.word().trailing_zeros()) * scale + self.below(scale as usize) as i64
    }
}
