//! The kernels against arithmetic on plain slots, and stored words against schoolbook polynomials.

use lathe_bgv::{Ciphertext, Key, KeyKind, Parameters, Scheme, SecretKey};
use lathe_core::{Context, Error, Isa, Result, Seeded};
use tfhe_ntt::prime::is_prime64;

const SIZE: usize = 32;
const PLAIN: [u64; 2] = [193, 65537];
const ONE: [u64; 2] = [1, 1];

struct Fixture {
    context: Context,
    parameters: Parameters,
    scheme: Scheme,
    secret: SecretKey,
}

impl Fixture {
    /// Five primes of unequal sizes, and some special ones.
    fn new(special: usize, digit_primes: usize, idempotent: bool) -> Result<Self> {
        let prime =
            |bits: u32| (1..1000).map(|k| (1u64 << bits) - 2 * SIZE as u64 * k + 1).find(|&p| is_prime64(p)).unwrap();
        let (primes, special_primes) =
            ([60, 45, 52, 30, 41].map(prime).into(), [59, 58, 57].map(prime)[..special].into());
        let parameters = Parameters {
            ring_size: SIZE,
            primes,
            special_primes,
            digit_primes,
            noise_std: 3.2,
            idempotent,
            refresh: None,
        };
        let context = Context::new(2, Isa::available()[0])?;
        let scheme = Scheme::new(&context, parameters.clone(), &PLAIN)?;
        Ok(Self { secret: scheme.generate_secret()?, context, parameters, scheme })
    }

    fn key(&self, kind: KeyKind) -> Result<Key> {
        self.scheme.expand_key(&self.context, kind, &self.scheme.generate_key(&self.context, &self.secret, kind)?)
    }

    fn encrypt(&self, slots: &[u64]) -> Result<Ciphertext> {
        self.scheme.expand(&self.context, &self.scheme.encrypt(&self.context, &self.secret, slots)?)
    }

    fn decrypt(&self, ciphertext: &Ciphertext) -> Result<Vec<u64>> {
        self.scheme.decrypt(&self.context, &self.secret, ciphertext, &ONE)
    }
}

fn slots(value: impl Fn(u64) -> u64) -> Vec<u64> {
    PLAIN.iter().flat_map(|t| (0..SIZE as u64).map(|slot| value(slot) % *t)).collect()
}

fn x(slot: u64) -> u64 {
    slot * slot * 1009 + 7
}

fn y(slot: u64) -> u64 {
    60_000 - 31 * slot
}

#[test]
fn products_and_rotations_hold_for_every_shape_of_digit_and_every_level() -> Result<()> {
    for (special, digit_primes, limbs) in [(1, 1, 5), (1, 1, 2), (2, 2, 5), (2, 2, 3), (3, 5, 4), (0, 1, 4), (0, 2, 5)]
    {
        let f = Fixture::new(special, digit_primes, false)?;
        let (scheme, on) = (&f.scheme, &f.context);
        let [a, b] = [x, y].map(|value| scheme.combine(on, &[(&f.encrypt(&slots(value))?, &ONE)], limbs));
        let product = scheme.multiply(on, [&a?, &b?], None)?;
        let product = scheme.relinearize(on, &product, &f.key(KeyKind::Relinearization)?)?;
        assert_eq!(f.decrypt(&product)?, slots(|i| x(i) * y(i)));
        for distance in [1, 15, 16, 21] {
            let rotated = scheme.rotate(on, &product, &f.key(KeyKind::Rotation(distance as usize))?)?;
            let from = |i: u64| ((i ^ distance) & 16) | ((i + distance) & 15);
            assert_eq!(f.decrypt(&rotated)?, slots(|i| x(from(i)) * y(from(i))));
        }
    }
    Ok(())
}

#[test]
fn kings_variants_multiply_without_relinearization() -> Result<()> {
    for idempotent in [true, false] {
        let f = Fixture::new(0, 1, idempotent)?;
        let (a, b, equation) = (f.encrypt(&slots(x))?, f.encrypt(&slots(y))?, f.key(KeyKind::Equation)?);
        let times_b = |a: &Ciphertext| f.scheme.multiply(&f.context, [a, &b], (!idempotent).then_some(&equation));
        assert_eq!(f.decrypt(&times_b(&times_b(&a)?)?)?, slots(|i| x(i) * y(i) * y(i)));
    }
    Ok(())
}

#[test]
fn plaintexts_and_switches_scale_the_slots_as_said() -> Result<()> {
    let f = Fixture::new(0, 0, false)?;
    let (scheme, on) = (&f.scheme, &f.context);
    let a = scheme.public_encrypt(on, &f.key(KeyKind::Public)?, &slots(x))?;
    let b = scheme.add_plain(on, &scheme.multiply_plain(on, &a, &slots(y), &[3, 3])?, &[5, 5], &[2, 2])?;
    let sum = scheme.combine(on, &[(&a, &PLAIN.map(|t| t - 1)), (&b, &ONE)], 5)?;
    for limbs in 1..=5 {
        let read = scheme.read(on, &scheme.write(on, &scheme.switch_modulus(on, &sum, limbs)?)?, limbs)?;
        let dropped = PLAIN.map(|t| f.parameters.primes[limbs..].iter().fold(1, |product, q| product * (q % t) % t));
        assert_eq!(scheme.decrypt(on, &f.secret, &read, &dropped)?, slots(|i| 3 * x(i) * y(i) + 10 - x(i)));
    }
    Ok(())
}

#[test]
fn stored_words_are_the_coefficients_that_the_format_describes() -> Result<()> {
    let f = Fixture::new(0, 0, false)?;
    let seeded = f.scheme.encrypt(&f.context, &f.secret, &slots(x))?;
    let secret: Vec<_> = f.secret.bytes().map(|byte| i128::from(byte as i8)).collect();
    let (row, limb) = (1, 2);
    let (q, t) = (i128::from(f.parameters.primes[limb]), i128::from(PLAIN[row]));
    let mut stream = [0u64; 4 * SIZE];
    seeded.seed.stream(256 * row + limb).fill(&mut stream);
    let mask: Vec<_> = stream.iter().map(|&word| i128::from(word) % (1 << 52)).filter(|&word| word < q).collect();
    let noisy = |k: usize| {
        let product: i128 =
            (0..SIZE).map(|j| mask[j] * secret[(k + SIZE - j) % SIZE] * if j > k { -1 } else { 1 }).sum();
        (t * (i128::from(seeded.bodies[(5 * row + limb) * SIZE + k]) + product) + q / 2).rem_euclid(q) - q / 2
    };
    let noisy: Vec<_> = (0..SIZE).map(noisy).collect();
    assert!(noisy.iter().all(|value| value.abs() < 30 * t) && noisy.iter().any(|value| value.abs() > t));
    let power = |base: i128, exponent: usize| (0..exponent).fold(1, |product, _| product * base % t);
    let least = (1..t).find(|&z| power(z, SIZE) == t - 1).unwrap();
    for slot in 0..SIZE {
        let first = power(least, if slot < SIZE / 2 { 1 } else { 2 * SIZE - 1 });
        let root = (0..slot % (SIZE / 2)).fold(first, |root, _| power(root, 5));
        let value = noisy.iter().rev().fold(0, |sum, coefficient| (sum * root + coefficient).rem_euclid(t));
        assert_eq!(value, i128::from(x(slot as u64)) % t);
    }
    Ok(())
}

fn refused<T>(outcome: Result<T>, cause: &str) {
    assert!(
        matches!(&outcome, Err(Error::Invalid(message)) if message.contains(cause)),
        "{cause}: {:?}",
        outcome.err()
    );
}

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    let (f, other) = (Fixture::new(1, 1, false)?, Fixture::new(0, 0, false)?);
    let (scheme, on, a) = (&f.scheme, &f.context, &f.encrypt(&slots(x))?);
    for (prime, cause) in
        [(0, "not 1 more"), (1, "not 1 more"), (65, "not a prime"), (193, "twice"), (u64::MAX, "bits")]
    {
        refused(Scheme::new(on, Parameters { primes: vec![prime], ..f.parameters.clone() }, &PLAIN), cause);
    }
    refused(Scheme::new(on, Parameters { ring_size: 1 << 40, ..f.parameters.clone() }, &PLAIN), "ring size");
    refused(other.key(KeyKind::Relinearization), "no digits");
    refused(f.key(KeyKind::Rotation(SIZE)), "distance");
    refused(other.decrypt(a), "other parameters");
    refused(scheme.decrypt(on, &SecretKey::from_bytes(&[1])?, a, &ONE), "has 1 values");
    refused(SecretKey::from_bytes(&[2]), "not -1, 0 or 1");
    for (words, cause) in [(&[][..], "do not fill"), (&[1; 6], "do not fill"), (&[193, 0], "not below")] {
        refused(f.encrypt(words), cause);
    }
    refused(scheme.expand(on, &Seeded { seed: [0; 32].into(), bodies: vec![0; 7].into() }), "7 words");
    refused(scheme.read(on, &[u64::MAX; 4 * SIZE], 1), "not below");
    refused(scheme.read(on, &[], 0), "0 primes");
    refused(scheme.combine(on, &[], 1), "needs a ciphertext");
    refused(scheme.combine(on, &[(a, &[1])], 1), "each plaintext prime");
    refused(scheme.switch_modulus(on, a, 6), "cannot keep");
    refused(scheme.multiply(on, [a, &scheme.switch_modulus(on, a, 4)?], None), "different primes");
    refused(scheme.rotate(on, a, &f.key(KeyKind::Public)?), "kind");
    refused(scheme.relinearize(on, a, &f.key(KeyKind::Relinearization)?), "3 polynomials");
    on.cancel();
    assert!(matches!(scheme.multiply(on, [a, a], None), Err(Error::Cancelled)));
    Ok(())
}
