//! Evaluation keys, as this machine's kernels read them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::error::About;
use crate::keys::require_serves;
use crate::program::{KeyKind, RingKey, Secret};
use crate::{EvaluationKeys, Machine, Program, Result, Seeded, invalid};

/// The keys of one program, which others may share.
#[derive(Clone, Default)]
pub struct ExpandedKeys {
    /// By kind, source and target.
    pub lwe: HashMap<(KeyKind, Secret, Secret), Arc<lathe_core::Key>>,
    pub ring: BTreeMap<RingKey, Arc<lathe_bgv::Key>>,
    pub slots: Option<Arc<lathe_slots::Keys>>,
    /// For a mixed program: those of each stage, and the key of each crossing, which a run expands.
    pub stages: Vec<ExpandedKeys>,
    pub crossings: Vec<Seeded>,
}

impl ExpandedKeys {
    /// Expands those that a program needs, for the machine's instruction set.
    pub fn new(machine: &Machine, program: &Program, stored: &EvaluationKeys) -> Result<Self> {
        const FAULT: &str = "these keys cannot be used";
        let (own, needed, mut keys) = (&stored.specification, program.client().keys(), Self::default());
        require_serves(stored.id, own, program.client(), true)?;
        machine.require_memory("these keys", needed.expanded_bytes()?)?;
        if !program.stages().is_empty() {
            let stages = program.stages().iter().zip(&stored.stages).map(|(stage, own)| Self::new(machine, stage, own));
            return Ok(Self { stages: stages.collect::<Result<_>>()?, crossings: stored.keys.clone(), ..keys });
        }
        let (context, (lwe, ring)) =
            (&machine.context.with_exact_products(needed.reproducible), stored.keys.split_at(own.evaluation.len()));
        for (key, seeded) in own.evaluation.iter().zip(lwe).filter(|(key, _)| needed.evaluation.contains(key)) {
            let expanded = needed.kernel(key)?.expand(context, &seeded.kernel()).about(FAULT)?;
            keys.lwe.insert((key.kind, key.source, key.target), Arc::new(expanded));
        }
        if let Some(parameters) = program.client().ring_parameters() {
            let scheme = parameters.scheme(machine)?;
            for (key, seeded) in
                own.ring_keys().iter().zip(ring).filter(|(key, _)| needed.ring_keys().binary_search(key).is_ok())
            {
                keys.ring
                    .insert(*key, Arc::new(scheme.expand_key(context, key.kernel(), &seeded.kernel()).about(FAULT)?));
            }
        }
        if let Some((parameters, glwe)) = needed.slots_and_ring()? {
            let parts: Vec<_> = ring[own.ring_keys().len()..].iter().map(|part| part.kernel()).collect();
            keys.slots = Some(Arc::new(lathe_slots::Keys::expand(context, parameters, glwe, &parts).about(FAULT)?));
        }
        Ok(keys)
    }
}

macro_rules! getters {
    ($($name:ident: $kind:ident $type:ident;)+) => {
        impl ExpandedKeys {
            $(pub(crate) fn $name(&self, source: Secret, target: Secret) -> Result<&lathe_core::$type> {
                match self.lwe.get(&(KeyKind::$kind, source, target)).map(|key| &**key) {
                    Some(lathe_core::Key::$kind(key)) => Ok(key),
                    _ => Err(invalid!("the {} key from {source} to {target} is missing", stringify!($name))),
                }
            })+
        }
    };
}

getters! {
    key_switch: KeySwitch KeySwitchKey;
    bootstrap: Bootstrap BootstrapKey;
    packing: Packing PackingKey;
    functional: Functional FunctionalKey;
    trace: Trace TraceKey;
}
