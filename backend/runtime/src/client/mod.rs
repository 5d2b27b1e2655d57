//! The client's stages. They round values, split them into digits or slots and join them again, and compute nothing else.

pub(crate) mod assumptions;
mod cases;
mod decryption;
mod encryption;
mod goal;
mod stages;

use std::io::Read;

pub use cases::{Case, Cases};
pub use encryption::EncryptionKeys;
pub(crate) use encryption::NEEDS_PUBLIC_KEY;
pub use goal::{Failure, Goal};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::ciphertexts::Origin;
use crate::error::About;
use crate::format::{File, Hex, Kind, Stored};
use crate::keys::{self, KeyId, Keys};
use crate::machine::product;
use crate::plain::{Declared, Graph, Returns, Scaling};
use crate::program::{
    self, BlockNoise, Form, KeySpecification, Parameters, Port, Reuse, RingParameters, Secret, Variant, one,
};
use crate::{Machine, Program, Progress, Result, require};

/// The encrypted inputs and outputs of a program, apart from the operations between them.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ports {
    pub inputs: IndexMap<String, Port>,
    pub input_secrets: IndexMap<String, Secret>,
    pub outputs: IndexMap<String, Port>,
    pub output_secrets: IndexMap<String, Secret>,
    /// Whether the inputs may be encrypted under a public key.
    #[serde(default)]
    pub public_key: bool,
    pub reuse: Option<Reuse>,
}

impl Ports {
    /// Whether some inputs may be encrypted without the others.
    pub fn takes_inputs_apart(&self) -> bool {
        self.public_key || self.reuse.is_some()
    }

    fn check(&self, keys: &KeySpecification) -> Result<()> {
        for (ports, secrets) in [(&self.inputs, &self.input_secrets), (&self.outputs, &self.output_secrets)] {
            require!(
                ports.len() == secrets.len() && ports.keys().all(|name| secrets.contains_key(name)),
                "an input or an output does not say which secret key it is under"
            );
            for (name, port) in ports {
                port.check()?;
                let size = keys.dimension(secrets[name]).filter(|_| port.in_slots() == (secrets[name] == Secret::Ring));
                require!(
                    size.is_some_and(|size| port.blocks.iter().all(|it| size.is_multiple_of(it.len()))),
                    "{name} is under a secret key that the program does not have"
                );
                let under = |reuse: &Reuse| if reuse.is_packed() { Secret::Ring } else { Secret::Large(0) };
                require!(
                    self.reuse.iter().all(|reuse| secrets[name] == under(reuse)),
                    "the inputs and outputs of a reusable program must be under one secret key"
                );
            }
        }
        for (name, port) in self.inputs.iter().filter(|(_, port)| !port.in_slots()) {
            let in_the_ring = port.packing.is_some() || self.public_key;
            require!(
                !in_the_ring || self.input_secrets[name].is_large(),
                "input {name} is sent in polynomials, so it must be under a GLWE key"
            );
        }
        for (name, port) in &self.outputs {
            require!(port.is_decodable(), "output {name} has an encoding that cannot be decoded");
        }
        self.reuse.iter().try_for_each(|reuse| reuse.check(self.public_key))
    }
}

/// What a file states of its program's safety.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stated {
    pub security: f64,
    /// Of a whole run.
    pub log2_p_fail: f64,
    pub log2_p_fail_per_bootstrap: f64,
}

/// What makes keys, encrypts and decrypts: the content of a client file, or that part of a whole [`Program`].
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub(crate) name: String,
    pub(crate) identity: Option<Hex<16>>,
    pub(crate) inputs: IndexMap<String, Declared>,
    pub(crate) returns: Returns,
    /// With `output_scalings`, what the integers of one case stand for, where they are not themselves.
    #[serde(default)]
    pub(crate) input_scalings: IndexMap<String, Scaling>,
    #[serde(default)]
    pub(crate) output_scalings: IndexMap<String, Scaling>,
    #[serde(default = "one")]
    pub(crate) batch: usize,
    #[serde(default)]
    pub(crate) parameter_sets: Vec<Parameters>,
    pub(crate) ring_parameters: Option<RingParameters>,
    pub(crate) keys: KeySpecification,
    pub(crate) ports: Ports,
    pub(crate) stated: Stated,
    /// Those of a mixed program, without the ports that cross between them.
    #[serde(default)]
    pub(crate) stages: Vec<Client>,
    /// Only a whole program has its assumptions, and bounds on the blocks of its packed outputs.
    #[serde(skip)]
    pub(crate) assumptions: Option<Graph>,
    #[serde(skip)]
    pub(crate) blocks: IndexMap<String, Vec<BlockNoise>>,
}

impl Stored for Client {
    const KIND: Kind = Kind::Client;

    /// Reads a client file, or a whole program in its place.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(File::from_bytes(bytes, "the file")?)
    }

    fn check(&mut self) -> Result<()> {
        if self.stages.is_empty() {
            self.check_keys()?;
        } else {
            self.check_stages()?;
        }
        let Self { inputs, ports, ring_parameters: ring, batch, stated, .. } = &*self;
        inputs.values().try_for_each(Declared::check)?;
        let secret = inputs.iter().filter(|(_, declared)| declared.secret);
        let is_port = |(name, declared): (&String, &Declared)| {
            ports.inputs.get(name).is_some_and(|it| it.declared() == *declared)
        };
        require!(
            secret.clone().count() == ports.inputs.len() && secret.clone().all(is_port),
            "the inputs that it declares are not those that its operations read"
        );
        require!(
            self.returns != Returns::Single || ports.outputs.len() == 1,
            "it is declared to return one value, but does not have exactly one output"
        );
        let mut shapes = inputs.values().map(|it| &it.shape).chain(ports.outputs.values().map(|it| &it.shape));
        require!(
            *batch == 1 || *batch > 1 && shapes.all(|shape| shape.first() == Some(batch)),
            "it has a batch, but its inputs and outputs have no axis for the cases"
        );
        require!(
            !ports.public_key || ring.as_ref().is_none_or(|it| it.variant != Variant::Ss),
            "the ss variant has no public key"
        );
        require!(
            stated.security >= 80.0 && stated.log2_p_fail.max(stated.log2_p_fail_per_bootstrap) <= 0.0,
            "the security level or the failure probability that it states is out of range"
        );
        self.check_scalings("input", &self.input_scalings, &self.case_inputs())?;
        self.check_scalings("output", &self.output_scalings, &self.case_outputs())
    }
}

impl Client {
    fn check_scalings(
        &self,
        role: &str,
        scalings: &IndexMap<String, Scaling>,
        ports: &IndexMap<String, Declared>,
    ) -> Result<()> {
        scalings.iter().try_for_each(|(name, scaling)| {
            require!(
                self.ports.reuse.is_none(),
                "a reusable program must take and return integers, but this one has a scaling"
            );
            require!(ports.contains_key(name), "there is a scaling for '{name}', which is not an {role}");
            scaling.check(&ports[name], role == "input").about(format_args!("{role} {name}"))
        })
    }

    fn check_keys(&self) -> Result<()> {
        let Self { ports, parameter_sets: sets, ring_parameters: ring, keys, .. } = self;
        require!(
            ring.is_some() == sets.is_empty() && keys.stages.is_empty(),
            "it must have parameters for either TFHE or BGV"
        );
        sets.iter().try_for_each(Parameters::check)?;
        ring.iter().try_for_each(RingParameters::check)?;
        program::check_against_parameters(keys, sets, ring.as_ref(), ports.reuse.as_ref())?;
        ports.check(keys)?;
        let mut blocks = ports.inputs.values().chain(ports.outputs.values()).flat_map(|port| &port.blocks);
        require!(
            ring.as_ref().is_none_or(|p| blocks.all(|it| it.len() <= p.slots())),
            "a packed vector has more slots than the ring"
        );
        for (name, _) in ports.inputs.iter().filter(|(_, port)| port.form().is_in_bits()) {
            require!(self.set_of(name).cbs_level > 0, "input {name} needs cbs_base_log and cbs_level");
        }
        Ok(())
    }

    /// Reads a client file, or a whole program in its place.
    pub fn read(file: File<impl Read>) -> Result<Self> {
        if file.kind() == Kind::Client { file.content() } else { file.content().map(Program::into_client) }
    }

    /// Makes a key set, unless the program misses the goal.
    pub fn keygen(&self, machine: &Machine, goal: &Goal) -> Result<Keys> {
        self.keygen_with_progress(machine, goal, &|_| ())
    }

    /// Does the same, and tells `progress` the stored bytes of each evaluation key as it is made.
    pub fn keygen_with_progress(&self, machine: &Machine, goal: &Goal, progress: Progress) -> Result<Keys> {
        self.require_goal(goal, None)?;
        keys::generate(self, machine, KeyId::random()?, progress)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Secret and public, as one run takes them.
    pub fn inputs(&self) -> &IndexMap<String, Declared> {
        &self.inputs
    }

    pub fn input_scaling(&self, name: &str) -> Option<&Scaling> {
        self.input_scalings.get(name)
    }

    pub fn output_scaling(&self, name: &str) -> Option<&Scaling> {
        self.output_scalings.get(name)
    }

    pub fn ports(&self) -> &Ports {
        &self.ports
    }

    /// How many cases one run takes. If there are several, they lie along the first axis of every input and output.
    pub fn batch(&self) -> usize {
        self.batch
    }

    pub fn keys(&self) -> &KeySpecification {
        &self.keys
    }

    /// The parameters of each part of a TFHE program.
    pub fn parameter_sets(&self) -> &[Parameters] {
        &self.parameter_sets
    }

    /// The parameters of a BGV program.
    pub fn ring_parameters(&self) -> Option<&RingParameters> {
        self.ring_parameters.as_ref()
    }

    /// The bounds on each block of a packed output. Only a whole program has them.
    pub fn blocks(&self, output: &str) -> Option<&[BlockNoise]> {
        self.blocks.get(output).map(Vec::as_slice)
    }

    pub(crate) fn public_inputs(&self) -> IndexMap<String, Declared> {
        self.inputs.iter().filter(|(_, it)| !it.secret).map(|(name, it)| (name.clone(), it.clone())).collect()
    }

    /// What its results call it.
    pub fn origin(&self) -> Option<Origin> {
        self.identity.map(|identity| Origin { name: self.name.clone(), identity })
    }

    /// The set that an input in digits is encrypted under.
    pub(crate) fn set_of(&self, name: &str) -> &Parameters {
        &self.parameter_sets[usize::from(self.ports.input_secrets[name].part())]
    }

    /// The base and the levels of an input that is sent as GGSW bits.
    pub(crate) fn gadget(&self, name: &str) -> Option<(usize, usize)> {
        self.ports.inputs[name]
            .form()
            .is_in_bits()
            .then(|| (self.set_of(name).cbs_base_log, self.set_of(name).cbs_level))
    }

    /// Counts the words of an input in digits under the secret key, where a seed stands for the masks.
    pub(crate) fn sent_words(&self, name: &str) -> u64 {
        let (port, p) = (&self.ports.inputs[name], self.set_of(name));
        let (rows, size, levels) = (port.rows(), p.polynomial_size as u64, p.cbs_level as u64);
        match port.form() {
            Form::Glwe => rows.next_multiple_of(size),
            Form::PackedGgsw => rows.next_multiple_of(size) * levels,
            Form::Ggsw => product([rows, p.glwe_dimension as u64 + 1, levels, size]),
            _ => rows,
        }
    }
}
