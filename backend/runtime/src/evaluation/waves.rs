//! Orders the operations of a tile so that small ones, which would each leave threads idle, run side by side.

use std::collections::BTreeSet;

use crate::Program;
use crate::program::{Kind, Operation};

/// An operation is small if it has fewer rotations or limbs than this for each thread.
const SMALL_BATCH: usize = 4;

/// How many operations, from the first that is still to do, may join it. It bounds the values that are made early.
pub(super) fn lookahead(threads: usize) -> usize {
    32 + 2 * threads
}

/// Whether so many copies of an operation are too few to keep the threads busy.
pub(super) fn is_small(program: &Program, position: usize, copies: usize, threads: usize) -> bool {
    let (op, kind) = (&program.graph().operations[position], program.graph().types[position].kind);
    let parts = match (op, kind, program.client().ring_parameters()) {
        (Operation::Refresh { .. }, ..) => None,
        (_, Kind::Packed(state), Some(p)) => Some(p.plaintext_primes.len() * p.levels[state.level]),
        _ => op.rotation().map(|rotation| rotation.rows.len() * copies),
    };
    threads > 1 && parts.is_some_and(|parts| parts < SMALL_BATCH * threads)
}

/// Lists the groups of operations that go at once. None reads an operation of its own group, or of a later one.
pub(super) fn waves(program: &Program, positions: &[usize], copies: usize, threads: usize) -> Vec<Vec<usize>> {
    let is_small = |at: usize| is_small(program, at, copies, threads);
    let (mut left, mut waves) = (BTreeSet::from_iter(positions.iter().copied()), Vec::new());
    while let Some(&first) = left.first() {
        let is_ready = |at: usize| program.graph().operations[at].reads().all(|source| !left.contains(&source));
        let near = left.range(first..first + lookahead(threads)).copied();
        let wave =
            if is_small(first) { near.filter(|&at| is_small(at) && is_ready(at)).collect() } else { vec![first] };
        wave.iter().for_each(|at| _ = left.remove(at));
        waves.push(wave);
    }
    waves
}
