//! Memory for polynomials. A step frees about as much as the next one takes, and the system's allocator would hand it
//! back to the kernel in between, at a page fault for every 4 KB.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use lathe_core::{Result, zeros};
use zeroize::Zeroize;

const MOST_SPARE_WORDS: usize = 8 << 20;

/// They have one size. Nobody waits for the lock, so threads do not queue and a forked process cannot hang.
static SPARE: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

/// A polynomial modulo one prime. Unless it is said to be coefficients, it is its values at the roots of X^N + 1.
pub struct Limb(Vec<u64>);

/// A limb for each of some primes.
pub type Polynomial = Vec<Limb>;

impl Limb {
    /// Its words are left from an earlier use, and must all be written.
    pub fn unfilled(size: usize) -> Result<Self> {
        let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.pop_if(|words| words.len() == size));
        spare.map_or_else(|| zeros(&[size]), Ok).map(Self)
    }

    pub fn collect(words: impl ExactSizeIterator<Item = u64>) -> Result<Self> {
        let mut limb = Self::unfilled(words.len())?;
        limb.iter_mut().zip(words).for_each(|(to, word)| *to = word);
        Ok(limb)
    }

    pub fn copy(words: &[u64]) -> Result<Self> {
        Self::collect(words.iter().copied())
    }
}

pub fn joined<'a>(limbs: impl IntoIterator<Item = &'a Limb>) -> Vec<u64> {
    limbs.into_iter().map(Deref::deref).collect::<Vec<_>>().concat()
}

impl Drop for Limb {
    fn drop(&mut self) {
        if let Ok(mut spare) = SPARE.try_lock() {
            if spare.last().is_some_and(|words| words.len() != self.len()) {
                spare.clear();
            }
            if spare.len() * self.len() < MOST_SPARE_WORDS {
                spare.push(std::mem::take(&mut self.0));
            }
        }
    }
}

impl Deref for Limb {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl DerefMut for Limb {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}

impl Zeroize for Limb {
    fn zeroize(&mut self) {
        self.iter_mut().zeroize();
    }
}
