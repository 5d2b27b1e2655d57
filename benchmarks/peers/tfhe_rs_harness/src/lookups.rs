//! Lookups through the shortint API.

use std::hint::black_box;

use tfhe::shortint::parameters::AtomicPatternParameters;
use tfhe::shortint::{gen_keys, ClientKey, ServerKey};

use crate::timing::Task;

/// Looks up every message, under as much noise as the set allows. Returns the lookups made and the wrong results.
pub fn count_wrong(client: &ClientKey, server: &ServerKey) -> (u64, usize) {
    let messages = server.message_modulus.0 * server.carry_modulus.0;
    let permutation = |message: u64| (5 * message + 3) % messages;
    let (table, clear) =
        (server.generate_lookup_table(permutation), server.generate_lookup_table(|x| x / (messages - 1)));
    let norm = u8::try_from(server.max_noise_level.get()).expect("shortint multiplies by scalars up to 255");
    let is_wrong = |&message: &u64| {
        let zero = server.apply_lookup_table(&client.encrypt(0), &clear);
        let input =
            server.unchecked_add(&server.unchecked_scalar_mul(&zero, norm), &server.unchecked_create_trivial(message));
        client.decrypt_message_and_carry(&server.apply_lookup_table(&input, &table)) != permutation(message)
    };
    let lookups = messages.max(32);
    (lookups, (0..lookups).map(|index| index % messages).filter(is_wrong).count())
}

/// One key switch and bootstrap, on the result of the last.
pub fn task(set: AtomicPatternParameters) -> Task {
    let (client, server) = gen_keys(set);
    let table = server.generate_lookup_table(|message| message ^ 1);
    let mut ciphertext = client.encrypt(1);
    Box::new(move || server.apply_lookup_table_assign(black_box(&mut ciphertext), &table))
}
