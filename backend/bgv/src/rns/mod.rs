//! Polynomials modulo X^N + 1 and a product of primes, which BGV and the bootstrap of slots share.
//!
//! A ciphertext is a slice of polynomials with the phase c0 + c1 s (+ c2 s²). Only words from outside are checked here.
//! The scheme that calls this layer answers for the shapes of its arguments.

mod basis;
mod diagonals;
#[cfg_attr(target_family = "wasm", allow(dead_code))] // As `vectors`.
mod field;
mod hybrid;
mod limb;
mod modulus;
mod parallel;
mod permutation;
mod prime;
mod rows;
mod slab;
#[cfg_attr(target_family = "wasm", allow(dead_code))] // WebAssembly has no fused multiply-add, which they need.
mod vectors;

pub use basis::{Lifted, divide};
pub use diagonals::{GiantStep, Plaintext, Rotation};
pub use hybrid::Rns;
pub use limb::{Limb, Polynomial, joined, transposed};
pub use modulus::{MOST_BITS, Modulus, Term, Weight};
pub use parallel::each;
pub use permutation::Permutation;
pub use prime::Prime;
pub use rows::{Row, body, encrypt_rows, expand_row, expand_weights, mask, sample_noise};
