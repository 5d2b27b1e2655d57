//! Runs the operations of one tile, and drops each value after its last reader.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::tiling::weight;
use super::{Call, Device, Executor, Run, Tile};
use crate::error::About;
use crate::{Progress, Result};

/// Rotations with fewer rows than this for each thread leave threads idle, so they run side by side.
const SMALL_BATCH: usize = 4;

/// Values of one tile, by position.
pub(super) type Made<D> = HashMap<usize, Arc<<D as Device>::Buffer>>;

/// Some operations, in order, and what is asked of them.
pub(super) struct Body<'a> {
    pub positions: &'a [usize],
    pub wanted: &'a [usize],
    pub tile: &'a Tile,
    pub share: Option<Range<usize>>,
}

impl<D: Device> Executor<'_, D> {
    /// Runs a body on `values`, which holds all that it reads and does not make.
    pub(super) fn run_body(&self, run: &Run, body: Body, mut values: Made<D>, progress: Progress) -> Result<Made<D>> {
        let (Body { positions, wanted, tile, share }, graph) = (body, self.program.graph());
        let reads = |position: usize| graph.operations[position].reads().chain([position]);
        let mut deaths: HashMap<_, _> =
            positions.iter().flat_map(|&at| reads(at).map(move |source| (source, at))).collect();
        for position in wanted {
            deaths.remove(position);
        }
        for wave in self.waves(positions, tile) {
            self.machine.context.proceed()?;
            let step = |&position: &usize| {
                let call = Call { program: self.program, run, position, tile, share: share.clone() };
                let sources: Vec<_> = call.operation().reads().map(|source| &*values[&source]).collect();
                let made = self
                    .device
                    .run(&call, &sources)
                    .about(format_args!("operation {position} of the program cannot be run"))?;
                Ok((position, Arc::new(made)))
            };
            let made: Result<Vec<_>> = match wave {
                [_] => wave.iter().map(step).collect(),
                _ => self.machine.context.pool().install(|| wave.par_iter().map(step).collect()),
            };
            values.extend(made?);
            for &position in wave {
                reads(position)
                    .filter(|it| deaths.get(it) == Some(&position))
                    .for_each(|dead| drop(values.remove(&dead)));
                progress(weight(graph, position) * tile.size() as u64);
            }
        }
        Ok(wanted.iter().map(|&position| (position, values[&position].clone())).collect())
    }

    /// Yields runs of operations that may go at once.
    fn waves<'p>(&self, mut positions: &'p [usize], tile: &Tile) -> impl Iterator<Item = &'p [usize]> {
        let (operations, threads) = (&self.program.graph().operations, self.machine.context.threads());
        std::iter::from_fn(move || {
            let first = *positions.first()?;
            let joins = |&&at: &&usize| {
                let is_small =
                    operations[at].rotation().is_some_and(|it| it.rows.len() * tile.size() < SMALL_BATCH * threads);
                threads > 1 && is_small && operations[at].reads().all(|source| source < first)
            };
            positions.split_off(..positions.iter().take_while(joins).count().max(1))
        })
    }
}
