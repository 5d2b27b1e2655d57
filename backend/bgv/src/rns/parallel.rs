//! The one loop that threads share.

use std::ops::Range;

use lathe_core::{Context, Result};
use rayon::prelude::*;

/// The limbs of so many primes stay in the last-level cache.
const LARGEST_GROUP: usize = 6;

/// What `make` gives for each number below `count`. Such loops nest, and stop when the job is cancelled.
pub fn each<T: Send>(context: &Context, count: usize, make: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let make: &(dyn Fn(usize) -> Result<T> + Sync) = &|number| context.proceed().and_then(|()| make(number));
    context.pool().install(|| shared(count, make))
}

/// The same, where `make` takes a few numbers at a time and gives a result for each.
pub fn grouped<T: Send>(
    context: &Context,
    count: usize,
    make: impl Fn(Range<usize>) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    let groups = count.div_ceil(LARGEST_GROUP).next_multiple_of(context.threads()).min(count);
    let made = each(context, groups, |group| make(group * count / groups..(group + 1) * count / groups))?;
    Ok(made.into_iter().flatten().collect())
}

/// Not generic in the closure, so that it is compiled once for each type of result.
fn shared<T: Send>(count: usize, make: &(dyn Fn(usize) -> Result<T> + Sync)) -> Result<Vec<T>> {
    (0..count).into_par_iter().map(make).collect::<Vec<_>>().into_iter().collect()
}
