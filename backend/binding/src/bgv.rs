//! BGV's kernels. A constant is a list with its residue modulo each plaintext prime.

use std::collections::BTreeMap;

use lathe_bgv as bgv;
use lathe_bgv::{KeyKind, Parameters};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::keys::{Words, published, seeded};
use crate::machine::{Machine, raise};

#[pyclass(frozen)]
pub struct BgvSecret(bgv::SecretKey);

#[pyclass(frozen)]
pub struct BgvKey(bgv::Key);

#[pyclass(frozen)]
pub struct BgvCiphertext(bgv::Ciphertext);

fn key_kind((name, distance): (String, usize)) -> PyResult<KeyKind> {
    match name.as_str() {
        "relinearization" => Ok(KeyKind::Relinearization),
        "rotation" => Ok(KeyKind::Rotation(distance)),
        "equation" => Ok(KeyKind::Equation),
        "public" => Ok(KeyKind::Public),
        "low_rotation" => Ok(KeyKind::LowRotation(distance)),
        "to_subring" => Ok(KeyKind::ToSubring),
        "from_subring" => Ok(KeyKind::FromSubring),
        _ => Err(PyValueError::new_err(format!("unknown kind of key {name:?}"))),
    }
}

#[derive(FromPyObject)]
struct Specification {
    ring_size: usize,
    primes: Vec<u64>,
    special_primes: Vec<u64>,
    digit_primes: usize,
    noise_std: f64,
    variant: String,
    #[pyo3(from_py_with = plan)]
    refresh: Option<bgv::Refresh>,
}

fn plan(plan: &Bound<PyAny>) -> PyResult<Option<bgv::Refresh>> {
    let json =
        if plan.is_none() { "null".into() } else { plan.call_method0("model_dump_json")?.extract::<String>()? };
    serde_json::from_str(&json).map_err(|error| PyValueError::new_err(error.to_string()))
}

type Slots<'py> = PyReadonlyArray2<'py, u64>;

#[pyclass(frozen)]
pub struct BgvScheme(bgv::Scheme);

#[pymethods]
impl BgvScheme {
    #[new]
    fn new(py: Python, on: &Machine, specification: Specification, plaintext_primes: Vec<u64>) -> PyResult<Self> {
        let Specification { ring_size, primes, special_primes, digit_primes, noise_std, variant, refresh } =
            specification;
        let parameters = Parameters {
            ring_size,
            primes,
            special_primes,
            digit_primes,
            noise_std,
            idempotent: variant == "ss",
            refresh,
        };
        on.run(py, |context| bgv::Scheme::new(context, parameters, &plaintext_primes)).map(Self)
    }

    fn generate_secret(&self) -> PyResult<BgvSecret> {
        self.0.generate_secret().map(BgvSecret).map_err(raise)
    }

    fn generate_key<'py>(
        &self,
        py: Python<'py>,
        on: &Machine,
        secret: &BgvSecret,
        kind: (String, usize),
    ) -> PyResult<([u8; 32], Words<'py>)> {
        let kind = key_kind(kind)?;
        Ok(published(py, on.run(py, |context| self.0.generate_key(context, &secret.0, kind))?))
    }

    fn expand_key(
        &self,
        py: Python,
        on: &Machine,
        kind: (String, usize),
        seed: [u8; 32],
        bodies: PyReadonlyArray1<u64>,
    ) -> PyResult<BgvKey> {
        let (kind, seeded) = (key_kind(kind)?, seeded(seed, &bodies)?);
        on.run(py, |context| self.0.expand_key(context, kind, &seeded)).map(BgvKey)
    }

    fn encrypt<'py>(
        &self,
        py: Python<'py>,
        on: &Machine,
        secret: &BgvSecret,
        slots: Slots,
    ) -> PyResult<([u8; 32], Words<'py>)> {
        let slots = slots.as_slice()?;
        Ok(published(py, on.run(py, |context| self.0.encrypt(context, &secret.0, slots))?))
    }

    fn public_encrypt(&self, py: Python, on: &Machine, key: &BgvKey, slots: Slots) -> PyResult<BgvCiphertext> {
        let slots = slots.as_slice()?;
        on.run(py, |context| self.0.public_encrypt(context, &key.0, slots)).map(BgvCiphertext)
    }

    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        on: &Machine,
        secret: &BgvSecret,
        source: &BgvCiphertext,
        factor: Vec<u64>,
    ) -> PyResult<Words<'py>> {
        Ok(on.run(py, |context| self.0.decrypt(context, &secret.0, &source.0, &factor))?.into_pyarray(py))
    }

    fn noisy_messages<'py>(
        &self,
        py: Python<'py>,
        on: &Machine,
        secret: &BgvSecret,
        source: &BgvCiphertext,
    ) -> PyResult<Words<'py>> {
        Ok(on.run(py, |context| self.0.noisy_messages(context, &secret.0, &source.0))?.into_pyarray(py))
    }

    fn expand(
        &self,
        py: Python,
        on: &Machine,
        seed: [u8; 32],
        bodies: PyReadonlyArray1<u64>,
    ) -> PyResult<BgvCiphertext> {
        let seeded = seeded(seed, &bodies)?;
        on.run(py, |context| self.0.expand(context, &seeded)).map(BgvCiphertext)
    }

    fn write<'py>(&self, py: Python<'py>, on: &Machine, source: &BgvCiphertext) -> PyResult<Words<'py>> {
        Ok(on.run(py, |context| self.0.write(context, &source.0))?.into_pyarray(py))
    }

    fn read(&self, py: Python, on: &Machine, words: PyReadonlyArray1<u64>, limbs: usize) -> PyResult<BgvCiphertext> {
        let words = words.as_slice()?;
        on.run(py, |context| self.0.read(context, words, limbs)).map(BgvCiphertext)
    }

    fn combine(
        &self,
        py: Python,
        on: &Machine,
        terms: Vec<(PyRef<BgvCiphertext>, Vec<u64>)>,
        limbs: usize,
    ) -> PyResult<BgvCiphertext> {
        let terms: Vec<_> = terms.iter().map(|(source, weight)| (&source.0, &weight[..])).collect();
        on.run(py, |context| self.0.combine(context, &terms, limbs)).map(BgvCiphertext)
    }

    fn add_plain(
        &self,
        py: Python,
        on: &Machine,
        source: &BgvCiphertext,
        slots: Slots,
        factor: Vec<u64>,
    ) -> PyResult<BgvCiphertext> {
        let slots = slots.as_slice()?;
        on.run(py, |context| self.0.add_plain(context, &source.0, slots, &factor)).map(BgvCiphertext)
    }

    fn multiply_plain(
        &self,
        py: Python,
        on: &Machine,
        source: &BgvCiphertext,
        slots: Slots,
        factor: Vec<u64>,
    ) -> PyResult<BgvCiphertext> {
        let slots = slots.as_slice()?;
        on.run(py, |context| self.0.multiply_plain(context, &source.0, slots, &factor)).map(BgvCiphertext)
    }

    fn multiply(
        &self,
        py: Python,
        on: &Machine,
        a: &BgvCiphertext,
        b: &BgvCiphertext,
        equation: Option<&BgvKey>,
    ) -> PyResult<BgvCiphertext> {
        on.run(py, |context| self.0.multiply(context, [&a.0, &b.0], equation.map(|key| &key.0))).map(BgvCiphertext)
    }

    fn relinearize(&self, py: Python, on: &Machine, source: &BgvCiphertext, key: &BgvKey) -> PyResult<BgvCiphertext> {
        on.run(py, |context| self.0.relinearize(context, &source.0, &key.0)).map(BgvCiphertext)
    }

    fn rotate(&self, py: Python, on: &Machine, source: &BgvCiphertext, key: &BgvKey) -> PyResult<BgvCiphertext> {
        on.run(py, |context| self.0.rotate(context, &source.0, &key.0)).map(BgvCiphertext)
    }

    /// Returns each ciphertext that a refresh settles at a level, with that level if it is on the way up. The last is
    /// the result. The chain is the primes of each level, the source's level, and the factors of source and result.
    fn trace_refresh(
        &self,
        py: Python,
        on: &Machine,
        source: &BgvCiphertext,
        keys: Vec<((String, usize), PyRef<BgvKey>)>,
        chain: (Vec<usize>, usize, [Vec<u64>; 2]),
    ) -> PyResult<Vec<(Option<usize>, BgvCiphertext)>> {
        let keys = keys.iter().map(|(kind, key)| Ok((key_kind(kind.clone())?, &key.0)));
        let keys = keys.collect::<PyResult<BTreeMap<_, _>>>()?;
        let chain = bgv::Chain { levels: &chain.0, level: chain.1, factors: chain.2.each_ref().map(Vec::as_slice) };
        let trace = on.run(py, |context| self.0.trace_refresh(context, &keys, &source.0, &chain))?;
        Ok(trace.into_iter().map(|(level, made)| (level, BgvCiphertext(made))).collect())
    }

    fn switch_modulus(
        &self,
        py: Python,
        on: &Machine,
        source: &BgvCiphertext,
        limbs: usize,
    ) -> PyResult<BgvCiphertext> {
        on.run(py, |context| self.0.switch_modulus(context, &source.0, limbs)).map(BgvCiphertext)
    }
}
