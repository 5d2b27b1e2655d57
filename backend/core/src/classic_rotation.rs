//! The classic rotation: a CMux for each bit of the key, on accumulators that may be extended.
//!
//! Slot j holds the coefficients that are j modulo `slots`, and only slot 0 is read at the end. The steps are
//! sorted by the power of two that divides their exponent (ePrint 2025/2214): once every exponent left is a
//! multiple of `gap`, only every `gap`-th slot can still reach slot 0, and the others are dropped.

use crate::fourier::{Difference, Matrices, Prefetch, Product};
use crate::glwe::Glwes;
use crate::{Context, Result};

/// The steps for the key's bits from `first_bit` on.
pub fn rotate(
    context: &Context,
    (ggsws, first_bit): (&Matrices, usize),
    exponents: &[Vec<usize>],
    slots: usize,
    glwes: &mut Glwes,
) -> Result<()> {
    let members = |gap: usize, bit: usize| {
        let exponents = exponents.iter().map(move |exponents| exponents[first_bit + bit]).enumerate();
        exponents.filter(move |&(_, a)| a != 0 && 1 << (a | slots).trailing_zeros() == gap)
    };
    let steps = (0..=slots.ilog2()).flat_map(|power| (0..ggsws.count()).map(move |bit| (1 << power, bit)));
    let mut steps = steps.filter(|&(gap, bit)| members(gap, bit).next().is_some()).peekable();
    let (mut product, mut held) = (Product::new(ggsws)?, Product::new(ggsws)?);
    while let Some((gap, bit)) = steps.next() {
        context.proceed()?;
        let products = members(gap, bit).count() * slots / gap;
        let next = steps.peek().map(|&(_, next)| Prefetch::new(ggsws, next, products));
        let (ggsw, ahead) = (ggsws.get(bit), &mut next.unwrap_or_default());
        for (member, a) in members(gap, bit) {
            let (first, step) = (member * slots, a % slots);
            // Slot j reads slot j - step, and the live slots form one cycle. Going down it, each is read
            // before it changes, provided that the digits for the last one are taken first.
            held.decompose(rotated(glwes, first, slots, step, a), ahead);
            let mut slot = 0;
            while slot != step {
                product.decompose(rotated(glwes, first, slots, slot, a), ahead);
                product.multiply_into(ggsw, glwes.get_mut(first + slot), ahead);
                slot = (slot + slots - step) % slots;
            }
            held.multiply_into(ggsw, glwes.get_mut(first + step), ahead);
        }
    }
    Ok(())
}

/// One slot of (X^a - 1) times the extended accumulator that starts at `first`.
fn rotated(glwes: &Glwes, first: usize, slots: usize, slot: usize, a: usize) -> Difference<'_> {
    let source = (slot + slots - a % slots) % slots;
    Difference { plus: glwes.get(first + source), shift: (a + source) / slots, minus: glwes.get(first + slot) }
}
