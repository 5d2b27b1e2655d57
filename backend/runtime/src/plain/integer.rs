//! Integers of any size, which mean what they do in Python.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use num_bigint::BigInt;
use num_integer::Integer as _;
use num_traits::ToPrimitive;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Number;

use crate::{Error, invalid, require};

/// The longest numeral that is read. Reading takes quadratic time.
const MOST_DIGITS: usize = 20_000;

/// An integer of any size. One that fits a word takes no allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Integer(Held);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Held {
    Small(i64),
    /// It never fits a word.
    Big(Box<BigInt>),
}

impl Integer {
    pub const ZERO: Self = Self(Held::Small(0));
    pub const ONE: Self = Self(Held::Small(1));

    pub fn to_i64(&self) -> Option<i64> {
        if let Held::Small(small) = self.0 { Some(small) } else { None }
    }

    pub fn to_big(&self) -> Cow<'_, BigInt> {
        match &self.0 {
            Held::Small(small) => Cow::Owned((*small).into()),
            Held::Big(big) => Cow::Borrowed(big),
        }
    }

    /// The bits of its magnitude.
    pub fn bits(&self) -> u64 {
        match &self.0 {
            Held::Small(small) => (64 - small.unsigned_abs().leading_zeros()).into(),
            Held::Big(big) => big.bits(),
        }
    }

    /// About the memory that it takes.
    pub(crate) fn bytes(&self) -> u64 {
        size_of::<Self>() as u64 + if let Held::Big(big) = &self.0 { 64 + big.bits() / 8 } else { 0 }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::ZERO
    }

    pub fn is_negative(&self) -> bool {
        *self < Self::ZERO
    }

    /// Returns `self // divisor` and `self % divisor`, which are 0 and `self` if the divisor is 0.
    pub fn div_mod(&self, divisor: &Self) -> (Self, Self) {
        match (&self.0, &divisor.0) {
            (_, Held::Small(0)) => (Self::ZERO, self.clone()),
            (Held::Small(a), Held::Small(b)) if *a != i64::MIN => {
                let (quotient, rest) = a.div_mod_floor(b);
                (quotient.into(), rest.into())
            }
            _ => {
                let (quotient, rest) = self.to_big().div_mod_floor(&divisor.to_big());
                (quotient.into(), rest.into())
            }
        }
    }

    /// Its residue, from 0, modulo a word that is not 0.
    pub fn residue(&self, modulus: u64) -> u64 {
        self.div_mod(&modulus.into()).1.word()
    }

    /// Its residue modulo 2^64.
    pub fn word(&self) -> u64 {
        match &self.0 {
            Held::Small(small) => *small as u64,
            Held::Big(big) => (&**big & BigInt::from(u64::MAX)).to_u64().expect("it has 64 bits"),
        }
    }

    pub(crate) fn shifted_left(&self, count: u64) -> Self {
        match self.0 {
            Held::Small(small) if self.bits() + count < 64 => (small << count).into(),
            _ => (&*self.to_big() << count).into(),
        }
    }

    pub(crate) fn shifted_right(&self, count: u64) -> Self {
        match &self.0 {
            Held::Small(small) => (small >> count.min(63)).into(),
            Held::Big(big) => (&**big >> count.min(big.bits())).into(),
        }
    }

    pub(crate) fn pow(&self, exponent: u32) -> Self {
        let small = self.to_i64().and_then(|small| small.checked_pow(exponent));
        small.map_or_else(|| self.to_big().pow(exponent).into(), Self::from)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $small:expr;)+) => { $(
        impl $trait for &Integer {
            type Output = Integer;

            #[inline]
            fn $method(self, other: Self) -> Integer {
                let small = self.to_i64().zip(other.to_i64()).and_then(|(a, b)| $small(a, b));
                small.map_or_else(|| (&*self.to_big()).$method(&*other.to_big()).into(), Integer::from)
            }
        }
    )+ };
}

operators! {
    Add add i64::checked_add;
    Sub sub i64::checked_sub;
    Mul mul i64::checked_mul;
    BitAnd bitand |a: i64, b: i64| Some(a & b);
    BitOr bitor |a: i64, b: i64| Some(a | b);
    BitXor bitxor |a: i64, b: i64| Some(a ^ b);
}

impl Ord for Integer {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_i64().zip(other.to_i64()).map_or_else(|| self.to_big().cmp(&other.to_big()), |(a, b)| a.cmp(&b))
    }
}

impl PartialOrd for Integer {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Default for Integer {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<i64> for Integer {
    fn from(small: i64) -> Self {
        Self(Held::Small(small))
    }
}

impl From<u64> for Integer {
    fn from(word: u64) -> Self {
        i64::try_from(word).map_or_else(|_| BigInt::from(word).into(), Self::from)
    }
}

impl From<bool> for Integer {
    fn from(bit: bool) -> Self {
        i64::from(bit).into()
    }
}

impl From<BigInt> for Integer {
    fn from(big: BigInt) -> Self {
        Self(big.to_i64().map_or_else(|| Held::Big(Box::new(big)), Held::Small))
    }
}

impl std::str::FromStr for Integer {
    type Err = Error;

    /// Reads a decimal numeral, or one that starts with `0x`, `0o` or `0b`, after any sign.
    fn from_str(text: &str) -> Result<Self, Error> {
        if let Ok(small) = text.parse::<i64>() {
            return Ok(small.into());
        }
        require!(text.len() <= MOST_DIGITS, "an integer has over {MOST_DIGITS} digits");
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
        let prefixed =
            [("0x", 16), ("0o", 8), ("0b", 2)].map(|(prefix, base)| Some((unsigned.strip_prefix(prefix)?, base)));
        let (digits, base) = prefixed.into_iter().flatten().next().unwrap_or((&unsigned, 10));
        let size = BigInt::parse_bytes(digits.as_bytes(), base).filter(|_| !digits.starts_with(['-', '+']));
        let size = size.ok_or_else(|| invalid!("{text:.60} is not an integer"))?;
        Ok(if text.starts_with('-') { -size } else { size }.into())
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.to_big().fmt(out)
    }
}

impl Serialize for Integer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Held::Small(small) => small.serialize(serializer),
            Held::Big(big) => {
                big.to_string().parse::<Number>().map_err(serde::ser::Error::custom)?.serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Number::deserialize(deserializer)?.as_str().parse().map_err(de::Error::custom)
    }
}
