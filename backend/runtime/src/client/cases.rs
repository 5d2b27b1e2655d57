//! Groups cases into the runs of a program that takes several at once, and takes its results apart again.

use indexmap::IndexMap;
use serde_json::Value;

use super::Client;
use crate::error::About;
use crate::format::json;
use crate::machine::product;
use crate::plain::{Array, Declared, Values, checked_inputs};
use crate::{Machine, Result, invalid, require};

/// Separate sets of plain inputs, or of outputs.
#[derive(Clone, Debug, PartialEq)]
pub enum Cases {
    /// One that is given alone. It fills the run of a program that takes several.
    One(Values),
    Many(Vec<Values>),
}

impl Cases {
    /// Reads an object of integers or nested lists by name, or a list of such objects.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        let case = |value: Value| {
            let Value::Object(members) = value else {
                return Err(invalid!(r#"it must be an object of inputs by name, like {{"x": [1, 2, 3]}}"#));
            };
            members
                .into_iter()
                .map(|(name, it)| Array::try_from(it).about(format_args!("input {name:.60}")).map(|it| (name, it)))
                .collect()
        };
        match json::loads_without_repeats(text)? {
            Value::Array(cases) if !cases.is_empty() => (1..)
                .zip(cases)
                .map(|(number, it)| case(it).about(format_args!("case {number}")))
                .collect::<Result<_>>()
                .map(Self::Many),
            other => case(other).map(Self::One),
        }
    }

    /// The inverse of [`Cases::from_json`].
    pub fn to_json(&self) -> Value {
        let case = |values: &Values| values.iter().map(|(name, array)| (name.clone(), array.to_lists())).collect();
        match self {
            Self::One(values) => case(values),
            Self::Many(cases) => cases.iter().map(case).collect::<Vec<Value>>().into(),
        }
    }

    pub fn as_slice(&self) -> &[Values] {
        match self {
            Self::One(values) => std::slice::from_ref(values),
            Self::Many(cases) => cases,
        }
    }
}

impl Client {
    /// The inputs of one case.
    pub fn case_inputs(&self) -> IndexMap<String, Declared> {
        let mut inputs = self.inputs.clone();
        for declared in inputs.values_mut().filter(|_| self.batch > 1) {
            let axes = declared.shape.len() - 1;
            declared.shape.remove(0);
            // Each run is checked again as a whole, against any bounds that have an axis for the cases.
            declared.lows.take_if(|ends| ends.shape.len() > axes);
            declared.highs.take_if(|ends| ends.shape.len() > axes);
        }
        inputs
    }

    /// Holds each case to the declarations.
    pub(crate) fn checked_cases(&self, machine: &Machine, cases: &Cases) -> Result<Vec<Values>> {
        let (declared, some) = (self.case_inputs(), self.ports.takes_inputs_apart());
        let checked = |values| checked_inputs(machine, &declared, values, some);
        match cases {
            Cases::One(values) => Ok(vec![checked(values)?]),
            Cases::Many(cases) => {
                (1..).zip(cases).map(|(number, it)| checked(it).about(format_args!("case {number}"))).collect()
            }
        }
    }

    /// Joins checked cases into one run. It is filled up with copies of the last, which keep every range and assumption.
    pub(crate) fn run_of(&self, machine: &Machine, real: &[Values]) -> Result<Values> {
        if self.batch == 1 {
            return Ok(real[0].clone());
        }
        let alike = real.iter().all(|case| case.keys().eq(real[0].keys()));
        require!(alike, "every case must give the same inputs");
        let stacked = real[0].iter().map(|(name, first)| {
            let bytes = product([self.batch as u64, first.items.len() as u64, self.inputs[name].item_bytes()]);
            machine.require_memory(format_args!("input {name}"), bytes.saturating_mul(2))?;
            let items = (0..self.batch).flat_map(|case| &real[case.min(real.len() - 1)][name].items).cloned().collect();
            Ok((name.clone(), Array { shape: [&[self.batch], &first.shape[..]].concat(), items }))
        });
        checked_inputs(machine, &self.inputs, &stacked.collect::<Result<_>>()?, true)
    }

    /// Takes the outputs of a run apart into those of its real cases.
    pub(crate) fn cases_of(&self, outputs: Values, count: Option<usize>) -> Result<Cases> {
        if self.batch == 1 {
            return Ok(Cases::One(outputs));
        }
        let case = |case: usize| {
            let own = |array: &Array| {
                let size = array.items.len() / self.batch;
                Array { shape: array.shape[1..].to_vec(), items: array.items[case * size..][..size].to_vec() }
            };
            outputs.iter().map(|(name, array)| (name.clone(), own(array))).collect()
        };
        let Some(count) = count else { return Ok(Cases::One(case(0))) };
        require!(
            count <= self.batch,
            "the ciphertexts state {count} cases, and a run of this program has {}",
            self.batch
        );
        Ok(Cases::Many((0..count).map(case).collect()))
    }
}
