//! Lathe's kernels for packed BGV.
//!
//! A ciphertext is held divided by its plaintext prime t: its phase c0 + c1 s (+ c2 s²) is m / t + e modulo Q. That is
//! BGV up to a unit (Alperin-Sheriff and Peikert, "Practical bootstrapping in quasilinear time", appendix A). No key
//! then depends on t, and switching modulus is plain rounding.
//!
//! Every public function checks its arguments and returns an error rather than panic. Whether parameters are secure,
//! or the noise small enough, is the caller's concern. Results depend on neither the threads nor the processor.

mod arithmetic;
mod ciphertext;
mod encryption;
mod key_switch;
mod keys;
mod lwe_secret;
mod refresh;
mod ring_switch;
pub mod rns;
mod scheme;
mod secret;
mod slots;

pub use ciphertext::Ciphertext;
pub use keys::{Key, KeyKind};
pub use lwe_secret::SecretLayout;
pub use refresh::{Chain, Keys, Refresh, Stage};
pub use ring_switch::{RingSwitch, RingSwitchKey};
pub use scheme::{Parameters, Scheme};
pub use secret::SecretKey;
