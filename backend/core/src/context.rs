//! Where a kernel runs, and how it is watched and stopped.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::ensure;
use crate::{Error, Isa, Result};

/// Threads and an instruction set. The threads never change a result's bits; the instruction set can,
/// unless products are exact.
#[derive(Clone)]
pub struct Context {
    pool: Arc<ThreadPool>,
    isa: Isa,
    exact: bool,
    cancelled: Arc<AtomicBool>,
}

impl Context {
    pub fn new(threads: usize, isa: Isa) -> Result<Self> {
        ensure!((1..=1024).contains(&threads), "the number of threads must be 1 to 1024, not {threads}");
        let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
        Ok(Self { pool: Arc::new(pool), isa, exact: false, cancelled: Arc::default() })
    }

    /// Starts no thread, and works on the calling one, which must also make every call.
    pub fn on_this_thread(isa: Isa) -> Result<Self> {
        // A thread can join only one pool, and only once.
        thread_local!(static POOL: OnceCell<Arc<ThreadPool>> = const { OnceCell::new() });
        let pool = match POOL.with(|pool| pool.get().cloned()) {
            Some(pool) => pool,
            None => Arc::new(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build()?),
        };
        POOL.with(|kept| drop(kept.set(pool.clone())));
        Ok(Self { pool, isa, exact: false, cancelled: Arc::default() })
    }

    /// The same threads, for a job that can be cancelled alone.
    pub fn job(&self) -> Self {
        Self { cancelled: Arc::default(), ..self.clone() }
    }

    /// The same threads. Keys that are expanded for exact products give the same bits on every machine.
    pub fn with_exact_products(&self, exact: bool) -> Self {
        Self { exact, ..self.clone() }
    }

    pub fn exact(&self) -> bool {
        self.exact
    }

    /// Makes the kernels running in this context return [`Error::Cancelled`] soon.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }

    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    pub fn pool(&self) -> &ThreadPool {
        &self.pool
    }

    /// Fails once the job is cancelled.
    pub fn proceed(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// The size of equal shares of `count` items, at most `most` each, that keep every thread busy to the end.
    pub(crate) fn share(&self, count: usize, most: usize) -> usize {
        let shares = count.div_ceil(most.max(1)).next_multiple_of(self.threads());
        count.div_ceil(shares.max(1)).max(1)
    }
}
