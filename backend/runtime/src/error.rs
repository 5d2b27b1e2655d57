//! What can go wrong. The messages are written for users.

use std::fmt::Display;

/// Why a stage did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file, a value or a setting that cannot be accepted.
    #[error("{0}")]
    Invalid(String),
    /// A program or a key set that misses its reader's [`Goal`](crate::Goal).
    #[error("{0}")]
    Unsafe(String),
    /// The operating system gave no memory, threads or randomness.
    #[error("{0}")]
    System(String),
    /// The [`Machine`](crate::Machine) was told to stop.
    #[error("cancelled")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<lathe_core::Error> for Error {
    fn from(error: lathe_core::Error) -> Self {
        match error {
            lathe_core::Error::Invalid(message) => Self::Invalid(message),
            lathe_core::Error::Cancelled => Self::Cancelled,
            other => Self::System(other.to_string()),
        }
    }
}

/// Adds the subject to an error about bad input.
pub trait About<T> {
    fn about(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> About<T> for std::result::Result<T, E> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| match error.into() {
            Error::Invalid(message) => Error::Invalid(format!("{subject}: {message}")),
            other => other,
        })
    }
}

/// Makes an [`Error::Invalid`] from a format string.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)+));
        }
    }};
}

/// Joins items with commas, for a message.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
