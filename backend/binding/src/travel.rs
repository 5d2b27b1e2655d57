//! The compact forms in which ciphertexts travel: under a public key, and compressed.

use lathe_core as core;
use lathe_core::{PublicKey, Ring};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::keys::{SecretKey, Words, lwes, noise, published, seeded};
use crate::machine::{Machine, raise};

fn ring((rank, size): (usize, usize)) -> PyResult<Ring> {
    Ring::new(rank, size).map_err(raise)
}

#[pyfunction]
pub fn public_key<'py>(
    py: Python<'py>,
    machine: &Machine,
    ring: (usize, usize),
    secret: &SecretKey,
    noise: (String, f64),
) -> PyResult<([u8; 32], Words<'py>)> {
    let (ring, noise) = (self::ring(ring)?, self::noise(&noise.0, noise.1)?);
    Ok(published(py, machine.run(py, |context| PublicKey::generate(context, ring, &secret.0, noise))?))
}

#[pyfunction]
pub fn public_encrypt<'py>(
    py: Python<'py>,
    machine: &Machine,
    ring: (usize, usize),
    key: ([u8; 32], PyReadonlyArray1<u64>),
    messages: PyReadonlyArray1<u64>,
    noise: (String, f64),
) -> PyResult<Words<'py>> {
    let key = PublicKey::expand(self::ring(ring)?, &seeded(key.0, &key.1)?).map_err(raise)?;
    let (messages, noise) = (messages.as_slice()?, self::noise(&noise.0, noise.1)?);
    Ok(machine.run(py, |context| key.encrypt(context, messages, noise))?.into_pyarray(py))
}

#[pyfunction]
pub fn compress<'py>(
    py: Python<'py>,
    machine: &Machine,
    inputs: PyReadonlyArray2<u64>,
    bits: usize,
    centered: bool,
) -> PyResult<Words<'py>> {
    let inputs = lwes(&inputs)?;
    Ok(machine.run(py, |context| core::compress(context, &inputs, bits, centered))?.into_pyarray(py))
}

#[pyfunction]
pub fn decompress<'py>(
    py: Python<'py>,
    machine: &Machine,
    packed: PyReadonlyArray2<u64>,
    dimension: usize,
    bits: usize,
) -> PyResult<Words<'py>> {
    let packed = packed.as_slice()?;
    Ok(machine.run(py, |context| core::decompress(context, packed, dimension, bits))?.into_pyarray(py))
}
