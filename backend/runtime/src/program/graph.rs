//! The operations of a program in SSA form, and the check that they fit together.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use serde::Deserialize;

use super::inference::{self, KeyDomain};
use super::{Compression, Operation, Port, Reuse, Secret, Type, Variant, one};
use crate::client::Ports;
use crate::error::About;
use crate::format::Tensor;
use crate::machine::{product, sum};
use crate::plain::{Graph, Integer};
use crate::{Result, require};

/// The most ciphertexts in one lane of every region together.
const MOST_ROWS: u64 = 1 << 28;
const MOST_CIPHERTEXTS: u64 = 1 << 48;
const MOST_LANES: u64 = 1 << 32;
const MOST_STEPS: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegionKind {
    /// Its lanes are independent.
    Map,
    /// Its lanes are steps, and run in order.
    Scan,
}

/// The operations from `start` to the next region, done once in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Region {
    pub kind: RegionKind,
    pub start: usize,
    pub lanes: u64,
}

impl Default for Region {
    fn default() -> Self {
        Self { kind: RegionKind::Map, start: 0, lanes: 1 }
    }
}

fn one_region() -> Vec<Region> {
    vec![Region::default()]
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub port: Port,
    #[serde(default)]
    value: usize,
    #[serde(default)]
    label: usize,
    pub compression: Option<Compression>,
    #[serde(default)]
    steps: Vec<usize>,
    /// The most noise of an output that crosses to slots.
    pub(super) margin: Option<f64>,
}

impl Output {
    /// The operation that makes its digits, or those that make its blocks.
    pub fn values(&self) -> &[usize] {
        if self.port.in_slots() { &self.steps } else { std::slice::from_ref(&self.value) }
    }
}

/// The operations of a program, with its ports and what it computes in the clear.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FheGraph {
    pub inputs: IndexMap<String, Port>,
    /// The secret of each input that is in digits.
    #[serde(default)]
    pub input_secrets: IndexMap<String, Secret>,
    /// Its outputs, flattened and joined, are the public values of a case. Where an operation names public value i,
    /// its lane j reads value i + j.
    pub public: Graph,
    /// The range of each public value that an operation on LWE ciphertexts uses.
    #[serde(default)]
    pub public_ranges: BTreeMap<u64, (Integer, Integer)>,
    #[serde(default)]
    pub tables: Vec<Tensor<u16, 2>>,
    /// The slots of each packed value, or 0 if there is none.
    #[serde(default)]
    pub ring_size: usize,
    #[serde(default)]
    pub variant: Variant,
    /// The primes that it must run modulo, if it is right for no others.
    #[serde(default)]
    pub plaintext_primes: Vec<u64>,
    /// How its packed values are refreshed, if any are.
    pub refresh: Option<lathe_bgv::Refresh>,
    /// The public value in each slot, repeated to fill the ring.
    #[serde(default)]
    pub plaintexts: Vec<Tensor<u32>>,
    pub operations: Vec<Operation>,
    #[serde(default = "one_region")]
    pub regions: Vec<Region>,
    /// All the operations are done this many times, on equal shares of every port and of every public array.
    #[serde(default = "one")]
    pub cases: u64,
    pub outputs: IndexMap<String, Output>,
    pub labels: Vec<String>,
    pub reuse: Option<Reuse>,
    /// Whether its inputs may have been encrypted under a public key.
    #[serde(default)]
    pub public_key: bool,
    /// The most error in each input that crosses from slots.
    #[serde(default)]
    pub(super) converted: IndexMap<String, f64>,
    /// The type of what each operation makes.
    #[serde(skip)]
    pub types: Vec<Type>,
    /// For each public value that an operation names, the most lanes that read on from it.
    #[serde(skip)]
    pub(crate) public_lanes: BTreeMap<u64, u64>,
    #[serde(skip)]
    pub(crate) parts: Vec<KeyDomain>,
}

impl FheGraph {
    pub(crate) fn check(&mut self) -> Result<()> {
        let (regions, count) = (&self.regions, self.operations.len());
        let ordered =
            regions.first().is_some_and(|first| first.start == 0) && regions.is_sorted_by(|a, b| a.start < b.start);
        require!(ordered && regions.iter().all(|region| region.start < count.max(1)), "its regions are out of order");
        let mut counts = regions.iter().map(|region| region.lanes).chain([self.cases]);
        require!(counts.all(|count| (1..=MOST_LANES).contains(&count)), "it has too many lanes or cases, or none");
        self.check_public()?;
        let ports = || self.inputs.values().chain(self.outputs.values().map(|output| &output.port));
        ports().try_for_each(Port::check)?;
        let mut packed =
            ports().map(Port::in_slots).chain(self.operations.iter().map(|op| op.packed_label().is_some()));
        require!(packed.all(|it| it == (self.ring_size > 0)), "it has both BGV and TFHE ciphertexts in one stage");
        let in_digits = if self.ring_size == 0 { self.inputs.len() } else { 0 };
        let named =
            self.input_secrets.iter().all(|(name, &secret)| self.inputs.contains_key(name) && secret != Secret::Ring);
        require!(named && self.input_secrets.len() == in_digits, "an input does not say which secret key it is under");
        self.parts = inference::key_domains(self)?;
        self.types = inference::types(self)?;
        if self.ring_size > 0 { self.check_packed() } else { self.check_lwe() }
    }

    fn check_public(&mut self) -> Result<()> {
        self.public.check().about("its public graph")?;
        require!(
            self.public.output_sizes().all(|size| size % self.cases == 0),
            "its public values do not divide evenly among its cases"
        );
        for position in 0..self.operations.len() {
            let lanes = self.lanes(position);
            for index in self.operations[position].publics() {
                self.public_lanes.entry(index).and_modify(|most| *most = lanes.max(*most)).or_insert(lanes);
            }
        }
        let count = sum(self.public.output_sizes()) / self.cases;
        let mut reaches =
            self.public_ranges.keys().map(|index| sum([*index, *self.public_lanes.get(index).unwrap_or(&1)]));
        let mut in_slots = self.plaintexts.iter().flat_map(|plaintext| plaintext.iter());
        require!(
            reaches.all(|it| it <= count) && in_slots.all(|&it| u64::from(it) < count),
            "a public value is missing"
        );
        Ok(())
    }

    fn check_packed(&self) -> Result<()> {
        require!(
            self.plaintexts.iter().all(|it| self.ring_size.is_multiple_of(it.len())),
            "a packed vector has more slots than the ring"
        );
        require!(self.is_one_tile(), "its BGV operations must not be split into lanes or cases");
        let is_refresh = |op: &Operation| matches!(op, Operation::Refresh { .. });
        let slots = self.operations.iter().any(is_refresh).then_some(self.ring_size);
        require!(
            self.refresh.as_ref().map(|plan| plan.slots) == slots,
            "its plan for a refresh does not fit its operations"
        );
        require!(self.operations.len() <= MOST_STEPS, "it has over {MOST_STEPS} operations on packed values");
        for (name, output) in &self.outputs {
            let made = output.steps.iter().all(|&step| self.types.get(step).is_some_and(|it| !it.state().quadratic));
            let fits = made && output.steps.len() == output.port.blocks.len() && output.compression.is_none();
            require!(fits && output.label < self.labels.len(), "output {name} does not fit its values");
        }
        Ok(())
    }

    fn check_lwe(&self) -> Result<()> {
        require!(
            self.variant == Variant::Standard && self.plaintexts.is_empty() && self.refresh.is_none(),
            "it is a TFHE program, but has fields that only BGV uses"
        );
        let whole = self.regions == [Region::default()];
        require!(whole || self.reuse.is_none() && !self.parts[0].multiplies, "it cannot have several lanes");
        for (name, port) in self.inputs.iter().filter(|(_, port)| port.packing.is_some()) {
            let shared = self.cases == 1 || port.form() != super::Form::Glwe && port.rows().is_multiple_of(self.cases);
            require!(whole && shared && self.reuse.is_none(), "input {name} cannot be packed");
        }
        let count = sum(self.types.iter().map(|made| made.rows));
        require!(count <= MOST_ROWS, "its bodies make {count} ciphertexts, and the limit is {MOST_ROWS}");
        let count = sum((0..self.types.len()).map(|position| self.total_rows(position)));
        require!(count <= MOST_CIPHERTEXTS, "it makes {count} ciphertexts, and the limit is {MOST_CIPHERTEXTS}");
        for (position, op) in self.operations.iter().enumerate() {
            if let Operation::Carry { following, .. } = op {
                let inside = self.positions(self.region_of(position)).contains(following);
                require!(inside && self.types[*following] == self.types[position], "a scan's state changes its type");
            }
        }
        let switches: HashSet<_> = self.parts.iter().flat_map(|part| &part.switches).collect();
        for (name, output) in &self.outputs {
            let made = self.types.get(output.value).is_some_and(|made| made.secret().is_some());
            let fits = made && self.total_rows(output.value) == output.port.rows() && output.label < self.labels.len();
            require!(fits, "output {name} does not fit its value");
            if let Some(form) = output.compression {
                form.check()?;
                let secret = self.output_secret(output);
                let reached = !form.switched || switches.contains(&(secret, Secret::Small(secret.part())));
                require!(
                    reached && self.reuse.is_none(),
                    "output {name} cannot be compressed in the form that it states"
                );
            }
        }
        Ok(())
    }

    /// All that a client sees of it.
    pub(crate) fn ports(&self) -> Ports {
        let secret = |name: &String| (name.clone(), self.input_secrets.get(name).copied().unwrap_or(Secret::Ring));
        Ports {
            inputs: self.inputs.clone(),
            input_secrets: self.inputs.keys().map(secret).collect(),
            outputs: self.outputs.iter().map(|(name, output)| (name.clone(), output.port.clone())).collect(),
            output_secrets: self.outputs.iter().map(|(name, it)| (name.clone(), self.output_secret(it))).collect(),
            public_key: self.public_key,
            reuse: self.reuse.clone(),
        }
    }

    pub fn output_secret(&self, output: &Output) -> Secret {
        output.values().first().and_then(|&value| self.types[value].secret()).unwrap_or(Secret::Ring)
    }

    /// Whether it has one lane and one case.
    pub fn is_one_tile(&self) -> bool {
        self.regions == [Region::default()] && self.cases == 1
    }

    /// The positions of a region's operations.
    pub fn positions(&self, region: usize) -> Range<usize> {
        self.regions[region].start..self.regions.get(region + 1).map_or(self.operations.len(), |next| next.start)
    }

    pub fn region_of(&self, position: usize) -> usize {
        self.regions.partition_point(|region| region.start <= position) - 1
    }

    /// The lanes of an operation's region, in one case.
    pub fn lanes(&self, position: usize) -> u64 {
        self.regions[self.region_of(position)].lanes
    }

    /// The ciphertexts that an operation makes in a run.
    pub fn total_rows(&self, position: usize) -> u64 {
        product([self.types[position].rows as u64, self.lanes(position), self.cases])
    }

    /// Yields a value's operation, and every one that it depends on by way of operations that pass the test.
    pub(crate) fn ancestors(&self, value: usize, through: fn(&Operation) -> bool) -> impl Iterator<Item = &Operation> {
        let (mut pending, mut seen) = (vec![value], HashSet::new());
        std::iter::from_fn(move || {
            let op = &self.operations[pending.pop()?];
            pending.extend(op.reads().filter(|&source| through(op) && seen.insert(source)));
            Some(op)
        })
    }

    /// The secret of what the bootstraps of a part read, if it has any.
    pub fn rotated(&self, part: u8) -> Option<Secret> {
        let domain = &self.parts[usize::from(part)];
        domain.rotates.then_some(if domain.has_small { Secret::Small(part) } else { Secret::Large(part) })
    }
}
