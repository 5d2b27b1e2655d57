//! A bootstrap on keys of its own, decrypted after each step, to hold the noise model to.

use std::sync::Mutex;

use lathe_bgv::rns::{Prime, Weight};
use lathe_core::{Context, Noise, Result, Ring, SecretKey, ensure};
use num_complex::Complex64;

use crate::chain::Value;
use crate::embedding::{Embedding, reversed};
use crate::keys::generate;
use crate::parameters::Step;
use crate::secret::weights;
use crate::series::{Series, TURN};
use crate::{Digit, Keys, Parameters};

/// These many primes hold any scaled value.
const DECRYPTED_LIMBS: usize = 5;

/// The slots hold `ring_size / 2` copies of values, or `ring_size` if the ring is full. Each list has a run of
/// `slots` numbers for each copy, in the order of the inputs.
#[derive(Default)]
pub struct Measurement {
    /// The phases, with their whole turns.
    pub phases: Vec<Complex64>,
    /// exp(2πi phase)
    pub points: Vec<Complex64>,
    /// The entries of the first table, in turns.
    pub entries: Vec<f64>,
    /// Those entries as GLWE ciphertexts.
    pub results: Vec<u64>,
}

/// `glwes` are under `secret`, and fill the slots. `noise` is that of that key.
pub fn measure(
    context: &Context,
    (parameters, ring): (&Parameters, Ring),
    (secret, noise): (&SecretKey, Noise),
    glwes: &[u64],
    digit: Digit,
) -> Result<Measurement> {
    let (parts, main) = generate(context, (parameters, ring), secret, noise)?;
    let (keys, embedding) = (Keys::expand(context, parameters, ring, &parts)?, Embedding::new(parameters.ring_size));
    drop(parts);
    keys.check_digits(std::slice::from_ref(&digit))?;
    ensure!(glwes.len() == parameters.slots / ring.size() * ring.words(), "the ciphertexts must fill the slots");
    let primes = Vec::from_iter(keys.chain.primes.iter().take(DECRYPTED_LIMBS));
    let (main, seen) = (weights(context, &primes, &main.0)?, Mutex::new(Vec::new()));
    let series = Vec::from_iter(digit.tables.iter().map(|table| Series::new(table, digit.order)));
    let results = keys.bootstrap(context, (glwes, 0), &series, &|step, half, value| {
        let limbs = primes.iter().zip(main.iter()).zip(value.parts[0].iter().zip(&value.parts[1]));
        let phase = limbs.map(|((prime, main), (body, mask))| {
            Ok(prime
                .coefficients(prime.sum(&[(body, prime.modulus.weight(1)), (mask, Weight::Each(main))])?, 1)
                .to_vec())
        });
        let slots = embedding.slots(&unscaled(&primes, phase.collect::<Result<_>>()?, value));
        seen.lock().expect("no thread panics with the lock").push((step, half, slots));
        Ok(())
    })?;
    let mut seen = seen.into_inner().expect("no thread panics with the lock");
    seen.sort_by_key(|&(step, half, _)| (step, half));
    let of = |step| {
        let slots: Vec<_> = seen.iter().filter(|seen| seen.0 == step).flat_map(|seen| seen.2.clone()).collect();
        slots.chunks(parameters.slots).flat_map(|copy| in_order(copy, ring)).collect::<Vec<_>>()
    };
    Ok(Measurement {
        phases: of(Step::ToSlots).iter().map(|x| x * f64::from(parameters.overflow)).collect(),
        points: of(Step::Exponential),
        entries: of(Step::Table).iter().map(|value| 2.0 * value.re + series[0].centre as f64 / TURN).collect(),
        results: results.into_iter().next().unwrap_or_default(),
    })
}

/// The coefficients with these residues, over the scale, by Garner's method with centred digits.
fn unscaled(primes: &[&Prime], mut residues: Vec<Vec<u64>>, value: &Value) -> Vec<f64> {
    let (mut coefficients, mut weight) = (vec![0.0; residues[0].len()], value.scale.recip());
    for (i, prime) in primes.iter().enumerate().take(residues.len()) {
        let digits: Vec<_> = residues[i].iter().map(|&residue| prime.modulus.centred(residue)).collect();
        coefficients.iter_mut().zip(&digits).for_each(|(sum, &digit)| *sum += digit as f64 * weight);
        weight *= prime.modulus.value as f64;
        for (residues, higher) in residues.iter_mut().zip(primes).skip(i + 1) {
            let (modulus, inverse) = (higher.modulus, higher.modulus.invert(prime.modulus.value));
            for (residue, digit) in residues.iter_mut().zip(&digits) {
                *residue = modulus.mul((*residue as i64 - digit).rem_euclid(modulus.value as i64) as u64, inverse);
            }
        }
    }
    coefficients
}

/// From the order of the slots to that of the coefficients of GLWE ciphertexts.
fn in_order(slots: &[Complex64], ring: Ring) -> impl Iterator<Item = Complex64> {
    let (m, glwes) = (slots.len() / 2, slots.len() / ring.size());
    (0..slots.len())
        .map(move |row| row % ring.size() * glwes + row / ring.size())
        .map(move |k| slots[k / m * m + reversed(m, k % m)])
}
