//! Inputs that arrive in the ring, and the kernels that read them.

use lathe_core as core;
use lathe_core::{Gadget, Ring, SentBits};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::keys::{Key, SecretKey, Words, noise, published, seeded};
use crate::machine::{Machine, raise};
use crate::operations::GgswBatch;

/// The rank and size of its ring, and either a seed with bodies or no seed with whole ciphertexts.
#[derive(FromPyObject)]
pub struct Packed<'py>((usize, usize), Option<[u8; 32]>, PyReadonlyArray1<'py, u64>);

impl Packed<'_> {
    fn open(&self) -> PyResult<core::Packed<'_>> {
        let ring = ring(self.0)?;
        match self.1 {
            Some(seed) => core::Packed::seeded(ring, seeded(seed, &self.2)?),
            None => core::Packed::whole(ring, self.2.as_slice()?),
        }
        .map_err(raise)
    }
}

fn ring((rank, size): (usize, usize)) -> PyResult<Ring> {
    Ring::new(rank, size).map_err(raise)
}

/// With a gadget, each message is a bit and becomes a GGSW ciphertext.
#[pyfunction]
pub fn encrypt_packed<'py>(
    py: Python<'py>,
    machine: &Machine,
    key: &SecretKey,
    ring: (usize, usize),
    gadget: Option<(usize, usize)>,
    messages: PyReadonlyArray1<u64>,
    noise: (String, f64),
) -> PyResult<([u8; 32], Words<'py>)> {
    let (ring, messages, noise) = (self::ring(ring)?, messages.as_slice()?, self::noise(&noise.0, noise.1)?);
    let seeded = machine.run(py, |context| match gadget {
        Some((bits, levels)) => key.0.encrypt_ggsws(context, ring, Gadget::new(bits, levels)?, messages, noise),
        None => key.0.encrypt_packed(context, ring, messages, noise),
    })?;
    Ok(published(py, seeded))
}

#[pyfunction]
pub fn extract_packed<'py>(
    py: Python<'py>,
    machine: &Machine,
    input: Packed,
    positions: PyReadonlyArray1<u32>,
) -> PyResult<Words<'py>> {
    let (input, positions) = (input.open()?, positions.as_slice()?);
    Ok(machine.run(py, |context| input.extract(context, positions))?.into_pyarray(py))
}

/// An input comes with a trace key if its bits are packed. Each of `bits` is an input's number and a bit of it.
#[pyfunction]
pub fn input_bits(
    py: Python,
    machine: &Machine,
    inputs: Vec<(Packed, Option<PyRef<Key>>)>,
    bits: Vec<(usize, usize)>,
    ring: (usize, usize),
    gadget: (usize, usize),
) -> PyResult<GgswBatch> {
    let (ring, gadget) = (self::ring(ring)?, Gadget::new(gadget.0, gadget.1).map_err(raise)?);
    let inputs = inputs.iter().map(|(rows, key)| match key.as_deref().map(|key| &*key.0) {
        None => Ok(SentBits::Single(rows.open()?)),
        Some(core::Key::Trace(key)) => Ok(SentBits::Packed(rows.open()?, key)),
        Some(_) => Err(PyValueError::new_err("packed bits need a trace key")),
    });
    let inputs = inputs.collect::<PyResult<Vec<_>>>()?;
    let bits = bits.iter().map(|&(input, bit)| Some((inputs.get(input)?, bit))).collect::<Option<Vec<_>>>();
    let bits = bits.ok_or_else(|| PyValueError::new_err("a bit names a missing input"))?;
    machine.run(py, |context| core::GgswBatch::sent(context, ring, gadget, &bits)).map(GgswBatch)
}

#[pyfunction]
pub fn read_table<'py>(
    py: Python<'py>,
    machine: &Machine,
    selectors: &GgswBatch,
    bits: Vec<Vec<u32>>,
    table: Packed,
    starts: PyReadonlyArray1<u32>,
) -> PyResult<Words<'py>> {
    let bits: Vec<_> = bits.iter().map(Vec::as_slice).collect();
    let (table, starts) = (table.open()?, starts.as_slice()?);
    Ok(machine.run(py, |context| selectors.0.read(context, &bits, &table, starts))?.into_pyarray(py))
}
