//! Reads tables on a whole ring of values in one bootstrap (Alexandru, Kim and Polyakov, ePrint 2024/1623).
//!
//! LWE ciphertexts under a GLWE key are packed into the coefficients of a large ring, where that key is a dense key of a
//! subring. Their phases, read as real numbers t, move to the slots of a CKKS ciphertext under the main key. There
//! exp(2πi t) forgets the whole turns, and each table is a polynomial in it. The results move back to coefficients and
//! to the GLWE key.
//!
//! Every public function checks its arguments and returns an error rather than panic. Whether parameters are secure,
//! or the noise small enough, is the caller's concern.

mod bootstrap;
mod chain;
mod embedding;
mod keys;
mod lookup;
mod lowering;
mod matrices;
mod measurement;
mod parameters;
mod polynomial;
mod raising;
mod secret;
mod series;

pub use keys::{Keys, generate_keys};
pub use lookup::Digit;
pub use measurement::{Measurement, measure};
pub use parameters::{Parameters, Stage, WIDEST_DIGIT};
