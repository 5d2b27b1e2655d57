//! Inputs that arrive in the ring, and the extraction of their digits.

use lathe_core as core;
use lathe_core::{Gadget, Ring};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::keys::{SecretKey, Words, noise, published, seeded};
use crate::machine::{Machine, raise};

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
