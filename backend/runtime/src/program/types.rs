//! The names of a program's secrets, and the types of its values.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, invalid};

/// A secret key. Each part of a program has a GLWE secret, and usually an LWE one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Secret {
    /// The GLWE secret of a part, which is also read as an LWE secret.
    Large(u8),
    /// The LWE secret that the key switches of a part lead to.
    Small(u8),
    /// The secret of packed values.
    Ring,
}

impl Secret {
    pub fn part(self) -> u8 {
        if let Self::Large(part) | Self::Small(part) = self { part } else { 0 }
    }

    pub fn is_large(self) -> bool {
        matches!(self, Self::Large(_))
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Large(_) => "large",
            Self::Small(_) => "small",
            Self::Ring => "ring",
        })?;
        if self.part() == 0 { Ok(()) } else { self.part().fmt(out) }
    }
}

impl From<Secret> for String {
    fn from(secret: Secret) -> Self {
        secret.to_string()
    }
}

impl TryFrom<String> for Secret {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let part = name.get(5..).and_then(|digits| digits.parse().ok()).filter(|&part| part < 100).unwrap_or(0);
        let found = [Self::Large(part), Self::Small(part), Self::Ring].into_iter().find(|it| it.to_string() == name);
        found.ok_or_else(|| invalid!("{name:.60} is not the name of a secret"))
    }
}

/// What the noise of a BGV ciphertext has been through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// Level 0 has the whole modulus.
    pub level: usize,
    /// Whether it holds its values times the square of its level's factor, as a product does.
    pub raised: bool,
    /// Whether it has three polynomials.
    pub quadratic: bool,
}

/// What each row of a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A phase with no mask.
    Plain,
    Lwe(Secret),
    /// An encrypted table, under the GLWE secret of that part.
    Glwe(u8),
    /// An encrypted bit, under the GLWE secret of that part.
    Ggsw(u8),
    /// A BGV ciphertext.
    Packed(State),
}

/// The type of a value that has `rows` ciphertexts in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub rows: usize,
}

impl Type {
    /// The secret of LWE ciphertexts.
    pub fn secret(self) -> Option<Secret> {
        if let Kind::Lwe(secret) = self.kind { Some(secret) } else { None }
    }

    /// The state of a packed value, or that of a fresh one for any other.
    pub fn state(self) -> State {
        if let Kind::Packed(state) = self.kind { state } else { State::default() }
    }
}
