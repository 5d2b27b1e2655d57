//! The ring modulo one prime.

use std::ops::Range;

use lathe_core::{Error, Isa, Result, Seed, Stream, ensure};
use tfhe_ntt::prime64::Plan;
use zeroize::Zeroizing;

use super::limb::Limb;
use super::modulus::{MOST_BITS, Modulus, Term};
use super::vectors::{Kernels, STAGED, kernels};

/// With AVX-512 IFMA, tfhe-ntt 0.7.1 gives some of these primes twiddles for 64 bits and a kernel for 52.
const UNSAFE: Range<u64> = (1 << 52) / 3..1 << 51;

const SHARED_BLOCK: usize = 2048;

pub struct Prime {
    pub modulus: Modulus,
    size: usize,
    transform: Transform,
}

/// Both give the same words.
enum Transform {
    Integers(Plan),
    Vectors(Box<dyn Kernels>),
}

impl Prime {
    pub fn new(isa: Isa, size: usize, value: u64) -> Result<Self> {
        ensure!(value >> MOST_BITS == 0, "the prime {value} has more than {MOST_BITS} bits");
        ensure!(value > 1 && value % (2 * size as u64) == 1, "{value} is not 1 more than a multiple of {}", 2 * size);
        ensure!(!UNSAFE.contains(&value), "the prime {value} lies between 2^52/3 and 2^51, where none is used");
        let plan = Plan::try_new(size, value).ok_or_else(|| Error::Invalid(format!("{value} is not a prime")))?;
        let (modulus, mut roots) = (Modulus::new(value), vec![0; size]);
        roots[1] = 1;
        plan.fwd(&mut roots);
        let transform = kernels(isa, modulus, &roots).map_or(Transform::Integers(plan), Transform::Vectors);
        let prime = Self { modulus, size, transform };
        // The library picks a kernel by processor and by prime, so each pair is tried before it is trusted.
        let probe = prime.uniform(Seed::from([0; 32]).stream(0))?;
        let back = prime.coefficients(prime.values(Limb::copy(&probe)?), 1);
        ensure!(back[..] == probe[..], "the transform modulo {value} is wrong on this processor");
        Ok(prime)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn constant(&self, word: u64) -> Result<Limb> {
        Limb::collect(std::iter::repeat_n(word, self.size()))
    }

    /// The sum of one or more terms. If this prime is narrow, their words must be residues of narrow primes.
    pub fn sum(&self, terms: &[Term]) -> Result<Limb> {
        let mut limb = Limb::unfilled(self.size)?;
        self.sum_into(terms, 0, &mut limb);
        Ok(limb)
    }

    /// Several sums, block by block, so that the words that they share are read from memory once.
    pub fn sums(&self, sums: &[Vec<Term>]) -> Result<Vec<Limb>> {
        let mut limbs = sums.iter().map(|_| Limb::unfilled(self.size)).collect::<Result<Vec<_>>>()?;
        let (block, mut shifted) = (SHARED_BLOCK.min(self.size), Vec::new());
        for start in (0..self.size).step_by(block) {
            for (terms, limb) in sums.iter().zip(&mut limbs) {
                shifted.clear();
                shifted.extend(terms.iter().map(|&(words, weight)| (&words[start..], weight)));
                self.sum_into(&shifted, start, &mut limb[start..][..block]);
            }
        }
        Ok(limbs)
    }

    /// An aligned block of such a sum. The terms' words begin at place `start`, and their weights at place 0.
    pub fn sum_into(&self, terms: &[Term], start: usize, out: &mut [u64]) {
        match &self.transform {
            Transform::Vectors(kernels) => kernels.sum(terms, start, out),
            Transform::Integers(_) => self.modulus.sum(terms, (start, self.size), out),
        }
    }

    /// For each target, of one ring, the sum of the sources times its own factors. The sources are residues of any primes, and are
    /// read once if they are all `narrow`.
    pub(super) fn conversions(targets: &[(&Self, Vec<u64>)], sources: &[&[u64]], narrow: bool) -> Result<Vec<Limb>> {
        let mut limbs = targets.iter().map(|(prime, _)| Limb::unfilled(prime.size)).collect::<Result<Vec<_>>>()?;
        let mut fast = Vec::new();
        for ((prime, factors), limb) in targets.iter().zip(&mut limbs) {
            if let (Transform::Vectors(kernels), true) = (&prime.transform, narrow) {
                fast.push((kernels, Vec::from_iter(factors.iter().map(|&x| prime.modulus.centred(x) as f64)), limb));
            } else {
                let terms = sources.iter().zip(factors).map(|(&words, &factor)| (words, prime.modulus.weight(factor)));
                prime.modulus.sum(&Vec::from_iter(terms), (0, prime.size), limb);
            }
        }
        if let Some(&(first, ..)) = fast.first() {
            let mut staged = Zeroizing::new(vec![0; sources.len() * STAGED]);
            let (mut upcoming, count) = (sources.to_vec(), fast.len());
            for start in (0..targets[0].0.size).step_by(STAGED) {
                first.stage(sources, start, &mut staged);
                upcoming.iter_mut().for_each(|source| *source = &source[STAGED..]);
                for (number, (kernels, factors, limb)) in fast.iter_mut().enumerate() {
                    let share = &upcoming[number * sources.len() / count..(number + 1) * sources.len() / count];
                    kernels.convert(&staged, factors, share, &mut limb[start..][..STAGED]);
                }
            }
        }
        Ok(limbs)
    }

    pub fn scaled(&self, limb: &[u64], factor: u64) -> Result<Limb> {
        self.sum(&[(limb, self.modulus.weight(factor))])
    }

    /// For words from outside.
    pub fn checked<'a>(&self, words: &'a [u64]) -> Result<&'a [u64]> {
        let prime = self.modulus.value;
        ensure!(words.iter().all(|&word| word < prime), "a residue is not below its prime, {prime}");
        Ok(words)
    }

    /// The residues of integers, times `factor`, and then zeros.
    pub fn residues(&self, integers: &[i64], factor: u64) -> Result<Limb> {
        let (modulus, mut limb) = (self.modulus, Limb::unfilled(self.size())?);
        limb[integers.len()..].fill(0);
        // Noise and digits are below every prime, so this branch tells nothing of them.
        let bound = integers.iter().fold(0, |all, &x| all | (x ^ x >> 63)) as u64 + 1;
        if factor == 1 && bound < modulus.value {
            limb.iter_mut().zip(integers).for_each(|(word, &integer)| *word = modulus.residue(integer as u64));
            return Ok(limb);
        }
        let weight = modulus.shifted(factor);
        let weights = [weight, modulus.value - weight];
        for (word, &integer) in limb.iter_mut().zip(integers) {
            *word = modulus.reduce(u128::from(integer.unsigned_abs()) * u128::from(weights[usize::from(integer < 0)]));
        }
        Ok(limb)
    }

    /// Keeps the low bits of each word of the stream, as many as the prime has, and skips what is too large. Stored
    /// masks depend on this definition.
    pub fn uniform(&self, mut stream: Stream) -> Result<Limb> {
        let (prime, mut limb, mut kept) = (self.modulus.value, Limb::unfilled(self.size())?, 0);
        let words = &mut limb[..];
        while kept < words.len() {
            let start = kept;
            stream.fill(&mut words[start..]);
            for place in start..words.len() {
                words[kept] = words[place] & (u64::MAX >> prime.leading_zeros());
                kept += usize::from(words[kept] < prime);
            }
        }
        Ok(limb)
    }

    pub fn values(&self, mut coefficients: Limb) -> Limb {
        match &self.transform {
            Transform::Vectors(kernels) => kernels.forward(&mut coefficients),
            Transform::Integers(plan) => plan.fwd(&mut coefficients),
        }
        coefficients
    }

    /// The coefficients, times `factor`.
    pub fn coefficients(&self, mut values: Limb, factor: u64) -> Limb {
        let (modulus, size) = (self.modulus, self.size() as u64);
        let factor = modulus.mul(factor, modulus.value - (modulus.value - 1) / size);
        match &self.transform {
            Transform::Vectors(kernels) => kernels.inverse(&mut values, factor),
            Transform::Integers(plan) => {
                plan.inv(&mut values);
                modulus.scale(&mut values, factor);
            }
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn primes_of_every_size_transform_and_back_or_are_refused() {
        for sixteenths in 14 * 16..60 * 16 {
            let start = (f64::from(sixteenths) / 16.0).exp2() as u64 / 128 * 128 + 1;
            let value = (start..).step_by(128).find(|&value| tfhe_ntt::prime::is_prime64(value)).unwrap();
            assert_eq!(Prime::new(Isa::available()[0], 64, value).is_err(), UNSAFE.contains(&value), "{value}");
        }
    }
}
