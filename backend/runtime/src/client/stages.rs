//! The client of a mixed program. Each of its stages has keys of its own, and gets its own copy of an input.

use super::{Client, Ports};
use crate::format::Stored;
use crate::keys::{Keys, Seeded};
use crate::program::{CrossingKey, Direction, Variant};
use crate::{Machine, Result, invalid, require};

impl Client {
    /// Yields the stages that have a secret input, with their numbers. The first has the program's port for it.
    pub(crate) fn readers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (usize, &'a Self)> {
        self.stages.iter().enumerate().filter(move |(_, stage)| stage.ports.inputs.contains_key(name))
    }

    /// The number of the stage that makes an output.
    pub(crate) fn maker(&self, name: &str) -> Option<usize> {
        self.stages.iter().position(|stage| stage.ports.outputs.contains_key(name))
    }

    /// Takes each port from its stage.
    pub(crate) fn joined_ports(&self, outputs: &[String], public_key: bool) -> Result<Ports> {
        let mut ports = Ports { public_key, ..Ports::default() };
        for name in self.inputs.keys() {
            if let Some((_, stage)) = self.readers(name).next() {
                ports.inputs.insert(name.clone(), stage.ports.inputs[name].clone());
                ports.input_secrets.insert(name.clone(), stage.ports.input_secrets[name]);
            }
        }
        for name in outputs {
            let own = &self.stages
                [self.maker(name).ok_or_else(|| invalid!("no stage of the mixed program computes output {name}"))?]
            .ports;
            ports.outputs.insert(name.clone(), own.outputs[name].clone());
            ports.output_secrets.insert(name.clone(), own.output_secrets[name]);
        }
        Ok(ports)
    }

    pub(super) fn check_stages(&mut self) -> Result<()> {
        for stage in &mut self.stages {
            let is_standard = stage.ring_parameters.iter().all(|it| it.variant == Variant::Standard);
            let is_plain = stage.stages.is_empty() && stage.batch == 1 && stage.ports.reuse.is_none() && is_standard;
            require!(
                is_plain && stage.ports.public_key == self.ports.public_key,
                "a stage does not match the mixed program that holds it"
            );
            stage.check()?;
            let shares = stage.inputs.iter().all(|(name, declared)| self.inputs.get(name) == Some(declared));
            require!(shares, "a stage has inputs that the mixed program does not");
        }
        let keys = &self.keys;
        keys.check()?;
        let has_none = self.parameter_sets.is_empty() && self.ring_parameters.is_none() && self.ports.reuse.is_none();
        let are_theirs = self.stages.iter().map(|stage| &stage.keys).eq(&keys.stages);
        let has_primes = |key: &CrossingKey| {
            self.stages[key.target].ring_parameters.iter().flat_map(|it| &it.plaintext_primes).eq(&key.plaintext_primes)
        };
        require!(
            has_none && are_theirs && keys.crossings.iter().all(has_primes),
            "the keys that it lists are not those that its stages need"
        );
        let outputs: Vec<_> = self.ports.outputs.keys().cloned().collect();
        let made: usize = self.stages.iter().map(|stage| stage.ports.outputs.len()).sum();
        require!(made == outputs.len(), "the outputs that it lists are not those that its stages compute");
        self.ports = self.joined_ports(&outputs, self.ports.public_key)?;
        Ok(())
    }

    /// Makes the key of a crossing from the key sets of the stages.
    pub(crate) fn crossing_key(&self, machine: &Machine, key: &CrossingKey, stages: &[Keys]) -> Result<Seeded> {
        let ([source, target], context) = ([key.source, key.target].map(|at| &stages[at].secret), &machine.context);
        let made = match self.keys.direction(key)?.0 {
            Direction::ToLwe(switch) => {
                let noise = self.keys.stages[key.target].secrets[&key.secret].sampler()?;
                switch.generate(context, &source.ring()?, &target.lwe(key.secret)?, noise)
            }
            Direction::ToSlots(layout) => {
                let scheme = self.stages[key.target].ring_parameters().expect("it has a ring").scheme(machine)?;
                scheme.encrypt_lwe_secret(context, &target.ring()?, &source.lwe(key.secret)?, layout)
            }
        };
        Ok(made?.into())
    }
}
