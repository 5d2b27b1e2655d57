//! How an integer is split into the digits that are encrypted one by one.

use num_integer::Integer as _;
use serde::{Deserialize, Serialize};

use crate::plain::{Integer, MAX_BITS};
use crate::{Result, require};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Spelling {
    #[default]
    Radix,
    Crt,
}

/// Holds `capacity` values from `offset` up, in digits of mixed radix, or in the digits of residues if it has `moduli`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    #[serde(default)]
    kind: Spelling,
    pub offset: Integer,
    pub radices: Vec<u64>,
    #[serde(default)]
    pub moduli: Vec<Integer>,
}

impl Default for Layout {
    /// That of a port in slots, which has no digits.
    fn default() -> Self {
        Self { kind: Spelling::Radix, offset: Integer::ZERO, radices: vec![1], moduli: Vec::new() }
    }
}

impl Layout {
    pub(crate) fn check(&self) -> Result<()> {
        let positive = !self.radices.contains(&0) && self.moduli.iter().all(|modulus| *modulus > Integer::ZERO);
        require!(positive && !self.radices.is_empty(), "a layout needs radices and moduli of 1 or more");
        let digits = self.radices.iter().map(|radix| u64::from(radix.ilog2().max(1))).sum::<u64>();
        let residues = self.moduli.iter().map(|modulus| modulus.bits().max(2) - 1).sum::<u64>();
        require!(
            digits.max(residues).max(self.offset.bits()) <= 2 * MAX_BITS,
            "a layout may have up to {} bits",
            2 * MAX_BITS
        );
        let coprime = self.moduli.iter().try_fold(Integer::ONE, |before, modulus| {
            (before.div_mod(modulus).1.to_big().gcd(&modulus.to_big()) == 1.into()).then(|| &before * modulus)
        });
        let is_crt = self.kind == Spelling::Crt;
        require!(
            is_crt != self.moduli.is_empty() && coprime.is_some(),
            "a crt layout must have coprime moduli, and any other layout must have none"
        );
        let runs = self.runs();
        let spelled = runs.iter().map(|run| capacity(run)).eq(self.moduli.iter().cloned());
        let all_used = runs.iter().map(|run| run.len()).sum::<usize>() == self.radices.len();
        require!(!is_crt || spelled && all_used, "the radices do not multiply to the moduli");
        Ok(())
    }

    /// The radices of each residue, or all of them as one run.
    fn runs(&self) -> Vec<&[u64]> {
        let mut rest = &self.radices[..];
        let runs = self.moduli.iter().map(|modulus| {
            let (mut length, mut held) = (0, Integer::ONE);
            while length < rest.len() && held < *modulus {
                held = &held * &rest[length].into();
                length += 1;
            }
            rest.split_off(..length).expect("it is no longer than the rest")
        });
        if self.moduli.is_empty() { vec![&self.radices] } else { runs.collect() }
    }

    pub fn capacity(&self) -> Integer {
        capacity(&self.radices)
    }

    /// Returns a function that appends the digits of a value to a list.
    pub(crate) fn splitter(&self) -> impl Fn(&Integer, &mut Vec<u64>) {
        let runs = self.runs();
        move |value, digits| {
            for run in &runs {
                let mut rest = if self.moduli.is_empty() { value - &self.offset } else { value.clone() };
                for &radix in *run {
                    let (higher, digit) = rest.div_mod(&radix.into());
                    digits.push(digit.word());
                    rest = higher;
                }
            }
        }
    }

    /// Returns the function that takes digits back to their value.
    pub(crate) fn joiner(&self) -> impl Fn(&[u64]) -> Integer {
        let (runs, capacity) = (self.runs(), self.capacity());
        let units: Vec<_> = self.moduli.iter().map(|modulus| crt_unit(&capacity, modulus)).collect();
        move |mut digits| {
            let mut numbers = runs.iter().map(|run| {
                let own = digits.split_off(..run.len()).expect("each radix has a digit");
                own.iter()
                    .zip(*run)
                    .rfold(Integer::ZERO, |value, (&digit, &radix)| &(&value * &radix.into()) + &digit.into())
            });
            if units.is_empty() {
                return &self.offset + &numbers.next().expect("it has one run");
            }
            let total = numbers.zip(&units).fold(Integer::ZERO, |total, (residue, unit)| &total + &(&residue * unit));
            &self.offset + &(&total - &self.offset).div_mod(&capacity).1
        }
    }
}

pub(crate) fn capacity(radices: &[u64]) -> Integer {
    radices.iter().fold(Integer::ONE, |all, &radix| &all * &radix.into())
}

/// The number that is 1 modulo one of the coprime factors of `whole`, and 0 modulo the others.
pub(crate) fn crt_unit(whole: &Integer, factor: &Integer) -> Integer {
    let others = whole.div_mod(factor).0;
    &others * &others.to_big().modinv(&factor.to_big()).expect("the factors are coprime").into()
}
