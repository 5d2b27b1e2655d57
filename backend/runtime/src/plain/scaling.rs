//! What the integers of a port stand for: real numbers on a grid, or the labels of classes.
//!
//! compiler/graph/scaling.py does the same operations on doubles in the same order, so all clients round alike.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::array::{Shape, check_shape, element_name, flattened, nested};
use super::shapes::{spread, spreads_to};
use super::{Array, Declared, Integer};
use crate::{Error, Result, invalid, require};

/// Every integer up to this is a double.
const LARGEST_SCALED: u64 = 1 << 53;

/// Finite doubles in C order, with a shape.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Floats {
    shape: Vec<usize>,
    items: Vec<f64>,
    /// The bits of the mantissas that they came in. A larger whole number may have been rounded.
    digits: u32,
}

impl Floats {
    pub fn new(shape: Vec<usize>, items: Vec<f64>) -> Result<Self> {
        let size = check_shape(&shape)?;
        require!(size == items.len(), "an array of shape {} cannot hold {} numbers", Shape(&shape), items.len());
        if let Some(item) = items.iter().find(|item| !item.is_finite()) {
            return Err(invalid!("it holds {item}, which is not finite"));
        }
        Ok(Self { shape, items, digits: f64::MANTISSA_DIGITS })
    }

    /// Notes that they came in a narrower type.
    pub fn with_digits(self, digits: u32) -> Self {
        Self { digits, ..self }
    }

    pub fn items(&self) -> &[f64] {
        &self.items
    }

    pub fn to_lists(&self) -> Value {
        nested(&self.shape, &self.items)
    }

    fn one() -> Self {
        Self { items: vec![1.0], ..Self::zero() }
    }

    fn zero() -> Self {
        Self { shape: Vec::new(), items: vec![0.0], digits: f64::MANTISSA_DIGITS }
    }

    fn over<'a>(&'a self, whole: &[usize]) -> impl Iterator<Item = f64> + use<'a> {
        spread(&self.shape, whole).map(|at| self.items[at])
    }
}

impl TryFrom<Value> for Floats {
    type Error = Error;

    /// Reads a number or nested lists of them. A Boolean, or a numeral in a string, stands for its number.
    fn try_from(value: Value) -> Result<Self> {
        let (shape, items) = flattened(&value, |item| {
            let number = match item {
                Value::Bool(bit) => Some(f64::from(*bit)),
                Value::Number(number) => number.as_str().parse().ok(),
                Value::String(numeral) => numeral.parse().ok(),
                _ => None,
            };
            number.ok_or_else(|| invalid!("{:.60} is not a number", item.to_string()))
        })?;
        Self::new(shape, items)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", untagged)]
pub enum Label {
    Text(String),
    Number(Integer),
}

impl TryFrom<Value> for Label {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::String(text) => Ok(Self::Text(text)),
            Value::Number(number) => number.as_str().parse().map(Self::Number),
            _ => Err(invalid!("a label must be a string or an integer")),
        }
    }
}

/// An input or an output as users meet it.
#[derive(Clone, Debug, PartialEq)]
pub enum Plain {
    Integers(Array),
    Floats(Floats),
    Labels { shape: Vec<usize>, items: Vec<Label> },
}

impl Plain {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Integers(Array { shape, .. }) | Self::Floats(Floats { shape, .. }) | Self::Labels { shape, .. } => {
                shape
            }
        }
    }

    /// Returns one entry along the first axis.
    pub fn row(&self, at: usize) -> Self {
        let shape = self.shape()[1..].to_vec();
        let size: usize = shape.iter().product();
        let own = at * size..(at + 1) * size;
        match self {
            Self::Integers(array) => Self::Integers(Array { shape, items: array.items[own].into() }),
            Self::Floats(floats) => Self::Floats(Floats { shape, items: floats.items[own].into(), ..*floats }),
            Self::Labels { items, .. } => Self::Labels { shape, items: items[own].into() },
        }
    }

    /// Returns it as nested lists, however long it is.
    pub fn to_lists(&self) -> Value {
        match self {
            Self::Integers(array) => array.to_lists(),
            Self::Floats(floats) => floats.to_lists(),
            Self::Labels { shape, items } => nested(shape, items),
        }
    }

    /// Reads it for an input that is not scaled.
    pub(crate) fn integers(&self) -> Result<Array> {
        match self {
            Self::Integers(array) => Ok(array.clone()),
            Self::Floats(Floats { shape, items, digits }) => {
                let whole = |&float: &f64| {
                    require!(float.fract() == 0.0, "{float:?} is not an integer");
                    require!(float.abs() < f64::from(*digits).exp2(), "{float:?} is not an exact integer");
                    Ok(Integer::from(float as i64))
                };
                Array::new(shape.clone(), items.iter().map(whole).collect::<Result<_>>()?)
            }
            Self::Labels { .. } => self.to_lists().try_into(),
        }
    }

    /// Reads it for an input that is.
    fn floats(&self) -> Result<Floats> {
        match self {
            Self::Floats(floats) => Ok(floats.clone()),
            _ => self.to_lists().try_into(),
        }
    }
}

impl From<Array> for Plain {
    fn from(array: Array) -> Self {
        Self::Integers(array)
    }
}

impl TryFrom<Value> for Plain {
    type Error = Error;

    /// Reads exact integers if every item is one, and otherwise floats.
    fn try_from(value: Value) -> Result<Self> {
        Array::try_from(value.clone()).map(Self::Integers).or_else(|_| value.try_into().map(Self::Floats))
    }
}

/// The integer q stands for `offset + scale * q`, or for `labels[q]`. Arrays broadcast to the port of one case.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaling {
    #[serde(default = "Floats::one")]
    scale: Floats,
    #[serde(default = "Floats::zero")]
    offset: Floats,
    /// With `high`, the real ends of an input, past which a value is an error. An input without them saturates instead.
    low: Option<Floats>,
    high: Option<Floats>,
    labels: Option<Vec<Label>>,
    /// The name of each element of a model's input, in their order.
    features: Option<Vec<String>>,
    /// How far an output can be from the result on real numbers, if that is proven.
    error_bound: Option<f64>,
}

impl Scaling {
    /// Holds it to the port of one case.
    pub(crate) fn check(&self, port: &Declared, is_input: bool) -> Result<()> {
        let mut arrays = [&self.scale, &self.offset].into_iter().chain(&self.low).chain(&self.high);
        require!(arrays.all(|it| spreads_to(&it.shape, &port.shape)), "its scaling does not broadcast to its shape");
        require!(self.scale.items.iter().all(|&scale| scale > 0.0), "a scale must be positive");
        let fits_role = if is_input { self.labels.is_none() } else { self.low.is_none() && self.features.is_none() };
        require!(fits_role && self.low.is_some() == self.high.is_some(), "its scaling has fields that do not apply");
        let named = self.features.as_ref().is_none_or(|names| port.shape == [names.len()]);
        require!(named, "its features do not name each element of a vector");
        let exact = |end: &Integer| end.to_i64().filter(|end| end.unsigned_abs() <= LARGEST_SCALED);
        let (Some(low), Some(high)) = (exact(&port.low), exact(&port.high)) else {
            return Err(invalid!("it is scaled, so its integers must be within ±2^53"));
        };
        let labelled = self.labels.as_ref().is_none_or(|labels| low >= 0 && high < labels.len() as i64);
        require!(labelled, "its range holds integers for which it has no label");
        Ok(())
    }

    /// Returns the nearest integers within the declared ones, with ties to even, and whether any value saturated.
    pub(crate) fn rounded(&self, name: &str, declared: &Declared, value: &Plain) -> Result<(Array, bool)> {
        let Floats { shape, items, .. } = value.floats().map_err(|error| invalid!("{name}: {error}"))?;
        declared.check_shape_of(name, &shape, "number")?;
        if let (Some(lows), Some(highs)) = (&self.low, &self.high) {
            let mut each = items.iter().zip(lows.over(&shape).zip(highs.over(&shape))).enumerate();
            if let Some((at, (item, (low, high)))) = each.find(|(_, (item, (low, high)))| *item < low || *item > high) {
                let element = element_name(name, &shape, at);
                return Err(invalid!("{element} is {item:?}, outside its range {low:?}..{high:?}"));
            }
        }
        let mut saturates = false;
        let grids = self.scale.over(&shape).zip(self.offset.over(&shape));
        let integers =
            items.iter().zip(grids).zip(declared.bounds(&shape)).map(|((item, (scale, offset)), (low, high))| {
                let nearest = ((item - offset) / scale).round_ties_even();
                let clipped = nearest.max(double(low)).min(double(high));
                saturates |= clipped != nearest;
                Integer::from(clipped as i64)
            });
        let items = integers.collect();
        Ok((Array { shape, items }, saturates && self.low.is_none()))
    }

    /// Returns the floats or the labels that the integers of its port stand for.
    pub(crate) fn presented(&self, Array { shape, items }: Array) -> Result<Plain> {
        if let Some(labels) = &self.labels {
            return Ok(Plain::Labels {
                shape,
                items: items.iter().map(|it| labels[double(it) as usize].clone()).collect(),
            });
        }
        let grids = self.scale.over(&shape).zip(self.offset.over(&shape));
        let items = items.iter().zip(grids).map(|(item, (scale, offset))| double(item) * scale + offset).collect();
        Floats::new(shape, items).map(Plain::Floats)
    }

    /// Describes its port to a client's user: the labels, or else the least and the greatest number.
    pub fn describe(&self, port: &Declared) -> Value {
        if let Some(labels) = &self.labels {
            return json!({"kind": "label", "labels": labels});
        }
        let stated = self.low.as_ref().zip(self.high.as_ref());
        let ends: Vec<f64> = if let Some((low, high)) = stated {
            [&low.items[..], &high.items].concat()
        } else {
            let grids = self.scale.over(&port.shape).zip(self.offset.over(&port.shape));
            let each = port.bounds(&port.shape).zip(grids);
            each.flat_map(|((low, high), (scale, offset))| [low, high].map(|end| double(end) * scale + offset))
                .collect()
        };
        let [low, high] = [f64::min, f64::max].map(|pick| ends.iter().copied().reduce(pick));
        json!({"kind": "real", "features": self.features, "low": low, "high": high, "errorBound": self.error_bound})
    }
}

fn double(integer: &Integer) -> f64 {
    integer.to_i64().expect("a scaled port's integers fit a word") as f64
}
