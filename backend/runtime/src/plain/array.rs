//! Arrays of exact integers, and their two forms in JSON.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::Integer;
use crate::error::listed;
use crate::machine::product;
use crate::{Error, Result, invalid, require};

pub const MAX_BITS: u64 = 8192;
const MAX_DIMENSIONS: usize = 16;
const MAX_ELEMENTS: u64 = 1 << 28;
/// A longer array is stored in base 64.
const LONGEST_LIST: usize = 4096;

/// Integers in C order, with a shape. A single integer has the empty shape.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Array {
    pub(crate) shape: Vec<usize>,
    pub(crate) items: Vec<Integer>,
}

impl Array {
    pub fn new(shape: Vec<usize>, items: Vec<Integer>) -> Result<Self> {
        let size = check_shape(&shape)?;
        require!(size == items.len(), "an array of shape {} cannot hold {} integers", Shape(&shape), items.len());
        items.iter().try_for_each(|item| check_bits(item.bits()))?;
        Ok(Self { shape, items })
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn items(&self) -> &[Integer] {
        &self.items
    }

    /// Returns it as nested lists, however long it is.
    pub fn to_lists(&self) -> Value {
        nested(&self.shape, &self.items)
    }

    fn from_packed(value: Value) -> Result<Self> {
        let Packed { shape, r#type, base64 } = serde_json::from_value(value).map_err(|error| invalid!("{error}"))?;
        let width = TYPES
            .iter()
            .position(|&name| name == r#type)
            .ok_or_else(|| invalid!("an array has an unknown element type"))?;
        let bytes = BASE64_STANDARD.decode(base64).map_err(|error| invalid!("an array is not in base 64: {error}"))?;
        require!(bytes.len().is_multiple_of(1 << width), "an array ends inside an integer");
        let signed = |item: &[u8]| item.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56) as i64;
        Self::new(shape, bytes.chunks(1 << width).map(|item| (signed(item) >> (64 - (8 << width))).into()).collect())
    }
}

const TYPES: [&str; 4] = ["int8", "int16", "int32", "int64"];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Packed {
    shape: Vec<usize>,
    r#type: String,
    base64: String,
}

impl From<Integer> for Array {
    fn from(item: Integer) -> Self {
        Self { shape: Vec::new(), items: vec![item] }
    }
}

impl TryFrom<Value> for Array {
    type Error = Error;

    /// Reads an integer, nested lists of them, or the packed form. A Boolean, a whole float or a numeral in a string
    /// stands for its integer.
    fn try_from(value: Value) -> Result<Self> {
        if value.is_object() {
            return Self::from_packed(value);
        }
        let (shape, items) = flattened(&value, integer)?;
        Self::new(shape, items)
    }
}

fn integer(value: &Value) -> Result<Integer> {
    match value {
        Value::Bool(bit) => Ok((*bit).into()),
        Value::String(numeral) => numeral.parse(),
        Value::Number(number) => number.as_str().parse().or_else(|error| {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(53));
            whole.map(|float| Integer::from(float as i64)).ok_or(error)
        }),
        _ => Err(invalid!("{:.60} is not an integer", value.to_string())),
    }
}

/// Returns the shape of nested lists, and their items in C order.
pub(super) fn flattened<T>(value: &Value, read: fn(&Value) -> Result<T>) -> Result<(Vec<usize>, Vec<T>)> {
    fn visit(value: &Value, shape: &[usize], each: &mut impl FnMut(&Value) -> Result<()>) -> Result<()> {
        match (value, shape) {
            (Value::Array(row), [length, rest @ ..]) if row.len() == *length => {
                row.iter().try_for_each(|item| visit(item, rest, each))
            }
            (Value::Array(_), _) | (_, [_, ..]) => Err(invalid!("it has rows of different lengths")),
            _ => each(value),
        }
    }

    let firsts = std::iter::successors(value.as_array(), |row| row.first()?.as_array());
    let (shape, mut items) = (firsts.map(Vec::len).collect::<Vec<_>>(), Vec::new());
    visit(value, &shape, &mut |item| read(item).map(|item| items.push(item)))?;
    Ok((shape, items))
}

/// The inverse of `flattened`.
pub(super) fn nested(shape: &[usize], items: &[impl Serialize]) -> Value {
    let [length, rest @ ..] = shape else { return json!(items[0]) };
    let size = items.len() / length.max(&1);
    (0..*length).map(|at| nested(rest, &items[at * size..][..size])).collect()
}

impl Serialize for Array {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let words: Option<Vec<i64>> = self.items.iter().map(Integer::to_i64).collect();
        let Some(words) = words.filter(|words| !(1..=LONGEST_LIST).contains(&words.len())) else {
            return self.to_lists().serialize(serializer);
        };
        let bits = words.iter().map(|&word| 65 - (word ^ word >> 63).leading_zeros()).fold(8, u32::max);
        let width = bits.div_ceil(8).next_power_of_two() as usize;
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(width)).collect();
        let (shape, base64) = (self.shape.clone(), BASE64_STANDARD.encode(bytes));
        Packed { shape, r#type: TYPES[width.ilog2() as usize].into(), base64 }.serialize(serializer)
    }
}

pub fn check_bits(bits: u64) -> Result<()> {
    require!(bits <= MAX_BITS, "a value here can have more than {MAX_BITS} bits, which is the limit");
    Ok(())
}

/// Holds a shape to the limits, and returns its size.
pub fn check_shape(shape: &[usize]) -> Result<usize> {
    require!(
        shape.len() <= MAX_DIMENSIONS,
        "an array has {} dimensions, and the limit is {MAX_DIMENSIONS}",
        shape.len()
    );
    let fits = product(shape.iter().map(|&length| length.max(1))) <= MAX_ELEMENTS;
    require!(fits, "an array of shape {} is over the limit of {MAX_ELEMENTS} elements", Shape(shape));
    Ok(shape.iter().product())
}

/// Shows a shape as Python does.
pub struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "({}{})", listed(self.0), if self.0.len() == 1 { "," } else { "" })
    }
}

/// Names an element by its position in C order, as `x[1, 2]`.
pub fn element_name(name: &str, shape: &[usize], position: usize) -> String {
    let index = (0..shape.len()).map(|axis| position / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
    if shape.is_empty() { name.into() } else { format!("{name}[{}]", listed(index)) }
}
