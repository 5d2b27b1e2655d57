//! Adds noise to a packed result, so that the key's owner cannot undo the steps that made it.
//!
//! A result's noisy message is a product over the integers: of a mask, of public weights or of the owner's own noisy
//! input, and of a ciphertext that holds more than the output. Dividing the known factor out would give the other.
//! After the added noise, the quotient is wrong by about the plaintext prime or more in each coefficient. The mask
//! polynomial gets noise too, since it could be divided in the same way modulo Q.
//!
//! The noise is drawn from a digest of the result as it was, so a run's bits depend only on its keys and inputs.

use num_bigint::BigUint;
use num_traits::ToPrimitive;
use sha2::{Digest, Sha256};
use sha3::Shake128;
use sha3::digest::{ExtendableOutput, XofReader};

use crate::program::{RingParameters, Variant};

const DIGIT_BITS: u64 = 32;

/// Adds up to `variance` to each coefficient of a written ciphertext's phase, half by each polynomial.
pub fn flooded(words: &[u64], p: &RingParameters, variance: &BigUint) -> Vec<u64> {
    let (seed, mut words) = (Sha256::digest(bytemuck::cast_slice::<_, u8>(words)), words.to_vec());
    // The mask is multiplied by the secret, whose coefficients are at most 1 in every variant but ss.
    let of_mask = if p.variant == Variant::Ss { BigUint::ZERO } else { variance / 2u8 };
    let (energies, length) =
        ([(variance - &of_mask) * p.ring_size, of_mask], words.len() / p.plaintext_primes.len() / 2);
    for (at, polynomial) in words.chunks_mut(length).enumerate() {
        let stream =
            sha3::digest::Update::chain(Shake128::default(), [&seed[..], &[(at / 2) as u8, (at % 2) as u8]].concat());
        add_noise(polynomial, p, &energies[at % 2], stream.finalize_xof());
    }
    words
}

/// Adds a random polynomial, whose coefficients' variances add up to at most `energy`.
///
/// They are uniform in the widest range that fits, or if none does, `energy` of them are ±1.
fn add_noise(polynomial: &mut [u64], p: &RingParameters, energy: &BigUint, mut stream: impl XofReader) {
    let size = p.ring_size;
    let bound = ((energy * 12u8 / size + 1u8).sqrt() - 1u8) / 2u8;
    let shift = bound.bits().saturating_sub(DIGIT_BITS);
    let (mut draws, mut digits) = (vec![0u64; size], vec![0u32; size * shift.div_ceil(DIGIT_BITS) as usize]);
    stream.read(bytemuck::cast_slice_mut(&mut draws));
    stream.read(bytemuck::cast_slice_mut(&mut digits));
    let top = (bound >> shift).to_u64().expect("it has one digit");
    let mut highest = vec![0; size];
    if top == 0 {
        let mut order: Vec<_> = (0..size).collect();
        order.sort_by_key(|&at| draws[at]);
        order
            .into_iter()
            .take(energy.to_usize().unwrap_or(size))
            .for_each(|at| highest[at] = 2 * (draws[at] & 1) as i64 - 1);
    } else {
        highest = draws.iter().map(|draw| (draw % (2 * top + u64::from(shift == 0))) as i64 - top as i64).collect();
    }
    for (limb, &prime) in polynomial.chunks_mut(size).zip(&p.primes) {
        for (at, word) in limb.iter_mut().enumerate() {
            let lower = digits.iter().skip(at).step_by(size).zip((0..shift).step_by(DIGIT_BITS as usize));
            let residue = lower.fold(highest[at].rem_euclid(prime as i64) as u64, |residue, (&digit, done)| {
                let width = DIGIT_BITS.min(shift - done);
                ((u128::from(residue) << width | u128::from(digit) >> (DIGIT_BITS - width)) % u128::from(prime)) as u64
            });
            let total = word.wrapping_add(residue);
            *word = if total >= prime { total - prime } else { total };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::{capacity, recombined};

    #[test]
    fn a_flood_has_its_variance_down_to_its_lowest_bits() {
        let primes = [1075713800450442529, 33616056264076577, 1050501758252929, 1075713800450443169];
        let p = serde_json::json!({
            "ring_size": 1024, "plaintext_primes": [12289], "primes": primes, "levels": [4],
            "special_primes": [], "digit_primes": 0, "noise_std": 4.0
        });
        let (p, modulus): (RingParameters, _) = (serde_json::from_value(p).unwrap(), capacity(&primes));
        for (factor, shift) in [(1u32, 0), (40, 0), (3000, 0), (1, 63), (1, 71), (1, 150), (1, 300)] {
            let variance = BigUint::from(factor) << shift;
            let words = flooded(&[0; 2 * 4 * 1024], &p, &variance);
            let [body, mask] = [0, 1].map(|at| {
                let sizes = recombined(&words[at * 4096..][..4096], &primes).map(|it| (&modulus - &it).min(it));
                sizes.collect::<Vec<_>>()
            });
            let energy = |sizes: &[crate::plain::Integer]| {
                sizes.iter().map(|it| it.to_big().to_f64().unwrap().powi(2)).sum::<f64>()
            };
            let ratio = (energy(&body) / 1024.0 + energy(&mask)) / variance.to_f64().unwrap();
            assert!((0.55..1.1).contains(&ratio), "{variance}: {ratio}");
            assert!(shift == 0 || (0..16).all(|low| body.iter().filter(|it| it.residue(16) == low).count() > 30));
        }
    }
}
