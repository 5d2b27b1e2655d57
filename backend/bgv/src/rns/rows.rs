//! Seeded encryptions, of which keys are made. Their bodies are stored as coefficients, by row and prime.

use lathe_core::{Context, Noise, Result, Seed, Seeded, ensure};
use zeroize::Zeroizing;

use super::{Limb, Polynomial, Prime, Weight, each, joined};

/// A body and a mask, whose phase is what the row holds, plus noise. The limbs of a key's row are weights.
pub type Row = Vec<Polynomial>;

/// A limb of the mask of one row of a key or of a ciphertext. Stored masks depend on this definition.
pub fn mask(seed: &Seed, row: usize, limb: usize, prime: &Prime) -> Result<Limb> {
    Ok(prime.values(prime.uniform(seed.stream(row << 8 | limb))?))
}

/// The coefficients of `added` + factor × held - mask × secret. The secret and what is held are weights.
pub fn body(prime: &Prime, mask: Limb, secret: &[u64], held: Option<(&[u64], u64)>, added: &[u64]) -> Result<Limb> {
    let modulus = prime.modulus;
    let mut terms = vec![(&mask[..], Weight::Each(secret))];
    terms.extend(held.map(|(held, factor)| (held, Weight::All(modulus.residue(factor.wrapping_neg())))));
    let mut body = prime.coefficients(prime.sum(&terms)?, 1);
    body.iter_mut().zip(added).for_each(|(word, &added)| *word = modulus.residue(added.wrapping_sub(*word)));
    Ok(body)
}

pub fn sample_noise(size: usize, noise: Noise) -> Result<Zeroizing<Vec<i64>>> {
    let mut words = Zeroizing::new(vec![0u64; size]);
    Seed::fresh()?.stream(0).add_noise(noise, &mut words);
    Ok(Zeroizing::new(words.iter().map(|&word| word as i64).collect()))
}

/// Encrypts `count` rows. Modulo prime i, each holds `factor(row, i)` times `held`, or 0 past the limbs of that.
pub fn encrypt_rows(
    context: &Context,
    primes: &[&Prime],
    (secret, held): (&[Limb], &[Limb]),
    (count, noise): (usize, Option<Noise>),
    factor: impl Fn(usize, usize) -> u64 + Sync,
) -> Result<Seeded<'static>> {
    let seed = Seed::fresh()?;
    let bodies = each(context, count, |row| {
        let noise = noise.map(|noise| sample_noise(primes[0].size(), noise)).transpose()?.unwrap_or_default();
        each(context, primes.len(), |i| {
            let noise = Zeroizing::new(primes[i].residues(&noise, 1)?);
            let held = held.get(i).map(|held| (&held[..], factor(row, i)));
            body(primes[i], mask(&seed, row, i, primes[i])?, &secret[i], held, &noise)
        })
    })?;
    Ok(Seeded { seed, bodies: joined(bodies.iter().flatten()).into() })
}

pub fn expand_row(context: &Context, primes: &[&Prime], seeded: &Seeded, row: usize) -> Result<Row> {
    let size = primes[0].size();
    let body = |i| &seeded.bodies[(row * primes.len() + i) * size..][..size];
    Ok(vec![
        each(context, primes.len(), |i| Ok(primes[i].values(Limb::copy(primes[i].checked(body(i))?)?)))?,
        each(context, primes.len(), |i| mask(&seeded.seed, row, i, primes[i]))?,
    ])
}

/// The `count` rows of a key.
pub fn expand_weights(context: &Context, primes: &[&Prime], seeded: &Seeded, count: usize) -> Result<Vec<Row>> {
    let (found, wanted) = (seeded.bodies.len(), count * primes.len() * primes[0].size());
    ensure!(found == wanted, "a key has {found} words, not {wanted}");
    each(context, count, |row| {
        let mut row = expand_row(context, primes, seeded, row)?;
        for (limb, prime) in row.iter_mut().flat_map(|polynomial| polynomial.iter_mut().zip(primes)) {
            prime.modulus.make_weights(limb);
        }
        Ok(row)
    })
}
