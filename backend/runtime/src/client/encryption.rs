//! Encrypts a program's inputs, each in the form that its port asks for.

use std::io::Read;

use lathe_core::{Gadget, PublicKey};

use super::{Cases, Client, Goal, assumptions};
use crate::ciphertexts::{Block, Ciphertext, Coefficients};
use crate::error::{About, listed};
use crate::format::{File, Kind};
use crate::keys::{KeyId, require_serves};
use crate::machine::{product, sum};
use crate::plain::{Array, Values, checked_inputs};
use crate::program::{Form, KeySpecification, RingKey, RingParameters, Secret, State, glwe_words};
use crate::{Ciphertexts, Machine, PublicKeys, Result, SecretKeys, require};

pub const NEEDS_PUBLIC_KEY: &str =
    "this program does not allow for the noise of a public key; compile it with --public-key, and make its keys again";

/// Either kind of key that encrypts. The secret ones give smaller ciphertexts.
pub enum EncryptionKeys {
    Secret(SecretKeys),
    Public(PublicKeys),
}

impl EncryptionKeys {
    /// Reads a file of either kind.
    pub fn read(file: File<impl Read>) -> Result<Self> {
        if file.kind() == Kind::PublicKeys {
            file.content().map(Self::Public)
        } else {
            file.content().map(Self::Secret)
        }
    }

    fn is_secret(&self) -> bool {
        matches!(self, Self::Secret(_))
    }

    fn stage(&self, number: usize) -> Self {
        match self {
            Self::Secret(keys) => Self::Secret(keys.stages[number].clone()),
            Self::Public(keys) => Self::Public(keys.stages[number].clone()),
        }
    }

    fn described(&self) -> (KeyId, &KeySpecification) {
        match self {
            Self::Secret(keys) => (keys.id, &keys.specification),
            Self::Public(keys) => (keys.id, &keys.specification),
        }
    }
}

impl Client {
    /// Checks the cases against their ranges and any assumptions, and encrypts them, unless the program or the keys miss
    /// the goal. It returns the inputs of each run: one for each case, or for each [`Client::batch`] of them.
    pub fn encrypt(
        &self,
        machine: &Machine,
        goal: &Goal,
        keys: &EncryptionKeys,
        cases: &Cases,
    ) -> Result<Vec<Ciphertexts>> {
        self.require_keys(goal, keys)?;
        let checked = self.checked_cases(machine, cases)?;
        let runs = checked.chunks(self.batch);
        self.require_room(machine, keys, runs.len(), |name| checked.iter().any(|case| case.contains_key(name)))?;
        let is_counted = self.batch > 1 && matches!(cases, Cases::Many(_));
        runs.map(|real| self.encrypt_run(machine, keys, self.run_of(machine, real)?, is_counted.then_some(real.len())))
            .collect()
    }

    /// Does the same for the integers of one run, of which so many `cases` are real. Nothing is scaled or batched.
    pub fn encrypt_integers(
        &self,
        machine: &Machine,
        goal: &Goal,
        keys: &EncryptionKeys,
        values: Values,
        cases: Option<usize>,
    ) -> Result<Ciphertexts> {
        self.require_keys(goal, keys)?;
        self.require_room(machine, keys, 1, |name| values.contains_key(name))?;
        let checked = checked_inputs(machine, &self.inputs, &values, self.ports.takes_inputs_apart())?;
        drop(values);
        self.encrypt_run(machine, keys, checked, cases)
    }

    fn require_keys(&self, goal: &Goal, keys: &EncryptionKeys) -> Result<()> {
        require!(keys.is_secret() || self.ports.public_key, "{NEEDS_PUBLIC_KEY}");
        let (id, own) = keys.described();
        require_serves(id, own, &self.keys, keys.is_secret())?;
        self.require_goal(goal, Some(own))
    }

    /// Refuses runs whose `given` inputs would not fit in memory once they are encrypted.
    fn require_room(
        &self,
        machine: &Machine,
        keys: &EncryptionKeys,
        runs: usize,
        given: impl Fn(&String) -> bool,
    ) -> Result<()> {
        let names: Vec<_> = self.ports.inputs.keys().filter(|name| given(name)).collect();
        let bytes = sum(names.iter().map(|name| self.encryption_bytes(name, keys.is_secret())));
        machine.require_memory(format_args!("the ciphertexts of {}", listed(names)), product([runs as u64, bytes]))
    }

    /// Bounds the memory that encrypting an input takes.
    fn encryption_bytes(&self, name: &str, is_secret: bool) -> u64 {
        let port = &self.ports.inputs[name];
        if !self.stages.is_empty() {
            return sum(self.readers(name).map(|(_, stage)| stage.encryption_bytes(name, is_secret)));
        }
        if let Some(p) = &self.ring_parameters {
            return product([8, port.blocks.len() as u64, p.ciphertext_words(State::default())]);
        }
        let copies = if is_secret { 2 } else { self.set_of(name).glwe_dimension as u64 + 2 };
        product([8, sum([product([copies, self.sent_words(name)]), product([port.size(), port.encodings.len()])])])
    }

    fn encrypt_run(
        &self,
        machine: &Machine,
        keys: &EncryptionKeys,
        mut values: Values,
        cases: Option<usize>,
    ) -> Result<Ciphertexts> {
        self.assumptions.iter().try_for_each(|graph| graph.check_assumptions(machine, &values))?;
        let mut run = Ciphertexts::new(keys.described().0, Default::default(), Values::new(), cases);
        for name in self.ports.inputs.keys() {
            let Some(array) = values.shift_remove(name) else { continue };
            run.encrypted.insert(name.clone(), self.encrypted(machine, keys, name, &array)?);
        }
        run.public = values;
        assumptions::bind(self, &mut run);
        Ok(run)
    }

    fn encrypted(&self, machine: &Machine, keys: &EncryptionKeys, name: &str, values: &Array) -> Result<Ciphertext> {
        let mut copies = self.readers(name).map(|(at, stage)| stage.encrypted(machine, &keys.stage(at), name, values));
        match (copies.next(), &self.ring_parameters) {
            (Some(first), _) => Ok(Ciphertext { copies: copies.collect::<Result<_>>()?, ..first? }),
            (_, Some(p)) => self.in_slots(machine, keys, name, values, p),
            _ => self.in_digits(machine, keys, name, values),
        }
    }

    fn in_digits(&self, machine: &Machine, keys: &EncryptionKeys, name: &str, values: &Array) -> Result<Ciphertext> {
        let (port, under, context) = (&self.ports.inputs[name], self.ports.input_secrets[name], &machine.context);
        let (secret, phases, gadget) = (&self.keys.secrets[&under], port.phases(values), self.gadget(name));
        let (noise, made) = (secret.sampler()?, Ciphertext { gadget, ..Ciphertext::empty(port, under) });
        let key = match keys {
            EncryptionKeys::Secret(keys) => keys.lwe(under)?,
            EncryptionKeys::Public(keys) => {
                require!(gadget.is_none(), "input {name} is sent as GGSW bits, which only the secret key can encrypt");
                let mut glwes =
                    PublicKey::expand(secret.ring()?, &keys.key(under)?)?.encrypt(context, &phases, noise)?;
                glwes.truncate(glwe_words(self.sent_words(name), secret.rank, secret.size) as usize);
                // The variance has the factor |r|² + |s|² + 1, for the secret s and the ephemeral secret r.
                let log2_std = Some(secret.log2_std + (2.0 * secret.dimension() as f64 + 1.0).log2() / 2.0);
                return Ok(Ciphertext { log2_std, coefficients: Some(Coefficients { glwes: glwes.into() }), ..made });
            }
        };
        let (base_log, levels) = gadget.unwrap_or_default();
        let seeded = match port.form() {
            Form::Glwe => key.encrypt_packed(context, secret.ring()?, &phases, noise),
            Form::Ggsw => {
                let bits: Vec<_> = phases.iter().map(|phase| phase >> 63).collect();
                key.encrypt_ggsws(context, secret.ring()?, Gadget::new(base_log, levels)?, &bits, noise)
            }
            Form::PackedGgsw => {
                let word = |at: usize| {
                    let (polynomial, level) = (at / secret.size / levels, at / secret.size % levels);
                    let bit = phases.get(polynomial * secret.size + at % secret.size).map_or(0, |phase| phase >> 63);
                    bit << (64 - base_log * (level + 1))
                };
                let words: Vec<_> = (0..self.sent_words(name) as usize).map(word).collect();
                key.encrypt_packed(context, secret.ring()?, &words, noise)
            }
            _ => key.encrypt(context, &phases, noise),
        };
        Ok(Ciphertext { log2_std: Some(secret.log2_std), seeded: Some(seeded?.into()), ..made })
    }

    fn in_slots(
        &self,
        machine: &Machine,
        keys: &EncryptionKeys,
        name: &str,
        values: &Array,
        p: &RingParameters,
    ) -> Result<Ciphertext> {
        let (port, scheme, context) = (&self.ports.inputs[name], p.scheme(machine)?, &machine.context);
        let slots = port.blocks.iter().map(|block| p.residues(&port.slots(values, block)));
        let blocks: Result<_> = match keys {
            EncryptionKeys::Secret(keys) => {
                let key = keys.ring()?;
                slots.map(|slots| Ok(Block::Seeded(scheme.encrypt(context, &key, &slots)?.into()))).collect()
            }
            EncryptionKeys::Public(keys) => {
                let key = scheme.expand_key(context, RingKey::PUBLIC.kernel(), &keys.key(Secret::Ring)?);
                let (key, factor) = (key.about("these keys cannot be used")?, p.factor(State::default()));
                let words = slots.map(|slots| scheme.write(context, &scheme.public_encrypt(context, &key, &slots)?));
                words.map(|words| Ok(Block::Whole { words: words?.into(), factor: factor.clone() })).collect()
            }
        };
        Ok(Ciphertext {
            blocks: blocks?,
            plaintext_primes: p.plaintext_primes.clone(),
            ..Ciphertext::empty(port, Secret::Ring)
        })
    }
}
