//! Evaluation keys. Each is generated and stored seeded, in the coefficient domain, and expanded for a machine.

use crate::error::ensure;
use crate::{
    BootstrapKey, Context, FunctionalKey, Gadget, KeySwitchKey, Method, Noise, PackingKey, Result, Ring, SecretKey,
    Seeded, TraceKey, ring_key_switch,
};

/// `from` and `to` are LWE dimensions. The last three kinds encrypt a GLWE key under itself.
///
/// With `shared`, the secret `from` starts with the secret `to`. A `seeded` key is expanded as it is used. A key
/// switch of `degree` 1 is the plain one, and others work by products in a ring of that degree.
#[derive(Clone, Copy, Debug)]
pub enum KeySpec {
    KeySwitch { from: usize, to: usize, gadget: Gadget, degree: usize, narrow: bool, shared: bool, seeded: bool },
    Bootstrap { from: usize, ring: Ring, gadget: Gadget, method: Method, seeded: bool },
    Packing { ring: Ring, gadget: Gadget, boxes: usize },
    Functional { ring: Ring, gadget: Gadget },
    Trace { ring: Ring, gadget: Gadget },
}

#[allow(clippy::large_enum_variant, reason = "a program has a few keys, and each owns megabytes")]
pub enum Key {
    KeySwitch(KeySwitchKey),
    Bootstrap(BootstrapKey),
    Packing(PackingKey),
    Functional(FunctionalKey),
    Trace(TraceKey),
}

impl KeySpec {
    /// Encrypts `from` under `to`.
    pub fn generate(
        self,
        context: &Context,
        from: &SecretKey,
        to: &SecretKey,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (dimensions, _) = self.checked_sizes()?;
        ensure!((from.dimension(), to.dimension()) == dimensions, "the secret keys do not fit {self:?}");
        match self {
            Self::KeySwitch { gadget, degree, narrow, shared, .. } => {
                KeySwitchKey::generate(context, (from, to), (gadget, degree), (narrow, shared), noise)
            }
            Self::Bootstrap { ring, gadget, method, .. } => {
                BootstrapKey::generate(context, (from, to), (ring, gadget), method, noise)
            }
            Self::Packing { ring, gadget, boxes } => PackingKey::generate(context, to, ring, gadget, boxes, noise),
            Self::Functional { ring, gadget } => FunctionalKey::generate(context, to, ring, gadget, noise),
            Self::Trace { ring, gadget } => TraceKey::generate(context, to, ring, gadget, noise),
        }
    }

    pub fn expand(self, context: &Context, seeded: &Seeded) -> Result<Key> {
        let (found, (_, wanted)) = (seeded.bodies.len() as u64, self.checked_sizes()?);
        ensure!(found == wanted, "a key has {found} words, where its parameters need {wanted}");
        Ok(match self {
            Self::KeySwitch { from, to, gadget, degree, narrow, seeded: stays, .. } => {
                Key::KeySwitch(KeySwitchKey::expand(context, seeded, (from, to), (gadget, degree), (narrow, stays))?)
            }
            Self::Bootstrap { from, ring, gadget, method, seeded: stays } => {
                Key::Bootstrap(BootstrapKey::expand(context, seeded, from, (ring, gadget), (method, stays))?)
            }
            Self::Packing { ring, gadget, boxes } => {
                Key::Packing(PackingKey::expand(context, seeded, ring, gadget, boxes)?)
            }
            Self::Functional { ring, gadget } => Key::Functional(FunctionalKey::expand(context, seeded, ring, gadget)?),
            Self::Trace { ring, gadget } => Key::Trace(TraceKey::expand(context, seeded, ring, gadget)?),
        })
    }

    /// The words of its seeded bodies.
    pub fn stored_words(self) -> Result<u64> {
        Ok(self.checked_sizes()?.1)
    }

    /// The dimensions of the two secrets, and the words of the seeded bodies.
    fn checked_sizes(self) -> Result<((usize, usize), u64)> {
        let dimension = |n: usize| {
            ensure!((1..=1 << 21).contains(&n), "a key's dimension must be 1 to 2^21, not {n}");
            Ok(n)
        };
        let own = |ring: Ring, rows: usize| ((ring.dimension(), ring.dimension()), rows as u64 * ring.size as u64);
        Ok(match self {
            Self::KeySwitch { from, to, gadget, degree, narrow, shared, .. } => {
                if degree != 1 {
                    ensure!(!shared, "a key switch by ring products takes no shared secret");
                    ring_key_switch::Shape::new((from, to), degree, gadget, narrow)?;
                }
                ensure!(!shared || from > to, "a shared secret must be shorter than the one that holds it");
                ensure!(!narrow || gadget.base_log * gadget.levels <= 32, "{gadget:?} does not fit in 32 bits");
                ((dimension(from)?, dimension(to)?), ((from - usize::from(shared) * to) * gadget.levels) as u64)
            }
            Self::Bootstrap { from, ring, gadget, method, seeded } => {
                method.check(from)?;
                ensure!(!seeded || method == Method::Classic, "only a classic bootstrap key stays seeded");
                let dimensions = (dimension(from)?, ring.dimension());
                (dimensions, BootstrapKey::rows(from, ring, gadget, method) as u64 * ring.size as u64)
            }
            Self::Packing { ring, gadget, boxes } => {
                ensure!(boxes.is_power_of_two() && boxes <= ring.size, "a packing key's boxes must divide N");
                own(ring, ring.dimension() * gadget.levels)
            }
            Self::Functional { ring, gadget } => own(ring, FunctionalKey::rows(ring, gadget)),
            Self::Trace { ring, gadget } => own(ring, TraceKey::rows(ring, gadget)),
        })
    }
}
