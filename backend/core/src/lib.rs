//! Lathe's TFHE kernels, for batches of ciphertexts.
//!
//! An LWE ciphertext is its mask followed by its body, in `u64` words, with phase `body - <mask, key>`. Every
//! public function checks its arguments against each other and returns an [`Error`] rather than panic. Whether
//! parameters are secure, or the noise small enough, is the caller's concern.

mod automorphic_rotation;
mod blind_rotation;
mod block_rotation;
mod bootstrap;
mod chacha;
mod circuit_bootstrap;
mod classic_rotation;
mod compression;
mod context;
mod diagrams;
mod digit_matrix;
mod error;
mod fourier;
mod glwe;
mod glwe_encryption;
mod key_switch;
mod keys;
mod lane_fft;
mod linear;
mod lwe;
mod memory;
mod modulus_switch;
mod packed;
mod packing;
mod params;
mod public_key;
mod random;
mod rgsw_bootstrap;
mod ring_key_switch;
mod rotation_method;
mod secret;
mod simd;
mod tensor;
mod torus;
mod trace;
mod trace_packing;
mod unfolded_rotation;
mod vertical_packing;

pub use blind_rotation::BootstrapKey;
pub use bootstrap::Tables;
pub use circuit_bootstrap::{Conversion, FunctionalKey};
pub use compression::{compress, decompress};
pub use context::Context;
pub use diagrams::Diagrams;
pub use error::{Error, Result};
pub use glwe_encryption::encrypt as encrypt_glwes;
pub use key_switch::KeySwitchKey;
pub use keys::{Key, KeySpec};
pub use linear::{SparseMatrix, linear_map, write_linear_map};
pub use lwe::{Lwes, Seeded};
pub use memory::{Buffer, keep_freed_tiles, zeros};
pub use modulus_switch::Rounding;
pub use packed::{Packed, SentBits};
pub use packing::PackingKey;
pub use params::{Gadget, Ring};
pub use public_key::PublicKey;
pub use random::{Noise, NoiseShape, Seed, Stream};
pub use rotation_method::Method;
pub use secret::SecretKey;
pub use simd::{Isa, Simd, prefetch_into};
pub use torus::Word;
pub use trace::TraceKey;
pub use vertical_packing::GgswBatch;
