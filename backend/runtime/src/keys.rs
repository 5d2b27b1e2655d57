//! Key sets: secrets for the client, and evaluation keys for whoever computes.

use indexmap::IndexMap;
use lathe_core::SecretKey;
use serde::{Deserialize, Serialize};

use crate::format::{Hex, Kind, Stored, Tensor};
use crate::program::{Distribution, KeySpecification, RingKey, Secret};
use crate::{Client, Machine, Progress, Result, invalid, require};

const MISFIT: &str = "the keys that it holds are not those that its header lists";

/// The random name of a key set, which its files and its ciphertexts share.
pub type KeyId = Hex<16>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Generator {
    #[default]
    Chacha20,
}

/// The bodies of some ciphertexts, and the public seed that their masks come from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seeded {
    #[serde(default)]
    generator: Generator,
    pub seed: Hex<32>,
    pub bodies: Tensor<u64>,
}

impl Seeded {
    /// The same, as the kernels take it.
    pub fn kernel(&self) -> lathe_core::Seeded<'_> {
        lathe_core::Seeded { seed: self.seed.0.into(), bodies: self.bodies[..].into() }
    }
}

impl From<lathe_core::Seeded<'_>> for Seeded {
    fn from(made: lathe_core::Seeded) -> Self {
        Self { generator: Generator::Chacha20, seed: Hex(*made.seed.bytes()), bodies: made.bodies.into_owned().into() }
    }
}

/// What encrypts and decrypts. Its memory is wiped when it is dropped, and its file must be kept from others.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretKeys {
    pub(crate) id: KeyId,
    pub(crate) specification: KeySpecification,
    bits: IndexMap<Secret, Tensor<u8>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) stages: Vec<SecretKeys>,
}

/// What evaluates. It holds no secret.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EvaluationKeys {
    pub(crate) id: KeyId,
    pub(crate) specification: KeySpecification,
    /// Those of the specification's `evaluation`, and then those of its ring, its crossings or its slots.
    pub(crate) keys: Vec<Seeded>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) stages: Vec<EvaluationKeys>,
}

/// What lets others encrypt. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PublicKeys {
    pub(crate) id: KeyId,
    pub(crate) specification: KeySpecification,
    keys: IndexMap<Secret, Seeded>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) stages: Vec<PublicKeys>,
}

/// A new key set.
pub struct Keys {
    pub secret: SecretKeys,
    pub evaluation: EvaluationKeys,
    /// Only for a program that was compiled to take them.
    pub public: Option<PublicKeys>,
}

/// Checks that a key file holds such a file, of the same key set, for each stage of its specification.
macro_rules! check_stages {
    ($keys:expr) => {
        let found = $keys.stages.iter().map(|stage| (stage.id, &stage.specification));
        require!(found.eq($keys.specification.stages.iter().map(|stage| ($keys.id, stage))), "{MISFIT}");
        $keys.stages.iter_mut().try_for_each(Self::check)?;
    };
}

impl Stored for SecretKeys {
    const KIND: Kind = Kind::SecretKeys;

    fn check(&mut self) -> Result<()> {
        check_stages!(self);
        let Self { specification, bits, .. } = self;
        specification.check()?;
        let counted = bits.len() == specification.secrets.len() + usize::from(specification.ring.is_some());
        let sized = bits.iter().all(|(&name, bits)| specification.dimension(name) == Some(bits.len()));
        require!(counted && sized, "the secret keys that it holds are not those that its header lists");
        for (name, bits) in &*bits {
            let ternary = specification.secrets.get(name).is_none_or(|it| it.distribution == Distribution::Ternary);
            let fits = bits.iter().all(|&byte| byte <= 1 || ternary && byte == u8::MAX);
            require!(fits, "its {name} secret has a coefficient that its distribution does not allow");
        }
        Ok(())
    }
}

impl Stored for EvaluationKeys {
    const KIND: Kind = Kind::EvaluationKeys;

    fn check(&mut self) -> Result<()> {
        check_stages!(self);
        let Self { specification, keys, .. } = self;
        specification.check()?;
        let mut words = specification
            .evaluation
            .iter()
            .map(|key| Ok(specification.kernel(key)?.stored_words()?))
            .collect::<Result<Vec<_>>>()?;
        words.extend(specification.ring.iter().flat_map(|ring| ring.evaluation.iter().map(|&key| ring.words(key))));
        words.extend(specification.crossing_words()?);
        words.extend(specification.slots_words()?);
        require!(keys.iter().map(|key| key.bodies.len() as u64).eq(words), "{MISFIT}");
        Ok(())
    }
}

impl Stored for PublicKeys {
    const KIND: Kind = Kind::PublicKeys;

    fn check(&mut self) -> Result<()> {
        check_stages!(self);
        self.specification.check()?;
        let words = |name: Secret| match &self.specification.ring {
            Some(ring) if name == Secret::Ring => Some(ring.words(RingKey::PUBLIC)),
            _ => self.specification.dimension(name).map(|dimension| dimension as u64),
        };
        require!(self.keys.iter().all(|(&name, key)| words(name) == Some(key.bodies.len() as u64)), "{MISFIT}");
        Ok(())
    }
}

/// Refuses a key set that does not serve a program.
pub(crate) fn require_serves(
    id: KeyId,
    own: &KeySpecification,
    needed: &KeySpecification,
    with_ring_keys: bool,
) -> Result<()> {
    let problem = own.shortfall(needed, with_ring_keys);
    problem.map_or(Ok(()), |problem| Err(invalid!("the key set {id} was made for another program: {problem}")))
}

impl SecretKeys {
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// One of the secrets of a program that it serves.
    pub(crate) fn lwe(&self, name: Secret) -> Result<SecretKey> {
        Ok(SecretKey::from_bytes(&self.bits[&name])?)
    }

    pub(crate) fn ring(&self) -> Result<lathe_bgv::SecretKey> {
        Ok(lathe_bgv::SecretKey::from_bytes(&self.bits[&Secret::Ring])?)
    }
}

impl EvaluationKeys {
    pub fn id(&self) -> KeyId {
        self.id
    }
}

impl PublicKeys {
    pub fn id(&self) -> KeyId {
        self.id
    }

    pub(crate) fn key(&self, name: Secret) -> Result<lathe_core::Seeded<'_>> {
        let fault =
            || invalid!("the key set {} was made for another program: its {name} secret has no public key", self.id);
        self.keys.get(&name).map(Seeded::kernel).ok_or_else(fault)
    }
}

/// Makes a key set, and tells `progress` the stored bytes of each evaluation key as it is made.
pub(crate) fn generate(client: &Client, machine: &Machine, id: KeyId, progress: Progress) -> Result<Keys> {
    let (specification, context) = (&client.keys, &machine.context);
    let made = |key: Seeded| {
        progress(8 * key.bodies.len() as u64);
        key
    };
    machine.require_memory("these keys", specification.stored_bytes()?)?;
    let stages =
        client.stages.iter().map(|stage| generate(stage, machine, id, progress)).collect::<Result<Vec<_>>>()?;
    let secrets = stages.iter().map(|stage| stage.secret.clone()).collect();
    let mut secret = SecretKeys { id, specification: specification.clone(), bits: IndexMap::new(), stages: secrets };
    // A secret that another starts with is made first.
    let (alone, longer): (Vec<_>, Vec<_>) = specification.secrets.iter().partition(|(_, it)| it.prefix.is_none());
    for (&name, each) in alone.into_iter().chain(longer) {
        let key = match each.prefix {
            Some(prefix) => secret.lwe(prefix)?.lengthened(each.dimension())?,
            None => SecretKey::generate_for(each.method(1), each.dimension())?,
        };
        secret.bits.insert(name, Tensor::secret(key.bytes())?);
    }
    let (mut keys, mut public) = (Vec::new(), IndexMap::new());
    for key in &specification.evaluation {
        let (source, target, noise) =
            (secret.lwe(key.source)?, secret.lwe(key.target)?, specification.secrets[&key.target].sampler()?);
        keys.push(made(specification.kernel(key)?.generate(context, &source, &target, noise)?.into()));
    }
    let has_public_key =
        |name: Secret| client.ports.public_key && client.ports.input_secrets.values().any(|&it| it == name);
    for (&name, each) in specification.secrets.iter().filter(|(name, _)| has_public_key(**name)) {
        public.insert(
            name,
            lathe_core::PublicKey::generate(context, each.ring()?, &secret.lwe(name)?, each.sampler()?)?.into(),
        );
    }
    if let Some(parameters) = &client.ring_parameters {
        let scheme = parameters.scheme(machine)?;
        let key = scheme.generate_secret()?;
        for name in specification.ring_keys() {
            keys.push(made(scheme.generate_key(context, &key, name.kernel())?.into()));
        }
        if has_public_key(Secret::Ring) {
            public.insert(Secret::Ring, scheme.generate_key(context, &key, RingKey::PUBLIC.kernel())?.into());
        }
        secret.bits.insert(Secret::Ring, Tensor::secret(key.bytes())?);
    }
    for key in &specification.crossings {
        keys.push(made(client.crossing_key(machine, key, &stages)?));
    }
    if let Some((parameters, ring)) = specification.slots_and_ring()? {
        let (key, noise) = (secret.lwe(Secret::Large(0))?, specification.secrets[&Secret::Large(0)].sampler()?);
        keys.extend(
            lathe_slots::generate_keys(context, parameters, ring, &key, noise)?.into_iter().map(Seeded::from).map(made),
        );
    }
    let (stages, shared): (_, Vec<_>) = stages.into_iter().map(|stage| (stage.evaluation, stage.public)).unzip();
    let shared = shared.into_iter().flatten().collect();
    let public = PublicKeys { id, specification: specification.clone(), keys: public, stages: shared };
    let evaluation = EvaluationKeys { id, specification: specification.clone(), keys, stages };
    Ok(Keys { secret, evaluation, public: client.ports.public_key.then_some(public) })
}
