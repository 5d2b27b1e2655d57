//! From one set of primes to another, exactly (Halevi, Polyakov and Shoup, "An improved RNS variant of the BFV
//! homomorphic encryption scheme", section 2.2).

use lathe_core::{Context, Result};
use zeroize::Zeroize;

use super::limb::{Limb, Polynomial};
use super::modulus::Modulus;
use super::parallel::{each, grouped};
use super::prime::Prime;

/// A polynomial modulo Q, as the one with coefficients in ±Q/2. Each is Σ y_i Q/q_i - v Q.
pub struct Lifted {
    primes: Vec<u64>,
    /// The y_i
    shares: Polynomial,
    /// The v, which one wide prime does without.
    wraps: Option<Limb>,
}

fn others(primes: &[u64], index: usize) -> impl Iterator<Item = u64> {
    primes[..index].iter().chain(&primes[index + 1..]).copied()
}

impl Lifted {
    /// Takes at least one limb, and lifts it times `factor`.
    pub fn new(context: &Context, primes: &[&Prime], limbs: &[Limb], factor: u64) -> Result<Self> {
        let values: Vec<_> = primes.iter().map(|prime| prime.modulus.value).collect();
        let shares = each(context, primes.len(), |i| {
            let modulus = primes[i].modulus;
            let inverse = modulus.invert(modulus.product(others(&values, i)));
            Ok(primes[i].coefficients(Limb::copy(&limbs[i])?, modulus.mul(inverse, factor)))
        })?;
        let wraps = (primes.len() > 1 || primes[0].modulus.is_narrow()).then(|| wraps(primes, &shares)).transpose()?;
        Ok(Self { primes: values, shares, wraps })
    }

    pub fn coefficients(&self, prime: &Prime) -> Result<Limb> {
        Ok(self.converted(&[prime])?.remove(0))
    }

    /// The coefficients modulo each of some primes, which share a pass over the shares.
    pub fn converted(&self, targets: &[&Prime]) -> Result<Vec<Limb>> {
        let Some(wraps) = &self.wraps else {
            let share = &self.shares[0];
            return targets.iter().map(|prime| moved(&share[..prime.size()], self.primes[0], prime)).collect();
        };
        let factors = |modulus: Modulus| {
            let cofactors = (0..self.primes.len()).map(|i| modulus.product(others(&self.primes, i)));
            cofactors.chain([modulus.residue(modulus.product(self.primes.iter().copied()).wrapping_neg())]).collect()
        };
        let targets = Vec::from_iter(targets.iter().map(|&prime| (prime, factors(prime.modulus))));
        let sources = Vec::from_iter(self.shares.iter().chain([wraps]).map(|limb| &limb[..]));
        Prime::conversions(&targets, &sources, self.primes.iter().all(|&value| Modulus::new(value).is_narrow()))
    }

    /// Moves every `stride`th coefficient to the front, where a prime of a smaller ring reads them.
    pub fn keep_every(&mut self, stride: usize) {
        for limb in self.shares.iter_mut().chain(&mut self.wraps).filter(|_| stride > 1) {
            (0..limb.len() / stride).for_each(|at| limb[at] = limb[at * stride]);
        }
    }

    pub fn wipe(&mut self) {
        self.shares.zeroize();
        self.wraps.zeroize();
    }
}

/// Rounds Σ y_i / q_i, which it adds up with 56 bits of fraction.
fn wraps(primes: &[&Prime], shares: &[Limb]) -> Result<Limb> {
    let mut sums = primes[0].constant(1 << 55)?;
    for (share, prime) in shares.iter().zip(primes) {
        let shift = prime.modulus.value.leading_zeros();
        let reciprocal = ((1u128 << (120 - shift)) / u128::from(prime.modulus.value)) as u64;
        for (sum, &word) in sums.iter_mut().zip(share.iter()) {
            *sum += ((u128::from(word << shift) * u128::from(reciprocal)) >> 64) as u64;
        }
    }
    sums.iter_mut().for_each(|sum| *sum >>= 56);
    Ok(sums)
}

/// Centres residues modulo `from`, and reduces them modulo another prime.
fn moved(words: &[u64], from: u64, to: &Prime) -> Result<Limb> {
    let modulus = to.modulus;
    let centred =
        words.iter().map(move |&word| word.wrapping_sub(from & ((from / 2).wrapping_sub(word) as i64 >> 63) as u64));
    if from / 2 < modulus.value {
        return Limb::collect(centred.map(move |word| modulus.residue(word)));
    }
    // Barrett's quotient is short by at most one.
    let (lift, reciprocal) = (from.next_multiple_of(modulus.value), u128::from(u64::MAX / modulus.value));
    Limb::collect(centred.map(move |word| {
        let word = word.wrapping_add(lift);
        let quotient = ((u128::from(word) * reciprocal) >> 64) as u64;
        modulus.residue(word.wrapping_sub((quotient + 1) * modulus.value))
    }))
}

/// Divides by the primes after the first `kept`, and rounds each coefficient to the nearest integer.
pub fn divide(context: &Context, primes: &[&Prime], limbs: &[Limb], kept: usize) -> Result<Polynomial> {
    if kept == limbs.len() {
        return limbs.iter().map(|limb| Limb::copy(limb)).collect();
    }
    let remainder = Lifted::new(context, &primes[kept..], &limbs[kept..], 1)?;
    grouped(context, kept, |group| {
        let quotient = |(remainder_limb, i): (Limb, usize)| {
            let (prime, modulus) = (primes[i], primes[i].modulus);
            let inverse = modulus.invert(modulus.product(remainder.primes.iter().copied()));
            let remainder = prime.values(remainder_limb);
            prime.sum(&[(&limbs[i], modulus.weight(inverse)), (&remainder, modulus.weight(modulus.value - inverse))])
        };
        remainder.converted(&primes[group.clone()])?.into_iter().zip(group).map(quotient).collect()
    })
}

#[cfg(test)]
mod tests {
    use lathe_core::{Isa, Seed};

    use super::*;

    #[test]
    fn division_rounds_as_integers_do() -> Result<()> {
        let context = Context::new(2, Isa::available()[0])?;
        for values in [[97, 193, 257, 1_152_921_504_606_845_473], [1_152_921_504_606_845_473, 65537, 12289, 97]] {
            let primes = values.map(|value| Prime::new(context.isa(), 16, value).unwrap());
            let (primes, mut stream) = (primes.each_ref(), Seed::from([1; 32]).stream(0));
            let whole: u128 = values.map(u128::from).iter().product();
            for kept in (1..=4).cycle().take(400) {
                let mut words = [0u64; 32];
                stream.fill(&mut words);
                let integers: Vec<_> =
                    (0..16).map(|i| (u128::from(words[i]) << 64 | u128::from(words[i + 16])) % whole).collect();
                let reduced = |integers: &[u128], prime: &Prime| {
                    let residues = integers.iter().map(|integer| (integer % u128::from(prime.modulus.value)) as u64);
                    prime.values(Limb::collect(residues).unwrap())
                };
                let divisor: u128 = values[kept..].iter().map(|&value| u128::from(value)).product();
                let rounded: Vec<_> = integers.iter().map(|integer| (integer + divisor / 2) / divisor).collect();
                let found = divide(&context, &primes, &primes.map(|prime| reduced(&integers, prime)), kept)?;
                assert!((0..kept).all(|i| found[i][..] == reduced(&rounded, primes[i])[..]), "{values:?}, {kept}");
            }
        }
        Ok(())
    }
}
