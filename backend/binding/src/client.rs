//! The runtime's client, which makes keys, encrypts, gathers inputs and decrypts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indexmap::IndexMap;
use lathe_runtime::evaluation::Named;
use lathe_runtime::plain::{self, Integer};
use lathe_runtime::{Ciphertexts, EncryptionKeys, Goal, Result};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use crate::evaluation::Program;
use crate::key_sets::{Keys, PublicKeys, SecretKeys};
use crate::machine::{Host, raise_runtime, telling};
use crate::records::{Array, Parts, Record, key_id_of, parts};

/// Python holds a program to its user's goal before it calls, with a noise analysis that the runtime does not have.
const VETTED: Goal = Goal { security: None, failure: None, allow_insecure: true, tables: None };

/// The integers of an array in C order: as words where they all fit, and otherwise as numerals.
#[derive(FromPyObject, IntoPyObject)]
enum Items {
    Words(Py<PyArray1<i64>>),
    Numerals(Vec<String>),
}

/// The name, the shape and the integers of each plain value.
type Values = Vec<(String, Vec<usize>, Items)>;

fn taken(py: Python, values: Values) -> PyResult<plain::Values> {
    let arrays = values.into_iter().map(|(name, shape, items)| {
        let items: Result<_> = match items {
            Items::Words(words) => Ok(words.bind(py).try_readonly()?.as_slice()?.iter().map(|&it| it.into()).collect()),
            Items::Numerals(numerals) => numerals.iter().map(|it| it.parse()).collect(),
        };
        Ok((name, items.and_then(|items| plain::Array::new(shape, items)).map_err(raise_runtime)?))
    });
    arrays.collect()
}

fn returned(py: Python, values: plain::Values) -> Values {
    let items = |items: &[Integer]| match items.iter().map(Integer::to_i64).collect::<Option<Vec<_>>>() {
        Some(words) => Items::Words(words.into_pyarray(py).unbind()),
        None => Items::Numerals(items.iter().map(Integer::to_string).collect()),
    };
    values.into_iter().map(|(name, array)| (name, array.shape().into(), items(array.items()))).collect()
}

#[derive(FromPyObject)]
enum EitherKeys {
    Secret(Py<SecretKeys>),
    Public(Py<PublicKeys>),
}

/// Some ciphertexts, and the name of one if that alone is meant.
type Share = (Record, Option<String>);

enum Source {
    File(Box<lathe_runtime::Client>),
    Program(Py<Program>),
}

#[pyclass(frozen)]
pub struct Client(Source);

impl Client {
    pub fn get(&self) -> &lathe_runtime::Client {
        match &self.0 {
            Source::File(client) => client,
            Source::Program(owner) => owner.get().program.client(),
        }
    }

    fn share(&self, (record, name): Share) -> Result<Ciphertexts> {
        let all = record.read("the ciphertexts")?;
        Ok(if let Some(name) = name { self.get().taken(all, &name) } else { all })
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python, record: Record) -> PyResult<Self> {
        Ok(Self(Source::File(Box::new(record.content(py, "the client file")?))))
    }

    #[staticmethod]
    fn of(program: Py<Program>) -> Self {
        Self(Source::Program(program))
    }

    fn keygen(
        &self,
        py: Python,
        host: Host,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(SecretKeys, Parts, Option<Parts>)> {
        let (done, total) = (AtomicU64::new(0), self.get().keys().stored_bytes().map_err(raise_runtime)?.into());
        let keys = host.run(py, telling(progress, &done, &total), |machine| {
            self.get().keygen_with_progress(machine, &VETTED, &|bytes| _ = done.fetch_add(bytes, Relaxed))
        })?;
        Ok((SecretKeys(keys.secret), parts(py, keys.evaluation), keys.public.map(|keys| parts(py, keys))))
    }

    fn encrypt(
        &self,
        py: Python,
        host: Host,
        keys: EitherKeys,
        values: Values,
        cases: Option<usize>,
    ) -> PyResult<Parts> {
        let keys = match keys {
            EitherKeys::Secret(keys) => EncryptionKeys::Secret(keys.get().0.clone()),
            EitherKeys::Public(keys) => EncryptionKeys::Public(keys.get().0.clone()),
        };
        let values = taken(py, values)?;
        Ok(parts(py, host.call(py, |machine| self.get().encrypt_integers(machine, &VETTED, &keys, values, cases))?))
    }

    fn decrypt(&self, py: Python, host: Host, keys: &SecretKeys, results: Record) -> PyResult<Values> {
        let values = host.call(py, |on| self.get().decrypt_integers(on, &keys.0, &results.read("the results")?))?;
        Ok(returned(py, values))
    }

    fn gather(
        &self,
        py: Python,
        host: Host,
        key_id: &str,
        shares: Vec<Share>,
        named: Vec<(String, Share)>,
    ) -> PyResult<Parts> {
        let key_id = key_id_of(key_id)?;
        let gathered = host.call(py, |machine| {
            let shares = shares.into_iter().map(|share| self.share(share)).collect::<Result<_>>()?;
            let named = named.into_iter().map(|(name, it)| Ok((name, Named::Encrypted(self.share(it)?.into(), None))));
            self.get().gather(machine, key_id, shares, &named.collect::<Result<IndexMap<_, _>>>()?)
        })?;
        Ok(parts(py, gathered))
    }

    fn whole_rows(&self, py: Python, host: Host, held: Record, name: &str) -> PyResult<Array> {
        let rows = host.call(py, |machine| {
            let held: Ciphertexts = held.read("the ciphertexts")?;
            Ok(self.get().whole_rows(machine, name, &held.encrypted()[name])?.to_vec())
        })?;
        Ok(rows.into_pyarray(py).unbind())
    }

    fn store(&self, py: Python, host: Host, keys: &Keys, values: Record) -> PyResult<Parts> {
        Ok(parts(py, host.call(py, |on| self.get().store(on, &keys.0, values.read("the ciphertexts")?))?))
    }
}
