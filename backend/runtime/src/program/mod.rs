//! A compiled program, as it is stored: its operations, its ports, and the parameters and keys that they need.

mod crossings;
mod graph;
mod inference;
mod key_specification;
mod layout;
mod needed_keys;
mod operation;
mod packed_noise;
mod parameters;
mod port;
mod reuse;
mod ring_keys;
mod ring_parameters;
mod types;
mod views;

pub use crossings::{Crossing, CrossingKey, Decryption, Direction};
pub use graph::{FheGraph, Output, Region, RegionKind};
use indexmap::IndexMap;
pub use key_specification::{KeyKind, KeySpec, KeySpecification, SecretSpec};
pub use layout::Layout;
pub(crate) use layout::capacity;
pub(crate) use needed_keys::check_against_parameters;
pub use operation::{NO_SELECTOR, Operation, Rotation};
pub use packed_noise::BlockNoise;
pub(crate) use parameters::slots_problem;
pub use parameters::{CircuitBootstrap, Distribution, ModulusSwitch, NoiseKind, Parameters};
pub use port::{Compression, Encoding, Form, Port};
pub(crate) use port::{RUN, glwe_words, stray_slots, torus_word};
pub use reuse::{Reuse, StoredForm, Weights};
pub use ring_keys::{RingKey, RingKeyKind, RingKeys};
pub(crate) use ring_parameters::recombined;
pub use ring_parameters::{RingParameters, Variant};
use serde::Deserialize;
use serde::de::IgnoredAny;
pub use types::{Kind, Secret, State, Type};
pub use views::Taps;

use crate::client::{Client, Ports, Stated};
use crate::format::{self, Hex, Stored};
use crate::plain::{Declared, Graph, Returns, Scaling};
use crate::{Error, Result, require};

/// A whole program, which evaluates. [`Program::client`] makes its keys, encrypts and decrypts.
#[derive(Deserialize)]
#[serde(try_from = "Content")]
pub struct Program {
    client: Client,
    graph: FheGraph,
    output_log2_std: IndexMap<String, Option<f64>>,
    noise_limits: IndexMap<String, NoiseLimits>,
    stages: Vec<Program>,
    crossings: Vec<Crossing>,
    output_order: Vec<String>,
}

/// In turns. The noise of an output passes these far more rarely than its program may fail.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoiseLimits {
    pub whole: f64,
    pub compressed: Option<f64>,
}

impl Program {
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn into_client(self) -> Client {
        self.client
    }

    pub fn graph(&self) -> &FheGraph {
        &self.graph
    }

    /// The stages of a mixed program, whose own graph is empty. Any other program has none.
    pub fn stages(&self) -> &[Self] {
        &self.stages
    }

    pub fn crossings(&self) -> &[Crossing] {
        &self.crossings
    }

    /// The stated bound on the noise of an output in digits, if it has noise, and the limits past which it is refused.
    pub fn output_noise(&self, name: &str) -> Option<(Option<f64>, NoiseLimits)> {
        Some((*self.output_log2_std.get(name)?, *self.noise_limits.get(name)?))
    }
}

impl Stored for Program {
    const KIND: format::Kind = format::Kind::Program;

    fn check(&mut self) -> Result<()> {
        let Self { client, graph, .. } = self;
        graph.check()?;
        if let Some(assumptions) = &mut client.assumptions {
            assumptions.check()?;
            require!(assumptions.inputs == client.inputs, "its assumptions are about other inputs than its own");
        }
        if !self.stages.is_empty() {
            return self.check_stages();
        }
        require!(self.crossings.is_empty(), "it has crossings, but no stages for them to join");
        client.ports = graph.ports();
        client.check()?;
        needed_keys::check_for(&client.keys, graph, &client.parameter_sets, client.ring_parameters.as_ref())?;
        require!(
            client.public_inputs() == graph.public.inputs,
            "the inputs that it declares are not those that its operations read"
        );
        if let Some(ring) = &client.ring_parameters {
            ring.check_fit(graph)?;
            client.blocks = packed_noise::output_blocks(ring, graph, client.stated.log2_p_fail_per_bootstrap);
        }
        let in_digits = if graph.ring_size == 0 { graph.outputs.len() } else { 0 };
        let counted = self.output_log2_std.len() == in_digits && self.noise_limits.len() == in_digits;
        let bounded = |name: &String| self.output_noise(name).is_some_and(|(_, limits)| limits.whole >= 0.0);
        require!(
            counted && self.graph.outputs.keys().take(in_digits).all(bounded),
            "the outputs that it declares are not those that its operations compute"
        );
        for (name, output) in &self.graph.outputs {
            let secret = self.graph.output_secret(output);
            let has_key = self.client.keys.position(KeyKind::Trace, secret, secret).is_some();
            require!(
                has_key || !output.compression.is_some_and(|it| it.packed),
                "output {name} cannot be packed without a trace key"
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirements {
    security: f64,
    log2_p_fail: f64,
    per_bootstrap: bool,
    #[serde(rename = "cost_model")]
    _cost_model: String,
    #[serde(rename = "profile")]
    _profile: Option<IgnoredAny>,
}

/// The fields that start with `_` serve reports, and no run.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    name: String,
    identity: Option<Hex<16>>,
    inputs: IndexMap<String, Declared>,
    returns: Returns,
    #[serde(default)]
    input_scalings: IndexMap<String, Scaling>,
    #[serde(default)]
    output_scalings: IndexMap<String, Scaling>,
    requirements: Requirements,
    assumptions: Option<Graph>,
    graph: FheGraph,
    #[serde(default)]
    parameter_sets: Vec<Parameters>,
    ring_parameters: Option<RingParameters>,
    keys: KeySpecification,
    #[serde(default)]
    output_log2_std: IndexMap<String, Option<f64>>,
    #[serde(default)]
    noise_limits: IndexMap<String, NoiseLimits>,
    #[serde(default = "one")]
    batch: usize,
    #[serde(rename = "accuracy")]
    _accuracy: Option<IgnoredAny>,
    #[serde(default)]
    stages: Vec<Program>,
    #[serde(default)]
    crossings: Vec<Crossing>,
    #[serde(default)]
    output_order: Vec<String>,
    #[serde(rename = "adder")]
    _adder: Option<String>,
    #[serde(rename = "search")]
    _search: Option<IgnoredAny>,
    #[serde(rename = "model")]
    _model: Option<IgnoredAny>,
}

/// The default of a count.
pub(crate) fn one<T: From<u8>>() -> T {
    1.into()
}

impl TryFrom<Content> for Program {
    type Error = Error;

    fn try_from(content: Content) -> Result<Self> {
        let Content { name, identity, inputs, returns, requirements, assumptions, graph, .. } = content;
        let Content { parameter_sets, ring_parameters, keys, output_log2_std, noise_limits, batch, .. } = content;
        let Content { stages, crossings, output_order, .. } = content;
        let Requirements { security, log2_p_fail: each, per_bootstrap, .. } = requirements;
        require!((-1e4..0.0).contains(&each), "its failure probability is out of range");
        // A goal for each bootstrap states nothing of a whole run.
        let log2_p_fail = if per_bootstrap { 0.0 } else { each };
        let (stated, ports) = (Stated { security, log2_p_fail, log2_p_fail_per_bootstrap: each }, Ports::default());
        let blocks = IndexMap::new();
        let client = Client {
            name,
            identity,
            inputs,
            returns,
            input_scalings: content.input_scalings,
            output_scalings: content.output_scalings,
            batch,
            parameter_sets,
            ring_parameters,
            keys,
            ports,
            stated,
            assumptions,
            blocks,
            stages: Vec::new(),
        };
        Ok(Self { client, graph, output_log2_std, noise_limits, stages, crossings, output_order })
    }
}
