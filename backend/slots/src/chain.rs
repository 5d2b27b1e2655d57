//! The primes, and the arithmetic of CKKS ciphertexts modulo them.

use lathe_bgv::rns::{Limb, Polynomial, Prime, Rns, Row, Term, Weight, divide, each, transposed};
use lathe_core::{Context, Result};
use num_complex::Complex64;

use crate::Parameters;
use crate::parameters::Step;

/// A ciphertext whose slots hold values times `scale`.
pub struct Value {
    pub parts: Vec<Polynomial>,
    pub scale: f64,
}

impl Value {
    pub fn limbs(&self) -> usize {
        self.parts[0].len()
    }
}

/// A sum of products, of multiples and of a constant. The numbers are rounded to Gaussian integers, and no scale is
/// looked at.
#[derive(Default)]
pub struct Sum<'a> {
    pub products: Vec<[&'a Value; 2]>,
    pub multiples: Vec<(&'a Value, Complex64)>,
    pub constant: Complex64,
}

pub struct Chain {
    pub parameters: Parameters,
    pub primes: Vec<Prime>,
    special: Vec<Prime>,
    /// X^(N/2) is i in every slot. Its transform is this root of -1 in the first half, and minus it in the second.
    imaginary: Vec<u64>,
    ones: Limb,
}

impl Chain {
    pub fn new(context: &Context, parameters: &Parameters) -> Result<Self> {
        let size = parameters.ring_size;
        let tables = |primes: &[u64]| each(context, primes.len(), |i| Prime::new(context.isa(), size, primes[i]));
        let (primes, special) = (tables(&parameters.chain())?, tables(&parameters.special_primes)?);
        let imaginary = each(context, primes.len(), |i| {
            let mut monomial = primes[i].constant(0)?;
            monomial[size / 2] = 1;
            Ok(primes[i].values(monomial)[0])
        })?;
        Ok(Self { parameters: parameters.clone(), ones: primes[0].constant(1)?, primes, special, imaginary })
    }

    pub fn rns(&self, step: Step) -> Rns<'_> {
        let shape = self.parameters.shape(step);
        let (primes, special) = (&self.primes[..shape.primes], &self.special[..shape.special_primes]);
        Rns { primes, special, digit_primes: shape.digit_primes }
    }

    pub fn prime(&self, limb: usize) -> f64 {
        self.primes[limb].modulus.value as f64
    }

    /// The polynomials of a sum modulo the first `limbs` primes. There are three if it has products.
    pub fn sum(&self, context: &Context, sum: &Sum, limbs: usize) -> Result<Vec<Polynomial>> {
        each(context, limbs, |i| self.limbs_of_sum(sum, i)).map(transposed)
    }

    /// A sum, divided by the last of `limbs` primes. `key` is the step's key for the square of the secret.
    pub fn rescaled(
        &self,
        context: &Context,
        sum: &Sum,
        limbs: usize,
        (step, key): (Step, &[Row]),
    ) -> Result<Vec<Polynomial>> {
        let parts = self.sum(context, sum, limbs)?;
        if parts.len() > 2 {
            return self.rns(step).switch(context, &parts, key, limbs - 1);
        }
        let primes: Vec<_> = self.primes[..limbs].iter().collect();
        each(context, 2, |part| divide(context, &primes, &parts[part], limbs - 1))
    }

    fn limbs_of_sum(&self, sum: &Sum, i: usize) -> Result<Vec<Limb>> {
        let (prime, modulus) = (&self.primes[i], self.primes[i].modulus);
        let weights: Vec<_> = sum.multiples.iter().map(|&(_, factor)| self.weights(factor, i)).collect();
        let constant = self.weights(sum.constant, i);
        // The words of a narrow prime are weights as they are.
        let factors = sum.products.iter().filter(|_| !modulus.is_narrow()).flat_map(|[_, b]| &b.parts);
        let factors = factors.map(|part| prime.scaled(&part[i], modulus.montgomery(1))).collect::<Result<Vec<_>>>()?;
        let mut parts: Vec<Vec<Term>> = vec![Vec::new(); if sum.products.is_empty() { 2 } else { 3 }];
        for (number, [a, b]) in sum.products.iter().enumerate() {
            for (j, k) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                parts[j + k]
                    .push((&a.parts[j][i], Weight::Each(factors.get(2 * number + k).unwrap_or(&b.parts[k][i]))));
            }
        }
        for ((value, _), weights) in sum.multiples.iter().zip(&weights) {
            (0..2).for_each(|part| parts[part].push((&value.parts[part][i], Weight::Each(weights))));
        }
        if sum.constant != Complex64::ZERO {
            parts[0].push((&self.ones, Weight::Each(&constant)));
        }
        prime.sums(&parts)
    }

    /// A Gaussian integer, as the weights of the two halves of a limb.
    fn weights(&self, number: Complex64, i: usize) -> [u64; 2] {
        let modulus = self.primes[i].modulus;
        let [re, im] = [number.re, number.im].map(|x| (x.round() as i128).rem_euclid(modulus.value.into()) as u64);
        let im = modulus.mul(im, self.imaginary[i]);
        [re + im, re + modulus.value - im].map(|half| modulus.montgomery(half))
    }
}
