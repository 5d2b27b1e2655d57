//! An LWE secret in slots, with which packed operations decrypt LWE ciphertexts.

use lathe_core::{self as core, Context, Result, Seeded, ensure};
use zeroize::Zeroizing;

use crate::{Scheme, SecretKey};

/// Lays out a secret, padded to `dimension` coefficients, to meet `rows` ciphertexts. Both are powers of two.
///
/// Slot i serves row i modulo `rows`. Each run of `rows` slots repeats its own share of the secret, so a row meets
/// every coefficient once, in as many rotations as a share has coefficients.
#[derive(Clone, Copy)]
pub struct SecretLayout {
    pub ring_size: usize,
    pub dimension: usize,
    pub rows: usize,
}

impl SecretLayout {
    pub fn check(self) -> Result<()> {
        let powers = [self.ring_size, self.dimension, self.rows].iter().all(|it| it.is_power_of_two());
        let fits = self.ring_size <= 1 << 18 && self.dimension < self.ring_size && self.rows <= self.ring_size;
        ensure!(powers && fits, "an LWE secret does not fit its ring");
        Ok(())
    }

    /// The slots after which it repeats.
    pub fn period(self) -> usize {
        self.ring_size.min(self.dimension.saturating_mul(self.rows))
    }

    /// The coefficient that a slot of the period holds.
    pub fn coefficient(self, slot: usize) -> usize {
        let share = self.dimension / (self.period() / self.rows);
        slot / self.rows * share + slot % share
    }
}

impl Scheme {
    pub fn encrypt_lwe_secret(
        &self,
        context: &Context,
        secret: &SecretKey,
        held: &core::SecretKey,
        layout: SecretLayout,
    ) -> Result<Seeded<'static>> {
        layout.check()?;
        ensure!(held.dimension() <= layout.dimension, "an LWE secret does not fit its layout");
        let mut bits = Zeroizing::new(vec![0; layout.dimension]);
        bits.iter_mut().zip(held.bytes()).for_each(|(bit, byte)| *bit = u64::from(byte));
        let slots = 0..self.encoders.len() * layout.period();
        let slots: Vec<_> = slots.map(|slot| bits[layout.coefficient(slot % layout.period())]).collect();
        self.encrypt(context, secret, &Zeroizing::new(slots))
    }
}
