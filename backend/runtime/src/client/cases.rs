//! Groups cases into the runs of a program that takes several at once, and takes its results apart again.

use indexmap::IndexMap;
use serde_json::Value;

use super::Client;
use crate::error::About;
use crate::format::json;
use crate::machine::product;
use crate::plain::{Array, Declared, Plain, Scaling, Values, checked_inputs};
use crate::{Machine, Result, invalid, require};

/// Inputs or outputs by name, as users meet them.
pub type Case = IndexMap<String, Plain>;

/// Separate sets of plain inputs, or of outputs.
#[derive(Clone, Debug, PartialEq)]
pub enum Cases {
    /// One that is given alone. It fills the run of a program that takes several.
    One(Case),
    Many(Vec<Case>),
}

impl Cases {
    /// Reads an object of numbers or nested lists by name, or a list of such objects.
    pub fn from_json(text: &[u8]) -> Result<Self> {
        let case = |value: Value| {
            let Value::Object(members) = value else {
                return Err(invalid!(r#"it must be an object of inputs by name, like {{"x": [1, 2, 3]}}"#));
            };
            members
                .into_iter()
                .map(|(name, it)| Plain::try_from(it).about(format_args!("input {name:.60}")).map(|it| (name, it)))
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
        let case = |values: &Case| values.iter().map(|(name, array)| (name.clone(), array.to_lists())).collect();
        match self {
            Self::One(values) => case(values),
            Self::Many(cases) => cases.iter().map(case).collect::<Vec<Value>>().into(),
        }
    }

    pub fn as_slice(&self) -> &[Case] {
        match self {
            Self::One(values) => std::slice::from_ref(values),
            Self::Many(cases) => cases,
        }
    }
}

impl Client {
    fn of_one_case(&self, declared: Declared) -> Declared {
        if self.batch > 1 { declared.of_one_case() } else { declared }
    }

    /// The integers of the inputs of one case.
    pub fn case_inputs(&self) -> IndexMap<String, Declared> {
        self.inputs.iter().map(|(name, it)| (name.clone(), self.of_one_case(it.clone()))).collect()
    }

    /// The integers of the outputs of one case.
    pub fn case_outputs(&self) -> IndexMap<String, Declared> {
        self.ports.outputs.iter().map(|(name, it)| (name.clone(), self.of_one_case(it.declared()))).collect()
    }

    /// Returns the integers of a case, once they fit the declarations. With `some`, one input is enough.
    pub(crate) fn checked_case(&self, machine: &Machine, case: &Case, some: bool) -> Result<Values> {
        let declared = self.case_inputs();
        let integers = case.iter().map(|(name, value)| {
            let (title, scaling) = (format!("input {name:.60}"), self.input_scalings.get(name));
            let array = match scaling {
                Some(scaling) => scaling.rounded(&title, &declared[name], value)?.0,
                None => value.integers().about(&title)?,
            };
            Ok((name.clone(), array))
        });
        checked_inputs(machine, &declared, &integers.collect::<Result<_>>()?, some)
    }

    pub(crate) fn checked_cases(&self, machine: &Machine, cases: &Cases) -> Result<Vec<Values>> {
        let checked = |case| self.checked_case(machine, case, self.ports.takes_inputs_apart());
        match cases {
            Cases::One(case) => Ok(vec![checked(case)?]),
            Cases::Many(cases) => {
                (1..).zip(cases).map(|(number, it)| checked(it).about(format_args!("case {number}"))).collect()
            }
        }
    }

    /// Returns a warning for each input of a model that lies outside its calibrated range in some case.
    pub fn saturation_warnings(&self, cases: &[Case]) -> Vec<String> {
        let declared = self.case_inputs();
        let warning = |(name, scaling): (&String, &Scaling)| {
            let rounded = cases.iter().filter_map(|case| scaling.rounded(name, &declared[name], case.get(name)?).ok());
            let count = rounded.filter(|(_, saturates)| *saturates).count();
            let among = if cases.len() > 1 { format!(" in {count} of {} cases", cases.len()) } else { String::new() };
            let effect = "values outside the range of the calibration data are clipped to that range";
            (count > 0).then(|| format!("input {name} saturates{among}: {effect}"))
        };
        self.input_scalings.iter().filter_map(warning).collect()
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
        let case = |case: usize| {
            let own = outputs.iter().map(|(name, array)| {
                let size = array.items.len() / self.batch;
                let shape = array.shape[usize::from(self.batch > 1)..].to_vec();
                let array = Array { shape, items: array.items[case * size..][..size].to_vec() };
                let value = match self.output_scalings.get(name) {
                    Some(scaling) => scaling.presented(array).about(format_args!("output {name}"))?,
                    None => array.into(),
                };
                Ok((name.clone(), value))
            });
            own.collect::<Result<Case>>()
        };
        let Some(count) = count.filter(|_| self.batch > 1) else { return case(0).map(Cases::One) };
        require!(
            count <= self.batch,
            "the ciphertexts state {count} cases, and a run of this program has {}",
            self.batch
        );
        (0..count).map(case).collect::<Result<_>>().map(Cases::Many)
    }
}
