//! Stored records as they cross between Python and the runtime: their JSON, and the arrays that it names.

use std::ops::Deref;

use lathe_runtime::format::{self, ElementType, Raw, json};
use lathe_runtime::{Ciphertexts, KeyId, Result, Stored};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use serde::Serialize;

use crate::machine::raise_runtime;

pub type Array = Py<PyArray1<u64>>;
/// A record's JSON, and the type, the shape and the words of each array that it names.
pub type Parts<A = Array> = (String, Vec<(String, Vec<usize>, A)>);

/// Hands a record to Python. The arrays that it alone holds are not copied.
pub fn parts(py: Python, record: impl Serialize) -> Parts {
    let (text, arrays) = format::into_parts(record);
    let arrays = arrays.into_iter().map(|(element, shape, words)| (element, shape, words.into_pyarray(py).unbind()));
    (text, arrays.collect())
}

/// The words of a NumPy array, which it keeps alive.
struct NumpyWords {
    words: &'static [u64],
    _owner: Array,
}

impl Deref for NumpyWords {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        self.words
    }
}

/// A record that Python has handed over. Its arrays of words, which may take gigabytes, are not copied.
pub struct Record {
    text: String,
    arrays: Vec<Raw>,
}

impl<'a, 'py> FromPyObject<'a, 'py> for Record {
    type Error = PyErr;

    fn extract(parts: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let (text, arrays): Parts<Bound<PyAny>> = parts.extract()?;
        let text = String::from_utf8(json::without_lone_surrogates(text.into())).expect("it is still text");
        let arrays = arrays.into_iter().map(|(element, shape, items)| raw(&element, shape, items));
        Ok(Self { text, arrays: arrays.collect::<PyResult<_>>()? })
    }
}

/// Takes a flat array, which is of words if its elements are, and otherwise of bytes.
fn raw(element: &str, shape: Vec<usize>, items: Bound<PyAny>) -> PyResult<Raw> {
    let element = json::loads(format!("{element:?}").as_bytes()).map_err(raise_runtime)?;
    if element == ElementType::Uint64 {
        let owner = items.cast_into::<PyArray1<u64>>()?;
        // SAFETY: `NumpyWords` holds the array for as long as the slice can be read, and NumPy does not move the memory
        // of an array that is referred to. Records are frozen, so nothing writes to their arrays of words.
        let words = unsafe { &*std::ptr::from_ref(owner.as_slice()?) };
        return Ok(Raw::borrowed(shape, Box::new(NumpyWords { words, _owner: owner.unbind() })));
    }
    let items: PyReadonlyArray1<u8> = items.extract()?;
    let bytes = items.as_slice()?;
    let copy = |places: &mut [u8]| {
        places.copy_from_slice(bytes);
        Ok(())
    };
    Raw::filled(element, shape, copy).map_err(raise_runtime)
}

impl Record {
    /// Validates it as the content of a file, which errors call `name`.
    pub fn read<T: Stored>(self, name: &str) -> Result<T> {
        format::from_parts(name, &self.text, self.arrays)
    }

    /// Does the same with the GIL released.
    pub fn content<T: Stored + Send>(self, py: Python, name: &str) -> PyResult<T> {
        py.detach(|| self.read(name)).map_err(raise_runtime)
    }
}

/// Reads a small record that has no arrays, from its JSON.
pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> PyResult<T> {
    json::loads(text.as_bytes()).map_err(raise_runtime)
}

pub fn key_id_of(digits: &str) -> PyResult<KeyId> {
    from_json(&format!("{digits:?}"))
}

#[pyfunction]
pub fn check_ciphertexts(py: Python, record: Record, name: &str) -> PyResult<()> {
    record.content::<Ciphertexts>(py, name).map(drop)
}
