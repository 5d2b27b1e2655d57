//! Switches a packed ciphertext, once it lies on the torus, from the ring's secret to a GLWE secret.
//!
//! The work is done in the larger of the two rings. A smaller packed ciphertext is spread out in it. A smaller GLWE
//! secret S(Y) becomes S(X^r), and a ciphertext under that is r ordinary GLWE ciphertexts, interleaved. So the key is a
//! run of ordinary encryptions under the GLWE secret, at its own modulus and noise, and the result is such a run too.
//! Every product is exact.

use lathe_core::{self as core, Context, Noise, Result, Ring, Seed, Seeded, ensure};
use tfhe_ntt::prime::largest_prime_in_arithmetic_progression64;
use tfhe_ntt::prime64::Plan;
use zeroize::Zeroizing;

use crate::SecretKey;
use crate::rns::each;

const DIGIT_BITS: usize = 4;
const LEVELS: usize = 64 / DIGIT_BITS;
/// One row of the key for each level, from the lowest, and then one that holds 0.
const ROWS: usize = LEVELS + 1;

/// The two rings of a switch.
#[derive(Clone, Copy)]
pub struct RingSwitch {
    /// The coefficients of a packed ciphertext.
    pub ring_size: usize,
    /// The rank and the polynomial size of the GLWE secret.
    pub rank: usize,
    pub size: usize,
}

/// The transforms of the low and the high half of each word, by row and polynomial.
pub struct RingSwitchKey {
    switch: RingSwitch,
    plan: Plan,
    rows: Vec<Vec<[Vec<u64>; 2]>>,
}

impl RingSwitch {
    fn length(self) -> usize {
        self.ring_size.max(self.size)
    }

    /// The words of a key's bodies.
    pub fn key_words(self) -> usize {
        ROWS.saturating_mul(self.length())
    }

    /// The words of the GLWE ciphertexts that one packed ciphertext becomes.
    pub fn result_words(self) -> usize {
        (self.rank + 1) * self.length()
    }

    /// Where a coefficient of a packed ciphertext lies in those, as [`core::Packed`] counts.
    pub fn position(self, coefficient: usize) -> usize {
        self.interleaved(coefficient * (self.length() / self.ring_size))
    }

    fn interleaved(self, place: usize) -> usize {
        let count = self.length() / self.size;
        place % count * self.size + place / count
    }

    fn checked(self) -> Result<Ring> {
        ensure!(self.ring_size.is_power_of_two() && self.ring_size <= 1 << 18, "a ring has a wrong size");
        Ring::new(self.rank, self.size)
    }

    pub fn generate(
        self,
        context: &Context,
        from: &SecretKey,
        to: &core::SecretKey,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let ring = self.checked()?;
        ensure!(from.bytes().len() == self.ring_size, "the secret key does not fit its ring");
        let mut words = Zeroizing::new(vec![0; self.key_words()]);
        for (level, row) in words.chunks_mut(self.length()).take(LEVELS).enumerate() {
            for (coefficient, byte) in from.bytes().enumerate() {
                row[self.position(coefficient)] = (byte as i8 as u64) << (level * DIGIT_BITS);
            }
        }
        to.encrypt_packed(context, ring, &words, noise)
    }

    pub fn expand(self, context: &Context, seeded: Seeded) -> Result<RingSwitchKey> {
        let (ring, length) = (self.checked()?, self.length());
        ensure!(seeded.bodies.len() == self.key_words(), "a conversion's key has the wrong size");
        // A sum of digits times halves of words stays under 2^57.
        let prime = largest_prime_in_arithmetic_progression64(1 << 19, 1, 1 << 59, 1 << 60).expect("there are many");
        let plan = Plan::try_new(length, prime).expect("it has the roots");
        let rows = each(context, ROWS, |row| {
            let mut glwes = vec![0; self.result_words()];
            for (number, glwe) in (row * length / self.size..).zip(glwes.chunks_mut(ring.words())) {
                let (mask, body) = glwe.split_at_mut(ring.dimension());
                seeded.seed.stream(number).fill(mask);
                body.copy_from_slice(&seeded.bodies[number * self.size..][..self.size]);
            }
            let halves = |polynomial: usize| {
                let words = || (0..length).map(|place| glwes[self.word(polynomial, place)]);
                let high = |word: u64| (word.wrapping_sub(word as i32 as u64) >> 32) as i32;
                [transformed(&plan, words().map(|word| word as i32)), transformed(&plan, words().map(high))]
            };
            Ok((0..=self.rank).map(halves).collect())
        })?;
        Ok(RingSwitchKey { switch: self, plan, rows })
    }

    /// Where the interleaved GLWE ciphertexts have a coefficient of one of their polynomials.
    fn word(self, polynomial: usize, place: usize) -> usize {
        let position = self.interleaved(place);
        (position / self.size * (self.rank + 1) + polynomial) * self.size + position % self.size
    }
}

fn transformed(plan: &Plan, integers: impl Iterator<Item = i32>) -> Vec<u64> {
    let residue = |integer: i32| (integer as u64).wrapping_add(if integer < 0 { plan.modulus() } else { 0 });
    let mut residues: Vec<_> = integers.map(residue).collect();
    plan.fwd(&mut residues);
    residues
}

/// Takes the lowest digit off a word. A tie goes either way by the next bit, so that digits have a mean of 0.
fn take_digit(word: &mut u64) -> i32 {
    let (base, low) = (1 << DIGIT_BITS, (*word % (1 << DIGIT_BITS)) as i32);
    let digit = if low + (*word >> DIGIT_BITS & 1) as i32 > base / 2 { low - base } else { low };
    *word = word.wrapping_sub(digit as u64) >> DIGIT_BITS;
    digit
}

impl RingSwitchKey {
    /// Returns GLWE ciphertexts with the phase `body + mask × secret`.
    ///
    /// Each `number` adds another multiple of the row that holds 0, so that equal masks never give equal ones.
    pub fn switch(&self, context: &Context, [body, mask]: [&[u64]; 2], number: usize) -> Result<Vec<u64>> {
        let (Self { switch, plan, rows }, length) = (self, self.switch.length());
        ensure!(body.len() == switch.ring_size && mask.len() == body.len(), "a ciphertext does not fit its ring");
        let (step, mut rest) = (length / switch.ring_size, mask.to_vec());
        let mut sums = vec![[vec![0; length], vec![0; length]]; switch.rank + 1];
        for (level, row) in rows.iter().enumerate() {
            context.proceed()?;
            if level == LEVELS {
                Seed::from([0; 32]).stream(number).fill(&mut rest);
            }
            let digit = |place: usize| if place.is_multiple_of(step) { take_digit(&mut rest[place / step]) } else { 0 };
            let digits = transformed(plan, (0..length).map(digit));
            for (sum, key) in sums.iter_mut().flatten().zip(row.iter().flatten()) {
                plan.mul_accumulate(sum, &digits, key);
            }
        }
        let (mut glwes, prime) = (vec![0u64; switch.result_words()], plan.modulus());
        for (place, &word) in (0..).step_by(step).zip(body) {
            glwes[switch.word(switch.rank, place)] = word;
        }
        for (polynomial, halves) in sums.iter_mut().enumerate() {
            for (sum, shift) in halves.iter_mut().zip([0, 32]) {
                plan.inv(sum);
                plan.normalize(sum);
                for (place, &residue) in sum.iter().enumerate() {
                    let (word, lift) =
                        (&mut glwes[switch.word(polynomial, place)], prime * u64::from(residue > prime / 2));
                    *word = word.wrapping_add(residue.wrapping_sub(lift) << shift);
                }
            }
        }
        Ok(glwes)
    }
}

#[cfg(test)]
mod tests {
    use lathe_core::{Isa, Lwes, NoiseShape, Packed};

    use super::*;

    #[test]
    fn a_switch_without_noise_keeps_every_phase_exactly() -> Result<()> {
        let (context, silence) = (Context::new(1, Isa::available()[0])?, Noise::new(NoiseShape::Gaussian, -128.0)?);
        for (ring_size, rank, size) in [(256, 2, 64), (64, 1, 64), (32, 3, 128)] {
            let (switch, mut words) = (RingSwitch { ring_size, rank, size }, vec![0u64; 3 * ring_size]);
            Seed::from([7; 32]).stream(0).fill(&mut words);
            let [body, mask, draws] = [0, 1, 2].map(|part| &words[part * ring_size..][..ring_size]);
            let secret: Vec<_> = draws.iter().map(|draw| ((draw % 3) as u8).wrapping_sub(1)).collect();
            let to = core::SecretKey::generate(rank * size)?;
            let key =
                switch.expand(&context, switch.generate(&context, &SecretKey::from_bytes(&secret)?, &to, silence)?)?;
            let glwes = key.switch(&context, [body, mask], 5)?;
            assert_ne!(glwes, key.switch(&context, [body, mask], 6)?);
            let positions: Vec<_> = (0..ring_size).map(|at| switch.position(at) as u32).collect();
            let rows = Packed::whole(Ring::new(rank, size)?, &glwes)?.extract(&context, &positions)?;
            for (at, phase) in to.phases(&context, &Lwes::new(rank * size, &[&rows])?)?.into_iter().enumerate() {
                let term = |j: usize| {
                    let product = mask[(at + ring_size - j) % ring_size].wrapping_mul(secret[j] as i8 as u64);
                    if j > at { product.wrapping_neg() } else { product }
                };
                assert_eq!(phase, (0..ring_size).map(term).fold(body[at], u64::wrapping_add));
            }
        }
        Ok(())
    }
}
