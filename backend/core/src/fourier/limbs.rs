//! Exact products. A key is cut into limbs so small that the transform's error stays under a half, whatever the
//! digits and the key. Rounding then gives the same integers on every processor.
//!
//! The error in a coefficient of x * y is at most c 2^-53 |x| |y|, in 2-norms, where c adds up the relative errors of
//! the three transforms and of the pointwise sums (the argument of Percival, Math. Comp. 72, Theorem 5.1). In units
//! of 2^-53, a pass errs by √5 in its product, 2.2 in its root (given sines within an ulp), 1 for each halving, and
//! under 3 more at radix 8. That is at most 3.5 log N for a transform, and the sums add under 3 for each row.
//! `optimizer/limbs.py` has the same rule, for the models.

use super::matrix::Shape;
use crate::Result;
use crate::error::ensure;

/// Signed limbs of `bits` bits each, the most significant first. A key is rounded to the bits that they hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limbs {
    pub bits: usize,
    pub count: usize,
}

impl Limbs {
    /// The widest that are exact, and so many that rounding the key adds under 1/48 of the variance that the
    /// decomposition's own rounding does.
    pub fn new(shape: Shape) -> Result<Self> {
        let (terms, base_log) = ((shape.rows() * shape.size) as u128, shape.gadget.base_log);
        let twice_c = (21 * shape.size.ilog2() as usize + 6 * shape.rows()) as u128;
        // |x| |y| is at most `terms` times 2^(base_log - 1) 2^(bits - 1).
        let bits = 54usize.saturating_sub(base_log + (terms * twice_c).ilog2() as usize);
        ensure!(bits >= 2, "digits of {base_log} bits are too wide for an exact product of {terms} terms");
        let needed = base_log * (shape.gadget.levels + 1) + terms.next_power_of_two().ilog2().div_ceil(2) as usize + 1;
        Ok(Self { bits, count: needed.min(64).div_ceil(bits) })
    }

    /// What a unit of limb `index` is worth, in turns.
    pub fn weight(self, index: usize) -> f64 {
        1.0 / (1u128 << (self.bits * (index + 1))) as f64
    }

    /// Gives limb `index` of a torus word.
    #[inline(always)]
    pub fn reader(self, index: usize) -> impl Fn(u64) -> f64 {
        // Adding half of each limb's range, and half of the last unit, turns truncation into centred rounding.
        let halves = (0..=self.count).fold(0u128, |halves, limb| halves | 1 << (127 - self.bits * limb));
        move |word| {
            let raised = (u128::from(word) << 64).wrapping_add(halves) << (self.bits * index);
            ((raised >> (128 - self.bits)) as i64 - (1 << (self.bits - 1))) as f64
        }
    }
}
