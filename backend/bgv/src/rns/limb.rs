//! Memory for polynomials. A step frees about as much as the next one takes, and the system's allocator would hand it
//! back to the kernel in between, at a page fault for every 4 KB.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;

use lathe_core::{Result, zeros};
use zeroize::Zeroize;

const MOST_SPARE_WORDS: usize = 8 << 20;
const LINE_WORDS: usize = 8;

/// They have one size. Nobody waits for the lock, so threads do not queue and a forked process cannot hang.
static SPARE: Mutex<Vec<Vec<u64>>> = Mutex::new(Vec::new());

/// A polynomial modulo one prime. Unless it is said to be coefficients, it is its values at the roots of X^N + 1.
pub struct Limb {
    /// It has room for the limb to start on a cache line.
    memory: Vec<u64>,
}

/// A limb for each of some primes.
pub type Polynomial = Vec<Limb>;

impl Limb {
    /// Its words are left from an earlier use, and must all be written.
    pub fn unfilled(size: usize) -> Result<Self> {
        let room = size + LINE_WORDS;
        let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.pop_if(|words| words.len() == room));
        Ok(Self { memory: spare.map_or_else(|| zeros(&[room]), Ok)? })
    }

    pub fn collect(words: impl ExactSizeIterator<Item = u64>) -> Result<Self> {
        let mut limb = Self::unfilled(words.len())?;
        limb.iter_mut().zip(words).for_each(|(to, word)| *to = word);
        Ok(limb)
    }

    pub fn copy(words: &[u64]) -> Result<Self> {
        Self::collect(words.iter().copied())
    }

    fn place(&self) -> Range<usize> {
        let start = (self.memory.as_ptr().addr() / size_of::<u64>()).wrapping_neg() % LINE_WORDS;
        start..start + self.memory.len() - LINE_WORDS
    }
}

/// From the limbs of each prime to those of each polynomial.
pub fn transposed(by_prime: Vec<Vec<Limb>>) -> Vec<Polynomial> {
    let mut polynomials = Vec::from_iter(by_prime[0].iter().map(|_| Vec::new()));
    for limbs in by_prime {
        polynomials.iter_mut().zip(limbs).for_each(|(polynomial, limb)| polynomial.push(limb));
    }
    polynomials
}

pub fn joined<'a>(limbs: impl IntoIterator<Item = &'a Limb>) -> Vec<u64> {
    limbs.into_iter().map(Deref::deref).collect::<Vec<_>>().concat()
}

impl Drop for Limb {
    fn drop(&mut self) {
        if let Ok(mut spare) = SPARE.try_lock() {
            if spare.last().is_some_and(|words| words.len() != self.memory.len()) {
                spare.clear();
            }
            if spare.len() * self.len() < MOST_SPARE_WORDS {
                spare.push(std::mem::take(&mut self.memory));
            }
        }
    }
}

impl Deref for Limb {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.memory[self.place()]
    }
}

impl DerefMut for Limb {
    fn deref_mut(&mut self) -> &mut [u64] {
        let place = self.place();
        &mut self.memory[place]
    }
}

impl Zeroize for Limb {
    fn zeroize(&mut self) {
        self.iter_mut().zeroize();
    }
}
