//! Removes the error from slots that hold t m + e modulo t², by a polynomial (Ma, Huang, Wang and Wang, "Accelerating
//! BGV bootstrapping for large p using null polynomials over Z_{p^e}", ePrint 2024/115).
//!
//! Let Z vanish at each e within the bound. Then Z(t m + e) = t m Z'(e), and a second polynomial that is 1 / Z'(e)
//! modulo t leaves t m. Their product is odd.
//!
//! Each ciphertext holds its value times a known factor. A sum asks its terms for the factor that it wants, and the
//! coefficients make up for it, so nothing is scaled. A value that is read at a later level just loses its last limbs.

use std::collections::HashMap;

use lathe_core::Result;

use super::Run;
use super::plain::Plain;
use crate::KeyKind;
use crate::rns::{Polynomial, Weight, divide, each, transposed};

/// The coefficients of the polynomial that takes t m + e to t m, from the lowest.
pub fn remover(plain: &Plain, bound: usize) -> Vec<u64> {
    let errors = || (0..=2 * bound as u64).map(|at| plain.subtract(at, bound as u64));
    let times = |one: &[u64], other: &[u64]| {
        let mut product = vec![0; one.len() + other.len() - 1];
        for (at, &a) in one.iter().enumerate() {
            product[at..].iter_mut().zip(other).for_each(|(sum, &b)| *sum = plain.add(*sum, plain.mul(a, b)));
        }
        product
    };
    let vanishing = errors().fold(vec![1], |product, e| times(&product, &[plain.subtract(0, e), 1]));
    let mut inverse = vec![0; 2 * bound + 1];
    for e in errors() {
        // Lagrange's term is Z / (x - e), over its value at e. Its coefficients come from the highest.
        let horner = |sum: &mut u64, &coefficient: &u64| {
            *sum = plain.add(plain.mul(*sum, e), coefficient);
            Some(*sum)
        };
        let quotient: Vec<_> = vanishing[1..].iter().rev().scan(0, horner).collect();
        let slope = quotient.iter().scan(0, horner).last().expect("it has a coefficient");
        let weight = plain.divide(1, plain.mul(slope, slope));
        inverse.iter_mut().rev().zip(quotient).for_each(|(sum, it)| *sum = plain.add(*sum, plain.mul(it, weight)));
    }
    times(&vanishing, &inverse)
}

pub struct Scaled {
    pub polynomials: Vec<Polynomial>,
    pub factor: u64,
}

/// By exponent.
type Powers = HashMap<usize, Scaled>;

impl Run<'_> {
    /// Evaluates the polynomial, by Paterson and Stockmeyer's method. The result holds its values times `factor`.
    pub(super) fn without_errors(&self, source: Scaled, factor: u64) -> Result<Vec<Polynomial>> {
        let (plain, depth, mut powers) = (&self.tables.wide, self.plan.depth(), Powers::from([(1, source)]));
        for layer in 0..depth - 1 {
            let odd = (1..1 << layer).step_by(2).filter(|_| layer < self.plan.leaves());
            for exponent in odd.chain([1 << layer]) {
                let (a, b) = (&powers[&exponent], &powers[&(1 << layer)]);
                let polynomials = self.sum(layer, &[(&a.polynomials, &b.polynomials)], None)?;
                let factor = plain.divide(plain.mul(a.factor, b.factor), self.dropped(self.plan.up.len() + layer));
                powers.insert(exponent + (1 << layer), Scaled { polynomials, factor });
            }
        }
        self.evaluated(&powers, &self.tables.polynomial, depth - 1, factor)
    }

    /// Adds up a polynomial at a level, and switches it to the next. Its upper half is a product, and its lower half is
    /// split again in the same sum.
    fn evaluated(&self, powers: &Powers, coefficients: &[u64], layer: usize, factor: u64) -> Result<Vec<Polynomial>> {
        let (plain, leaves) = (&self.tables.wide, self.plan.leaves());
        let factor = plain.mul(factor, self.dropped(self.plan.up.len() + layer));
        let part = |coefficients: &[u64], next: usize, factor| match layer == leaves {
            true => self.leaf(powers, coefficients, factor),
            false => self.evaluated(powers, coefficients, next, factor),
        };
        let (first, length) = (leaves + usize::from(layer > leaves), coefficients.len());
        let upper = |bit: usize| {
            let (half, power) = (&coefficients[1 << bit..length.min(2 << bit)], &powers[&(1 << bit)]);
            Ok((part(half, bit - 1, plain.divide(factor, power.factor))?, &power.polynomials))
        };
        let halves: Vec<_> = (first..=layer).filter(|bit| length > 1 << bit).map(upper).collect::<Result<_>>()?;
        let rest = part(&coefficients[..length.min(1 << first)], leaves, factor)?;
        self.sum(layer, &Vec::from_iter(halves.iter().map(|(half, power)| (half, *power))), Some(&rest))
    }

    /// The sum of the odd powers times their coefficients.
    fn leaf(&self, powers: &Powers, coefficients: &[u64], factor: u64) -> Result<Vec<Polynomial>> {
        let plain = &self.tables.wide;
        let term = |exponent: usize| {
            let weight = plain.divide(plain.mul(coefficients[exponent], factor), powers[&exponent].factor);
            (&powers[&exponent].polynomials, plain.modulus.centred(weight))
        };
        let terms: Vec<_> = (1..coefficients.len()).step_by(2).map(term).collect();
        let limbs = self.levels[self.plan.up.len() + self.plan.leaves()];
        self.scheme.polynomials(self.context, 2, limbs, |part, i, prime| {
            let terms = terms.iter().map(|(power, weight)| (&power[part][i][..], prime.modulus.signed_weight(*weight)));
            prime.sum(&terms.collect::<Vec<_>>())
        })
    }

    /// Adds up products and one more term at a level, then relinearizes and switches to the next.
    fn sum(
        &self,
        layer: usize,
        products: &[(&Vec<Polynomial>, &Vec<Polynomial>)],
        added: Option<&[Polynomial]>,
    ) -> Result<Vec<Polynomial>> {
        let (context, level) = (self.context, self.plan.up.len() + layer);
        let (limbs, kept) = (self.levels[level], self.levels[level + 1]);
        let sum = if let (Some(added), []) = (added, products) {
            each(context, 2, |part| divide(context, &self.scheme.first(limbs), &added[part][..limbs], kept))?
        } else {
            let parts = transposed(each(context, limbs, |i| {
                let prime = &self.scheme.primes[i];
                // Each factor is divided by t², and the product is to be divided just once.
                let square = prime.modulus.montgomery(self.tables.wide.modulus.value);
                let scaled = products.iter().flat_map(|(_, b)| b.iter().map(|part| prime.scaled(&part[i], square)));
                let scaled = scaled.collect::<Result<Vec<_>>>()?;
                let mut terms = [0, 1, 2].map(|part| {
                    Vec::from_iter(added.and_then(|it| it.get(part)).map(|it| (&it[i][..], prime.modulus.weight(1))))
                });
                for ((a, _), b) in products.iter().zip(scaled.chunks(2)) {
                    for (left, right) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                        terms[left + right].push((&a[left][i][..], Weight::Each(&b[right])));
                    }
                }
                terms.iter().map(|terms| prime.sum(terms)).collect()
            })?);
            self.scheme.rns().switch(context, &parts, &self.key(KeyKind::Relinearization)?.rows, kept)?
        };
        self.observed(Some(level + 1), sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_polynomial_removes_every_error_within_its_bound() {
        let (t, plain) = (97, Plain::new(97, 19, 16, true));
        for bound in [1, 6, 48] {
            let polynomial = remover(&plain, bound as usize);
            assert!(polynomial.len() as u64 == 4 * bound + 2 && polynomial.iter().step_by(2).all(|&it| it == 0));
            for (m, e) in (0..t).flat_map(|m| (0..=2 * bound).map(move |e| (m, e + t * t - bound))) {
                assert_eq!(polynomial.iter().rev().fold(0, |sum, &it| (sum * (t * m + e) + it) % (t * t)), t * m);
            }
        }
    }
}
