//! The one loop that threads share.

use lathe_core::{Context, Result};
use rayon::prelude::*;

/// What `make` gives for each number below `count`. Such loops nest, and stop when the job is cancelled.
pub fn each<T: Send>(context: &Context, count: usize, make: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let make: &(dyn Fn(usize) -> Result<T> + Sync) = &|number| context.proceed().and_then(|()| make(number));
    context.pool().install(|| shared(count, make))
}

/// Not generic in the closure, so that it is compiled once for each type of result.
fn shared<T: Send>(count: usize, make: &(dyn Fn(usize) -> Result<T> + Sync)) -> Result<Vec<T>> {
    (0..count).into_par_iter().map(make).collect::<Vec<_>>().into_iter().collect()
}
