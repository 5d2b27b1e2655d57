//! Secret keys.

use zeroize::Zeroizing;

use crate::error::ensure;
use crate::{Result, Seed};

/// A uniform binary key, wiped on drop. As a GLWE key, it is the coefficients of each polynomial in turn.
pub struct SecretKey {
    pub(crate) bits: Zeroizing<Vec<u64>>,
}

impl SecretKey {
    pub fn generate(dimension: usize) -> Result<Self> {
        let mut key = Self::zeros(dimension)?;
        Seed::fresh()?.stream(0).fill(&mut key.bits);
        key.bits.iter_mut().for_each(|bit| *bit &= 1);
        Ok(key)
    }

    /// Reads one byte for each bit.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.iter().all(|&byte| byte <= 1), "a secret key holds a value that is not a bit");
        let mut key = Self::zeros(bytes.len())?;
        key.bits.iter_mut().zip(bytes).for_each(|(bit, &byte)| *bit = byte.into());
        Ok(key)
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
