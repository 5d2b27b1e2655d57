//! What the executor asks of the hardware.

use std::borrow::Cow;
use std::ops::Range;

use super::Run;
use crate::plain::Integer;
use crate::program::{Kind, NO_SELECTOR, Operation};
use crate::{Program, Result};

/// Holds ciphertexts in a form of its own, and runs one operation on one tile.
///
/// A buffer is one value of one tile. It has its rows by lane, then by case, and then in the operation's own order.
/// Running a call twice must give the same bits, since the noise analysis takes a value to be the same each time.
pub trait Device: Sync {
    type Buffer: Send + Sync;

    /// Runs any operation that is not [a link](Operation::is_link), on the values that it [reads](Operation::reads).
    ///
    /// A `slots` operation takes what [`Device::pack`] made of one ring's arguments, and gives as many GLWE
    /// ciphertexts for each of its tables in turn.
    fn run(&self, call: &Call, sources: &[&Self::Buffer]) -> Result<Self::Buffer>;

    /// Makes so many LWE ciphertexts of zero, with no mask and no noise.
    fn zeros(&self, kind: Kind, rows: usize) -> Result<Self::Buffer>;

    /// Adds multiples of rows of `source` to rows of `total`. The terms are sorted by the row that they are added to.
    fn accumulate(&self, kind: Kind, total: &mut Self::Buffer, source: &Self::Buffer, terms: &[Term]) -> Result<()>;

    /// Packs LWE ciphertexts, up to one for each coefficient, into a GLWE ciphertext for a `slots` operation.
    fn pack(&self, pieces: &[Piece<Self::Buffer>]) -> Result<Self::Buffer>;

    /// Makes LWE ciphertexts of some results of a `slots` operation that has so many tables, by argument and table.
    fn extract(&self, tables: usize, pieces: &[Piece<Self::Buffer>]) -> Result<Self::Buffer>;

    /// Takes in plain values, or LWE or GLWE ciphertexts, as the words that [`Device::download`] gives.
    fn upload(&self, kind: Kind, words: Vec<u64>) -> Result<Self::Buffer>;

    /// Returns the words of a value as they are stored. GGSW ciphertexts have no such form.
    fn download<'a>(&self, buffer: &'a Self::Buffer) -> Result<Cow<'a, [u64]>>;
}

/// Some rows of a buffer, or the results for some of a ring's arguments.
pub type Piece<'a, B> = (&'a B, Range<usize>);

/// One row of a source, times a weight modulo 2^64, that goes to one row of a sum.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub to: u32,
    pub from: u32,
    pub weight: u64,
}

/// Some lanes of a region, each in some cases.
#[derive(Clone, Debug)]
pub struct Tile {
    pub lanes: Vec<u64>,
    pub cases: Range<u64>,
}

impl Tile {
    /// The only tile of a program with one lane and one case.
    pub fn first() -> Self {
        Self { lanes: vec![0], cases: 0..1 }
    }

    /// How many times it does each operation.
    pub fn size(&self) -> usize {
        self.lanes.len() * (self.cases.end - self.cases.start) as usize
    }

    /// Yields the lane and the case of each of those times.
    pub fn copies(&self) -> impl Iterator<Item = (u64, u64)> {
        self.lanes.iter().flat_map(|&lane| self.cases.clone().map(move |case| (lane, case)))
    }

    /// Yields the place in a port of each row that the operation at a position makes.
    pub fn port_rows(&self, program: &Program, position: usize) -> impl Iterator<Item = u64> {
        let (lanes, rows) = (program.graph().lanes(position), program.graph().types[position].rows as u64);
        self.copies().flat_map(move |(lane, case)| (case * lanes + lane) * rows..(case * lanes + lane + 1) * rows)
    }
}

/// One operation on one tile.
pub struct Call<'a> {
    pub program: &'a Program,
    pub run: &'a Run,
    pub position: usize,
    pub tile: &'a Tile,
    /// If it is set, a `rotate` or a `multi_value` of one lane does only these of its rotations.
    pub share: Option<Range<usize>>,
}

impl Call<'_> {
    pub fn operation(&self) -> &Operation {
        &self.program.graph().operations[self.position]
    }

    /// Yields the public values that an operation names, for each copy in the tile.
    pub fn publics(&self, indices: &[u32]) -> impl Iterator<Item = &Integer> {
        self.tile.copies().flat_map(move |(lane, case)| {
            indices.iter().map(move |&index| self.run.public(case, lane + u64::from(index)))
        })
    }

    /// Yields the table that each selector chooses, for each copy in the tile.
    pub fn selected(&self, selectors: &[i64]) -> impl Iterator<Item = u32> {
        let chosen = |lane, case, selector: i64| match selector {
            NO_SELECTOR => 0,
            index => (self.run.public(case, lane + index as u64)
                - &self.program.graph().public_ranges[&(index as u64)].0)
                .word() as u32,
        };
        self.tile
            .copies()
            .flat_map(move |(lane, case)| selectors.iter().map(move |&selector| chosen(lane, case, selector)))
    }

    /// Turns rows of the first source in one lane into its rows for each copy in the tile.
    pub fn source_rows(&self, rows: &[u32]) -> Vec<u32> {
        let each = self.operation().reads().next().map_or(0, |source| self.program.graph().types[source].rows as u32);
        (0..self.tile.size() as u32).flat_map(|copy| rows.iter().map(move |row| copy * each + row)).collect()
    }
}
