//! Lathe's runtime: it reads and validates every stored file, makes keys, encrypts, evaluates and decrypts.
//!
//! No file is trusted. One that is damaged, or that asks for more than the [`Machine`]'s memory, gives an [`Error`].
//! Nothing here touches the file system, and the client's stages need no threads.

pub mod ciphertexts;
mod client;
mod error;
pub mod files;
pub mod format;
mod keys;
mod machine;
pub mod plain;
pub mod program;
pub mod security;

pub use ciphertexts::Ciphertexts;
pub use client::{Cases, Client, EncryptionKeys, Failure, Goal, Ports};
pub use error::{About, Error, Result};
pub use format::Stored;
pub use keys::{EvaluationKeys, KeyId, Keys, PublicKeys, SecretKeys, Seeded};
pub use machine::{Machine, format_bytes};
pub use program::Program;
