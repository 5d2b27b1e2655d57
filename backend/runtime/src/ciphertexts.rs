//! What travels between the client and the evaluator: a program's inputs, or its results.

use std::ops::Not;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::listed;
use crate::format::{Hex, Kind, Stored, Tensor};
use crate::keys::{KeyId, Seeded};
use crate::plain::{Shape, Values, element_name};
use crate::program::{Compression, Port, RingParameters, Secret, SecretSpec};
use crate::{Client, Error, Machine, Result, invalid, require};

/// The program that made a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub name: String,
    pub identity: Hex<16>,
}

/// GLWE ciphertexts, one after another. The last has only the coefficients of its body that are used.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Coefficients {
    pub glwes: Tensor<u64>,
}

/// Extracts an LWE ciphertext of each of some values that [`Coefficients`] hold. Those of a last, shortened body are
/// `step` apart.
pub(crate) fn extract(
    machine: &Machine,
    glwes: &[u64],
    secret: &SecretSpec,
    rows: &[u32],
    step: usize,
) -> Result<Vec<u64>> {
    let (ring, size) = (secret.ring()?, secret.size as u32);
    let (whole, last) = glwes.split_at(glwes.len() / ring.words() * ring.words());
    let first_of_last = (whole.len() / ring.words()) as u32 * size;
    if rows.iter().all(|&row| row < first_of_last) {
        return Ok(lathe_core::Packed::whole(ring, whole)?.extract(&machine.context, rows)?);
    }
    let skipped = rows.iter().min().map_or(0, |least| least / size);
    let (mask, body) = last.split_at(ring.dimension());
    let mut words = [&whole[skipped as usize * ring.words()..], mask, &vec![0; secret.size]].concat();
    let start = words.len() - secret.size;
    words[start..].iter_mut().step_by(step).zip(body).for_each(|(word, kept)| *word = *kept);
    let position = |&row: &u32| row - skipped * size + row.saturating_sub(first_of_last) * (step as u32 - 1);
    Ok(lathe_core::Packed::whole(ring, &words)?
        .extract(&machine.context, &rows.iter().map(position).collect::<Vec<_>>())?)
}

/// A row has the top `bits` of each word of an LWE ciphertext, or of a run of packed words, lowest bit first.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compressed {
    pub bits: usize,
    #[serde(default)]
    pub switched: bool,
    #[serde(default)]
    pub packed: bool,
    pub words: Tensor<u64, 2>,
}

impl Compressed {
    pub fn form(&self) -> Compression {
        Compression { bits: self.bits, switched: self.switched, packed: self.packed }
    }
}

/// One BGV ciphertext.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Block {
    /// Coefficients, by plaintext prime, polynomial and prime of the modulus, and what its slots hold their values times.
    Whole {
        words: Tensor<u64>,
        factor: Vec<u64>,
    },
    Seeded(Seeded),
}

impl Block {
    /// The primes of its modulus, unless it has the wrong size for any.
    pub fn limbs(&self, p: &RingParameters) -> Option<usize> {
        let words = match self {
            Self::Whole { words, .. } => words.len(),
            Self::Seeded(seeded) => 2 * seeded.bodies.len(),
        };
        let limb = 2 * p.plaintext_primes.len() * p.ring_size;
        Some(words / limb).filter(|limbs| words.is_multiple_of(limb) && (1..=p.primes.len()).contains(limbs))
    }
}

/// One encrypted array, in one of five forms.
///
/// Fresh digits are `seeded`, or under a public key `coefficients`. A result's are whole `rows`, or `compressed`. An
/// array in slots has `blocks`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ciphertext {
    pub port: Port,
    pub secret: Secret,
    /// A bound on the noise of its digits before any flood, unless they have none or are compressed.
    pub log2_std: Option<f64>,
    pub origin: Option<Origin>,
    /// Of a result, in turns: noise beyond it shows damage.
    pub noise_limit: Option<f64>,
    /// For a result of a reusable program, a bound on the weight of each source in its noise.
    pub reusable_noise: Option<IndexMap<String, f64>>,
    pub seeded: Option<Seeded>,
    pub coefficients: Option<Coefficients>,
    pub rows: Option<Tensor<u64, 2>>,
    /// The base and levels of GGSW bits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gadget: Option<(usize, usize)>,
    pub compressed: Option<Compressed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Block>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plaintext_primes: Vec<u64>,
    /// Whether its blocks are a result.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub evaluated: bool,
    /// A digest of each input that assumptions were checked with, when it was encrypted.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub checked_with: IndexMap<String, String>,
    /// The same input, for each further stage of a mixed program that reads it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Ciphertext>,
}

impl Ciphertext {
    /// One that has no form yet.
    pub(crate) fn empty(port: &Port, secret: Secret) -> Self {
        Self {
            port: port.clone(),
            secret,
            log2_std: None,
            origin: None,
            noise_limit: None,
            reusable_noise: None,
            seeded: None,
            coefficients: None,
            rows: None,
            gadget: None,
            compressed: None,
            blocks: Vec::new(),
            plaintext_primes: Vec::new(),
            evaluated: false,
            checked_with: IndexMap::new(),
            copies: Vec::new(),
        }
    }

    fn check(&self) -> Result<()> {
        let Self { port, seeded, rows, compressed, plaintext_primes: primes, .. } = self;
        port.check()?;
        compressed.iter().try_for_each(|it| it.form().check())?;
        let forms = [seeded.is_some(), self.coefficients.is_some(), rows.is_some(), compressed.is_some()];
        let one_form = forms.iter().filter(|&&has| has).count() == usize::from(!port.in_slots());
        // The length of any other form depends on the parameters.
        let bodies = seeded.iter().filter(|_| port.packing.is_none()).map(|seeded| seeded.bodies.len());
        let sized = bodies.chain(rows.iter().map(|rows| rows.shape()[0])).all(|length| length as u64 == port.rows());
        require!(
            one_form && sized && port.in_slots() == (self.secret == Secret::Ring),
            "the number of LWE ciphertexts does not match the shape and the digits of their value"
        );
        require!(
            self.blocks.len() == port.blocks.len(),
            "the number of BGV ciphertexts does not match the shape of their value"
        );
        let has_factors = |block: &Block| match block {
            Block::Seeded(_) => !self.evaluated,
            Block::Whole { factor, .. } => {
                factor.len() == primes.len() && factor.iter().zip(primes).all(|(it, &t)| (1..t).contains(it))
            }
        };
        require!(self.blocks.iter().all(has_factors), "a ciphertext does not have a factor for each plaintext prime");
        require!(
            self.noise_limit.is_none_or(|limit| limit >= 0.0),
            "a ciphertext states a negative bound on its noise"
        );
        self.copies.iter().try_for_each(Self::check)
    }

    pub fn is_result(&self) -> bool {
        if self.port.in_slots() { self.evaluated } else { self.seeded.is_none() && self.coefficients.is_none() }
    }

    /// What tells it, or each of its blocks, from any other fresh ciphertext, spelled as Python's `repr` has it.
    pub(crate) fn masks(&self) -> Vec<String> {
        let start = |words: &[u64]| python_bytes(bytemuck::cast_slice(&words[..words.len().min(4)]));
        let seed = |seeded: &Seeded| format!("'{}'", seeded.seed);
        let blocks = self.blocks.iter().map(|block| match block {
            Block::Whole { words, .. } => start(words),
            Block::Seeded(seeded) => seed(seeded),
        });
        let digits = self.coefficients.iter().map(|it| start(&it.glwes)).chain(self.seeded.iter().map(seed));
        blocks.chain(digits).chain(self.copies.iter().flat_map(Self::masks)).collect()
    }

    /// Its whole LWE ciphertexts, if it is a result that has them.
    pub(crate) fn whole_rows(&self, client: &Client, name: &str) -> Result<&Tensor<u64, 2>> {
        let fits =
            |rows: &&Tensor<u64, 2>| client.keys.dimension(self.secret).is_some_and(|it| it + 1 == rows.shape()[1]);
        let fault = || invalid!("the ciphertext of {name} is not the result of an evaluation under these keys");
        self.rows.as_ref().filter(fits).ok_or_else(fault)
    }

    /// Says why it cannot stand where a program has that port.
    fn mismatch(&self, client: &Client, port: &Port, secret: Secret) -> Option<String> {
        let advice = if self.reusable_noise.is_some() { "; clip or wrap it in the function that makes it" } else { "" };
        if let Some(problem) = misfit(&self.port, port, advice).or_else(|| other_layout(&self.port, port)) {
            return Some(problem);
        }
        match &client.ring_parameters {
            Some(p) if self.plaintext_primes != p.plaintext_primes => Some("its plaintext primes differ".into()),
            Some(p) if self.blocks.iter().any(|block| block.limbs(p).is_none()) => {
                Some("its ciphertext modulus differs".into())
            }
            _ => (self.secret != secret).then(|| format!("it is under the {} key, not the {secret} one", self.secret)),
        }
    }
}

fn python_bytes(bytes: &[u8]) -> String {
    let quote = if bytes.contains(&b'\'') && !bytes.contains(&b'"') { b'"' } else { b'\'' };
    let spelled = |&byte: &u8| match byte {
        b'\'' | b'"' if byte != quote => char::from(byte).to_string(),
        _ => byte.escape_ascii().to_string(),
    };
    format!("b{0}{1}{0}", char::from(quote), bytes.iter().map(spelled).collect::<String>())
}

/// Says why the values of one port cannot stand at another, whatever their layout.
fn misfit(own: &Port, port: &Port, advice: &str) -> Option<String> {
    if own.shape != port.shape {
        return Some(format!("it has the shape {}, not {}", Shape(&own.shape), Shape(&port.shape)));
    }
    if own.low < port.low || own.high > port.high {
        return Some(format!("its range {}..{} is not within {}..{}{advice}", own.low, own.high, port.low, port.high));
    }
    port.lows.as_ref().or(port.highs.as_ref())?;
    let (found, wanted) = (own.declared(), port.declared());
    found.bounds(&port.shape).zip(wanted.bounds(&port.shape)).enumerate().find_map(
        |(at, ((least, most), (low, high)))| {
            let value = [least, most].into_iter().find(|value| !(low..=high).contains(value))?;
            Some(format!(
                "its {} can be {value}, outside {low}..{high}{advice}",
                element_name("element ", &port.shape, at)
            ))
        },
    )
}

fn other_layout(own: &Port, port: &Port) -> Option<String> {
    let digits = |Port { layout, .. }: &Port| {
        let kind = if layout.moduli.is_empty() { "digits" } else { "residues in digits" };
        format!("{kind} {:?} counted from {}", layout.radices, layout.offset)
    };
    let is_signed = |port: &Port| port.bits.map(|bits| (bits, port.low.is_negative()));
    if own.form() != port.form() {
        Some(format!("it is sent as {}, not {}", own.form(), port.form()))
    } else if own.layout != port.layout {
        Some(format!("it has {}, not {}", digits(own), digits(port)))
    } else if let Some((a, b)) = own.encodings.iter().zip(&port.encodings).find(|(a, b)| a != b) {
        Some(format!("it is encoded in steps of {}/{}, not {}/{}", a.scale, a.modulus, b.scale, b.modulus))
    } else if own.packing != port.packing {
        Some("its digits are packed for a program that reads them in another order".into())
    } else {
        let alike = is_signed(own) == is_signed(port) && own.holders == port.holders && own.blocks == port.blocks;
        (!alike).then(|| "its elements are in different slots".into())
    }
}

/// Which file of a folder this is, counted from 1. The id is random, and the same in all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchPlace {
    pub id: Hex<16>,
    /// Of the file, as it was written.
    pub name: String,
    pub number: u64,
    pub count: u64,
}

/// Encrypted values by name, with the public inputs that go with them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ciphertexts {
    pub(crate) key_id: KeyId,
    pub(crate) encrypted: IndexMap<String, Ciphertext>,
    #[serde(default)]
    pub(crate) public: Values,
    pub batch: Option<BatchPlace>,
    /// For a program that takes several cases in one run, how many are real. `None` for one that fills the run alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cases: Option<usize>,
}

impl Stored for Ciphertexts {
    const KIND: Kind = Kind::Ciphertexts;

    fn check(&mut self) -> Result<()> {
        let placed = self.batch.as_ref().is_none_or(|place| place.number > 0 && place.count > 0);
        require!(
            placed && self.cases != Some(0),
            "its number of cases, or its position in its folder, is out of range"
        );
        self.encrypted.values().try_for_each(Ciphertext::check)
    }
}

impl Ciphertexts {
    pub(crate) fn new(
        key_id: KeyId,
        encrypted: IndexMap<String, Ciphertext>,
        public: Values,
        cases: Option<usize>,
    ) -> Self {
        Self { key_id, encrypted, public, batch: None, cases }
    }

    pub fn key_id(&self) -> KeyId {
        self.key_id
    }

    pub fn encrypted(&self) -> &IndexMap<String, Ciphertext> {
        &self.encrypted
    }

    /// How many cases of a batch are real, unless it holds one case alone.
    pub fn cases(&self) -> Option<usize> {
        self.cases
    }

    /// Returns its ciphertexts, if they are under those keys and of the program's scheme.
    pub(crate) fn held(&self, client: &Client, key_id: KeyId) -> Result<&IndexMap<String, Ciphertext>> {
        require!(
            self.key_id == key_id,
            "wrong keys: the ciphertexts were encrypted under the key set {}, but these keys belong to {key_id}",
            self.key_id
        );
        for (name, each) in &self.encrypted {
            let found = if each.port.in_slots() { "BGV" } else { "TFHE" };
            let fits = each.port.in_slots() == client.ring_parameters.is_some() || !client.stages.is_empty();
            require!(fits, "{name} is a {found} ciphertext, and this program is compiled for the other scheme");
        }
        Ok(&self.encrypted)
    }

    /// Refuses ciphertexts that do not fit the ports, whose `role` is "input" or "output".
    pub(crate) fn require_fit(&self, client: &Client, ports: &[(&String, &Port, Secret)], role: &str) -> Result<()> {
        let (held, or_none) = (&self.encrypted, |names: String| if names.is_empty() { "none".into() } else { names });
        require!(
            held.len() == ports.len() && ports.iter().all(|port| held.contains_key(port.0)),
            "the ciphertexts hold {}, but the program's encrypted {role}s are {}",
            or_none(listed(held.keys())),
            or_none(listed(ports.iter().map(|port| port.0)))
        );
        for &(name, port, secret) in ports {
            let maker = client.maker(name).filter(|_| role == "output");
            if let Some(problem) = held[name].mismatch(maker.map_or(client, |at| &client.stages[at]), port, secret) {
                let is_fed_back = role == "input" && held[name].is_result();
                let fault = if is_fed_back { "is a result that does not fit" } else { "was made for another program" };
                return Err(invalid!("the ciphertext of {role} {name} {fault}: {problem}"));
            }
        }
        Ok(())
    }
}

pub(crate) fn too_noisy(name: &str) -> Error {
    invalid!("{name} has more noise than its program makes, so it is damaged or its evaluation went wrong")
}
