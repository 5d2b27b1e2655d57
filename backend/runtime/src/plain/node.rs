//! One operation of a plain graph: the fields that it takes, the shape of its result, and its work.

use serde::Deserialize;
use serde_json::Value;

use super::array::{Shape, check_bits, check_shape};
use super::shapes::{axis_of, broadcast, spreads_to};
use super::{Array, Declared, Integer};
use crate::error::listed;
use crate::machine::{product, sum};
use crate::{Error, Result, invalid, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[rustfmt::skip]
pub enum Op {
    Neg, Abs, Invert,
    Add, Sub, Mul, Floordiv, Mod, Pow, Lshift, Rshift, And, Or, Xor, Min, Max, Lt, Le, Gt, Ge, Eq, Ne,
    Where,
    Sum, Product, Any, All, Smallest, Largest, Argmin, Argmax,
    Cumsum, Cumprod, Cummin, Cummax, Sort,
    Constant, Lookup, Assume, Matmul, Correlate, Index, Choose, Gather, Reshape, Transpose, Concatenate, View,
    Scan, Result,
}

impl Op {
    /// Whether it turns a row into one value.
    pub fn reduces(self) -> bool {
        (Self::Sum..=Self::Argmax).contains(&self)
    }

    /// Whether it turns a row into another of the same length.
    pub fn is_along_an_axis(self) -> bool {
        (Self::Cumsum..=Self::Sort).contains(&self)
    }

    /// The number of its arguments, or `None` for one or more, and its required and its optional fields.
    fn signature(self) -> (Option<usize>, &'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Neg | Self::Abs | Self::Invert => (Some(1), &[], &[]),
            Self::Where => (Some(3), &[], &[]),
            Self::Constant => (Some(0), &["value"], &[]),
            Self::Lookup => (Some(1), &["table"], &["outside"]),
            Self::Assume => (Some(1), &["low", "high"], &["lows", "highs"]),
            Self::Gather => (None, &["indices"], &[]),
            Self::Reshape => (Some(1), &["shape"], &[]),
            Self::Concatenate => (None, &[], &["axis"]),
            Self::View => (Some(1), &["offset", "shape", "strides"], &[]),
            Self::Scan => (None, &["body", "carries", "sliced", "length"], &[]),
            Self::Result => (Some(1), &["index"], &[]),
            _ if self == Self::Transpose || self.reduces() => (Some(1), &[], &["axes"]),
            _ if self.is_along_an_axis() => (Some(1), &[], &["axis"]),
            _ => (Some(2), &[], &[]),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Argument {
    Name(String),
    Number(Integer),
}

impl TryFrom<Value> for Argument {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        match value {
            Value::String(name) => Ok(Self::Name(name)),
            Value::Number(number) => {
                let number: Integer = number.as_str().parse()?;
                check_bits(number.bits()).map(|()| Self::Number(number))
            }
            _ => Err(invalid!("an argument must be a name or an integer")),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outside {
    Error,
    Clamp,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Boolean,
}

/// `op` applied to `args`. docs/reference/json-graph.md says which fields each operation has.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub op: Op,
    #[serde(default)]
    pub args: Vec<Argument>,
    pub value: Option<Array>,
    pub table: Option<String>,
    pub outside: Option<Outside>,
    pub indices: Option<Array>,
    pub shape: Option<Vec<usize>>,
    pub axes: Option<Vec<i64>>,
    pub axis: Option<i64>,
    low: Option<Integer>,
    high: Option<Integer>,
    lows: Option<Array>,
    highs: Option<Array>,
    pub offset: Option<i64>,
    pub strides: Option<Vec<i64>>,
    pub body: Option<String>,
    pub carries: Option<usize>,
    pub sliced: Option<usize>,
    pub length: Option<usize>,
    pub index: Option<usize>,
    pub source: Option<String>,
    /// A Boolean is read as its integer, so nothing here rests on the mark.
    #[serde(rename = "kind")]
    _kind: Option<Mark>,
    /// The range that an `assume` promises.
    #[serde(skip)]
    pub promised: Option<Box<Declared>>,
}

impl Node {
    /// Checks that it has the arguments and the fields of its operation.
    pub fn check(&mut self) -> Result<()> {
        macro_rules! present {
            ($($field:ident)+) => { [$((stringify!($field), self.$field.is_some())),+] };
        }
        let (op, (arity, required, optional)) = (self.op, self.op.signature());
        require!(
            arity.map_or(!self.args.is_empty(), |it| it == self.args.len()),
            "{op:?} has the wrong number of arguments"
        );
        for (field, has) in present!(value table outside indices shape axes axis low high lows highs offset strides body carries sliced length index)
        {
            require!(has || !required.contains(&field), "{op:?} needs the field '{field}'");
            require!(!has || required.contains(&field) || optional.contains(&field), "{op:?} has no field '{field}'");
        }
        if let (Some(low), Some(high)) = (self.low.take(), self.high.take()) {
            let (lows, highs) = (self.lows.take(), self.highs.take());
            let shape = lows.iter().chain(&highs).try_fold(Vec::new(), |shape, ends| broadcast(&shape, &ends.shape));
            let shape = shape.ok_or_else(|| invalid!("the shapes of a range's bounds do not match"))?;
            let promised = Declared { low, high, shape, secret: true, broadcast: false, lows, highs };
            promised.check()?;
            self.promised = Some(Box::new(promised));
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.args.iter().filter_map(|argument| if let Argument::Name(name) = argument { Some(&**name) } else { None })
    }

    /// The distinct axes that it names, or all.
    pub fn axes_of(&self, shape: &[usize]) -> Option<Vec<usize>> {
        let Some(given) = &self.axes else { return Some((0..shape.len()).collect()) };
        let axes: Vec<_> = given.iter().map(|&axis| axis_of(axis, shape)).collect::<Option<_>>()?;
        (0..axes.len()).all(|at| !axes[..at].contains(&axes[at])).then_some(axes)
    }

    /// The axis along which it works: the first for a concatenation, and otherwise the last, unless it names one.
    pub fn axis_of(&self, shape: &[usize]) -> Option<usize> {
        axis_of(self.axis.unwrap_or(if self.op == Op::Concatenate { 0 } else { -1 }), shape)
    }

    /// The axes of a transposition's argument, in the order of its result.
    pub fn permutation(&self, shape: &[usize]) -> Option<Vec<usize>> {
        let mut axes = self.axes_of(shape).filter(|axes| axes.len() == shape.len())?;
        if self.axes.is_none() {
            axes.reverse();
        }
        Some(axes)
    }

    /// Checks that the shapes of its arguments suit it, and returns its own. It is no `scan` or `result`.
    pub fn result_shape(&self, shapes: &[&[usize]]) -> Result<Vec<usize>> {
        self.shape.iter().try_for_each(|shape| check_shape(shape).map(drop))?;
        let fault = || invalid!("{:?} cannot take the shapes {}", self.op, listed(shapes.iter().map(|it| Shape(it))));
        let shape = self.shape_for(shapes).ok_or_else(fault)?;
        check_shape(&shape).map(|_| shape)
    }

    fn shape_for(&self, shapes: &[&[usize]]) -> Option<Vec<usize>> {
        let Some(&first) = shapes.first() else { return Some(self.value.as_ref()?.shape.clone()) };
        let (second, size) = (shapes[shapes.len() - 1], |shape: &[usize]| product(shape.iter().copied()));
        match self.op {
            Op::Gather => {
                let (indices, count) = (self.indices.as_ref()?, sum(shapes.iter().map(|shape| size(shape))).into());
                indices.items.iter().all(|at| !at.is_negative() && *at < count).then(|| indices.shape.clone())
            }
            Op::View => {
                let (shape, strides, offset) = (self.shape.clone()?, self.strides.as_ref()?, i128::from(self.offset?));
                let reaches =
                    || shape.iter().zip(strides).map(|(&length, &stride)| (length as i128 - 1) * i128::from(stride));
                let [low, high] =
                    [i128::min, i128::max].map(|end| offset + reaches().map(|it| end(it, 0)).sum::<i128>());
                let inside = shape.contains(&0) || low >= 0 && high < size(first).into();
                (shape.len() == strides.len() && inside).then_some(shape)
            }
            Op::Reshape => self.shape.clone().filter(|shape| size(shape) == size(first)),
            Op::Transpose => Some(self.permutation(first)?.into_iter().map(|axis| first[axis]).collect()),
            Op::Concatenate => {
                let (axis, mut shape) = (self.axis_of(first)?, first.to_vec());
                let fits = |it: &&[usize]| {
                    it.len() == first.len() && it[..axis] == first[..axis] && it[axis + 1..] == first[axis + 1..]
                };
                shape[axis] =
                    shapes.iter().all(fits).then(|| sum(shapes.iter().map(|it| it[axis])))?.try_into().ok()?;
                Some(shape)
            }
            Op::Assume => spreads_to(&self.promised.as_ref()?.shape, first).then(|| first.to_vec()),
            Op::Matmul => {
                let (inner, left) = first.split_last()?;
                let (right, ends) = second.split_at(second.len().saturating_sub(2));
                let (left, rows) = left.split_at(left.len().saturating_sub(1));
                (inner == ends.first()?).then_some([&broadcast(left, right)?, rows, &ends[1..]].concat())
            }
            Op::Correlate if !first.is_empty() && first.len() == second.len() && !second.contains(&0) => {
                first.iter().zip(second).map(|(length, kernel)| Some(length.checked_sub(*kernel)? + 1)).collect()
            }
            Op::Correlate => None,
            Op::Choose => (*first.first()? > 0 && spreads_to(second, &first[1..])).then(|| first[1..].to_vec()),
            Op::Index => (*first.first()? > 0).then(|| [second, &first[1..]].concat()),
            op if op.reduces() => {
                let axes = self.axes_of(first)?;
                let kept = (0..first.len()).filter(|axis| !axes.contains(axis)).map(|axis| first[axis]).collect();
                (op <= Op::All || axes.iter().all(|&axis| first[axis] > 0)).then_some(kept)
            }
            op if op.is_along_an_axis() => self.axis_of(first).map(|_| first.to_vec()),
            _ => shapes.iter().try_fold(Vec::new(), |joined, shape| broadcast(&joined, shape)),
        }
    }

    /// About how many scalar steps it takes.
    pub fn work(&self, shapes: &[&[usize]], result: &[usize]) -> u64 {
        let size = |shape: &[usize]| product(shape.iter().copied());
        match self.op {
            Op::Matmul => size(result) * shapes[0][shapes[0].len() - 1].max(1) as u64,
            Op::Correlate => size(result) * size(shapes[1]),
            op if op.reduces() => size(result).max(size(shapes[0])),
            _ => size(result).max(1),
        }
    }
}
