//! One bootstrap: the phases of a ring of values go to the slots, through some tables, and back.
//!
//! Every scale follows from the primes. The transforms are unitary and keep the scale, and a chain of squarings starts
//! from the scale that it is to end at.

use std::f64::consts::TAU;

use lathe_bgv::rns::{GiantStep, Limb, Polynomial, each};
use lathe_core::{Context, Result};
use num_complex::Complex64;

use crate::Keys;
use crate::chain::{Sum, Value};
use crate::parameters::{Held, Step};
use crate::polynomial::{Basis, Powers, depth};
use crate::raising::raised;
use crate::series::{self, Series};

/// Sees the result of a step, for the real parts (0) or the imaginary parts (1) of the folded coefficients.
pub type Watcher<'a> = &'a (dyn Fn(Step, usize, &Value) -> Result<()> + Sync);

impl Keys {
    /// For each table, GLWE ciphertexts of its entries at the phases of `glwes` times 2^shift. All tables have one degree.
    pub(crate) fn bootstrap(
        &self,
        context: &Context,
        (glwes, shift): (&[u64], u32),
        tables: &[Series],
        watch: Watcher,
    ) -> Result<Vec<Vec<u64>>> {
        let (chain, parameters) = (&self.chain, &self.chain.parameters);
        let (degree, kept) = (tables[0].coefficients.len() - 1, parameters.shape(Step::ToCoefficients).primes);
        // The value is twice the real part, and only half of a joined pair of slots lies in the subring.
        let scale = chain.prime(0) * self.gain() * if parameters.is_full() { 1.0 } else { 2.0 };
        let phases = self.to_slots(context, self.raise(context, glwes, shift)?)?;
        let halves = each(context, phases.len(), |half| {
            watch(Step::ToSlots, half, &phases[half])?;
            let point = self.exponential(context, &phases[half], kept..kept + depth(degree))?;
            watch(Step::Exponential, half, &point)?;
            let key = (Step::Table, self.rows(Step::Table, Held::Square));
            let powers = Powers::new(context, (chain, key), (Basis::Monomial, point), (degree, tables.len()))?;
            let values = each(context, tables.len(), |table| {
                powers.evaluate(context, &tables[table].coefficients, kept, scale)
            })?;
            watch(Step::Table, half, &values[0])?;
            Ok(values)
        })?;
        each(context, tables.len(), |table| {
            let parts = self.to_coefficients(context, &Vec::from_iter(halves.iter().map(|values| &values[table])))?;
            let parts = each(context, 2, |part| Ok(chain.primes[0].coefficients(Limb::copy(&parts[part][0])?, 1)))?;
            let mut results =
                self.lowering.switch(context, parameters, [&parts[0], &parts[1]], glwes.len() / self.ring.words())?;
            for body in results.chunks_mut(self.ring.words()).flat_map(|glwe| &mut glwe[self.ring.dimension()..]) {
                *body = body.wrapping_add(tables[table].centre);
            }
            Ok(results)
        })
    }

    /// The slots of a polynomial are a unitary transform of its folded coefficients, times this.
    fn gain(&self) -> f64 {
        (self.chain.parameters.slots as f64 / 2.0).sqrt()
    }

    /// The scale that squarings, which use up these primes, take to `last`.
    fn scale_before(&self, limbs: std::ops::Range<usize>, last: f64) -> f64 {
        limbs.fold(last, |scale, limb| (scale * self.chain.prime(limb)).sqrt())
    }

    /// The limbs whose primes the series of the exponential uses up.
    fn series_limbs(&self) -> std::ops::Range<usize> {
        let top = self.chain.parameters.shape(Step::Exponential).primes;
        top - depth(self.chain.parameters.degree)..top
    }

    /// The scale of the series' variable. Chebyshev's doubling halves the scale, so it is about twice their size.
    fn series_scale(&self) -> f64 {
        2.0 * self.scale_before(self.series_limbs(), self.chain.prime(self.series_limbs().start))
    }

    /// A ciphertext under the main key, whose coefficients are the phases as real numbers.
    fn raise(&self, context: &Context, glwes: &[u64], shift: u32) -> Result<Vec<Polynomial>> {
        let (chain, limbs) = (&self.chain, self.chain.primes.len());
        let scale = self.series_scale() / (2.0 * self.gain() * f64::from(chain.parameters.overflow));
        let integers = raised(&chain.parameters, self.ring, glwes, shift, scale);
        let transformed = |index: usize| {
            each(context, limbs, |i| Ok(chain.primes[i].values(chain.primes[i].residues(&integers[index], 1)?)))
        };
        (0..self.ring.rank()).try_fold(vec![transformed(self.ring.rank())?], |mut parts, index| {
            parts.push(transformed(index)?);
            chain.rns(Step::Raise).switch(context, &parts, self.rows(Step::Raise, Held::Outer(index)), limbs)
        })
    }

    /// One or two ciphertexts whose slots hold those coefficients, divided by the overflow.
    fn to_slots(&self, context: &Context, parts: Vec<Polynomial>) -> Result<Vec<Value>> {
        let scale = self.series_scale();
        let folded = Value { parts: self.transform(context, Step::ToSlots, parts)?, scale };
        let conjugate = self.conjugate(context, Step::ToSlots, &folded)?;
        each(context, 1 + usize::from(self.chain.parameters.is_full()), |half| {
            let factor = [Complex64::ONE, -Complex64::I][half];
            self.combined(context, vec![(&folded, factor), (&conjugate, factor.conj())])
        })
    }

    /// exp(2πi t), ready for the powers that use up the primes of `table`.
    fn exponential(&self, context: &Context, x: &Value, table: std::ops::Range<usize>) -> Result<Value> {
        let (chain, parameters) = (&self.chain, &self.chain.parameters);
        let squarings = parameters.shape(Step::Table).primes..self.series_limbs().start;
        let scale = self.scale_before(squarings.clone(), self.scale_before(table.clone(), chain.prime(table.start)));
        let frequency = TAU * f64::from(parameters.overflow)
            / f64::from(1 << (squarings.len() - usize::from(parameters.normalized)));
        let key = (Step::Exponential, self.rows(Step::Exponential, Held::Square));
        let x = self.combined(context, vec![(x, Complex64::ONE)])?;
        let powers = Powers::new(context, (chain, key), (Basis::Chebyshev, x), (parameters.degree, 1))?;
        let mut point =
            powers.evaluate(context, &series::exponential(frequency, parameters.degree), squarings.end, scale)?;
        drop(powers);
        let product = |a: &Value, b: &Value, added: f64| {
            let (scale, limbs) = (a.scale * b.scale, a.limbs());
            let sum = Sum { products: vec![[a, b]], constant: (added * scale).into(), ..Sum::default() };
            Result::Ok(Value {
                parts: chain.rescaled(context, &sum, limbs, key)?,
                scale: scale / chain.prime(limbs - 1),
            })
        };
        for _ in 0..squarings.len() - 2 * usize::from(parameters.normalized) {
            point = product(&point, &point, 0.0)?;
        }
        if parameters.normalized {
            // A table's series is flat along the circle and steep across it. y²(2 - |y|²) squares the distance from it.
            let conjugate = self.conjugate(context, Step::ToSlots, &point)?;
            let negated = self.combined(context, vec![(&conjugate, -Complex64::ONE)])?;
            point = product(&product(&point, &point, 0.0)?, &product(&point, &negated, 2.0)?, 0.0)?;
        }
        point.parts.iter_mut().for_each(|part| part.truncate(table.end));
        Ok(point)
    }

    /// A ciphertext modulo the base prime, whose coefficients are twice the real parts of the slots.
    fn to_coefficients(&self, context: &Context, halves: &[&Value]) -> Result<Vec<Polynomial>> {
        let joined = |unit| self.combined(context, halves.iter().copied().zip([Complex64::ONE, unit]).collect());
        let conjugate = self.conjugate(context, Step::ToCoefficients, &joined(-Complex64::I)?)?;
        let folded =
            self.combined(context, vec![(&joined(Complex64::I)?, Complex64::ONE), (&conjugate, Complex64::ONE)])?;
        self.transform(context, Step::ToCoefficients, folded.parts)
    }

    /// A sum of Gaussian integers times ciphertexts of one scale and level.
    fn combined(&self, context: &Context, multiples: Vec<(&Value, Complex64)>) -> Result<Value> {
        let (limbs, scale) = (multiples[0].0.limbs(), multiples[0].0.scale);
        Ok(Value { parts: self.chain.sum(context, &Sum { multiples, ..Sum::default() }, limbs)?, scale })
    }

    fn conjugate(&self, context: &Context, step: Step, value: &Value) -> Result<Value> {
        let mut images =
            self.chain.rns(step).rotations(context, &value.parts, &[self.rotation(step, Held::Conjugate)])?;
        Ok(Value { parts: images.remove(0), scale: value.scale })
    }

    fn transform(&self, context: &Context, step: Step, parts: Vec<Polynomial>) -> Result<Vec<Polynomial>> {
        self.matrices[&step].iter().try_fold(parts, |parts, (level, diagonals)| {
            let rotation = |steps: usize| (steps > 0).then(|| self.rotation(step, Held::Rotated(steps * level.stride)));
            let babies: Vec<_> = (0..level.babies).map(rotation).collect();
            let giants = diagonals.chunks(level.babies).enumerate().rev().map(|(giant, diagonals)| GiantStep {
                diagonals: diagonals.iter().enumerate().collect(),
                rotation: rotation(giant.min(1) * level.babies),
            });
            self.chain.rns(step).diagonal_product(
                context,
                &parts,
                (&babies, &Vec::from_iter(giants)),
                parts[0].len() - 1,
            )
        })
    }
}
