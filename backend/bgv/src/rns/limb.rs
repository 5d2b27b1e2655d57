//! Memory for polynomials. A step frees about as much as the next one takes, and the system's allocator would hand it
//! back to the kernel in between, at a page fault for every 4 KB.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;

use lathe_core::{Result, zeros};
use zeroize::Zeroize;

use super::slab::Place;

const MOST_SPARE_WORDS: usize = 8 << 20;
const LINE_WORDS: usize = 8;

/// They have one size. Nobody waits for the lock, so threads do not queue and a forked process cannot hang.
static SPARE: Mutex<Vec<Memory>> = Mutex::new(Vec::new());

enum Memory {
    /// It has room for the limb to start on a cache line.
    Heap(Vec<u64>),
    Slab(Place),
}

impl Memory {
    #[inline]
    fn words(&self) -> &[u64] {
        match self {
            Self::Heap(words) => &words[aligned(words)],
            Self::Slab(place) => place.words(),
        }
    }
}

fn aligned(words: &[u64]) -> Range<usize> {
    let start = (words.as_ptr().addr() / size_of::<u64>()).wrapping_neg() % LINE_WORDS;
    start..start + words.len() - LINE_WORDS
}

/// A polynomial modulo one prime. Unless it is said to be coefficients, it is its values at the roots of X^N + 1.
pub struct Limb(Memory);

/// A limb for each of some primes.
pub type Polynomial = Vec<Limb>;

impl Limb {
    /// Its words are left from an earlier use, and must all be written.
    pub fn unfilled(size: usize) -> Result<Self> {
        let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.pop_if(|memory| memory.words().len() == size));
        let memory = spare.or_else(|| Place::take(size).map(Memory::Slab));
        memory.map_or_else(|| zeros(&[size + LINE_WORDS]).map(Memory::Heap), Ok).map(Self)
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
            if spare.last().is_some_and(|memory| memory.words().len() != self.len()) {
                spare.clear();
            }
            if spare.len() * self.len() < MOST_SPARE_WORDS {
                spare.push(std::mem::replace(&mut self.0, Memory::Heap(Vec::new())));
            }
        }
    }
}

impl Deref for Limb {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        self.0.words()
    }
}

impl DerefMut for Limb {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u64] {
        match &mut self.0 {
            Memory::Heap(words) => {
                let aligned = aligned(words);
                &mut words[aligned]
            }
            Memory::Slab(place) => place.words_mut(),
        }
    }
}

impl Zeroize for Limb {
    fn zeroize(&mut self) {
        self.iter_mut().zeroize();
    }
}
