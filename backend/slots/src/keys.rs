//! The keys of the bootstrap: how they are made, and how they and the matrices are expanded for a machine.
//!
//! The stored parts are the trace key, the key back to the GLWE key, and then the keys under the main secret.

use std::collections::BTreeMap;

use lathe_bgv::rns::{Permutation, Plaintext, Rotation, Row, Weight, each};
use lathe_core::{Context, Key, Noise, NoiseShape, Result, Ring, SecretKey, Seeded, TraceKey, ensure};
use zeroize::Zeroizing;

use crate::Parameters;
use crate::chain::Chain;
use crate::embedding::Embedding;
use crate::lowering::ReturnKey;
use crate::matrices::Level;
use crate::parameters::{Held, Step};
use crate::secret::{MainSecret, weights};

/// All that a lookup needs.
pub struct Keys {
    pub(crate) chain: Chain,
    pub(crate) ring: Ring,
    pub(crate) trace: TraceKey,
    pub(crate) lowering: ReturnKey,
    switches: BTreeMap<(Step, Held), (Vec<Row>, Option<Permutation>)>,
    /// The levels of each transform, with their diagonals.
    pub(crate) matrices: BTreeMap<Step, Vec<(Level, Vec<Plaintext>)>>,
}

/// Makes the stored parts of the keys. `noise` is that of the GLWE key `secret`. The main secret is drawn here, and wiped.
pub fn generate_keys(
    context: &Context,
    parameters: &Parameters,
    ring: Ring,
    secret: &SecretKey,
    noise: Noise,
) -> Result<Vec<Seeded<'static>>> {
    generate(context, (parameters, ring), secret, noise).map(|(parts, _)| parts)
}

pub(crate) fn generate(
    context: &Context,
    (parameters, ring): (&Parameters, Ring),
    secret: &SecretKey,
    noise: Noise,
) -> Result<(Vec<Seeded<'static>>, MainSecret)> {
    parameters.check(ring)?;
    let (size, chain, embedding) =
        (parameters.ring_size, Chain::new(context, parameters)?, Embedding::new(parameters.ring_size));
    let main = MainSecret::generate(&embedding, size)?;
    let mut parts = vec![
        parameters.trace_key(ring)?.generate(context, secret, secret, noise)?,
        ReturnKey::generate(context, (parameters, ring), (&main, secret), noise)?,
    ];
    let main_noise = Noise::new(NoiseShape::Gaussian, (parameters.noise_std.log2() - 64.0).max(-128.0))?;
    let switches = Vec::from_iter(parameters.switches(ring));
    for switches in switches.chunk_by(|a, b| a.0 == b.0) {
        let rns = chain.rns(switches[0].0);
        let (count, primes) = (rns.primes.len(), rns.extended(rns.primes.len()));
        let under = weights(context, &primes, &main.0)?;
        parts.extend(each(context, switches.len(), |number| {
            let held = match (switches[number].1, permutation(&embedding, size, switches[number].1)) {
                (Held::Outer(index), _) => weights(context, &primes[..count], &outer(secret, ring, index, size))?,
                (_, Some(permutation)) => Zeroizing::new(each(context, count, |i| permutation.apply(&under[i]))?),
                (_, None) => {
                    Zeroizing::new(each(context, count, |i| primes[i].sum(&[(&under[i], Weight::Each(&under[i]))]))?)
                }
            };
            rns.generate_key(context, &under, &held, main_noise)
        })?);
    }
    Ok((parts, main))
}

/// What a mask of a GLWE ciphertext meets in the phase, in the large ring.
fn outer(secret: &SecretKey, ring: Ring, index: usize, size: usize) -> Zeroizing<Vec<i64>> {
    let (mut spaced, bits) = (Zeroizing::new(vec![0; size]), secret.bytes().skip(index * ring.size()));
    spaced.iter_mut().step_by(size / ring.size()).zip(bits).for_each(|(to, bit)| *to = -i64::from(bit));
    spaced
}

fn permutation(embedding: &Embedding, size: usize, held: Held) -> Option<Permutation> {
    match held {
        Held::Conjugate => Some(Permutation::automorphism(size, 2 * size - 1)),
        Held::Rotated(distance) => Some(Permutation::automorphism(size, embedding.rotation(distance))),
        Held::Outer(_) | Held::Square => None,
    }
}

impl Keys {
    pub fn expand(context: &Context, parameters: &Parameters, ring: Ring, parts: &[Seeded]) -> Result<Self> {
        parameters.check(ring)?;
        let wanted = parameters.key_words(ring);
        ensure!(parts.len() == wanted.len(), "the keys for slots have {} parts, not {}", parts.len(), wanted.len());
        for (found, wanted) in parts.iter().map(|part| part.bodies.len()).zip(wanted) {
            ensure!(found == wanted, "a key has {found} words, where its parameters need {wanted}");
        }
        // The arguments of each GLWE ciphertext take tens of megabytes, and are freed together once it is packed.
        lathe_core::keep_freed_tiles();
        let (chain, embedding) = (Chain::new(context, parameters)?, Embedding::new(parameters.ring_size));
        let Key::Trace(trace) = parameters.trace_key(ring)?.expand(context, &parts[0])? else {
            unreachable!("a key has the kind of its specification")
        };
        let lowering = ReturnKey::expand(context, parameters, ring, &parts[1])?;
        let names = Vec::from_iter(parameters.switches(ring));
        let switches = each(context, names.len(), |number| {
            let (step, held) = names[number];
            let rows = chain.rns(step).expand_key(context, &parts[2 + number])?;
            Ok(((step, held), (rows, permutation(&embedding, parameters.ring_size, held))))
        })?;
        let mut matrices = BTreeMap::new();
        for step in [Step::ToSlots, Step::ToCoefficients] {
            matrices.insert(step, encoded(context, &chain, &embedding, step)?);
        }
        Ok(Self { chain, ring, trace, lowering, switches: switches.into_iter().collect(), matrices })
    }

    pub(crate) fn rows(&self, step: Step, held: Held) -> &[Row] {
        &self.switches[&(step, held)].0
    }

    pub(crate) fn rotation(&self, step: Step, held: Held) -> Rotation<'_> {
        let (key, permutation) = &self.switches[&(step, held)];
        Rotation { permutation: permutation.as_ref().expect("an automorphism's key has its permutation"), key }
    }
}

/// The diagonals of a transform. Those of a level are scaled by the prime that it uses up.
fn encoded(
    context: &Context,
    chain: &Chain,
    embedding: &Embedding,
    step: Step,
) -> Result<Vec<(Level, Vec<Plaintext>)>> {
    let rns = chain.rns(step);
    let encode = |(level, limb): (Level, usize)| {
        let diagonals = each(context, level.diagonals, |number| {
            let coefficients = embedding.coefficients(level.diagonal(&chain.parameters, embedding, number));
            rns.plaintext(context, &Vec::from_iter(coefficients.iter().map(|x| (x * chain.prime(limb)).round() as i64)))
        })?;
        Ok((level, diagonals))
    };
    chain.parameters.levels(step).into_iter().zip((0..rns.primes.len()).rev()).map(encode).collect()
}
