//! The keys with which lookups share a ring of slots.

use std::sync::Arc;

use lathe_core::Ring;
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::keys::{SecretKey, Words, noise, published, seeded};
use crate::machine::{Machine, raise};

/// Reads the JSON of some parameters, and the rank and the size of the GLWE ring that they serve.
fn checked((text, rank, size): (String, usize, usize)) -> PyResult<(lathe_slots::Parameters, Ring)> {
    let parameters: lathe_slots::Parameters =
        serde_json::from_str(&text).map_err(|error| PyValueError::new_err(error.to_string()))?;
    let ring = Ring::new(rank, size).map_err(raise)?;
    parameters.check(ring).map_err(raise)?;
    Ok((parameters, ring))
}

#[pyclass(frozen)]
pub struct SlotsKeys(pub Arc<lathe_slots::Keys>);

#[pymethods]
impl SlotsKeys {
    #[new]
    fn new(
        py: Python,
        machine: &Machine,
        shape: (String, usize, usize),
        parts: Vec<([u8; 32], PyReadonlyArray1<u64>)>,
    ) -> PyResult<Self> {
        let (parameters, ring) = checked(shape)?;
        let parts = parts.iter().map(|(seed, bodies)| seeded(*seed, bodies)).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(machine.run(py, |context| lathe_slots::Keys::expand(context, &parameters, ring, &parts))?.into()))
    }

    #[staticmethod]
    fn generate<'py>(
        py: Python<'py>,
        machine: &Machine,
        shape: (String, usize, usize),
        secret: &SecretKey,
        errors: (String, f64),
    ) -> PyResult<Vec<([u8; 32], Words<'py>)>> {
        let ((parameters, ring), noise) = (checked(shape)?, noise(&errors.0, errors.1)?);
        let parts =
            machine.run(py, |context| lathe_slots::generate_keys(context, &parameters, ring, &secret.0, noise))?;
        Ok(parts.into_iter().map(|part| published(py, part)).collect())
    }
}
