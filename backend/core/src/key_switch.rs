//! The LWE key switch.

use crate::digit_matrix::DigitMatrix;
use crate::error::ensure;
use crate::ring_key_switch::{self, RingMatrix, Shape};
use crate::torus::Word;
use crate::{Context, Gadget, Lwes, Noise, Result, SecretKey, Seeded, memory};

/// Row (i, level) is an LWE encryption of -s_i times the level's weight, modulo 2^32 or 2^64.
///
/// If the input's secret starts with the output's, those coefficients are copied and have no rows (the compact key
/// switch of Lee, Min, Seo and Song, §4.2). With a degree above 1, the rows share their masks, and are multiplied
/// as polynomials.
pub struct KeySwitchKey {
    copied: usize,
    from: usize,
    to: usize,
    rows: Rows,
}

enum Rows {
    Narrow(DigitMatrix<u32>),
    Wide(DigitMatrix<u64>),
    Ring(RingMatrix),
}

impl KeySwitchKey {
    pub(crate) fn generate(
        context: &Context,
        (from, to): (&SecretKey, &SecretKey),
        (gadget, degree): (Gadget, usize),
        (narrow, shared): (bool, bool),
        noise: Noise,
    ) -> Result<Seeded<'static>> {
        let (copied, rest) = from.bits.split_at(if shared { to.dimension() } else { 0 });
        ensure!(copied == &to.bits[..copied.len()], "the two secret keys share no coefficients");
        let count = rest.len() * gadget.levels;
        let message =
            |row: usize| gadget.weight(row % gadget.levels).wrapping_mul(rest[row / gadget.levels].wrapping_neg());
        if degree > 1 {
            let shape = Shape::new((rest.len(), to.dimension()), degree, gadget, narrow)?;
            ring_key_switch::generate(context, shape, to, message, noise)
        } else if narrow {
            to.encrypt_words::<u32>(context, count, message, noise)
        } else {
            to.encrypt_words::<u64>(context, count, message, noise)
        }
    }

    pub(crate) fn expand(
        context: &Context,
        seeded: &Seeded,
        (from, to): (usize, usize),
        (gadget, degree): (Gadget, usize),
        (narrow, stays_seeded): (bool, bool),
    ) -> Result<Self> {
        fn rows<T: Word>(
            context: &Context,
            key: &Seeded,
            to: usize,
            gadget: Gadget,
            stays: bool,
        ) -> Result<DigitMatrix<T>> {
            let inputs = key.bodies.len() / gadget.levels;
            if stays {
                let key = key.to_owned()?;
                return Ok(DigitMatrix::on_demand(inputs, gadget, to + 1, move |row, lwe| key.expand_row(row, lwe)));
            }
            DigitMatrix::new(context, inputs, gadget, to + 1, |row, lwe| key.expand_row(row, lwe))
        }
        let rows = if degree > 1 {
            let shape = Shape::new((from, to), degree, gadget, narrow)?;
            Rows::Ring(RingMatrix::new(context, shape, seeded, stays_seeded)?)
        } else if narrow {
            Rows::Narrow(rows(context, seeded, to, gadget, stays_seeded)?)
        } else {
            Rows::Wide(rows(context, seeded, to, gadget, stays_seeded)?)
        };
        Ok(Self { copied: from - seeded.bodies.len() / gadget.levels, from, to, rows })
    }

    pub fn switch(&self, context: &Context, inputs: &Lwes) -> Result<Vec<u64>> {
        inputs.expect_dimension(self.from)?;
        let mut output = memory::zeros(&[inputs.rows.len(), self.to + 1])?;
        let switched: Vec<_> = inputs.rows.iter().map(|lwe| &lwe[self.copied..]).collect();
        match &self.rows {
            Rows::Narrow(matrix) => matrix.multiply(context, &switched, &mut output)?,
            Rows::Ring(matrix) => matrix.multiply(context, &switched, &mut output)?,
            Rows::Wide(matrix) => matrix.multiply(context, &switched, &mut output)?,
        }
        for (output, input) in output.chunks_mut(self.to + 1).zip(&inputs.rows) {
            output.iter_mut().zip(&input[..self.copied]).for_each(|(a, x)| *a = a.wrapping_add(*x));
            output[self.to] = output[self.to].wrapping_add(input[self.from]);
        }
        Ok(output)
    }
}
