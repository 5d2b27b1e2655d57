//! The block rotation. A step takes a block of key bits, of which at most one is 1. So it adds the accumulator's
//! product with the sum of each bit's GGSW ciphertext times X^e - 1. Tables that are read on one input share that sum.

use std::ops::Range;

use crate::fourier::{Difference, Matrices, Monomials, Prefetch, Product, SlotProducts};
use crate::glwe::Glwes;
use crate::memory::Buffer;
use crate::{Context, Result, Ring};

pub struct Blocks {
    length: usize,
    ggsws: Matrices,
    monomials: Monomials,
    zero: Glwes,
}

impl Blocks {
    pub fn new(context: &Context, ring: Ring, length: usize, ggsws: Matrices) -> Result<Self> {
        Ok(Self { length, ggsws, monomials: Monomials::new(context, ring.size)?, zero: Glwes::new(ring, 1)? })
    }

    pub fn rotate(&self, context: &Context, exponents: &[Vec<usize>], slots: usize, glwes: &mut Glwes) -> Result<()> {
        if slots > 1 { self.extended(context, exponents, slots, glwes) } else { self.plain(context, exponents, glwes) }
    }

    /// The key bits of each step.
    fn steps(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.ggsws.count()).step_by(self.length).map(|first| first..first + self.length)
    }

    fn after(&self, step: &Range<usize>, products: usize) -> Prefetch {
        Prefetch::spanning(&self.ggsws, step.end % self.ggsws.count(), step.len(), products)
    }

    fn plain(&self, context: &Context, exponents: &[Vec<usize>], glwes: &mut Glwes) -> Result<()> {
        let (mut product, mut sum) = (Product::new(&self.ggsws)?, Buffer::zeroed(&[self.ggsws.get(0).len()])?);
        for step in self.steps() {
            context.proceed()?;
            let (ahead, mut summed) = (&mut self.after(&step, exponents.len()), None);
            for (member, exponents) in exponents.iter().enumerate() {
                let exponents = &exponents[step.clone()];
                if summed.replace(exponents) != Some(exponents) {
                    self.monomials.combine(&self.ggsws, step.start, exponents, &mut sum);
                }
                product.decompose(Difference { plus: glwes.get(member), shift: 0, minus: self.zero.get(0) }, ahead);
                product.multiply_into(&sum, glwes.get_mut(member), ahead);
            }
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
