//! The gadget product, under every bootstrap: decompose some polynomials, and multiply the digits by a key matrix.
//!
//! A real polynomial modulo X^N + 1 is folded into a complex one modulo X^(N/2) - i. Each pass splits a modulus
//! X^m - c into its 2, 4 or 8 factors, so the twist needs no pass of its own and the spectrum is never sorted.
//! Real and imaginary parts sit in separate vectors. The last pass (a leaf) splits within vectors, after one
//! transposition.
//!
//! In an exact [`crate::Context`], each column of a matrix becomes a column for each of its limbs.

mod accumulation;
mod butterfly;
mod chain;
mod digits;
mod extension;
mod leaves;
mod limbs;
mod matrix;
mod monomials;
mod plan;
mod prefetch;
mod product;
mod slots;
mod spectra;
#[cfg(test)]
mod tests;
mod unfolding;

pub use chain::Chain;
pub use digits::Difference;
pub use extension::{Extension, WIDEST_EXTENSION};
pub use matrix::{Matrices, Shape};
pub use monomials::Monomials;
pub use prefetch::Prefetch;
pub use product::Product;
pub use slots::SlotProducts;
pub use unfolding::UnfoldedKey;
