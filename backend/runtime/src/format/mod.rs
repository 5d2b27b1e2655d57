//! The container that programs, keys and ciphertexts are stored in. docs/reference/formats.md describes it.

mod hex;
pub mod json;
mod tensor;
mod upgrade;

use std::io::{self, Read, Write};
use std::sync::Arc;

pub use hex::Hex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
pub use tensor::{ElementType, Narrow, Raw, Tensor};

use crate::error::About;
use crate::machine::{product, sum};
use crate::{Error, Result, invalid, require};

const MAGIC: &[u8; 8] = b"\x89LATHE\r\n";
const VERSION: u64 = 2;
const DIGEST_BYTES: u64 = 32;
const LONGEST_EMPTY: u64 = 1 << 24;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    #[serde(rename = "program")]
    Program,
    #[serde(rename = "client")]
    Client,
    #[serde(rename = "secret keys")]
    SecretKeys,
    #[serde(rename = "evaluation keys")]
    EvaluationKeys,
    #[serde(rename = "public keys")]
    PublicKeys,
    #[serde(rename = "rekeying keys")]
    RekeyingKeys,
    #[serde(rename = "ciphertexts")]
    Ciphertexts,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Program => "a program",
            Self::Client => "a client file",
            Self::SecretKeys => "secret keys",
            Self::EvaluationKeys => "evaluation keys",
            Self::PublicKeys => "public keys",
            Self::RekeyingKeys => "rekeying keys",
            Self::Ciphertexts => "ciphertexts",
        })
    }
}

/// The content of one kind of file.
pub trait Stored: DeserializeOwned {
    const KIND: Kind;

    /// Checks that its parts fit together, and derives what follows from them. Reading a file calls it.
    fn check(&mut self) -> Result<()>;

    /// Reads the bytes of a file of any version, and validates all of it.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        File::from_bytes(bytes, "the file")?.content()
    }

    /// Writes it as a file of today's version.
    fn write(&self, out: &mut dyn Write) -> io::Result<()>
    where
        Self: Serialize,
    {
        let (header, arrays) = parts(self);
        write_parts(&header, &arrays, out)
    }

    /// Returns the bytes of its file.
    fn to_bytes(&self) -> Vec<u8>
    where
        Self: Serialize,
    {
        // A vector that grew would leave copies of a secret behind.
        let (header, arrays) = parts(self);
        let length = header.len() + arrays.iter().map(|array| array.bytes().len()).sum::<usize>();
        let mut bytes = Vec::with_capacity(16 + length + 2 * DIGEST_BYTES as usize);
        write_parts(&header, &arrays, &mut bytes).expect("a vector takes any bytes");
        bytes
    }
}

fn parts<T: Stored + Serialize>(content: &T) -> (String, Vec<Arc<Raw>>) {
    let (content, arrays) = tensor::setting_aside(|| RawValue::from_string(json::dumps(content)).expect("it is JSON"));
    let shapes = arrays.iter().map(|array| (array.element, array.shape.iter().map(|&length| length as u64).collect()));
    (json::dumps(&Header { kind: T::KIND, version: VERSION, arrays: shapes.collect(), content }), arrays)
}

/// An array that a record names: the type of its elements, its shape, and the words that hold them.
pub type Part = (String, Vec<usize>, Vec<u64>);

/// Takes a record apart into its JSON and its arrays, and copies none that it alone holds.
pub fn into_parts(content: impl Serialize) -> (String, Vec<Part>) {
    let (text, arrays) = tensor::setting_aside(|| json::dumps(&content));
    drop(content);
    let parts =
        |array: Arc<Raw>| (format!("{:?}", array.element).to_lowercase(), array.shape.clone(), Raw::into_words(array));
    (text, arrays.into_iter().map(parts).collect())
}

/// The inverse of [`into_parts`], which validates all of the record. Errors call it `name`.
pub fn from_parts<T: Stored>(name: &str, text: &str, arrays: Vec<Raw>) -> Result<T> {
    let content = tensor::lending(arrays, || json::loads::<T>(text.as_bytes()));
    content.and_then(|mut content| content.check().map(|()| content)).about(format_args!("{name} is not valid"))
}

fn write_parts(header: &str, arrays: &[Arc<Raw>], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(
        &[MAGIC, &(header.len() as u64).to_le_bytes()[..], header.as_bytes(), &Sha256::digest(header)].concat(),
    )?;
    let mut digest = Sha256::new();
    for array in arrays {
        digest.update(array.bytes());
        out.write_all(array.bytes())?;
    }
    out.write_all(&digest.finalize())
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    kind: Kind,
    version: u64,
    arrays: Vec<(ElementType, Vec<u64>)>,
    content: Box<RawValue>,
}

/// A file whose header has been read. Nothing is allocated that its length does not account for.
pub struct File<R> {
    name: String,
    header: Header,
    source: R,
    length: u64,
    header_length: u64,
}

impl<'a> File<&'a [u8]> {
    pub fn from_bytes(bytes: &'a [u8], name: &str) -> Result<Self> {
        Self::open(bytes, bytes.len() as u64, name)
    }
}

impl<R: Read> File<R> {
    /// Reads the header of a file of `length` bytes, which errors call `name`.
    pub fn open(mut source: R, length: u64, name: &str) -> Result<Self> {
        let mut take = |count: u64| {
            let mut bytes = Vec::new();
            source.by_ref().take(count).read_to_end(&mut bytes).map(|_| bytes).map_err(|error| unreadable(name, error))
        };
        let start = take(16)?;
        require!(!start.is_empty(), "{name} is empty");
        let begins = |count: usize| MAGIC.starts_with(&start[..count.min(start.len())]);
        require!(begins(6), "{name} is not a Lathe program, key or ciphertext file");
        require!(begins(8), "{name} is damaged: its line ends were changed, as when a binary file is copied as text");
        let size = start.get(8..16).map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().expect("8 bytes")));
        let header_length = sum([16, size, DIGEST_BYTES]);
        require!(header_length <= length, "{name} is truncated: it ends inside its header");
        let text = take(size)?;
        let intact = take(DIGEST_BYTES)? == Sha256::digest(&text)[..];
        require!(intact, "{name} is damaged: the checksum of its header does not match");
        Ok(Self { header: read_header(text, name)?, name: name.into(), source, length, header_length })
    }

    pub fn kind(&self) -> Kind {
        self.header.kind
    }

    /// Reads the rest, which must be of that kind, and validates all of it.
    pub fn content<T: Stored>(mut self) -> Result<T> {
        require!(self.kind() == T::KIND, "{} holds {}, not {}", self.name, self.kind(), T::KIND);
        let (arrays, name) = (self.arrays()?, &self.name);
        let mut upgraded = None;
        if self.header.version == upgrade::OLD_VERSION {
            let fault = || invalid!("{name} is not valid: it states format version 1, but does not follow that format");
            upgraded = Some(upgrade::upgraded(T::KIND, self.header.content.get(), &arrays).ok_or_else(fault)?);
        }
        from_parts(name, upgraded.as_deref().unwrap_or(self.header.content.get()), arrays)
    }

    fn arrays(&mut self) -> Result<Vec<Raw>> {
        let (name, length, shapes) = (&self.name, self.length, &self.header.arrays);
        let sizes =
            shapes.iter().map(|(element, shape)| product(shape.iter().copied().chain([element.bytes() as u64])));
        let expected = sum(sizes.chain([self.header_length, DIGEST_BYTES]));
        let fault = if length < expected { "is truncated" } else { "is damaged" };
        require!(length == expected, "{name} {fault}: it has {length} bytes, and should have {expected}");
        let (mut digest, mut arrays) = (Sha256::new(), Vec::new());
        for (element, shape) in shapes {
            let read = |bytes: &mut [u8]| self.source.read_exact(bytes).map_err(|error| unreadable(name, error));
            let array = Raw::filled(*element, shape.iter().map(|&length| length as usize).collect(), read)?;
            digest.update(array.bytes());
            arrays.push(array);
        }
        let mut stored = [0; DIGEST_BYTES as usize];
        self.source.read_exact(&mut stored).map_err(|error| unreadable(name, error))?;
        require!(stored == digest.finalize()[..], "{name} is damaged: its checksum does not match");
        Ok(arrays)
    }
}

fn read_header(text: Vec<u8>, name: &str) -> Result<Header> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u64>,
    }

    let text = json::without_lone_surrogates(text);
    let Ok(Versioned { version }) = json::loads(&text) else {
        return Err(invalid!("{name} is damaged: its header is not a JSON object with a version"));
    };
    let version = version.unwrap_or(0);
    let known = [upgrade::OLD_VERSION, VERSION].contains(&version);
    require!(known, "{name} has format version {version}, and this Lathe reads versions up to {VERSION}");
    let header: Header = json::loads(&text).about(format_args!("{name} is not valid"))?;
    for (_, shape) in &header.arrays {
        // The file's length bounds the axes of every array that is not empty.
        let short = !shape.contains(&0) || product(shape.iter().map(|&length| length.max(1))) <= LONGEST_EMPTY;
        require!(
            shape.len() <= 3 && short,
            "{name} is not valid: an array has too many axes, or an axis that is too long"
        );
    }
    Ok(header)
}

fn unreadable(name: &str, error: io::Error) -> Error {
    invalid!("cannot read {name}: {error}")
}
