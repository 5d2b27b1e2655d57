//! Lookups that share a ring of slots, on the CPU.

use lathe_core::Lwes;
use lathe_slots::Digit;

use super::{Cpu, CpuBuffer};
use crate::evaluation::Piece;
use crate::format::Tensor;
use crate::program::{Kind, Secret};
use crate::{Result, invalid};

impl Cpu<'_> {
    fn slots_keys(&self) -> Result<&lathe_slots::Keys> {
        self.keys.slots.as_deref().ok_or_else(|| invalid!("the evaluation keys lack those for the pattern slots"))
    }

    pub(super) fn packed_arguments(&self, pieces: &[Piece<CpuBuffer>]) -> Result<Vec<u64>> {
        let width = self.width(Kind::Lwe(Secret::Large(0)));
        let rows: Vec<_> =
            pieces.iter().map(|(buffer, rows)| &buffer.words()[rows.start * width..rows.end * width]).collect();
        Ok(self.slots_keys()?.pack(&self.machine.context, &Lwes::new(width - 1, &rows)?)?)
    }

    pub(super) fn look_up_in_slots(
        &self,
        digits: &[(u32, u32)],
        tables: &Tensor<u64, 2>,
        packed: &[&CpuBuffer],
    ) -> Result<Vec<u64>> {
        let mut digits: Vec<_> = digits.iter().map(|&(bits, order)| Digit { bits, order, tables: vec![] }).collect();
        digits.last_mut().expect("it has a digit").tables = tables.chunks(tables.shape()[1]).collect();
        let glwes = packed.iter().map(|buffer| buffer.words()).collect::<Vec<_>>().concat();
        Ok(self.slots_keys()?.evaluate(&self.machine.context, &glwes, &digits)?.concat())
    }

    pub(super) fn extracted_results(&self, tables: usize, pieces: &[Piece<CpuBuffer>]) -> Result<Vec<u64>> {
        let (keys, context) = (self.slots_keys()?, &self.machine.context);
        if let ([(ring, rows)], 1) = (pieces, tables) {
            return Ok(keys.extract(context, ring.words(), rows.clone())?);
        }
        let (width, count) = (self.width(Kind::Lwe(Secret::Large(0))), pieces.iter().map(|it| it.1.len()).sum());
        let (mut words, mut first) = (lathe_core::zeros(&[count, tables, width])?, 0);
        for (ring, rows) in pieces {
            for (table, glwes) in ring.words().chunks(ring.words().len() / tables).enumerate() {
                let places = words.chunks_mut(width).skip(first + table).step_by(tables);
                let made = keys.extract(context, glwes, rows.clone())?;
                places.zip(made.chunks(width)).for_each(|(place, row)| place.copy_from_slice(row));
            }
            first += rows.len() * tables;
        }
        Ok(words)
    }
}
