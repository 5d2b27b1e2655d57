//! Lathe's runtime: it reads and validates every stored file, makes keys, encrypts, evaluates and decrypts.
//!
//! | Stage | Who | Call |
//! |---|---|---|
//! | Read a file | Anyone | [`Stored::from_bytes`], or [`format::File`] for a stream |
//! | Make keys, encrypt, decrypt | The client | [`Client`], or [`files`] on bytes alone |
//! | Evaluate | The server | [`Program::evaluate`], or an [`evaluation::Executor`] on any [`evaluation::Device`] |
//!
//! No file is trusted. One that is damaged, or that asks for more than the [`Machine`]'s memory, gives an [`Error`].
//! Nothing here touches the file system. Without the feature `evaluation`, nothing needs a thread either.
//!
//! # A worked example
//!
//! `lathe compile` makes a program. This one is among the repository's samples, and its keys are toys, so the goal is
//! waived. It takes the secret inputs `x` and `y`, and the public input `p`.
//!
//! ```
//! use lathe_runtime::{Cases, Ciphertexts, EncryptionKeys, Goal, Machine, Program, Stored};
//!
//! let program = Program::from_bytes(&std::fs::read("../../tests/formats/version-1/pbs-ks/program")?)?;
//! let machine = Machine::new(2, 1 << 30)?; // Two threads, and a gibibyte.
//! let goal = Goal { allow_insecure: true, ..Goal::default() };
//!
//! // The client makes keys, and encrypts one case.
//! let keys = program.client().keygen(&machine, &goal)?;
//! let case = Cases::from_json(br#"{"x": [3, -2], "y": 2, "p": -1}"#)?;
//! let inputs = program.client().encrypt(&machine, &goal, &EncryptionKeys::Secret(keys.secret.clone()), &case)?;
//!
//! // The server gets the evaluation keys and the inputs, and answers with the bytes of a file.
//! let answer = program.evaluate(&machine, &keys.evaluation, inputs, false)?[0].to_bytes();
//!
//! let outputs = program.client().decrypt(&machine, &keys.secret, &Ciphertexts::from_bytes(&answer)?)?;
//! assert_eq!(outputs.to_json().to_string(), r#"{"out0":[1,-1],"out1":3,"out2":1}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Some helpers of the program's types serve evaluation alone.
#![cfg_attr(not(feature = "evaluation"), allow(dead_code, unused_imports))]

pub mod ciphertexts;
mod client;
mod error;
#[cfg(feature = "evaluation")]
pub mod evaluation;
pub mod files;
pub mod format;
mod keys;
mod machine;
pub mod plain;
pub mod program;
pub mod security;

pub use ciphertexts::Ciphertexts;
pub use client::{Case, Cases, Client, EncryptionKeys, Failure, Goal, Ports};
pub use error::{About, Error, Result};
pub use format::Stored;
pub use keys::{EvaluationKeys, KeyId, Keys, PublicKeys, SecretKeys, Seeded};
pub use machine::{Machine, Progress, format_bytes};
pub use program::Program;
