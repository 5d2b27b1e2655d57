//! Relinearization and rotation.

use lathe_core::{Context, Result};

use crate::{Ciphertext, Key, KeyKind, Scheme};

impl Scheme {
    pub fn relinearize(&self, context: &Context, ciphertext: &Ciphertext, key: &Key) -> Result<Ciphertext> {
        self.check_polynomials(ciphertext, 3)?;
        self.check_key(key, |kind| kind == KeyKind::Relinearization)?;
        let (rns, limbs) = (self.rns(), ciphertext.limbs());
        self.ciphertext(context, |residue| rns.switch(context, &ciphertext.residues[residue], &key.rows, limbs))
    }

    /// By the key's distance.
    pub fn rotate(&self, context: &Context, ciphertext: &Ciphertext, key: &Key) -> Result<Ciphertext> {
        self.check_polynomials(ciphertext, 2)?;
        self.check_key(key, |kind| matches!(kind, KeyKind::Rotation(_)))?;
        let (rotation, limbs) =
            (key.rotation.as_ref().expect("a rotation's key has its permutation"), ciphertext.limbs());
        self.ciphertext(context, |residue| {
            let moved = |part: usize, i: usize, _: &_| rotation.apply(&ciphertext.residues[residue][part][i]);
            self.rns().switch(context, &self.polynomials(context, 2, limbs, moved)?, &key.rows, limbs)
        })
    }
}
