//! Evaluation keys, as this machine's kernels read them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::error::About;
use crate::keys::require_serves;
use crate::machine::sum;
use crate::program::{KeyKind, KeySpecification, RingKey, Secret};
use crate::{Client, EvaluationKeys, Machine, Program, Result, Seeded, invalid};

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
        KeyCache::default().expanded(machine, program.client(), program.client().keys(), stored)
    }
}

/// The keys of one key set that have been expanded so far. Every program that runs under that set shares them.
#[derive(Default)]
pub struct KeyCache {
    /// By instruction set, and by whether their products are exact.
    held: HashMap<(&'static str, bool), ExpandedKeys>,
    stages: Vec<KeyCache>,
}

impl KeyCache {
    /// Returns the `needed` keys of a program, and expands those that it does not hold yet.
    pub fn expanded(
        &mut self,
        machine: &Machine,
        client: &Client,
        needed: &KeySpecification,
        stored: &EvaluationKeys,
    ) -> Result<ExpandedKeys> {
        require_serves(stored.id, &stored.specification, needed, true)?;
        machine.require_memory("these keys", self.missing_bytes(machine, needed)?)?;
        if !needed.stages.is_empty() {
            let stages = self.stages.iter_mut().zip(&client.stages).zip(&stored.stages);
            let stages = stages.map(|((cache, stage), own)| cache.expanded(machine, stage, stage.keys(), own));
            let (stages, crossings) = (stages.collect::<Result<_>>()?, stored.keys.clone());
            return Ok(ExpandedKeys { stages, crossings, ..ExpandedKeys::default() });
        }
        let (own, held, mut keys) = (&stored.specification, self.held(machine, needed), ExpandedKeys::default());
        let (context, (lwe, ring)) =
            (&machine.context.with_exact_products(needed.reproducible), stored.keys.split_at(own.evaluation.len()));
        for (key, seeded) in own.evaluation.iter().zip(lwe).filter(|(key, _)| needed.evaluation.contains(key)) {
            let (name, kernel) = ((key.kind, key.source, key.target), own.kernel(key)?);
            let expanded = shared(held.lwe.get(&name), || kernel.expand(context, &seeded.kernel()))?;
            held.lwe.insert(name, expanded.clone());
            keys.lwe.insert(name, expanded);
        }
        if let Some(parameters) = client.ring_parameters() {
            let is_needed = |key: &RingKey| needed.ring_keys().binary_search(key).is_ok();
            for (&key, seeded) in own.ring_keys().iter().zip(ring).filter(|(key, _)| is_needed(key)) {
                let scheme = parameters.scheme(machine)?;
                let expanded =
                    shared(held.ring.get(&key), || scheme.expand_key(context, key.kernel(), &seeded.kernel()))?;
                held.ring.insert(key, expanded.clone());
                keys.ring.insert(key, expanded);
            }
        }
        if let Some((parameters, glwe)) = needed.slots_and_ring()? {
            let parts: Vec<_> = ring[own.ring_keys().len()..].iter().map(|part| part.kernel()).collect();
            let expand = || lathe_slots::Keys::expand(context, parameters, glwe, &parts);
            held.slots = Some(shared(held.slots.as_ref(), expand)?);
            keys.slots = held.slots.clone();
        }
        Ok(keys)
    }

    fn held(&mut self, machine: &Machine, needed: &KeySpecification) -> &mut ExpandedKeys {
        self.held.entry((machine.context.isa().name(), needed.reproducible)).or_default()
    }

    /// Counts the memory that the `needed` keys will take, beyond those that it holds.
    fn missing_bytes(&mut self, machine: &Machine, needed: &KeySpecification) -> Result<u64> {
        if !needed.stages.is_empty() {
            self.stages.resize_with(needed.stages.len(), Self::default);
            let stages =
                self.stages.iter_mut().zip(&needed.stages).map(|(cache, own)| cache.missing_bytes(machine, own));
            return Ok(sum(stages.collect::<Result<Vec<_>>>()?));
        }
        let (held, mut missing) = (self.held(machine, needed), needed.clone());
        missing.evaluation.retain(|key| !held.lwe.contains_key(&(key.kind, key.source, key.target)));
        missing.ring.iter_mut().for_each(|ring| ring.evaluation.retain(|key| !held.ring.contains_key(key)));
        missing.slots.take_if(|_| held.slots.is_some());
        missing.expanded_bytes()
    }
}

/// Returns a key that is held already, or else expands it.
fn shared<K>(held: Option<&Arc<K>>, expand: impl FnOnce() -> lathe_core::Result<K>) -> Result<Arc<K>> {
    held.cloned().map_or_else(|| expand().map(Arc::new).about("these keys cannot be used"), Ok)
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
