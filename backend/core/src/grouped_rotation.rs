//! The block rotation and the unfolded one. Both take several key bits in a step, and at most one of the step's GGSW
//! ciphertexts holds 1. So the step adds the accumulator's product with the sum of each GGSW times X^e - 1.
//!
//! That sum does not depend on the accumulator. Idle threads make it ahead of time, and tables that are read on one
//! input share it (Guimarães §4.2.1).

use std::ops::Range;

use rayon::prelude::*;

use crate::fourier::{Difference, Matrices, Monomials, Prefetch, Product, SlotProducts};
use crate::glwe::Glwes;
use crate::memory::Buffer;
use crate::{Context, Method, Result, Ring, SecretKey};

/// The steps that are prepared at a time, for each thread.
const STEPS_AHEAD: usize = 2;

pub struct Groups {
    method: Method,
    ggsws: Matrices,
    monomials: Monomials,
    zero: Glwes,
}

/// The bit that a key's GGSW ciphertext holds.
pub fn selected(method: Method, key: &SecretKey, ggsw: usize) -> u64 {
    let (width, terms) = method.step();
    let (bits, pattern) = (&key.bits[ggsw / terms * width..][..width], method.pattern(ggsw % terms) as u64);
    bits.iter().enumerate().fold(1, |all, (at, bit)| all & !(bit ^ pattern >> at))
}

impl Groups {
    pub fn new(context: &Context, ring: Ring, method: Method, ggsws: Matrices) -> Result<Self> {
        Ok(Self { method, ggsws, monomials: Monomials::new(context, ring.size)?, zero: Glwes::new(ring, 1)? })
    }

    /// `alone` says that other threads have nothing to do. It changes no bit of the result.
    pub fn rotate(
        &self,
        context: &Context,
        exponents: &[Vec<usize>],
        (slots, alone): (usize, bool),
        glwes: &mut Glwes,
    ) -> Result<()> {
        let exponents: Vec<_> = exponents.iter().map(|exponents| self.by_term(exponents)).collect();
        match &exponents[..] {
            _ if slots > 1 => self.extended(context, &exponents, slots, glwes),
            [exponents] if alone => self.with_helpers(context, exponents, glwes.get_mut(0)),
            _ => self.in_turn(context, &exponents, glwes),
        }
    }

    /// The exponent that goes with each GGSW ciphertext.
    fn by_term(&self, exponents: &[usize]) -> Vec<usize> {
        let (width, terms) = self.method.step();
        let total = |ggsw: usize| {
            let (step, pattern) = (&exponents[ggsw / terms * width..], self.method.pattern(ggsw % terms));
            (0..width).map(|at| step[at] * (pattern >> at & 1)).sum()
        };
        (0..self.ggsws.count()).map(total).collect()
    }

    /// The GGSW ciphertexts of each step.
    fn steps(&self) -> Vec<Range<usize>> {
        let (_, terms) = self.method.step();
        (0..self.ggsws.count()).step_by(terms).map(|first| first..first + terms).collect()
    }

    fn after(&self, step: &Range<usize>, products: usize) -> Prefetch {
        Prefetch::spanning(&self.ggsws, step.end % self.ggsws.count(), step.len(), products)
    }

    fn multiply(&self, product: &mut Product, sum: &[f64], glwe: &mut [f64], ahead: &mut Prefetch) {
        product.decompose(Difference { plus: glwe, shift: 0, minus: self.zero.get(0) }, ahead);
        product.multiply_into(sum, glwe, ahead);
    }

    fn in_turn(&self, context: &Context, exponents: &[Vec<usize>], glwes: &mut Glwes) -> Result<()> {
        let (mut product, mut sum) = (Product::new(&self.ggsws)?, Buffer::zeroed(&[self.ggsws.get(0).len()])?);
        for step in self.steps() {
            context.proceed()?;
            let (ahead, mut summed) = (&mut self.after(&step, exponents.len()), None);
            for (member, exponents) in exponents.iter().enumerate() {
                let exponents = &exponents[step.clone()];
                if summed.replace(exponents) != Some(exponents) {
                    self.monomials.combine(&self.ggsws, step.start, exponents, &mut sum);
                }
                self.multiply(&mut product, &sum, glwes.get_mut(member), ahead);
            }
        }
        Ok(())
    }

    /// One thread multiplies by some steps' sums, then joins the others in making the next ones.
    fn with_helpers(&self, context: &Context, exponents: &[usize], glwe: &mut [f64]) -> Result<()> {
        let (steps, length) = (self.steps(), self.ggsws.get(0).len());
        let count = (STEPS_AHEAD * context.threads()).min(steps.len());
        let (mut ready, mut next) = (Buffer::zeroed(&[count, length])?, Buffer::zeroed(&[count, length])?);
        let (mut product, mut waiting) = (Product::new(&self.ggsws)?, 0);
        for steps in steps.chunks(count).chain([&[][..]]) {
            context.proceed()?;
            let multiply = || {
                for sum in ready.chunks(length).take(waiting) {
                    self.multiply(&mut product, sum, glwe, &mut Prefetch::default());
                }
            };
            let combine = |(sum, step): (&mut [f64], &Range<usize>)| {
                self.monomials.combine(&self.ggsws, step.start, &exponents[step.clone()], sum)
            };
            rayon::join(multiply, || next.par_chunks_mut(length).zip(steps).for_each(combine));
            (ready, next, waiting) = (next, ready, steps.len());
        }
        Ok(())
    }

    /// Blocks are seldom all even, so sorting them would save little.
    fn extended(&self, context: &Context, exponents: &[Vec<usize>], slots: usize, glwes: &mut Glwes) -> Result<()> {
        let mut products = SlotProducts::new(&self.ggsws, &self.monomials, slots)?;
        for step in self.steps() {
            context.proceed()?;
            let ahead = &mut self.after(&step, exponents.len() * slots);
            for (member, exponents) in exponents.iter().enumerate() {
                products.step((step.start, &exponents[step.clone()]), (glwes, member * slots), self.zero.get(0), ahead);
            }
        }
        Ok(())
    }
}
