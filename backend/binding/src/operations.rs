//! The kernels that programs are made of. Results are flat arrays of words.

use lathe_core as core;
use lathe_core::{Conversion, Gadget, Lwes, Ring, SparseMatrix, Tables};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::keys::{Key, SecretKey, Words, lwes, seeded};
use crate::machine::{Machine, raise};

/// The key inside a [`Key`], which must be of the given kind.
macro_rules! key {
    ($key:expr, $kind:ident) => {
        match &$key.0 {
            core::Key::$kind(key) => key,
            _ => return Err(PyValueError::new_err(concat!("an operation needs a ", stringify!($kind), " key"))),
        }
    };
}

/// Boxes, centered, extension, companion and stride.
type Rounding = (usize, bool, usize, u64, usize);

fn rounding((boxes, centered, extension, companion, stride): Rounding) -> core::Rounding {
    core::Rounding { boxes, centered, extension, companion, stride }
}

#[derive(FromPyObject)]
pub enum TableArrays<'py> {
    Plain(PyReadonlyArray3<'py, u64>),
    Steps(PyReadonlyArray3<'py, i64>, u64, bool),
    Encrypted(PyReadonlyArray2<'py, u64>),
}

#[pyclass(frozen)]
pub struct GgswBatch(pub core::GgswBatch);

#[pyfunction]
pub fn expand<'py>(
    py: Python<'py>,
    machine: &Machine,
    seed: [u8; 32],
    bodies: PyReadonlyArray1<u64>,
    dimension: usize,
) -> PyResult<Words<'py>> {
    let seeded = seeded(seed, &bodies)?;
    Ok(machine.run(py, |context| seeded.expand(context, dimension))?.into_pyarray(py))
}

#[pyfunction]
pub fn linear_map<'py>(
    py: Python<'py>,
    machine: &Machine,
    inputs: Vec<PyReadonlyArray2<u64>>,
    dimension: usize,
    entries: (PyReadonlyArray1<u32>, PyReadonlyArray1<u32>, PyReadonlyArray1<u64>),
    constants: PyReadonlyArray1<u64>,
) -> PyResult<Words<'py>> {
    let arrays = inputs.iter().map(|array| array.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let inputs = Lwes::new(dimension, &arrays).map_err(raise)?;
    let (starts, columns, weights) = (entries.0.as_slice()?, entries.1.as_slice()?, entries.2.as_slice()?);
    let matrix = SparseMatrix { starts, columns, weights, constants: constants.as_slice()? };
    Ok(machine.run(py, |context| core::linear_map(context, &matrix, &inputs))?.into_pyarray(py))
}

#[pyfunction]
pub fn key_switch<'py>(
    py: Python<'py>,
    machine: &Machine,
    key: &Key,
    inputs: PyReadonlyArray2<u64>,
) -> PyResult<Words<'py>> {
    let (key, inputs) = (key!(key, KeySwitch), lwes(&inputs)?);
    Ok(machine.run(py, |context| key.switch(context, &inputs))?.into_pyarray(py))
}

#[pyfunction]
pub fn bootstrap<'py>(
    py: Python<'py>,
    machine: &Machine,
    key: &Key,
    inputs: (PyReadonlyArray2<u64>, PyReadonlyArray1<u32>),
    rounding: Rounding,
    tables: TableArrays,
    choices: PyReadonlyArray1<u32>,
) -> PyResult<Words<'py>> {
    let (key, rounding, choices) = (key!(key, Bootstrap), self::rounding(rounding), choices.as_slice()?);
    let inputs = lwes(&inputs.0)?.select(inputs.1.as_slice()?).map_err(raise)?;
    let tables = match &tables {
        TableArrays::Plain(entries) => Tables::Plain { entries: entries.as_slice()?, tables: entries.shape()[1] },
        TableArrays::Steps(steps, unit, extract) => {
            Tables::Steps { steps: steps.as_slice()?, tables: steps.shape()[1], unit: *unit, extract: *extract }
        }
        TableArrays::Encrypted(words) => Tables::Encrypted { words: words.as_slice()? },
    };
    Ok(machine.run(py, |context| key.bootstrap(context, &inputs, rounding, tables, choices))?.into_pyarray(py))
}

#[pyfunction]
pub fn pack<'py>(
    py: Python<'py>,
    machine: &Machine,
    key: &Key,
    inputs: PyReadonlyArray2<u64>,
    rows: PyReadonlyArray1<u32>,
) -> PyResult<Words<'py>> {
    let (key, inputs) = (key!(key, Packing), lwes(&inputs)?.select(rows.as_slice()?).map_err(raise)?);
    Ok(machine.run(py, |context| key.pack(context, &inputs))?.into_pyarray(py))
}

#[pyfunction]
pub fn circuit_bootstrap(
    py: Python,
    machine: &Machine,
    key: &Key,
    conversion: &Key,
    inputs: PyReadonlyArray2<u64>,
    centered: bool,
    gadget: (usize, usize),
) -> PyResult<GgswBatch> {
    let (key, inputs, gadget) = (key!(key, Bootstrap), lwes(&inputs)?, Gadget::new(gadget.0, gadget.1).map_err(raise)?);
    let conversion = match &conversion.0 {
        core::Key::Functional(key) => Conversion::Classic(key),
        _ => Conversion::Refined(key!(conversion, Trace)),
    };
    machine.run(py, |context| key.circuit_bootstrap(context, &inputs, centered, gadget, conversion)).map(GgswBatch)
}

#[pyfunction]
pub fn vertical_packing<'py>(
    py: Python<'py>,
    machine: &Machine,
    selectors: &GgswBatch,
    bits: Vec<Vec<u32>>,
    tables: Vec<PyReadonlyArray1<u16>>,
    units: Vec<u64>,
) -> PyResult<Words<'py>> {
    let bits: Vec<_> = bits.iter().map(Vec::as_slice).collect();
    let tables = tables.iter().map(|table| table.as_slice()).collect::<Result<Vec<_>, _>>()?;
    Ok(machine.run(py, |context| selectors.0.look_up(context, &bits, &tables, &units))?.into_pyarray(py))
}

#[pyfunction]
pub fn rounded_phases<'py>(
    py: Python<'py>,
    key: &SecretKey,
    inputs: PyReadonlyArray2<u64>,
    size: usize,
    rounding: Rounding,
    method: (String, usize),
) -> PyResult<Words<'py>> {
    let method = crate::keys::method(method)?;
    let (ring, inputs) = (Ring::new(1, size).map_err(raise)?, lwes(&inputs)?);
    Ok(self::rounding(rounding).phases(ring, method, &key.0, &inputs).map_err(raise)?.into_pyarray(py))
}
