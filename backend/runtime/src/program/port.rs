//! How an input or an output is held in ciphertexts.

use serde::{Deserialize, Serialize};

use super::Layout;
use crate::format::Tensor;
use crate::machine::{product, sum};
use crate::plain::{Array, Declared, Integer, MAX_BITS, check_shape};
use crate::{Error, Result, invalid, require};

const LARGEST_MODULUS: u64 = 1 << 61;
/// In bits of its index.
const LONGEST_LINE: usize = 24;
const MOST_PACKED: u64 = 1 << 27;
/// The words of packed GLWE ciphertexts are compressed this many at a time.
pub const RUN: usize = 64;

/// The word nearest to a fraction of a turn, whose denominator is from 1 to 2^63.
pub fn torus_word(numerator: &Integer, denominator: u64) -> u64 {
    (u128::from(numerator.residue(denominator)) << 65).div_euclid(denominator.into()).div_ceil(2) as u64
}

/// A digit lies at the phase `digit * scale / modulus`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encoding {
    #[serde(default = "unit_scale")]
    pub scale: Integer,
    pub modulus: u64,
}

fn unit_scale() -> Integer {
    Integer::ONE
}

/// How a port's values are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    Lwe,
    Glwe,
    Ggsw,
    PackedGgsw,
    Slots,
}

impl Form {
    pub fn is_in_bits(self) -> bool {
        matches!(self, Self::Ggsw | Self::PackedGgsw)
    }
}

impl std::fmt::Display for Form {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// Entry i is one digit of the element at `start`, plus the stride of each bit of i, modulo the array's size.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    place: usize,
    start: u32,
    strides: Vec<i64>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Packing {
    form: Form,
    #[serde(default)]
    lines: Vec<Line>,
}

/// An array of integers in `low..=high`, which is held in the digits of a `layout`, or in the slots of `blocks`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Port {
    pub shape: Vec<usize>,
    pub low: Integer,
    pub high: Integer,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lows: Option<Array>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub highs: Option<Array>,
    #[serde(default)]
    pub layout: Layout,
    /// One for each place of the layout. A port in slots has none.
    #[serde(default)]
    pub encodings: Vec<Encoding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) packing: Option<Packing>,
    /// How many bits each element has in slots, unless it is held whole. Slots hold *items*: elements, or their bits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits: Option<usize>,
    /// For each ciphertext, what its slots hold, repeated to fill the ring: 0 for a zero, and i + 1 for item i.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Tensor<u32>>,
    /// For each item of an output whose elements may share slots, the first item that is the same value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holders: Option<Tensor<u32>>,
}

impl Port {
    pub(crate) fn check(&self) -> Result<()> {
        check_shape(&self.shape)?;
        self.layout.check()?;
        if self.lows.is_some() || self.highs.is_some() {
            self.declared().check()?;
        }
        if self.in_slots() { self.check_slots() } else { self.check_digits() }
    }

    fn check_digits(&self) -> Result<()> {
        let Self { low, high, layout, encodings, .. } = self;
        require!(
            self.bits.is_none() && self.blocks.is_empty() && self.holders.is_none(),
            "it has both digits and slots"
        );
        let holds = layout.offset <= *low && low <= high && *high < &layout.offset + &layout.capacity();
        require!(holds, "the layout does not hold the range {low}..{high}");
        let encoded = encodings.iter().all(|each| (1..=LARGEST_MODULUS).contains(&each.modulus));
        require!(encoded && encodings.len() == layout.radices.len(), "each digit needs one encoding");
        if let Some(Packing { form, lines }) = &self.packing {
            let fits = |line: &Line| line.place < encodings.len() && line.strides.len() <= LONGEST_LINE;
            require!(lines.iter().all(fits) && self.size() > 0, "it packs a digit that it does not have");
            require!(self.rows() <= MOST_PACKED, "it packs {} digits, and the limit is {MOST_PACKED}", self.rows());
            let in_bits = lines.is_empty() && layout.radices.iter().all(|&radix| radix == 2);
            require!(*form == Form::Glwe || form.is_in_bits() && in_bits, "it cannot be sent as {form}");
        }
        Ok(())
    }

    fn check_slots(&self) -> Result<()> {
        let Self { low, high, blocks, .. } = self;
        require!(self.layout == Layout::default() && self.packing.is_none(), "each digit needs one encoding");
        let (most, complement) = (MAX_BITS + 1, &Integer::from(-1i64) - low);
        let width = if low.is_negative() { high.max(&complement).bits() + 1 } else { high.bits().max(1) };
        let bits = self.bits.map_or(most, |bits| bits as u64);
        require!(low <= high && width <= bits && bits <= most, "its encoding is too narrow for its range");
        require!(
            blocks.iter().all(|block| block.len().is_power_of_two()),
            "the length of a packed vector is not a power of two"
        );
        let distinct = |mut items: Vec<u32>| {
            items.sort_unstable();
            items.dedup();
            items
        };
        let held =
            distinct(blocks.iter().flat_map(|block| block.iter().filter_map(|slot| slot.checked_sub(1))).collect());
        let whole = match &self.holders {
            None => held.len() as u64 == self.items(),
            Some(holders) => holders.len() as u64 == self.items() && held == distinct(holders.to_vec()),
        };
        require!(
            whole && held.last().is_none_or(|&last| u64::from(last) < self.items()),
            "its slots do not match its elements"
        );
        Ok(())
    }

    pub fn in_slots(&self) -> bool {
        self.encodings.is_empty()
    }

    pub fn form(&self) -> Form {
        self.packing.as_ref().map_or(if self.in_slots() { Form::Slots } else { Form::Lwe }, |packing| packing.form)
    }

    pub fn declared(&self) -> Declared {
        let (low, high, lows, highs) = (self.low.clone(), self.high.clone(), self.lows.clone(), self.highs.clone());
        Declared { low, high, shape: self.shape.clone(), secret: true, broadcast: false, lows, highs }
    }

    pub(crate) fn is_decodable(&self) -> bool {
        let mut places = self.encodings.iter().zip(&self.layout.radices);
        self.packing.is_none() && places.all(|(each, &radix)| each.scale == Integer::ONE && each.modulus >= radix)
    }

    /// The number of its elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    fn items(&self) -> u64 {
        product([self.size(), self.bits.unwrap_or(1)])
    }

    fn lines(&self) -> &[Line] {
        self.packing.as_ref().map_or(&[], |packing| &packing.lines)
    }

    /// How many digits are sent.
    pub fn rows(&self) -> u64 {
        match self.lines() {
            [] => product([self.size(), self.layout.radices.len()]),
            lines => sum(lines.iter().map(|line| 1u64 << line.strides.len())),
        }
    }

    /// The range of an item.
    pub(crate) fn window(&self) -> (Integer, Integer) {
        if self.bits.is_some() { (Integer::ZERO, Integer::ONE) } else { (self.low.clone(), self.high.clone()) }
    }

    /// Encodes the digits of values that fit it, in the order that they are sent.
    pub(crate) fn phases(&self, values: &Array) -> Vec<u64> {
        let (split, mut words, places) = (self.layout.splitter(), Vec::new(), self.encodings.len());
        values.items.iter().for_each(|value| split(value, &mut words));
        for (word, Encoding { scale, modulus }) in words.iter_mut().zip(self.encodings.iter().cycle()) {
            *word = torus_word(&(&Integer::from(*word) * scale), *modulus);
        }
        let entry = |line: &Line, index: usize| {
            let moves = line.strides.iter().enumerate().filter(|(bit, _)| index >> bit & 1 == 1);
            let element = moves.map(|(_, &stride)| i128::from(stride)).sum::<i128>() + i128::from(line.start);
            words[element.rem_euclid(self.size() as i128) as usize * places + line.place]
        };
        let lines =
            self.lines().iter().flat_map(|line| (0..1 << line.strides.len()).map(move |index| entry(line, index)));
        if self.lines().is_empty() { words } else { lines.collect() }
    }

    /// The inverse of `phases`, for a port that is decodable.
    pub(crate) fn values(&self, name: &str, phases: &[u64]) -> Result<Array> {
        let join = self.layout.joiner();
        let nearest = |(&phase, each): (&u64, &Encoding)| {
            ((u128::from(phase) * u128::from(each.modulus) + (1 << 63)) >> 64) as u64 % each.modulus
        };
        let value = |phases: &[u64]| {
            let digits: Vec<_> = phases.iter().zip(&self.encodings).map(nearest).collect();
            digits.iter().zip(&self.layout.radices).all(|(digit, radix)| digit < radix).then(|| join(&digits))
        };
        self.in_range(name, phases.chunks(self.encodings.len()).map(value))
    }

    /// The integers of a block, which are repeated to fill the ring.
    pub(crate) fn slots(&self, values: &Array, block: &[u32]) -> Vec<Integer> {
        let item = |item: usize| match self.bits {
            None => values.items[item].clone(),
            Some(bits) => &values.items[item / bits].shifted_right((item % bits) as u64) & &Integer::ONE,
        };
        block.iter().map(|&slot| (slot as usize).checked_sub(1).map_or(Integer::ZERO, item)).collect()
    }

    /// The inverse of `slots`, from one period of each block's residues. Spare slots are checked.
    pub(crate) fn values_in_slots(&self, name: &str, slots: &[Vec<Integer>], modulus: &Integer) -> Result<Array> {
        let (mut held, (low, high)) = (vec![None; self.items() as usize + 1], self.window());
        held[0] = Some(&Integer::ZERO);
        for (&slot, residue) in self.blocks.iter().zip(slots).flat_map(|(block, residues)| block.iter().zip(residues)) {
            if *held[slot as usize].get_or_insert(residue) != residue {
                return Err(stray_slots(name));
            }
        }
        let item = |item: usize| {
            let residue = held[1 + self.holders.as_ref().map_or(item, |holders| holders[item] as usize)]?;
            Some(&low + &(residue - &low).div_mod(modulus).1).filter(|item| *item <= high)
        };
        let value = |element: usize| {
            let Some(bits) = self.bits else { return item(element) };
            let mut from_the_top = (element * bits..(element + 1) * bits).rev().map(item);
            let top = &from_the_top.next()?? * &Integer::from(if self.low.is_negative() { -1i64 } else { 1 });
            from_the_top.try_fold(top, |value, bit| Some(&value.shifted_left(1) + &bit?))
        };
        self.in_range(name, (0..self.size()).map(value))
    }

    fn in_range(&self, name: &str, values: impl Iterator<Item = Option<Integer>>) -> Result<Array> {
        let Self { low, high, .. } = self;
        let items = values.map(|value| value.filter(|value| low <= value && value <= high)).collect::<Option<_>>();
        let fault = || invalid!("{name} decrypts to a value outside {low}..{high}, so its evaluation went wrong");
        Ok(Array { shape: self.shape.clone(), items: items.ok_or_else(fault)? })
    }
}

pub fn stray_slots(name: &str) -> Error {
    invalid!("the spare slots of {name} hold stray values, so it is damaged or its evaluation went wrong")
}

/// An output is `switched` to its part's small secret, or `packed` into GLWE ciphertexts by traces, or neither. Then
/// each word is rounded to `bits`.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compression {
    pub bits: usize,
    #[serde(default)]
    pub switched: bool,
    #[serde(default)]
    pub packed: bool,
}

impl Compression {
    pub(crate) fn check(self) -> Result<()> {
        require!((1..64).contains(&self.bits), "a compressed word must have 1 to 63 bits");
        require!(!(self.switched && self.packed), "a compressed result cannot be both key-switched and packed");
        Ok(())
    }

    /// The shape of the words that hold so many results, under a secret of that rank and size.
    pub fn shape(self, rows: u64, rank: usize, size: usize) -> [u64; 2] {
        if self.packed {
            return [glwe_words(rows, rank, size).div_ceil(RUN as u64), self.bits as u64];
        }
        [rows, ((rank * size + 1) * self.bits).div_ceil(64) as u64]
    }
}

/// Counts the words of GLWE ciphertexts that hold `count` values, less the coefficients of a body that hold none.
pub fn glwe_words(count: u64, rank: usize, size: usize) -> u64 {
    sum([product([count.div_ceil(size as u64), (rank * size) as u64]), count])
}
