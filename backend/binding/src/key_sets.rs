//! The three parts of a key set, as the runtime holds them.

use std::sync::{Mutex, PoisonError};

use lathe_runtime::evaluation::{ExpandedKeys, KeyCache};
use lathe_runtime::program::KeySpecification;
use pyo3::prelude::*;

use crate::client::Client;
use crate::machine::Host;
use crate::records::{Parts, Record, from_json, parts};

#[pyclass(frozen)]
pub struct SecretKeys(pub lathe_runtime::SecretKeys);

#[pymethods]
impl SecretKeys {
    #[new]
    fn new(py: Python, record: Record, name: &str) -> PyResult<Self> {
        record.content(py, name).map(Self)
    }

    #[getter]
    fn id(&self) -> String {
        self.0.id().to_string()
    }

    fn copy(&self, py: Python) -> Parts {
        parts(py, &self.0)
    }
}

#[pyclass(frozen)]
pub struct PublicKeys(pub lathe_runtime::PublicKeys);

#[pymethods]
impl PublicKeys {
    #[new]
    fn new(py: Python, record: Record, name: &str) -> PyResult<Self> {
        record.content(py, name).map(Self)
    }
}

#[pyclass(frozen)]
pub struct EvaluationKeys(lathe_runtime::EvaluationKeys, Mutex<KeyCache>);

/// The expanded keys of one program.
#[pyclass(frozen)]
pub struct Keys(pub ExpandedKeys);

#[pymethods]
impl EvaluationKeys {
    #[new]
    fn new(py: Python, record: Record, name: &str) -> PyResult<Self> {
        Ok(Self(record.content(py, name)?, Mutex::default()))
    }

    fn expanded(&self, py: Python, host: Host, client: &Client, needed: Option<&str>) -> PyResult<Keys> {
        let (client, needed) = (client.get(), needed.map(from_json::<KeySpecification>).transpose()?);
        let keys = host.call(py, |machine| {
            let mut cache = self.1.lock().unwrap_or_else(PoisonError::into_inner);
            cache.expanded(machine, client, needed.as_ref().unwrap_or(client.keys()), &self.0)
        });
        keys.map(Keys)
    }
}
