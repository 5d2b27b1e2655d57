//! Blind rotation by automorphisms (Lee, Micciancio, Kim, Choi, Deryabin, Eom and Yoo, ePrint 2022/198).
//!
//! The key holds a GGSW ciphertext of X^s for each coefficient s, whatever its size. While the accumulator is held
//! under X -> X^(1/u), a product with it rotates by u s. The units u modulo 2N are the ±5^t, so the steps are sorted
//! by t, and a few automorphism keys lead from each to the next. The exponents are even: each is raised by 1, and a
//! last product with X^(-Σ s) takes that back.

use std::cmp::Reverse;

use crate::fourier::{Difference, Matrices, Prefetch, Product, Shape};
use crate::glwe::{self, Glwes, PADDING};
use crate::glwe_encryption::phase_factor;
use crate::{Context, Gadget, Result, Ring, SecretKey, Seeded};

/// ±5^t, as t and whether it is negated.
type Unit = (usize, bool);

pub struct Automorphisms {
    ring: Ring,
    ggsws: Matrices,
    /// For -1, 5, -5, 25, ... up to the longest hop.
    switches: Matrices,
    /// Of each odd number below 2N, by its half.
    logarithms: Vec<Unit>,
}

/// The N/2 powers of 5 then take at most 64 hops more than there are steps.
fn longest_hop(ring: Ring) -> usize {
    (ring.size / 128).max(1)
}

fn value(ring: Ring, (power, negated): Unit) -> usize {
    5usize.wrapping_pow(power as u32).wrapping_mul(if negated { usize::MAX } else { 1 }) & (2 * ring.size - 1)
}

/// The rows of the GGSW ciphertexts, and those of the automorphism keys after them.
pub fn rows(from: usize, ring: Ring, gadget: Gadget) -> (usize, usize) {
    ((from + 1) * (ring.rank + 1) * gadget.levels, (2 * longest_hop(ring) + 1) * ring.rank * gadget.levels)
}

/// Writes what one row of the key encrypts.
pub fn message((from, to): (&SecretKey, &SecretKey), ring: Ring, gadget: Gadget, row: usize, words: &mut [u64]) {
    let (size, weight) = (ring.size, gadget.weight(row % gadget.levels));
    let signed = |word: u64, exponent: usize| if exponent & size == 0 { word } else { word.wrapping_neg() };
    if let Some(row) = row.checked_sub(rows(from.dimension(), ring, gadget).0) {
        let (hop, index) = (row / gadget.levels / ring.rank + 1, row / gadget.levels % ring.rank);
        let unit = value(ring, (hop / 2, hop % 2 == 1));
        for (j, bit) in to.polynomial(size, index).iter().enumerate() {
            words[(j * unit) & (size - 1)] = signed(weight.wrapping_mul(bit.wrapping_neg()), j * unit);
        }
        return;
    }
    let (ggsw, index) = (row / gadget.levels / (ring.rank + 1), row / gadget.levels % (ring.rank + 1));
    let less_all = || from.bits.iter().fold(0u64, |sum, &s| sum.wrapping_sub(s));
    let exponent = from.bits.get(ggsw).copied().unwrap_or_else(less_all) as usize & (2 * size - 1);
    phase_factor(ring, to, index, weight, words);
    words.iter_mut().enumerate().for_each(|(j, word)| *word = signed(*word, j + exponent));
    words.rotate_right(exponent % size);
}

impl Automorphisms {
    pub fn expand(context: &Context, seeded: &Seeded, from: usize, ring: Ring, gadget: Gadget) -> Result<Self> {
        let matrices = |first: usize, inputs: usize, count: usize| {
            let shape = Shape { size: ring.size, inputs, gadget, columns: ring.rank + 1 };
            Matrices::new(context, shape, count, |matrix, row, words| {
                seeded.expand_glwe(ring, first + matrix * shape.rows() + row, words)
            })
        };
        let mut logarithms = vec![(0, false); ring.size];
        for unit in (0..ring.size / 2).flat_map(|power| [(power, false), (power, true)]) {
            logarithms[value(ring, unit) / 2] = unit;
        }
        let switches = matrices(rows(from, ring, gadget).0, ring.rank, 2 * longest_hop(ring) + 1)?;
        Ok(Self { ring, ggsws: matrices(0, ring.rank + 1, from + 1)?, switches, logarithms })
    }

    pub fn rotate(&self, context: &Context, exponents: &[usize], glwe: &mut [f64]) -> Result<()> {
        let ring = self.ring;
        let units = exponents[..self.ggsws.count() - 1].iter().chain([&0]).map(|a| self.logarithms[a / 2]);
        let mut steps: Vec<(usize, Unit)> = units.enumerate().collect();
        steps.sort_by_key(|&(_, unit)| Reverse(unit));
        let (mut product, mut switch) = (Product::new(&self.ggsws)?, Product::new(&self.switches)?);
        let (mut image, zero) = (Glwes::new(ring, 1)?, Glwes::new(ring, 1)?);
        let (image, zero, mut at) = (image.get_mut(0), zero.get(0), (ring.size / 2, false));
        for (ggsw, unit) in steps {
            context.proceed()?;
            let ahead = &mut Prefetch::new(&self.ggsws, ggsw, 1);
            while at != unit {
                let hop = ((at.0 - unit.0).min(longest_hop(ring)), at.1 != unit.1);
                permute(ring, value(ring, hop), glwe, image);
                switch.decompose(Difference { plus: image, shift: 0, minus: zero }, ahead);
                let (mask, body) = glwe.split_at_mut(ring.rank * (ring.size + PADDING));
                mask.fill(0.0);
                body.copy_from_slice(&image[mask.len()..]);
                switch.multiply_into(self.switches.get(2 * hop.0 + usize::from(hop.1) - 1), glwe, ahead);
                at = (at.0 - hop.0, unit.1);
            }
            product.decompose(Difference { plus: glwe, shift: 0, minus: zero }, ahead);
            glwe.fill(0.0);
            product.multiply_into(self.ggsws.get(ggsw), glwe, ahead);
        }
        Ok(())
    }
}

/// X -> X^unit.
fn permute(ring: Ring, unit: usize, glwe: &[f64], image: &mut [f64]) {
    for (index, image) in image.chunks_mut(ring.size + PADDING).enumerate() {
        for (j, x) in glwe::polynomial(glwe, ring.size, index).iter().enumerate() {
            let sign = u64::from((j * unit) & ring.size != 0) << 63;
            image[(j * unit) & (ring.size - 1)] = f64::from_bits(x.to_bits() ^ sign);
        }
        glwe::wrap(image);
    }
}
