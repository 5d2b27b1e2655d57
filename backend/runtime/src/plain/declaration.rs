//! What a program declares about an input, and the check of a value against that.

use indexmap::IndexMap;
use serde::Deserialize;

use super::array::{Shape, check_bits, check_shape, element_name};
use super::shapes::{spread, spreads_to};
use super::{Array, Integer};
use crate::error::listed;
use crate::{Machine, Result, invalid, require};

/// Plain inputs or outputs, by name.
pub type Values = IndexMap<String, Array>;

/// An integer in `low..=high`, or an array of them. The evaluator sees it if it is not `secret`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declared {
    pub low: Integer,
    pub high: Integer,
    #[serde(default)]
    pub shape: Vec<usize>,
    #[serde(default = "yes")]
    pub secret: bool,
    /// Whether one integer may be given for all of its elements.
    #[serde(default)]
    pub broadcast: bool,
    /// With `highs`, each element's own ends, where they differ.
    pub lows: Option<Array>,
    pub highs: Option<Array>,
}

fn yes() -> bool {
    true
}

impl PartialEq for Declared {
    fn eq(&self, other: &Self) -> bool {
        (&self.low, &self.high, self.secret) == (&other.low, &other.high, other.secret)
            && (&self.shape, &self.lows, &self.highs) == (&other.shape, &other.lows, &other.highs)
    }
}

impl Declared {
    pub(crate) fn check(&self) -> Result<()> {
        check_bits(self.low.bits().max(self.high.bits()))?;
        require!(self.low <= self.high, "the range {}..{} is empty", self.low, self.high);
        require!(!self.shape.contains(&0), "the lengths in an input's shape must be 1 or more");
        check_shape(&self.shape)?;
        let fit = self.lows.iter().chain(&self.highs).all(|ends| spreads_to(&ends.shape, &self.shape));
        require!(fit, "its bounds do not broadcast to the shape {}", Shape(&self.shape));
        let least = self.lows.as_ref().is_none_or(|lows| lows.items.iter().min() == Some(&self.low));
        let greatest = self.highs.as_ref().is_none_or(|highs| highs.items.iter().max() == Some(&self.high));
        require!(least && greatest, "'low' must be the least of 'lows', and 'high' the greatest of 'highs'");
        Ok(())
    }

    /// Bounds the memory that one of its elements takes.
    pub(crate) fn item_bytes(&self) -> u64 {
        self.low.bytes().max(self.high.bytes())
    }

    /// Yields the two ends of each element of a shape that its own broadcasts to.
    pub(crate) fn bounds<'a>(&'a self, whole: &[usize]) -> impl Iterator<Item = (&'a Integer, &'a Integer)> + use<'a> {
        let ends = |each: &'a Option<Array>, common: &'a Integer| {
            let (shape, items) =
                each.as_ref().map_or((&[][..], std::slice::from_ref(common)), |it| (&it.shape, &it.items));
            spread(shape, whole).map(move |at| &items[at])
        };
        ends(&self.lows, &self.low).zip(ends(&self.highs, &self.high))
    }

    /// Finds the position of the first element outside its bounds, its value, and those bounds.
    pub(crate) fn first_outside<'a>(&'a self, array: &'a Array) -> Option<(usize, [&'a Integer; 3])> {
        let items = array.items.iter().zip(self.bounds(&array.shape)).map(|(value, (low, high))| [value, low, high]);
        items.enumerate().find(|(_, [value, low, high])| value < low || value > high)
    }

    /// Holds a value to its shape. The message calls an element by `noun`.
    pub(super) fn check_shape_of(&self, name: &str, shape: &[usize], noun: &str) -> Result<()> {
        let describe = |shape: &[usize]| match shape {
            [] => format!("a single {noun}"),
            _ => format!("an array of shape {}", Shape(shape)),
        };
        require!(shape == self.shape, "{name} must be {}, but is {}", describe(&self.shape), describe(shape));
        Ok(())
    }

    /// Drops the first axis, which counts the cases of a batch.
    pub(crate) fn of_one_case(mut self) -> Self {
        self.shape.remove(0);
        // Each run is checked again as a whole, against any bounds that have an axis for the cases.
        self.lows.take_if(|ends| ends.shape.len() > self.shape.len());
        self.highs.take_if(|ends| ends.shape.len() > self.shape.len());
        self
    }

    fn checked(&self, machine: &Machine, name: &str, value: &Array) -> Result<Array> {
        let array = if self.broadcast && value.shape.is_empty() {
            let size = self.shape.iter().product();
            machine.require_memory(name, size as u64 * value.items[0].bytes())?;
            Array { shape: self.shape.clone(), items: vec![value.items[0].clone(); size] }
        } else {
            value.clone()
        };
        self.check_shape_of(name, &array.shape, "integer")?;
        if let Some((place, [value, low, high])) = self.first_outside(&array) {
            return Err(invalid!(
                "{} is {value}, outside its range {low}..{high}",
                element_name(name, &self.shape, place)
            ));
        }
        Ok(array)
    }
}

/// Holds values to their declarations. With `some`, one input is enough.
pub fn checked_inputs(
    machine: &Machine,
    inputs: &IndexMap<String, Declared>,
    values: &Values,
    some: bool,
) -> Result<Values> {
    if let Some(unknown) = values.keys().find(|name| !inputs.contains_key(*name)) {
        require!(!inputs.is_empty(), "unknown input '{unknown}': the program has none");
        return Err(invalid!("unknown input '{unknown}': the inputs are {}", listed(inputs.keys())));
    }
    let missing: Vec<_> = inputs.keys().filter(|name| !values.contains_key(*name)).collect();
    let plural = if missing.len() > 1 { "s" } else { "" };
    require!(missing.is_empty() || some && !values.is_empty(), "no value for input{plural} {}", listed(missing));
    let given = inputs.iter().filter_map(|(name, declared)| Some((name, declared, values.get(name)?)));
    given
        .map(|(name, declared, value)| Ok((name.clone(), declared.checked(machine, &format!("input {name}"), value)?)))
        .collect()
}
