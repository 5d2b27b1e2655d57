//! Groups tiles into the tasks of a scheduler.
//!
//! An LWE ciphertext is a thousand times the size of its share of a packed one, and takes longer to send than to
//! extract. So the task that packs some arguments also makes them, from the inputs and from the rings before it.

use std::collections::{BTreeMap, BTreeSet};

use super::sections::Way;
use super::{TileId, Tiling};
use crate::program::{FheGraph, Operation, RegionKind};

impl Tiling {
    /// Lists the tile that each task gives, with those of other tasks that it reads. Each comes after those.
    pub fn tasks(&self, graph: &FheGraph) -> BTreeMap<TileId, BTreeSet<TileId>> {
        let (linear, mut tasks) = (self.linear_sections(graph), BTreeMap::<_, BTreeSet<_>>::new());
        let mut needed_by = BTreeMap::<TileId, BTreeSet<TileId>>::new();
        for (&tile, reads) in self.reads().iter().rev() {
            let mut makers = needed_by.remove(&tile).unwrap_or_default();
            // What reads no link is cheap to make again. A sum may not be, so only one task makes it.
            let is_cheap = self.sections[tile.section].reads.iter().all(|read| read.way == Way::Extracted);
            let is_packed_once = makers.len() == 1 && makers.iter().all(|task| self.sections[task.section].packs());
            if !(linear[tile.section] && (is_cheap || is_packed_once)) || self.region_of_results(tile).is_some() {
                makers.iter().for_each(|task| _ = tasks.entry(*task).or_default().insert(tile));
                tasks.insert(tile, BTreeSet::new());
                makers = BTreeSet::from([tile]);
            }
            reads.iter().for_each(|&read| needed_by.entry(read).or_default().extend(&makers));
        }
        tasks
    }

    /// Says of each section whether it is a linear map of the inputs and of the results of rings.
    fn linear_sections(&self, graph: &FheGraph) -> Vec<bool> {
        let mut linear = Vec::<bool>::new();
        for section in &self.sections {
            let uses_keys = |op: &Operation| op.part().is_some() || matches!(op, Operation::KeySwitch { .. });
            linear.push(
                section.ring().is_none()
                    && graph.regions[section.region].kind != RegionKind::Scan
                    && !section.body.iter().any(|&at| uses_keys(&graph.operations[at]))
                    && section.reads.iter().all(|read| read.way == Way::Extracted || linear[read.section]),
            );
        }
        linear
    }
}
