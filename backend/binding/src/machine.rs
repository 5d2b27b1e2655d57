//! Runs a kernel with the GIL released, and stops it on Ctrl-C.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use lathe_core::{Context, Error, Isa};
use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        _ => PyOSError::new_err(error.to_string()),
    }
}

#[pyfunction]
pub fn instruction_sets() -> Vec<&'static str> {
    Isa::available().into_iter().map(Isa::name).collect()
}

#[pyclass(frozen)]
pub struct Machine(Context);

#[pymethods]
impl Machine {
    #[new]
    fn new(threads: usize, instruction_set: &str) -> PyResult<Self> {
        let isa = Isa::available().into_iter().find(|isa| isa.name() == instruction_set);
        let isa = isa.ok_or_else(|| PyValueError::new_err(format!("this processor has no {instruction_set:?}")))?;
        Context::new(threads, isa).map(Self).map_err(raise)
    }

    fn with_exact_products(&self) -> Self {
        Self(self.0.with_exact_products(true))
    }
}

impl Machine {
    /// The pool does the work while this thread looks for signals.
    pub fn run<T: Send>(
        &self,
        py: Python,
        kernel: impl FnOnce(&Context) -> lathe_core::Result<T> + Send,
    ) -> PyResult<T> {
        let job = &self.0.job();
        let outcome = py.detach(|| {
            job.pool().in_place_scope(|scope| {
                let (sender, receiver) = mpsc::channel();
                scope.spawn(move |_| drop(sender.send(kernel(job))));
                loop {
                    match receiver.recv_timeout(SIGNAL_INTERVAL) {
                        Ok(result) => return Some(result.map_err(raise)),
                        Err(RecvTimeoutError::Disconnected) => return None,
                        Err(RecvTimeoutError::Timeout) => {
                            if let Err(interrupt) = Python::attach(|py| py.check_signals()) {
                                job.cancel();
                                return Some(Err(interrupt));
                            }
                        }
                    }
                }
            })
        });
        outcome.expect("a kernel that sends nothing has panicked, and its scope passes that on")
    }
}

pub fn raise_runtime(error: lathe_runtime::Error) -> PyErr {
    match error {
        lathe_runtime::Error::System(message) if message.contains("alloc") => PyMemoryError::new_err(message),
        lathe_runtime::Error::System(message) => PyOSError::new_err(message),
        other => PyValueError::new_err(other.to_string()),
    }
}

/// Makes what [`Host::run`] calls while it waits: it tells the `listener` how much is done, whenever that has changed.
pub fn telling(listener: Option<Py<PyAny>>, done: &AtomicU64, total: &AtomicU64) -> impl FnMut(Python) -> PyResult<()> {
    let mut told = 0;
    move |py| {
        let done = done.load(Relaxed);
        let listener = listener.as_ref().filter(|_| std::mem::replace(&mut told, done) != done);
        listener.map_or(Ok(()), |listener| listener.call1(py, (done, total.load(Relaxed))).map(drop))
    }
}

/// Where the runtime works: a machine, and the bytes that are free on it.
#[derive(FromPyObject)]
pub struct Host(Py<Machine>, u64);

impl Host {
    /// Another thread does the work, while this one looks for signals and calls `tell`, either of which may stop it.
    pub fn run<T: Send>(
        &self,
        py: Python,
        mut tell: impl FnMut(Python) -> PyResult<()> + Send,
        work: impl FnOnce(&lathe_runtime::Machine) -> lathe_runtime::Result<T> + Send,
    ) -> PyResult<T> {
        let machine = &lathe_runtime::Machine { context: self.0.get().0.job(), memory: self.1 };
        let outcome = py.detach(|| {
            std::thread::scope(|scope| {
                let (sender, receiver) = mpsc::channel();
                let worker =
                    std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(work(machine))))?;
                loop {
                    match receiver.recv_timeout(SIGNAL_INTERVAL) {
                        Ok(result) => return result.map_err(raise_runtime),
                        Err(RecvTimeoutError::Disconnected) => {
                            std::panic::resume_unwind(worker.join().expect_err("it sent nothing"))
                        }
                        Err(RecvTimeoutError::Timeout) => {
                            Python::attach(|py| py.check_signals().and_then(|()| tell(py)))
                                .inspect_err(|_| machine.context.cancel())?;
                        }
                    }
                }
            })
        })?;
        tell(py).map(|()| outcome)
    }

    pub fn call<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&lathe_runtime::Machine) -> lathe_runtime::Result<T> + Send,
    ) -> PyResult<T> {
        self.run(py, |_| Ok(()), work)
    }
}
