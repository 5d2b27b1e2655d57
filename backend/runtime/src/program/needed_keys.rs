//! Checks that a file's key specification is the one that its parameters and its operations call for.
//!
//! The compiler derives that specification in compiler/program/needed_keys.py. The runtime believes no file, so it
//! derives it again. Every encrypted run from Python passes both, so the two cannot differ unnoticed.

use indexmap::IndexMap;

use super::inference::Packing;
use super::key_specification::MISFIT;
use super::{
    CircuitBootstrap, Distribution, FheGraph, KeyKind, KeySpec, KeySpecification, Operation, Parameters, Reuse,
    RingKey, RingKeyKind, RingKeys, RingParameters, Secret, SecretSpec, StoredForm, Variant,
};
use crate::{Result, require};

/// A key of that kind, under a secret of the set `p`.
fn key(p: &Parameters, kind: KeyKind, source: Secret, target: Secret, boxes: usize) -> KeySpec {
    let key = KeySpec::plain(kind, source, target, p.pack_base_log, p.pack_level);
    // A key switch loses nothing modulo 2^32 if σ is still 4 or more, and the digits fit.
    let narrow = p.lwe_log2_modulus == 32 || p.lwe_log2_std >= -30.0 && p.ks_base_log * p.ks_level <= 32;
    match kind {
        KeyKind::KeySwitch => {
            let (word_bits, degree) = (if narrow { 32 } else { 64 }, p.ks_degree);
            KeySpec { base_log: p.ks_base_log, level: p.ks_level, word_bits, degree, seeded: p.seeded_keys > 0, ..key }
        }
        KeyKind::Bootstrap => KeySpec {
            base_log: p.pbs_base_log,
            level: p.pbs_level,
            unfolding: p.unfolding,
            seeded: p.seeded_keys > 1,
            ..key
        },
        KeyKind::Packing => KeySpec { boxes, ..key },
        _ => key,
    }
}

/// Refuses a secret or a key that no graph could ask of those parameters, so that rating them rates the keys.
pub fn check_against_parameters(
    keys: &KeySpecification,
    sets: &[Parameters],
    ring: Option<&RingParameters>,
    reuse: Option<&Reuse>,
) -> Result<()> {
    keys.check()?;
    let storing = reuse.and_then(|reuse| reuse.stored).map(StoredForm::key);
    require!(storing.is_none_or(|key| keys.evaluation.contains(&key)), "{MISFIT}");
    let mut secrets = IndexMap::new();
    for (p, part) in sets.iter().zip(0..100) {
        let (large, small, noise) = (Secret::Large(part), Secret::Small(part), p.noise);
        let by_small = keys.position(KeyKind::Bootstrap, small, large).is_some();
        require!(
            by_small || p.key_distribution == Distribution::Binary,
            "block-binary and ternary keys need a pattern that switches to an LWE key"
        );
        let (rank, size, log2_std, prefix) =
            (p.glwe_dimension, p.polynomial_size, p.glwe_log2_std, p.is_shared().then_some(small));
        secrets.insert(
            large,
            SecretSpec { rank, size, distribution: Distribution::Binary, block_length: 1, prefix, noise, log2_std },
        );
        if keys.secrets.contains_key(&small) {
            // A set without them has no LWE key, and none would be rated.
            require!(p.ks_level > 0, "the program needs ks_base_log and ks_level");
            let Parameters {
                lwe_dimension: rank,
                lwe_log2_std: log2_std,
                key_distribution: distribution,
                block_length,
                ..
            } = *p;
            secrets
                .insert(small, SecretSpec { rank, size: 1, distribution, block_length, prefix: None, noise, log2_std });
        }
    }
    require!(
        keys.secrets == secrets && sets.len() <= 100 && sets.iter().all(|p| p.reproducible == keys.reproducible),
        "{MISFIT}"
    );
    let slots = sets.iter().enumerate().all(|(part, p)| p.slots.as_ref() == keys.slots.as_ref().filter(|_| part == 0));
    require!(slots, "{MISFIT}");
    for found @ &KeySpec { kind, source, target, boxes, .. } in &keys.evaluation {
        let between = match kind {
            KeyKind::KeySwitch => !target.is_large() && source != target,
            KeyKind::Bootstrap => target.is_large() && source.part() == target.part(),
            _ => target.is_large() && source == target,
        };
        let fits = between
            && [storing, Some(key(&sets[usize::from(target.part())], kind, source, target, boxes))]
                .contains(&Some(*found));
        require!(fits, "{MISFIT}");
    }
    require!(keys.ring == ring.map(|p| RingKeys::of(p, keys.ring_keys().iter().copied())), "{MISFIT}");
    let is_possible = |p: &RingParameters, &RingKey(kind, distance): &RingKey| match kind {
        RingKeyKind::Equation => p.variant == Variant::Qe,
        RingKeyKind::Public => false,
        RingKeyKind::Relinearization | RingKeyKind::Rotation => p.digit_primes > 0 && distance < p.slots(),
        _ => p.refresh.is_some() && distance < p.slots(),
    };
    require!(ring.is_none_or(|p| keys.ring_keys().iter().all(|key| is_possible(p, key))), "{MISFIT}");
    Ok(())
}

/// Requires keys that fit their parameters to be just those that a graph needs.
pub fn check_for(
    keys: &KeySpecification,
    graph: &FheGraph,
    sets: &[Parameters],
    ring: Option<&RingParameters>,
) -> Result<()> {
    require!(
        ring.is_some() == (graph.ring_size > 0),
        "it must have BGV parameters if it has BGV operations, and otherwise none"
    );
    require!(
        sets.len() == graph.parts.len(),
        "its operations need {} parameter sets, and it has {}",
        graph.parts.len(),
        sets.len()
    );
    let mut needed = Vec::new();
    for ((part, p), number) in graph.parts.iter().zip(sets).zip(0..) {
        let large = Secret::Large(number);
        require!(part.has_small == keys.secrets.contains_key(&Secret::Small(number)), "{MISFIT}");
        needed.extend(part.switches.iter().map(|&(origin, target)| key(p, KeyKind::KeySwitch, origin, target, 1)));
        needed.extend(graph.rotated(number).map(|rotated| key(p, KeyKind::Bootstrap, rotated, large, 1)));
        let has_gadget = p.cbs_level > 0 && (!part.converts || p.circuit_bootstrap.is_some());
        require!(has_gadget || !part.selects, "the program needs circuit_bootstrap, cbs_base_log and cbs_level");
        let refined = p.circuit_bootstrap == Some(CircuitBootstrap::Refined);
        require!(
            refined || !(part.multiplies && part.selects),
            "circuit_bootstrap must be refined in a program that has a tensor product"
        );
        require!(
            refined || !(part.traces && part.converts),
            "packed GGSW bits need the trace key of the refined circuit bootstrap"
        );
        let back_into_the_ring = match part.packing {
            Some(Packing::ByKey) => Some(KeyKind::Packing),
            Some(_) => Some(KeyKind::Trace),
            None if part.converts && !refined => Some(KeyKind::Functional),
            None => (part.converts || part.traces || part.multiplies).then_some(KeyKind::Trace),
        };
        needed.extend(back_into_the_ring.map(|kind| key(p, kind, large, large, part.packed_boxes)));
    }
    let storing = graph.reuse.as_ref().and_then(|reuse| reuse.stored).map(StoredForm::key);
    needed.extend(storing.filter(|key| !needed.contains(key)));
    require!(
        needed.len() == keys.evaluation.len() && needed.iter().all(|key| keys.evaluation.contains(key)),
        "{MISFIT}"
    );
    let mut lookups = graph.operations.iter().filter_map(|op| match op {
        Operation::Slots { digits, .. } => Some(digits),
        _ => None,
    });
    match &keys.slots {
        Some(slots) => lookups.flatten().try_for_each(|&(bits, order)| slots.check_digit(bits, order))?,
        None => require!(lookups.next().is_none(), "the program needs the parameters of a ring of slots"),
    }
    let needed = graph.operations.iter().filter_map(|op| op.ring_key(graph.variant));
    let shared = graph.reuse.iter().flat_map(|reuse| &reuse.rotations).map(|&it| RingKey(RingKeyKind::Rotation, it));
    let needed = needed.chain(shared).chain(graph.refresh.iter().flat_map(|plan| plan.keys()).map(RingKey::from));
    require!(keys.ring == ring.map(|p| RingKeys::of(p, needed)), "{MISFIT}");
    Ok(())
}
