//! The LWE key switch.

use crate::digit_matrix::DigitMatrix;
use crate::torus::Word;
use crate::{Context, Gadget, Lwes, Noise, Result, SecretKey, Seeded, memory};

/// Row (i, level) is an LWE encryption of -s_i times the level's weight, modulo 2^32 or 2^64.
pub struct KeySwitchKey {
    from: usize,
    to: usize,
    rows: Rows,
}

enum Rows {
    Narrow(DigitMatrix<u32>),
    Wide(DigitMatrix<u64>),
}

impl KeySwitchKey {
    pub(crate) fn generate(
        context: &Context,
        (from, to): (&SecretKey, &SecretKey),
        gadget: Gadget,
        narrow: bool,
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let count = from.dimension() * gadget.levels;
        let message =
            |row: usize| gadget.weight(row % gadget.levels).wrapping_mul(from.bits[row / gadget.levels].wrapping_neg());
        if narrow {
            to.encrypt_words::<u32>(context, count, message, noise)
        } else {
            to.encrypt_words::<u64>(context, count, message, noise)
        }
    }

    pub(crate) fn expand(context: &Context, seeded: &Seeded, to: usize, gadget: Gadget, narrow: bool) -> Result<Self> {
        fn rows<T: Word>(context: &Context, seeded: &Seeded, to: usize, gadget: Gadget) -> Result<DigitMatrix<T>> {
            let from = seeded.bodies.len() / gadget.levels;
            DigitMatrix::new(context, from, gadget, to + 1, |row, lwe| seeded.expand_row(row, lwe))
        }
        let rows = if narrow {
            Rows::Narrow(rows(context, seeded, to, gadget)?)
        } else {
            Rows::Wide(rows(context, seeded, to, gadget)?)
        };
        Ok(Self { from: seeded.bodies.len() / gadget.levels, to, rows })
    }

    pub fn switch(&self, context: &Context, inputs: &Lwes) -> Result<Vec<u64>> {
        inputs.expect_dimension(self.from)?;
        let mut output = memory::zeros(&[inputs.rows.len(), self.to + 1])?;
        match &self.rows {
            Rows::Narrow(matrix) => matrix.multiply(context, &inputs.rows, &mut output)?,
            Rows::Wide(matrix) => matrix.multiply(context, &inputs.rows, &mut output)?,
        }
        for (output, input) in output.chunks_mut(self.to + 1).zip(&inputs.rows) {
            output[self.to] = output[self.to].wrapping_add(input[self.from]);
        }
        Ok(output)
    }
}
