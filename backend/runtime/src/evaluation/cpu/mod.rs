//! The device that runs each operation on the kernels of `lathe_core` and `lathe_bgv`.

mod lwe;
mod packed;
mod slots;

use std::borrow::Cow;

use lathe_core::{GgswBatch, Lwes, SparseMatrix};
use rayon::prelude::*;

use super::{Call, Device, ExpandedKeys, Piece, Term};
use crate::program::Kind;
use crate::{Machine, Program, Result, invalid};

/// The machine's own threads, with the keys of one program.
pub struct Cpu<'a> {
    machine: Machine,
    program: &'a Program,
    keys: &'a ExpandedKeys,
    scheme: Option<&'a lathe_bgv::Scheme>,
    hook: Option<Hook<'a>>,
}

/// Sees each operation and its sources before the CPU runs it, and may return the value in its place.
pub type Hook<'a> = &'a (dyn Fn(&Call, &[&CpuBuffer]) -> Result<Option<CpuBuffer>> + Sync);

/// A value of one tile, on the CPU.
pub enum CpuBuffer {
    /// Plain values, or LWE or GLWE ciphertexts, one after another.
    Words(Vec<u64>),
    Ggsw(Box<GgswBatch>),
    Packed(lathe_bgv::Ciphertext),
}

impl CpuBuffer {
    /// It has none if it holds GGSW or packed ciphertexts.
    pub fn words(&self) -> &[u64] {
        if let Self::Words(words) = self { words } else { &[] }
    }
}

impl<'a> Cpu<'a> {
    pub fn new(machine: &Machine, program: &'a Program, keys: &'a ExpandedKeys) -> Result<Self> {
        let context = machine.context.with_exact_products(program.client().keys().reproducible);
        let scheme = program.client().ring_parameters().map(|p| p.scheme(machine)).transpose()?;
        Ok(Self { machine: Machine { context, ..*machine }, program, keys, scheme, hook: None })
    }

    pub fn with_hook(self, hook: Hook<'a>) -> Self {
        Self { hook: Some(hook), ..self }
    }

    fn width(&self, kind: Kind) -> usize {
        self.program.row_words(kind) as usize
    }
}

/// Lends out the rows at some rising places, each with its place, so that threads can write to them.
pub(super) fn rows_at(words: &mut [u64], width: usize, places: impl Iterator<Item = u64>) -> Vec<(u64, &mut [u64])> {
    let (mut rows, mut next) = (words.chunks_mut(width), 0);
    let mut row = |place: u64| rows.nth((place - std::mem::replace(&mut next, place + 1)) as usize);
    places.map(|place| (place, row(place).expect("each place has a row"))).collect()
}

impl Device for Cpu<'_> {
    type Buffer = CpuBuffer;

    fn run(&self, call: &Call, sources: &[&CpuBuffer]) -> Result<CpuBuffer> {
        if let Some(made) = self.hook.map_or(Ok(None), |hook| hook(call, sources))? {
            return Ok(made);
        }
        match (self.scheme, call.operation().part()) {
            (Some(scheme), _) => self.on_packed(scheme, call, sources).map(CpuBuffer::Packed),
            (None, Some(part)) => self.in_ring(part, call, sources),
            (None, None) => self.on_lwes(call, sources).map(CpuBuffer::Words),
        }
    }

    fn zeros(&self, kind: Kind, rows: usize) -> Result<CpuBuffer> {
        Ok(CpuBuffer::Words(lathe_core::zeros(&[rows, self.width(kind)])?))
    }

    fn accumulate(&self, kind: Kind, total: &mut CpuBuffer, source: &CpuBuffer, terms: &[Term]) -> Result<()> {
        let (CpuBuffer::Words(total), width) = (total, self.width(kind)) else {
            return Err(invalid!("only LWE ciphertexts can be summed across tiles"));
        };
        let rows = || terms.chunk_by(|a, b| a.to == b.to);
        let ends = rows().scan(0, |end, row| Some(*end + row.len() as u32).inspect(|it| *end = *it));
        let starts: Vec<_> = [0].into_iter().chain(ends).collect();
        let (columns, weights): (Vec<_>, Vec<_>) = terms.iter().map(|term| (term.from, term.weight)).unzip();
        let matrix = SparseMatrix {
            starts: &starts,
            columns: &columns,
            weights: &weights,
            constants: &vec![0; starts.len() - 1],
        };
        let sums = lathe_core::linear_map(&self.machine.context, &matrix, &Lwes::new(width - 1, &[source.words()])?)?;
        let targets = rows_at(total, width, rows().map(|row| row[0].to.into()));
        let add = |((_, target), sum): ((u64, &mut [u64]), &[u64])| {
            target.iter_mut().zip(sum).for_each(|(word, added)| *word = word.wrapping_add(*added));
        };
        self.machine.context.pool().install(|| targets.into_par_iter().zip(sums.par_chunks(width)).for_each(add));
        Ok(())
    }

    fn pack(&self, pieces: &[Piece<CpuBuffer>]) -> Result<CpuBuffer> {
        self.packed_arguments(pieces).map(CpuBuffer::Words)
    }

    fn extract(&self, tables: usize, pieces: &[Piece<CpuBuffer>]) -> Result<CpuBuffer> {
        self.extracted_results(tables, pieces).map(CpuBuffer::Words)
    }

    fn upload(&self, kind: Kind, words: Vec<u64>) -> Result<CpuBuffer> {
        match kind {
            Kind::Ggsw(_) | Kind::Packed(_) => {
                Err(invalid!("GGSW and BGV ciphertexts cannot be moved between tiles or workers"))
            }
            _ => Ok(CpuBuffer::Words(words)),
        }
    }

    fn download<'a>(&self, buffer: &'a CpuBuffer) -> Result<Cow<'a, [u64]>> {
        match (buffer, self.scheme) {
            (CpuBuffer::Words(words), _) => Ok(words.into()),
            (CpuBuffer::Packed(ciphertext), Some(scheme)) => {
                Ok(scheme.write(&self.machine.context, ciphertext)?.into())
            }
            _ => Err(invalid!("GGSW ciphertexts cannot be moved between tiles or workers")),
        }
    }
}
