//! Secret keys.

use zeroize::Zeroizing;

use crate::error::ensure;
use crate::{Method, Result, Seed};

/// A key of bits, or of -1, 0 and 1, wiped on drop. As a GLWE key, it is the bits of each polynomial in turn.
pub struct SecretKey {
    pub(crate) bits: Zeroizing<Vec<u64>>,
}

impl SecretKey {
    /// Uniform and binary.
    pub fn generate(dimension: usize) -> Result<Self> {
        Self::generate_for(Method::Classic, dimension)
    }

    /// Uniform among the keys that a method rotates by. The remainders' bias is under 2^-61.
    pub fn generate_for(method: Method, dimension: usize) -> Result<Self> {
        method.check(dimension)?;
        let mut key = Self::zeros(dimension)?;
        Seed::fresh()?.stream(0).fill(&mut key.bits);
        match method {
            Method::Classic | Method::Unfolded(_) => key.bits.iter_mut().for_each(|bit| *bit &= 1),
            Method::Automorphisms => key.bits.iter_mut().for_each(|s| *s = (*s % 3).wrapping_sub(1)),
            Method::Blocks(length) => key.bits.chunks_mut(length).for_each(|block| {
                let one = block[0] % (length as u64 + 1);
                block.iter_mut().zip(0..).for_each(|(bit, at)| *bit = u64::from(at == one));
            }),
        }
        Ok(key)
    }

    /// A longer key that starts with this one, and goes on with uniform bits.
    pub fn lengthened(&self, dimension: usize) -> Result<Self> {
        ensure!(self.is_binary() && dimension > self.dimension(), "only a longer binary key can share this one");
        let mut key = Self::generate(dimension)?;
        key.bits[..self.dimension()].copy_from_slice(&self.bits);
        Ok(key)
    }

    /// Reads a signed byte for each coefficient.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes.iter().all(|&byte| byte.wrapping_add(1) <= 2),
            "a secret key holds a value other than -1, 0 or 1"
        );
        let mut key = Self::zeros(bytes.len())?;
        key.bits.iter_mut().zip(bytes).for_each(|(bit, &byte)| *bit = byte as i8 as u64);
        Ok(key)
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.bits.iter().fold(0, |all, bit| all | bit) <= 1
    }

    pub fn bytes(&self) -> impl ExactSizeIterator<Item = u8> {
        self.bits.iter().map(|&bit| bit as u8)
    }

    pub fn dimension(&self) -> usize {
        self.bits.len()
    }

    pub(crate) fn polynomial(&self, size: usize, index: usize) -> &[u64] {
        &self.bits[index * size..][..size]
    }

    fn zeros(dimension: usize) -> Result<Self> {
        ensure!((1..=1 << 21).contains(&dimension), "a key's dimension must be 1 to 2^21, not {dimension}");
        Ok(Self { bits: Zeroizing::new(vec![0; dimension]) })
    }
}
