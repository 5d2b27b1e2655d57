//! The client's stages on the bytes of files, for a host that has no other use for Lathe's types.
//!
//! `program` is a client file, or a whole program in its place. Plain values are JSON text: an object of numbers or
//! nested lists by name, or for several cases, a list of such objects. An integer may also be a numeral in a string.

use zeroize::Zeroizing;

use crate::format::{File, Stored};
use crate::{Cases, Client, EncryptionKeys, Goal, Machine, Result};

/// The files of a key set.
pub struct KeyFiles {
    /// `secret.key`, which is wiped when it is dropped.
    pub secret: Zeroizing<Vec<u8>>,
    /// `evaluation.key`
    pub evaluation: Vec<u8>,
    /// `public.key`, for a program that was compiled to take one.
    pub public: Option<Vec<u8>>,
}

fn client(program: &[u8]) -> Result<Client> {
    Client::read(File::from_bytes(program, "the program")?)
}

/// Makes a key set.
pub fn keygen(machine: &Machine, goal: &Goal, program: &[u8]) -> Result<KeyFiles> {
    let keys = client(program)?.keygen(machine, goal)?;
    let (secret, public) = (Zeroizing::new(keys.secret.to_bytes()), keys.public.map(|keys| keys.to_bytes()));
    Ok(KeyFiles { secret, evaluation: keys.evaluation.to_bytes(), public })
}

/// Encrypts `inputs` under a secret or a public key, and returns a file for each run.
pub fn encrypt(machine: &Machine, goal: &Goal, program: &[u8], key: &[u8], inputs: &str) -> Result<Vec<Vec<u8>>> {
    let (keys, cases) =
        (EncryptionKeys::read(File::from_bytes(key, "the key")?)?, Cases::from_json(inputs.as_bytes())?);
    Ok(client(program)?.encrypt(machine, goal, &keys, &cases)?.iter().map(Stored::to_bytes).collect())
}

/// Returns a warning for each of a model's inputs that saturates.
pub fn saturation_warnings(program: &[u8], inputs: &str) -> Result<Vec<String>> {
    Ok(client(program)?.saturation_warnings(Cases::from_json(inputs.as_bytes())?.as_slice()))
}

/// Decrypts the results of one run, and returns its outputs.
pub fn decrypt(machine: &Machine, program: &[u8], secret_key: &[u8], results: &[u8]) -> Result<String> {
    let keys = File::from_bytes(secret_key, "the key")?.content()?;
    let results = File::from_bytes(results, "the result file")?.content()?;
    Ok(client(program)?.decrypt(machine, &keys, &results)?.to_json().to_string())
}
