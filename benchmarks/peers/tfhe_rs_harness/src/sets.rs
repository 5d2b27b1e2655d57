//! The benchmarks replace this file, in a copy of the crate, with constants from `lathe export`.

use tfhe::shortint::parameters::AtomicPatternParameters;

pub fn all() -> Vec<AtomicPatternParameters> {
    Vec::new()
}
