//! Reads a program or a client file, and takes one that is accepted through every stage.
#![no_main]

use lathe_fuzz::{encrypt, file, limited, waived};
use lathe_runtime::{Client, EncryptionKeys, Program, Stored};

libfuzzer_sys::fuzz_target!(|data: &[u8]| limited(|machine| {
    let file = file(data);
    let program = Program::from_bytes(&file);
    let client = program.as_ref().map(|it| it.client().clone()).or_else(|_| Client::from_bytes(&file))?;
    let keys = client.keygen(machine, &waived())?;
    let encrypting = keys.public.map_or_else(|| EncryptionKeys::Secret(keys.secret.clone()), EncryptionKeys::Public);
    let inputs = encrypt(machine, &client, &encrypting)?;
    let results = program?.evaluate(machine, &keys.evaluation, inputs, data.len().is_multiple_of(2))?;
    client.decrypt(machine, &keys.secret, &results[0]).map(drop)
}));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    lathe_fuzz::mutate(data, size, most, seed)
});
