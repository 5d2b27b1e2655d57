//! Adds noise to a TFHE result that would show the key's owner more than its output.
//!
//! If bits lie at steps of 1/6, their XOR is three times their sum. Three has an inverse modulo 2^64, so dividing the
//! result by it would give the sum itself. Noise far wider than the weight, and far under the margin, prevents that.
//!
//! The error of a lookup in slots depends on its operand. A result that holds one is flooded: its body gets uniform
//! noise of up to half the margin, which the compiler leaves free.
//!
//! The noise is drawn from a digest of the encrypted inputs, so a run's bits depend only on its keys and inputs.

use std::collections::HashSet;

use lathe_core::Context;
use rayon::prelude::*;
use sha3::Shake128;
use sha3::digest::{ExtendableOutput, Update, XofReader};

use crate::ciphertexts::{Block, Ciphertext};
use crate::program::{FheGraph, Operation, Output, Port};

/// The noise's deviation is under the margin over this. A failure probability moves by under 10^-6 bit.
const MARGIN_SHARE: u128 = 1 << 19;
/// So many words of a packed input are as hard to guess as all of them.
const DIGESTED_WORDS: usize = 16;

/// The noise of one output in one run. A row's noise does not depend on the tile that it comes in.
pub(super) struct Dither {
    seed: Shake128,
    /// Whether the output is one tile, whose rows all come together and in order.
    at_once: bool,
    dithers: bool,
    floods: bool,
}

impl Dither {
    /// Only a result that could be divided, or that holds the error of a lookup in slots, has one.
    pub fn new(graph: &FheGraph, name: &str, inputs: &[&Ciphertext]) -> Option<Self> {
        let output = &graph.outputs[name];
        let (dithers, floods) = (can_be_divided(graph, output), hears_slots(graph, output));
        if !dithers && !floods {
            return None;
        }
        let mut seed = Shake128::default().chain(name);
        for each in inputs {
            let fresh =
                each.seeded.as_ref().map(|it| &it.bodies[..]).or(each.coefficients.as_ref().map(|it| &it.glwes[..]));
            seed.update(bytemuck::cast_slice(fresh.or(each.rows.as_deref()).unwrap_or_default()));
            for block in &each.blocks {
                let words: &[u64] = match block {
                    Block::Whole { words, .. } => &words[..],
                    Block::Seeded(seeded) => &seeded.bodies[..],
                };
                seed.update(bytemuck::cast_slice(&words[..words.len().min(DIGESTED_WORDS)]));
            }
        }
        Some(Self { seed, at_once: graph.lanes(output.values()[0]) == 1 && graph.cases == 1, dithers, floods })
    }

    /// Adds the noise to some rows of a port, each of which comes with its place.
    pub fn add(&self, context: &Context, port: &Port, rows: &mut [(u64, &mut [u64])]) {
        if self.dithers && self.at_once {
            let mut stream = self.seed.clone().finalize_xof();
            rows.iter_mut().for_each(|(place, row)| dither(&mut stream, row, modulus_at(port, *place)));
        }
        let add = |&mut (place, ref mut row): &mut (u64, &mut [u64])| {
            if self.dithers && !self.at_once {
                dither(&mut self.seed.clone().chain(place.to_le_bytes()).finalize_xof(), row, modulus_at(port, place));
            }
            if let Some(body) = row.last_mut().filter(|_| self.floods) {
                *body = self.flooded(*body, place, modulus_at(port, place));
            }
        };
        context.pool().install(|| rows.par_iter_mut().for_each(add));
    }

    /// The draw depends on the body too, so that two results of the same inputs do not share it.
    fn flooded(&self, body: u64, place: u64, modulus: u64) -> u64 {
        let (bound, mut draw) = ((1u64 << 62) / modulus, [0u8; 16]);
        self.seed.clone().chain(place.to_le_bytes()).chain(body.to_le_bytes()).finalize_xof().read(&mut draw);
        body.wrapping_add((u128::from_le_bytes(draw) % u128::from(2 * bound + 1)) as u64).wrapping_sub(bound)
    }
}

fn dither(stream: &mut impl XofReader, row: &mut [u64], modulus: u64) {
    let mut draws = vec![0u64; row.len()];
    stream.read(bytemuck::cast_slice_mut(&mut draws));
    let bound = ((1 << 63) / (MARGIN_SHARE * (row.len().isqrt() as u128 + 1) * u128::from(modulus))) as u64;
    for (word, draw) in row.iter_mut().zip(draws) {
        *word = word.wrapping_add(draw % (2 * bound + 1)).wrapping_sub(bound);
    }
}

fn modulus_at(port: &Port, place: u64) -> u64 {
    port.encodings[(place % port.encodings.len() as u64) as usize].modulus
}

/// Whether a lookup in slots reaches it with no bootstrap of a plain table between. The compiler has the same rule.
fn hears_slots(graph: &FheGraph, output: &Output) -> bool {
    use Operation::{Carry, CircuitBootstrap, MultiValue, Rotate, Slots};
    let (mut pending, mut seen) = (output.values().to_vec(), HashSet::new());
    while let Some(position) = pending.pop() {
        if seen.insert(position) {
            match &graph.operations[position] {
                Slots { .. } => return true,
                Rotate { .. } | MultiValue { .. } | CircuitBootstrap { .. } => {}
                Carry { source, following } => pending.extend([*source, *following]),
                op => pending.extend(op.reads()),
            }
        }
    }
    false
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
