//! The gadget product, under every bootstrap: decompose some polynomials, and multiply the digits by a key matrix.
//!
//! A real polynomial modulo X^N + 1 is folded into a complex one modulo X^(N/2) - i. Each pass splits a modulus
//! X^m - c into its 2, 4 or 8 factors, so the twist needs no pass of its own and the spectrum is never sorted.
//! Real and imaginary parts sit in separate vectors. The last two passes (a leaf) stay in registers, around one
//! transposition, and the multiplication by the key happens between a leaf and its inverse.

mod butterfly;
mod matrix;
mod plan;
mod product;
#[cfg(test)]
mod tests;

pub use matrix::{Matrices, Shape};
pub use product::{Difference, Prefetch, Product};
