//! The ways to rotate a table by a secret exponent, and the kind of key that each is for.

use crate::error::ensure;
use crate::{Result, SecretKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A CMux for each bit of a binary key.
    Classic,
    /// One product for each block of this length, which holds at most one 1 (Lee, Min, Seo and Song).
    Blocks(usize),
    /// One product for this many bits of a binary key, with a GGSW for each of their patterns (Guimarães §4.1.8).
    Unfolded(usize),
    /// A product and an automorphism for each coefficient of a ternary key (ePrint 2022/198).
    Automorphisms,
}

impl Method {
    /// The key coefficients that one step takes, and the GGSW ciphertexts that it reads.
    pub(crate) fn step(self) -> (usize, usize) {
        match self {
            Self::Classic | Self::Automorphisms => (1, 1),
            Self::Blocks(length) => (length, length),
            Self::Unfolded(bits) => (bits, (1 << bits) - 1),
        }
    }

    pub(crate) fn check(self, dimension: usize) -> Result<()> {
        let known = matches!(self, Self::Classic | Self::Automorphisms | Self::Blocks(2..=6) | Self::Unfolded(2..=4));
        ensure!(known, "a block has 2 to 6 bits and an unfolding 2 to 4, unlike {self:?}");
        let (width, _) = self.step();
        ensure!(dimension.is_multiple_of(width), "a key of dimension {dimension} does not come in steps of {width}");
        Ok(())
    }

    pub(crate) fn suits(self, key: &SecretKey) -> bool {
        match self {
            Self::Automorphisms => true,
            Self::Classic | Self::Unfolded(_) => key.is_binary(),
            Self::Blocks(length) => {
                key.is_binary() && key.bits.chunks(length).all(|block| block.iter().sum::<u64>() <= 1)
            }
        }
    }

    /// The bit that a key's GGSW ciphertext holds: whether the bits of its step have its pattern.
    pub(crate) fn selected(self, key: &SecretKey, ggsw: usize) -> u64 {
        let (width, terms) = self.step();
        let pattern = if let Self::Unfolded(_) = self { ggsw % terms + 1 } else { 1 << (ggsw % terms) } as u64;
        key.bits[ggsw / terms * width..][..width]
            .iter()
            .enumerate()
            .fold(1, |all, (at, bit)| all & !(bit ^ pattern >> at))
    }

    /// A sum of numbers, times the mean of a key's coefficient.
    pub(crate) fn times_mean(self, sum: i128) -> i128 {
        match self {
            Self::Classic | Self::Unfolded(_) => sum / 2,
            Self::Blocks(length) => sum / (length as i128 + 1),
            Self::Automorphisms => 0,
        }
    }
}
