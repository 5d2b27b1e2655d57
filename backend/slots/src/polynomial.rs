//! Polynomials in a ciphertext, by Paterson and Stockmeyer's method at the least depth (Bossuat, Mouchet,
//! Troncoso-Pastoriza and Hubaux, ePrint 2020/1203). All products that meet in a sum share one key switch.

use std::collections::BTreeMap;

use lathe_bgv::rns::Row;
use lathe_core::{Context, Result};
use num_complex::Complex64;

use crate::chain::{Chain, Sum, Value};
use crate::parameters::Step;

#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Monomial,
    Chebyshev,
}

/// The primes that a polynomial uses up.
pub fn depth(degree: usize) -> usize {
    degree.ilog2() as usize + 1
}

/// The powers below this one are all made. Above it, only powers of two are.
pub fn baby_powers(degree: usize, polynomials: usize) -> usize {
    1 << ((depth(degree) + polynomials.max(1).ilog2() as usize) / 2).clamp(1, 5)
}

/// The powers of a ciphertext that some polynomials share.
pub struct Powers<'a> {
    chain: &'a Chain,
    key: (Step, &'a [Row]),
    basis: Basis,
    babies: usize,
    values: BTreeMap<usize, Value>,
}

impl<'a> Powers<'a> {
    pub fn new(
        context: &Context,
        (chain, key): (&'a Chain, (Step, &'a [Row])),
        (basis, x): (Basis, Value),
        (degree, polynomials): (usize, usize),
    ) -> Result<Self> {
        let (babies, mut values) = (baby_powers(degree, polynomials), BTreeMap::from([(1, x)]));
        for power in (2..=degree).filter(|&power| power < babies || power.is_power_of_two()) {
            let high = power.next_power_of_two() / 2;
            let (a, b) = (&values[&high], &values[&(power - high)]);
            let (mut sum, mut scale) = (Sum { products: vec![[a, b]], ..Sum::default() }, a.scale * b.scale);
            if basis == Basis::Chebyshev {
                // T(a + b) = 2 T(a) T(b) - T(a - b), where the scale takes the factor of 2.
                scale /= 2.0;
                match values.get(&(2 * high - power)) {
                    Some(lower) => sum.multiples.push((lower, (-scale / lower.scale).into())),
                    None => sum.constant = (-scale).into(),
                }
            }
            let parts = chain.rescaled(context, &sum, a.limbs(), key)?;
            values.insert(power, Value { scale: scale / chain.prime(parts[0].len()), parts });
        }
        Ok(Self { chain, key, basis, babies, values })
    }

    /// A polynomial of degree 1 or more, modulo `limbs` primes and at exactly this scale.
    pub fn evaluate(&self, context: &Context, coefficients: &[Complex64], limbs: usize, scale: f64) -> Result<Value> {
        let (mut low, wide) = (coefficients.to_vec(), scale * self.chain.prime(limbs));
        let (mut sum, mut quotients) = (Sum::default(), Vec::new());
        while low.len() > self.babies || self.values[&(low.len() - 1)].limbs() <= limbs {
            let giant = low.len().next_power_of_two() / 2;
            let (power, high) = (&self.values[&giant], self.divide(&mut low, giant));
            match high[..] {
                [constant] => sum.multiples.push((power, constant * wide / power.scale)),
                _ => quotients.push((power, self.evaluate(context, &high, limbs + 1, wide / power.scale)?)),
            }
        }
        sum.constant = low[0] * wide;
        sum.multiples.extend(self.values.values().zip(&low[1..]).map(|(power, c)| (power, c * wide / power.scale)));
        sum.products.extend(quotients.iter().map(|(power, quotient)| [*power, quotient]));
        Ok(Value { parts: self.chain.rescaled(context, &sum, limbs + 1, self.key)?, scale })
    }

    /// Returns the quotient by a power, and leaves the remainder.
    fn divide(&self, low: &mut Vec<Complex64>, power: usize) -> Vec<Complex64> {
        let mut high = low.split_off(power);
        if self.basis == Basis::Chebyshev {
            for (j, coefficient) in high.iter_mut().enumerate().skip(1) {
                low[power - j] -= *coefficient;
                *coefficient *= 2.0;
            }
        }
        high
    }
}
