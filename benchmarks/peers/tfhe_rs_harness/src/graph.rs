//! A graph of lookups on several sets, with the crate's own keys and its key switches between them.

use std::collections::HashMap;

use serde_json::{from_value, json, Value};
use tfhe::core_crypto::prelude::*;
use tfhe::shortint::atomic_pattern::{AtomicPatternServerKey, StandardAtomicPatternServerKey};
use tfhe::shortint::client_key::atomic_pattern::{AtomicPatternClientKey, StandardAtomicPatternClientKey};
use tfhe::shortint::parameters::{AtomicPatternParameters, ShortintKeySwitchingParameters};
use tfhe::shortint::server_key::ShortintBootstrappingKey;
use tfhe::shortint::{gen_keys, ClientKey, KeySwitchingKey, ServerKey};

use crate::Outcome;

type Lwe = LweCiphertextOwned<u64>;
/// A set, a precision, and a weight on each source. A source is an earlier lookup, or a fresh input.
type Lookup = (usize, u32, Vec<(Option<usize>, u64)>);

struct Keys(ClientKey, ServerKey);

impl Keys {
    fn parts(&self) -> (&StandardAtomicPatternClientKey, &StandardAtomicPatternServerKey) {
        match (&self.0.atomic_pattern, &self.1.atomic_pattern) {
            (AtomicPatternClientKey::Standard(secrets), AtomicPatternServerKey::Standard(keys)) => (secrets, keys),
            _ => unreachable!("the sets of a graph switch keys in 64-bit words"),
        }
    }

    /// The table is made for the lookup's own precision, which may be less than the set's.
    fn bootstrap(&self, input: &Lwe, precision: u32, table: impl Fn(u64) -> u64) -> Lwe {
        let ShortintBootstrappingKey::Classic { bsk, modulus_switch_noise_reduction_key: switch } =
            &self.parts().1.bootstrapping_key
        else {
            unreachable!("Lathe exports no multi-bit sets")
        };
        let (size, modulus, step) = (bsk.polynomial_size(), self.1.ciphertext_modulus, 1 << (63 - precision));
        let mut rotated =
            generate_programmable_bootstrap_glwe_lut(size, bsk.glwe_size(), 1 << precision, modulus, step, table);
        let rounded = switch.lwe_ciphertext_modulus_switch(input, size.to_blind_rotation_input_modulus_log());
        blind_rotate_assign(&rounded, &mut rotated, bsk);
        let mut result = LweCiphertext::new(0, bsk.output_lwe_dimension().to_lwe_size(), modulus);
        extract_lwe_sample_from_glwe_ciphertext(&rotated, &mut result, MonomialDegree(0));
        result
    }
}

/// Runs the graph `runs` times. Gives each lookup's wrong results, and the variance that reaches its modulus switch.
///
/// A public constant moves each dot product to a chosen message, so that every message is read under the full noise.
pub fn run(sets: Vec<AtomicPatternParameters>, request: &Value) -> Outcome<Value> {
    let keys: Vec<_> = sets.into_iter().map(gen_keys).map(|(client, server)| Keys(client, server)).collect();
    let (lookups, runs): (Vec<Lookup>, u64) = from_value(json!([request["lookups"], request["runs"]]))?;
    let conversions: Vec<(usize, usize, ShortintKeySwitchingParameters)> = from_value(request["conversions"].clone())?;
    let mut switches: HashMap<_, _> =
        keys.iter().enumerate().map(|(set, own)| ((set, set), own.parts().1.key_switching_key.clone())).collect();
    for (source, target, parameters) in conversions {
        let (from, to) = (&keys[source], &keys[target]);
        let key = KeySwitchingKey::new((&from.0, Some(&from.1)), (&to.0, &to.1), parameters);
        switches.insert((source, target), key.into_raw_parts().0.into_raw_parts().0);
    }

    let mut found = vec![(0, 0.0); lookups.len()];
    for run in 0..runs {
        let mut results: Vec<(usize, Lwe, u64)> = Vec::new();
        for ((set, precision, reads), (wrong, variance)) in lookups.iter().zip(&mut found) {
            let (own, messages, step) = (&keys[*set], 1 << precision, 1u64 << (63 - precision));
            let (mut sums, mut phase) = (HashMap::<usize, Lwe>::new(), 0u64);
            for &(source, weight) in reads {
                let (origin, mut term, value) =
                    source.map_or_else(|| (*set, own.0.encrypt(0).ct, 0), |at| results[at].clone());
                lwe_ciphertext_cleartext_mul_assign(&mut term, Cleartext(weight));
                phase = phase.wrapping_add(value.wrapping_mul(weight));
                sums.entry(origin).and_modify(|sum| lwe_ciphertext_add_assign(sum, &term)).or_insert(term);
            }
            let (message, secrets) = (run % messages, own.parts().0);
            let constant = Plaintext((message * step).wrapping_sub(phase));
            let size = secrets.small_lwe_secret_key().lwe_dimension().to_lwe_size();
            let mut input = allocate_and_trivially_encrypt_new_lwe_ciphertext(size, constant, own.1.ciphertext_modulus);
            for (origin, sum) in sums {
                let mut switched = input.clone();
                keyswitch_lwe_ciphertext(&switches[&(origin, *set)], &sum, &mut switched);
                lwe_ciphertext_add_assign(&mut input, &switched);
            }
            let error = decrypt_lwe_ciphertext(&secrets.small_lwe_secret_key(), &input).0.wrapping_sub(message * step);
            *variance += (error as i64 as f64 / 2f64.powi(64)).powi(2) / runs as f64;

            let table = |message: u64| (5 * message + 3) % messages;
            let result = own.bootstrap(&input, *precision, table);
            let decrypted = decrypt_lwe_ciphertext(&secrets.large_lwe_secret_key(), &result).0;
            *wrong += usize::from(decrypted.wrapping_add(step / 2) / step != table(message));
            results.push((*set, result, table(message) * step));
        }
    }
    Ok(json!(found))
}
