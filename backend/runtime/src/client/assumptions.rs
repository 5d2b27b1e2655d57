//! Holds a run to the inputs on which its assumptions were checked.
//!
//! Only the client can check an assumption about a secret. So its ciphertext keeps a digest of each input that it was
//! checked with: of the value for a public one, and of the mask for a secret one. Neither says anything about a secret.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::Client;
use crate::Ciphertexts;
use crate::format::{Hex, json};

/// A result has no digest, since no assumption was ever checked on it.
pub fn digest(inputs: &Ciphertexts, name: &str) -> Option<String> {
    let text = match inputs.encrypted.get(name).filter(|each| !each.is_result()) {
        Some(fresh) => format!("[{}]", fresh.masks().join(", ")),
        None => format!(r#"[{{"value": {}}}, []]"#, json::dumps(inputs.public.get(name)?)),
    };
    Some(Hex::<32>(Sha256::digest(text).into()).to_string())
}

/// Gives each fresh ciphertext that an assumption reads the digests of the inputs it came with, if it has none.
pub fn bind(client: &Client, inputs: &mut Ciphertexts) {
    let reads = client.assumptions.iter().flat_map(|graph| graph.inputs_of_assumptions()).map(|(_, names)| names);
    let read: BTreeSet<_> =
        reads.filter(|names| names.iter().any(|&it| inputs.encrypted.contains_key(it))).flatten().collect();
    let digests: IndexMap<_, _> =
        read.into_iter().filter_map(|name| Some((name.to_string(), digest(inputs, name)?))).collect();
    for (name, each) in &mut inputs.encrypted {
        if digests.contains_key(name) && each.checked_with.is_empty() {
            each.checked_with = digests.clone();
        }
    }
}
