//! Single secrets and evaluation keys, for calibration, measurement and rekeying.

use lathe_core as core;
use lathe_core::{Gadget, Lwes, Method, Noise, NoiseShape, Ring, Seeded};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::machine::{Machine, raise};

pub type Words<'py> = Bound<'py, PyArray1<u64>>;

pub fn lwes<'a>(array: &'a PyReadonlyArray2<u64>) -> PyResult<Lwes<'a>> {
    Lwes::new(array.shape()[1].wrapping_sub(1), &[array.as_slice()?]).map_err(raise)
}

pub fn seeded<'a>(seed: [u8; 32], bodies: &'a PyReadonlyArray1<u64>) -> PyResult<Seeded<'a>> {
    Ok(Seeded { seed: seed.into(), bodies: bodies.as_slice()?.into() })
}

pub fn published<'py>(py: Python<'py>, seeded: Seeded) -> ([u8; 32], Words<'py>) {
    (*seeded.seed.bytes(), seeded.bodies.into_owned().into_pyarray(py))
}

pub fn noise(shape: &str, log2_std: f64) -> PyResult<Noise> {
    let shape = match shape {
        "gaussian" => NoiseShape::Gaussian,
        "tuniform" => NoiseShape::TUniform,
        _ => return Err(PyValueError::new_err(format!("unknown noise {shape:?}"))),
    };
    Noise::new(shape, log2_std).map_err(raise)
}

/// A rotation's method, from its name and the key coefficients that a step takes.
pub fn method((name, width): (String, usize)) -> PyResult<Method> {
    match &*name {
        "classic" => Ok(Method::Classic),
        "blocks" => Ok(Method::Blocks(width)),
        "unfolded" => Ok(Method::Unfolded(width)),
        "automorphisms" => Ok(Method::Automorphisms),
        _ => Err(PyValueError::new_err(format!("unknown method of rotation {name:?}"))),
    }
}

#[pyclass(frozen)]
pub struct SecretKey(pub core::SecretKey);

#[pymethods]
impl SecretKey {
    #[staticmethod]
    fn generate(dimension: usize) -> PyResult<Self> {
        core::SecretKey::generate(dimension).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_bits(bits: PyReadonlyArray1<u8>) -> PyResult<Self> {
        core::SecretKey::from_bytes(bits.as_slice()?).map(Self).map_err(raise)
    }

    fn encrypt<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        messages: PyReadonlyArray1<u64>,
        shape: &str,
        log2_std: f64,
    ) -> PyResult<([u8; 32], Words<'py>)> {
        let (messages, noise) = (messages.as_slice()?, noise(shape, log2_std)?);
        Ok(published(py, machine.run(py, |context| self.0.encrypt(context, messages, noise))?))
    }

    fn phases<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        ciphertexts: PyReadonlyArray2<u64>,
    ) -> PyResult<Words<'py>> {
        let ciphertexts = lwes(&ciphertexts)?;
        Ok(machine.run(py, |context| self.0.phases(context, &ciphertexts))?.into_pyarray(py))
    }
}

#[pyclass(frozen)]
pub struct Key(pub core::Key);

#[pyclass(frozen)]
pub struct KeySpec(core::KeySpec);

#[pymethods]
impl KeySpec {
    #[new]
    fn new(
        kind: &str,
        from: usize,
        to: (usize, usize),
        gadget: (usize, usize),
        narrow: bool,
        boxes: usize,
    ) -> PyResult<Self> {
        let gadget = Gadget::new(gadget.0, gadget.1).map_err(raise)?;
        let ring = || Ring::new(to.0, to.1).map_err(raise);
        Ok(Self(match kind {
            "key_switch" => core::KeySpec::KeySwitch {
                from,
                to: to.0.saturating_mul(to.1),
                gadget,
                degree: to.1,
                narrow,
                shared: false,
                seeded: false,
            },
            "bootstrap" => {
                core::KeySpec::Bootstrap { from, ring: ring()?, gadget, method: Method::Classic, seeded: false }
            }
            "packing" => core::KeySpec::Packing { ring: ring()?, gadget, boxes },
            "functional" => core::KeySpec::Functional { ring: ring()?, gadget },
            "trace" => core::KeySpec::Trace { ring: ring()?, gadget },
            _ => return Err(PyValueError::new_err(format!("unknown kind of key {kind:?}"))),
        }))
    }

    /// Each choice applies to the kinds of key that have it.
    fn varied(&self, method: (String, usize), shared: bool, seeded: bool) -> PyResult<Self> {
        use core::KeySpec::{Bootstrap, KeySwitch};
        Ok(Self(match self.0 {
            KeySwitch { from, to, gadget, degree, narrow, .. } => {
                KeySwitch { from, to, gadget, degree, narrow, shared, seeded }
            }
            Bootstrap { from, ring, gadget, .. } => {
                Bootstrap { from, ring, gadget, method: self::method(method)?, seeded }
            }
            other => other,
        }))
    }

    fn generate<'py>(
        &self,
        py: Python<'py>,
        machine: &Machine,
        from: &SecretKey,
        to: &SecretKey,
        shape: &str,
        log2_std: f64,
    ) -> PyResult<([u8; 32], Words<'py>)> {
        let noise = noise(shape, log2_std)?;
        Ok(published(py, machine.run(py, |context| self.0.generate(context, &from.0, &to.0, noise))?))
    }

    fn expand(&self, py: Python, machine: &Machine, seed: [u8; 32], bodies: PyReadonlyArray1<u64>) -> PyResult<Key> {
        let seeded = seeded(seed, &bodies)?;
        machine.run(py, |context| self.0.expand(context, &seeded)).map(Key)
    }
}
