//! Programmable bootstraps: a blind rotation, then the extraction of LWE ciphertexts.

use crate::error::ensure;
use crate::glwe::add_extracted;
use crate::simd::dispatch;
use crate::torus::to_turns;
use crate::{BootstrapKey, Context, Lwes, Result, Rounding};

/// What a rotation reads. Each input chooses one set, and gets a ciphertext for each table of that set.
#[derive(Clone, Copy)]
pub enum Tables<'a> {
    /// Torus words, by set, table and box. The tables of a set are interleaved (many-LUT, ePrint 2021/729).
    Plain { entries: &'a [u64], tables: usize },
    /// The multi-value bootstrap of Carpov, Izabachène and Mollimard. A square wave of height `unit` is rotated,
    /// and a table is the sum of that wave started at each box, times the box's step. By set, table and box.
    ///
    /// With `extract`, a step of z is z steps of 1 at neighbouring coefficients, whose noises are partly independent:
    /// the multi-value extract of Guimarães §3.3.2.
    Steps { steps: &'a [i64], tables: usize, unit: u64, extract: bool },
    /// GLWE ciphertexts, each a set of one table.
    Encrypted { words: &'a [u64] },
}

impl BootstrapKey {
    /// Returns the ciphertexts by input, then table.
    pub fn bootstrap(
        &self,
        context: &Context,
        inputs: &Lwes,
        rounding: Rounding,
        tables: Tables,
        choices: &[u32],
    ) -> Result<Vec<u64>> {
        let (ring, boxes, width) = (self.ring, rounding.boxes, self.ring.dimension() + 1);
        rounding.check(ring)?;
        let (length, set) = match tables {
            Tables::Plain { entries, tables } => (entries.len(), tables.saturating_mul(boxes)),
            Tables::Steps { steps, tables, .. } => (steps.len(), tables.saturating_mul(boxes)),
            Tables::Encrypted { words } => (words.len(), ring.words()),
        };
        ensure!(set > 0 && length >= set && length.is_multiple_of(set), "the tables do not have {boxes} entries each");
        ensure!(choices.len() == inputs.rows.len(), "each input of a bootstrap must choose one table");
        ensure!(choices.iter().all(|&choice| (choice as usize) < length / set), "an input chooses a missing table");
        let start = |input: usize| choices[input] as usize * set;
        let plain = rounding.extension == 1 && rounding.stride == 1;
        match tables {
            Tables::Plain { entries, tables } => {
                ensure!(tables <= rounding.stride, "{tables} interleaved tables need a stride of at least that");
                let table = |input, index, at: usize| match at & (rounding.stride - 1) {
                    table if index == ring.rank && table < tables => {
                        to_turns(entries[start(input) + table * boxes + rounding.box_at(ring, at)])
                    }
                    _ => 0.0,
                };
                self.rotate(context, inputs, rounding, table, tables * width, |_, glwe, lwes| {
                    lwes.chunks_mut(width).enumerate().for_each(|(at, lwe)| add_extracted(ring, glwe, at, 1, lwe));
                })
            }
            Tables::Steps { steps, tables, unit, extract } => {
                ensure!(plain, "a multi-value bootstrap is neither extended nor interleaved");
                let fit = !extract || steps.iter().all(|step| step.unsigned_abs() <= (ring.size / boxes) as u64);
                ensure!(fit, "a multi-value extract needs boxes as wide as its steps are high");
                let wave = |_, index, _| if index == ring.rank { to_turns(unit) } else { 0.0 };
                let opens_a_box = |&at: &usize| at == 0 || rounding.box_at(ring, at) != rounding.box_at(ring, at - 1);
                let edges: Vec<usize> = (0..ring.size).filter(opens_a_box).collect();
                self.rotate(context, inputs, rounding, wave, tables * width, |input, glwe, lwes| {
                    for (lwe, steps) in lwes.chunks_mut(width).zip(steps[start(input)..].chunks(boxes)) {
                        for (&edge, &step) in edges.iter().zip(steps).filter(|&(_, &step)| step != 0) {
                            let parts = if extract { step.abs() } else { 1 };
                            for part in 0..parts {
                                // The wave that starts at `edge` is coefficient -edge, which changes sign past N.
                                let at = (parts / 2 - part - edge as i64) as usize;
                                let weight =
                                    if at & ring.size == 0 { step / parts } else { (step / parts).wrapping_neg() };
                                let at = at & (ring.size - 1);
                                dispatch!(context.isa(), |_simd| add_extracted(ring, glwe, at, weight as u64, lwe));
                            }
                        }
                    }
                })
            }
            Tables::Encrypted { words } => {
                ensure!(plain, "an encrypted table is neither extended nor interleaved");
                let table = |input, index, at| to_turns(words[start(input) + index * ring.size + at]);
                self.rotate(context, inputs, rounding, table, width, |_, glwe, lwe| {
                    add_extracted(ring, glwe, 0, 1, lwe)
                })
            }
        }
    }
}
