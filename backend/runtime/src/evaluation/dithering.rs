//! Adds a little noise to a TFHE result that the torus has reduced, so that the key's owner cannot undo that.
//!
//! If bits lie at steps of 1/6, their XOR is three times their sum. Three has an inverse modulo 2^64, so dividing the
//! result by it would give the sum itself. Noise far wider than the weight, and far under the margin, prevents that.
//!
//! The noise is drawn from a digest of the encrypted inputs, so a run's bits depend only on its keys and inputs.

use sha3::Shake128;
use sha3::digest::{ExtendableOutput, Update, XofReader};

use super::Run;
use crate::program::{FheGraph, Operation, Output, Port};

/// The noise's deviation is under the margin over this. A failure probability moves by under 10^-6 bit.
const MARGIN_SHARE: u128 = 1 << 19;

/// The noise of one output in one run. A row's noise does not depend on the tile that it comes in.
pub(super) struct Dither {
    seed: Shake128,
    /// Whether the output is one tile, whose rows all come together and in order.
    at_once: bool,
}

impl Dither {
    /// Only a result that could be divided has one.
    pub fn new(graph: &FheGraph, name: &str, run: &Run) -> Option<Self> {
        let output = Some(&graph.outputs[name]).filter(|output| can_be_divided(graph, output))?;
        let mut seed = Shake128::default().chain(name);
        for each in graph.inputs.keys().map(|name| &run.inputs()[name]) {
            let fresh =
                each.seeded.as_ref().map(|it| &it.bodies[..]).or(each.coefficients.as_ref().map(|it| &it.glwes[..]));
            seed.update(bytemuck::cast_slice(fresh.or(each.rows.as_deref()).unwrap_or_default()));
        }
        Some(Self { seed, at_once: graph.lanes(output.values()[0]) == 1 && graph.cases == 1 })
    }

    /// Adds the noise to the rows at those places of a port.
    pub fn added(&self, port: &Port, places: &[u64], words: &[u64]) -> Vec<u64> {
        let (width, mut draws, mut stream) =
            (words.len() / places.len(), vec![0u64; words.len()], self.seed.clone().finalize_xof());
        for ((draws, row), &place) in draws.chunks_mut(width).zip(words.chunks(width)).zip(places) {
            if !self.at_once {
                stream = self.seed.clone().chain(place.to_le_bytes()).finalize_xof();
            }
            stream.read(bytemuck::cast_slice_mut(draws));
            let modulus = port.encodings[(place % port.encodings.len() as u64) as usize].modulus;
            let bound = ((1 << 63) / (MARGIN_SHARE * (width.isqrt() as u128 + 1) * u128::from(modulus))) as u64;
            draws
                .iter_mut()
                .zip(row)
                .for_each(|(draw, word)| *draw = word.wrapping_add(*draw % (2 * bound + 1)).wrapping_sub(bound));
        }
        draws
    }
}

/// Whether a digit fills its modulus, and so may have wrapped, and has met a weight that is no power of two since its
/// last bootstrap. The digits of a reusable program never wrap.
fn can_be_divided(graph: &FheGraph, output: &Output) -> bool {
    use Operation::{Carry, Contract, Gather, Linear, Scale};
    let fills =
        output.port.encodings.iter().zip(&output.port.layout.radices).any(|(each, &radix)| each.modulus <= radix);
    let mut since_a_bootstrap = graph.ancestors(output.values()[0], |op| matches!(op, Linear { .. } | Gather { .. }));
    graph.reuse.is_none()
        && fills
        && since_a_bootstrap.any(|op| match op {
            Linear { weights, .. } => weights.iter().any(|weight| weight.unsigned_abs().count_ones() > 1),
            // The last two may add one value many times.
            _ => matches!(op, Scale { .. } | Contract { .. } | Carry { .. }),
        })
}
