//! Reads keys or ciphertexts, and uses what is accepted with the other files of the sample that has its key set's id.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use lathe_fuzz::{encrypt, file, limited};
use lathe_runtime::format::{File, Kind};
use lathe_runtime::{Ciphertexts, EncryptionKeys, EvaluationKeys, Program, SecretKeys, Stored};

struct Sample {
    program: Program,
    secret: SecretKeys,
    keys: EvaluationKeys,
    inputs: Ciphertexts,
    results: Ciphertexts,
}

static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let versions = fs::read_dir("../../tests/formats").unwrap().flatten();
    let versions = versions.filter(|entry| entry.file_name().to_string_lossy().starts_with("version-"));
    let sample = |folder: fs::DirEntry| {
        let read = |name| fs::read(folder.path().join(name)).unwrap();
        Sample {
            program: Stored::from_bytes(&read("program")).unwrap(),
            secret: Stored::from_bytes(&read("secret.key")).unwrap(),
            keys: Stored::from_bytes(&read("evaluation.key")).unwrap(),
            inputs: Stored::from_bytes(&read("inputs")).unwrap(),
            results: Stored::from_bytes(&read("results")).unwrap(),
        }
    };
    versions.flat_map(|version| fs::read_dir(version.path()).unwrap().flatten()).map(sample).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (bytes, text) = (file(data), String::from_utf8_lossy(&data[..data.len().min(2000)]));
    let sample = SAMPLES.iter().find(|sample| text.contains(&sample.keys.id().to_string())).unwrap_or(&SAMPLES[0]);
    let (Sample { program, secret, keys, inputs, results }, client) = (sample, sample.program.client());
    limited(|machine| {
        let file = File::from_bytes(&bytes, "the file")?;
        match file.kind() {
            Kind::EvaluationKeys => program.evaluate(machine, &file.content()?, vec![inputs.clone()], true).map(drop),
            Kind::Ciphertexts => {
                let read: Ciphertexts = file.content()?;
                drop(client.decrypt(machine, secret, &read));
                let gathered = program.client().gather(machine, keys.id(), vec![read], &Default::default())?;
                program.evaluate(machine, keys, vec![gathered], true).map(drop)
            }
            _ => {
                let read = EncryptionKeys::read(file)?;
                if let EncryptionKeys::Secret(secret) = &read {
                    drop(client.decrypt(machine, secret, results));
                }
                encrypt(machine, client, &read).map(drop)
            }
        }
    })
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    lathe_fuzz::mutate(data, size, most, seed)
});
