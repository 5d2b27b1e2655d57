//! The threads and the memory that a stage may use.

use lathe_core::{Context, Isa};

use crate::{Result, require};

/// Is told of each piece of work that is done: the bytes of a key, or a tile's weight. Any thread may call it.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);

/// Where a stage runs.
#[derive(Clone)]
pub struct Machine {
    /// The threads and the instruction set. Cancelling it stops every stage that runs here.
    pub context: Context,
    /// The bytes that are free. A stage that would need more is refused before it allocates them.
    pub memory: u64,
}

impl Machine {
    /// Starts so many threads, which use the widest instruction set of this processor.
    pub fn new(threads: usize, memory: u64) -> Result<Self> {
        Ok(Self { context: Context::new(threads, Isa::available()[0])?, memory })
    }

    /// Works on the calling thread alone, as a browser must.
    pub fn without_threads(memory: u64) -> Result<Self> {
        Ok(Self { context: Context::on_this_thread(Isa::available()[0])?, memory })
    }

    /// Refuses what would take more bytes than are free.
    pub fn require_memory(&self, purpose: impl std::fmt::Display, bytes: u64) -> Result<()> {
        require!(
            bytes <= self.memory,
            "{purpose} would take {} of memory, but only {} is free; to get smaller keys, compile with --max-key-size",
            format_bytes(bytes),
            format_bytes(self.memory)
        );
        Ok(())
    }

    /// The same machine, once so many bytes are taken.
    pub fn less(&self, bytes: u64) -> Self {
        Self { context: self.context.clone(), memory: self.memory.saturating_sub(bytes) }
    }
}

/// Writes a size with three digits, in decimal units.
///
/// ```
/// assert_eq!(lathe_runtime::format_bytes(25_300_000), "25.3 MB");
/// ```
pub fn format_bytes(bytes: u64) -> String {
    let step = bytes.max(1).ilog(1000).min(5) as usize;
    let size = bytes as f64 / 1000f64.powi(step as i32);
    let decimals = if step == 0 { 0 } else { usize::from(size < 100.0) + usize::from(size < 10.0) };
    let rounded: f64 = format!("{size:.decimals$}").parse().expect("it is a number");
    format!("{rounded} {}", ["B", "kB", "MB", "GB", "TB", "PB"][step])
}

/// Multiplies sizes from an untrusted file. A product that overflows is over every limit.
pub(crate) fn product(sizes: impl IntoIterator<Item = impl TryInto<u64>>) -> u64 {
    sizes.into_iter().fold(1, |all, size| all.saturating_mul(size.try_into().unwrap_or(u64::MAX)))
}

/// Adds sizes in the same way.
pub(crate) fn sum(sizes: impl IntoIterator<Item = impl TryInto<u64>>) -> u64 {
    sizes.into_iter().fold(0, |all, size| all.saturating_add(size.try_into().unwrap_or(u64::MAX)))
}
