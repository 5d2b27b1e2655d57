//! Runs the operations of one tile, and drops each value after its last reader.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::tiling::weight;
use super::waves::waves;
use super::{Call, Device, Executor, Run, Tile};
use crate::error::About;
use crate::{Progress, Result};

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
        let waves = waves(self.program, positions, tile.size(), self.machine.context.threads());
        let mut deaths: HashMap<_, _> =
            waves.iter().flatten().flat_map(|&at| reads(at).map(move |source| (source, at))).collect();
        for position in wanted {
            deaths.remove(position);
        }
        for wave in waves {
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
            let made: Result<Vec<_>> = match wave[..] {
                [_] => wave.iter().map(step).collect(),
                _ => self.machine.context.pool().install(|| wave.par_iter().with_max_len(1).map(step).collect()),
            };
            values.extend(made?);
            for position in wave {
                reads(position)
                    .filter(|it| deaths.get(it) == Some(&position))
                    .for_each(|dead| drop(values.remove(&dead)));
                progress(weight(graph, position) * tile.size() as u64);
            }
        }
        Ok(wanted.iter().map(|&position| (position, values[&position].clone())).collect())
    }
}
