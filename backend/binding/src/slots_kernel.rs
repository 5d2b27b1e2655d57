//! The kernel of the pattern `slots` on its own, to measure its noise and its time.

use lathe_core::Ring;
use lathe_slots::{Digit, Keys, Parameters, generate_keys, measure};
use numpy::{Complex64, IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::keys::{SecretKey, Words, lwes, noise};
use crate::machine::{Machine, raise};

/// Its bits, the order of its series, and its tables.
type GivenDigit = (u32, u32, Vec<Vec<u64>>);
type Slots<'py> = Bound<'py, PyArray1<Complex64>>;

fn digit((bits, order, tables): &GivenDigit) -> Digit<'_> {
    Digit { bits: *bits, order: *order, tables: tables.iter().map(Vec::as_slice).collect() }
}

fn opened(parameters: &str, (rank, size): (usize, usize)) -> PyResult<(Parameters, Ring)> {
    let parameters = serde_json::from_str(parameters).map_err(|error| PyValueError::new_err(error.to_string()))?;
    Ok((parameters, Ring::new(rank, size).map_err(raise)?))
}

#[pyclass(frozen)]
pub struct SlotsKernel {
    keys: Keys,
    #[pyo3(get)]
    key_words: Vec<usize>,
    #[pyo3(get)]
    key_bytes: u64,
    #[pyo3(get)]
    memory_bytes: u64,
    #[pyo3(get)]
    log2_modulus: u32,
}

#[pymethods]
impl SlotsKernel {
    #[new]
    fn new(
        py: Python,
        machine: &Machine,
        parameters: &str,
        ring: (usize, usize),
        key: &SecretKey,
        log2_std: f64,
    ) -> PyResult<Self> {
        let ((parameters, ring), noise) = (opened(parameters, ring)?, noise("gaussian", log2_std)?);
        let keys = machine.run(py, |context| {
            Keys::expand(context, &parameters, ring, &generate_keys(context, &parameters, ring, &key.0, noise)?)
        })?;
        Ok(Self {
            keys,
            key_words: parameters.key_words(ring),
            key_bytes: parameters.expanded_bytes(ring),
            memory_bytes: parameters.memory(ring),
            log2_modulus: parameters.log2_modulus(),
        })
    }

    fn pack<'py>(&self, py: Python<'py>, machine: &Machine, inputs: PyReadonlyArray2<u64>) -> PyResult<Words<'py>> {
        let inputs = lwes(&inputs)?;
        Ok(machine.run(py, |context| self.keys.pack(context, &inputs))?.into_pyarray(py))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        glwes: PyReadonlyArray1<u64>,
        digits: Vec<GivenDigit>,
    ) -> PyResult<Vec<Words<'py>>> {
        let (glwes, digits) = (glwes.as_slice()?, Vec::from_iter(digits.iter().map(digit)));
        let results = machine.run(py, |context| self.keys.evaluate(context, glwes, &digits))?;
        Ok(results.into_iter().map(|words| words.into_pyarray(py)).collect())
    }

    fn extract<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        glwes: PyReadonlyArray1<u64>,
        start: usize,
        end: usize,
    ) -> PyResult<Words<'py>> {
        let glwes = glwes.as_slice()?;
        Ok(machine.run(py, |context| self.keys.extract(context, glwes, start..end))?.into_pyarray(py))
    }

    #[staticmethod]
    fn measure<'py>(
        machine: &Machine,
        parameters: &str,
        ring: (usize, usize),
        key: &SecretKey,
        log2_std: f64,
        glwes: PyReadonlyArray1<'py, u64>,
        digit: GivenDigit,
    ) -> PyResult<(Slots<'py>, Slots<'py>, Bound<'py, PyArray1<f64>>, Words<'py>)> {
        let ((parameters, ring), noise) = (opened(parameters, ring)?, noise("gaussian", log2_std)?);
        let (py, glwes) = (glwes.py(), glwes.as_slice()?);
        let found = machine
            .run(py, |context| measure(context, (&parameters, ring), (&key.0, noise), glwes, self::digit(&digit)))?;
        let (phases, points) = (found.phases.into_pyarray(py), found.points.into_pyarray(py));
        Ok((phases, points, found.entries.into_pyarray(py), found.results.into_pyarray(py)))
    }
}
