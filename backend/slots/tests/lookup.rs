//! Lookups at toy sizes, against the tables themselves.

use lathe_core::{Context, Isa, Lwes, Noise, NoiseShape, Result, Ring, SecretKey, Seed};
use lathe_slots::{Digit, Keys, Parameters, Stage, generate_keys};

fn parameters(ring_size: usize, slots: usize, levels: usize, series_bits: u32) -> Parameters {
    let primes = |bits: u32| {
        let candidates = (1..(1u64 << bits) / (2 * ring_size as u64)).rev().map(move |k| 2 * ring_size as u64 * k + 1);
        candidates.filter(|&value| tfhe_ntt::prime::is_prime64(value))
    };
    let mut usual = primes(42);
    let stage = |primes: Vec<u64>, digit_primes| Stage { primes, digit_primes, special_primes: digit_primes + 1 };
    let mut take = |count| Vec::from_iter(usual.by_ref().take(count));
    Parameters {
        ring_size,
        slots,
        noise_std: 3.2,
        base_prime: take(1)[0],
        to_coefficients: stage(take(levels), 2),
        table: stage(take(6), 4),
        exponential: stage(take(5).into_iter().chain(primes(series_bits).take(5)).collect(), 7),
        to_slots: stage(take(levels), 6),
        special_primes: primes(50).take(8).collect(),
        overflow: 24,
        degree: 27,
        normalized: levels == 3,
        baby_steps: 3,
        pack_base_log: 12,
        pack_level: 3,
        return_base_log: 8,
        return_level: 6,
    }
}

fn noise() -> Noise {
    Noise::new(NoiseShape::Gaussian, -55.0).unwrap()
}

fn random(count: usize, seed: u8) -> Vec<u64> {
    let mut words = vec![0; count];
    Seed::from([seed; 32]).stream(0).fill(&mut words);
    words
}

fn keys(context: &Context, parameters: &Parameters, ring: Ring) -> Result<(SecretKey, Keys)> {
    let secret = SecretKey::generate(ring.dimension())?;
    let parts = generate_keys(context, parameters, ring, &secret, noise())?;
    Ok((secret, Keys::expand(context, parameters, ring, &parts)?))
}

#[test]
fn every_shape_reads_its_tables_digit_by_digit() -> Result<()> {
    let fastest = Isa::available()[0];
    for (ring_size, slots, levels, series_bits, rank, isa) in [
        (256, 256, 2, 45, 1, fastest),
        (512, 512, 3, 55, 2, fastest),
        (256, 128, 1, 45, 1, fastest),
        (1024, 64, 2, 45, 2, fastest),
        (512, 256, 4, 45, 1, *Isa::available().last().unwrap()),
    ] {
        let (context, ring) = (Context::new(2, isa)?, Ring::new(rank, 64)?);
        let (secret, keys) = keys(&context, &parameters(ring_size, slots, levels, series_bits), ring)?;
        let values = random(slots + 37, 1).iter().map(|word| word >> 52).collect::<Vec<_>>();
        let phases = Vec::from_iter(values.iter().map(|value| value << 52));
        let inputs = secret.encrypt(&context, &phases, noise())?.expand(&context, ring.dimension())?;
        let tables = [random(2, 2), random(32, 3), random(32, 4)];
        let digits = [
            Digit { bits: 6, order: 1, tables: vec![] },
            Digit { bits: 1, order: 1, tables: vec![&tables[0]] },
            Digit { bits: 5, order: 3, tables: vec![&tables[1], &tables[2]] },
        ];
        let results = keys.lookup(&context, &Lwes::new(ring.dimension(), &[&inputs])?, &digits)?;
        assert_eq!(results.len(), 3);
        for ((result, table), shift) in results.iter().zip(&tables).zip([6, 7, 7]) {
            let found = secret.phases(&context, &Lwes::new(ring.dimension(), &[result])?)?;
            assert_eq!(found.len(), values.len());
            for (found, value) in found.iter().zip(&values) {
                let error = found.wrapping_sub(table[(value >> shift) as usize % table.len()]) as i64;
                assert!(error.unsigned_abs() < 1 << 48, "{ring_size}, {slots}: an error of {error}");
            }
        }
    }
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    let (context, ring, good) = (Context::new(1, Isa::available()[0])?, Ring::new(1, 64)?, parameters(256, 128, 2, 45));
    let spoilers: [fn(&mut Parameters); 13] = [
        |p| p.ring_size = 1 << 40,
        |p| p.slots = 32,
        |p| p.slots = 512,
        |p| p.noise_std = f64::NAN,
        |p| p.base_prime = p.special_primes[0],
        |p| p.base_prime += 2,
        |p| p.table.primes.clear(),
        |p| p.table.digit_primes = 0,
        |p| p.to_slots.special_primes = 9,
        |p| p.exponential.primes.truncate(4),
        |p| p.degree = 0,
        |p| p.baby_steps = 0,
        |p| p.return_base_log = 13,
    ];
    for (number, spoil) in spoilers.iter().enumerate() {
        let mut spoilt = good.clone();
        spoil(&mut spoilt);
        assert!(spoilt.check(ring).is_err(), "{number}");
    }
    let mut parts = generate_keys(&context, &good, ring, &SecretKey::generate(64)?, noise())?;
    assert!(generate_keys(&context, &good, ring, &SecretKey::generate(65)?, noise()).is_err());
    let keys = Keys::expand(&context, &good, ring, &parts)?;
    assert!(Keys::expand(&context, &good, ring, &parts[1..]).is_err());
    parts[5].bodies.to_mut()[0] = u64::MAX;
    assert!(Keys::expand(&context, &good, ring, &parts).is_err());
    let (glwe, table) = ([0; 128], [0; 64]);
    for (bits, order, entries) in [(6, 3, 64), (5, 2, 32), (0, 1, 1), (5, 1, 31), (64, 1, 1)] {
        assert!(keys.evaluate(&context, &glwe, &[Digit { bits, order, tables: vec![&table[..entries]] }]).is_err());
    }
    assert!(keys.evaluate(&context, &glwe, &[]).is_err());
    assert!(keys.evaluate(&context, &glwe[1..], &[Digit { bits: 6, order: 1, tables: vec![&table] }]).is_err());
    assert!(keys.extract(&context, &glwe, 0..65).is_err());
    assert!(keys.pack(&context, &Lwes::new(63, &[&glwe])?).is_err());
    Ok(())
}
