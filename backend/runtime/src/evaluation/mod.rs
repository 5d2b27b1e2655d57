//! Runs a program on ciphertexts. Nothing here sees a secret.
//!
//! [`Program::evaluate`] does it all on the CPU. Its steps are public too: [`Client::gather`](crate::Client::gather) joins the shares of the
//! inputs, [`Program::admit`] checks them and makes a [`Run`], and an [`Executor`] does runs on any [`Device`].

mod admission;
mod body;
mod compression;
mod conversions;
mod cpu;
mod device;
mod dithering;
mod executor;
mod flooding;
mod footprint;
mod gathering;
mod keys;
mod results;
mod sections;
mod stages;
mod tasks;
mod tiling;
mod walk;
mod waves;

use std::borrow::Borrow;

pub use admission::Run;
pub use cpu::{Cpu, CpuBuffer, Hook};
pub use device::{Call, Device, Piece, Term, Tile};
pub use executor::{Executor, Words};
pub use gathering::Named;
pub use keys::{ExpandedKeys, KeyCache};
pub use tiling::{TileId, Tiling};

use crate::{Ciphertexts, EvaluationKeys, Machine, Program, Progress, Result};

impl Program {
    /// Does a run on the CPU for each of `inputs`, and returns their results, in their compact form if `compress`.
    pub fn evaluate(
        &self,
        machine: &Machine,
        keys: &EvaluationKeys,
        inputs: Vec<Ciphertexts>,
        compress: bool,
    ) -> Result<Vec<Ciphertexts>> {
        let runs = inputs.into_iter().map(|each| self.admit(machine, keys.id(), each)).collect::<Result<Vec<_>>>()?;
        let keys = ExpandedKeys::new(machine, self, keys)?;
        let machine = &machine.less(self.client().keys().expanded_bytes()?);
        self.evaluate_runs(machine, (&keys, &Tiling::new(machine, self, None)?), &runs, compress, &|_| ())
    }

    /// Does runs that it has admitted, on the CPU.
    pub fn evaluate_runs(
        &self,
        machine: &Machine,
        (keys, tiling): (&ExpandedKeys, &Tiling),
        runs: &[impl Borrow<Run> + Sync],
        compress: bool,
        progress: Progress,
    ) -> Result<Vec<Ciphertexts>> {
        if !self.stages().is_empty() {
            return self.evaluate_stages(machine, (keys, tiling), runs, compress, progress);
        }
        let device = Cpu::new(machine, self, keys)?;
        Executor::new(machine, self, tiling, &device).evaluate(runs, compress.then_some(keys), progress)
    }
}
