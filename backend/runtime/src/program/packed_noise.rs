//! Bounds on the noise of packed results: how much each is flooded with, and past what it is refused.
//!
//! This is the model of optimizer/bgv/noise.py for one set of parameters, and docs/reference/bgv.md gives its argument.
//! It is here too since the runtime works without Python, and tests/bgv/test_refresh.py holds the two together.
//! A noise is the 2nd, 4th, ... 64th moments of a value's size at the roots of unity, its *peak*, and the *fixed* part
//! of that peak, which does not average out.

use std::array::from_fn;
use std::f64::consts::{LN_2, PI};

use indexmap::{IndexMap, IndexSet};
use lathe_bgv::{Refresh as Plan, Stage};
use num_bigint::BigUint;
use num_traits::Zero;

use super::ring_parameters::log2_product;
use super::{FheGraph, Operation, RingParameters, State};
use crate::plain::Integer;

const DEVIATION: usize = 0;
const PEAK: usize = 6;
const FIXED: usize = 7;
/// The row of its factors that bounds each row of a product.
const HOLDER: [usize; 8] = [1, 2, 3, 4, 5, PEAK, PEAK, FIXED];
/// The deviation of the noise that is added to a result, over that of its own.
const FLOOD: f64 = 0.125;

type Noise = [f64; 8];

/// What a program knows of one ciphertext of a packed output.
#[derive(Clone, Debug)]
pub struct BlockNoise {
    pub state: State,
    /// The variance that is added to each coefficient of its phase, m/t + e.
    pub flood_variance: BigUint,
    /// What no coefficient of m + t e then passes, but with the program's failure probability.
    pub log2_limit: f64,
    /// Whether the errors of all the program's refreshes stay within their bound, with that probability.
    pub refreshes_hold: bool,
}

fn scaled(noise: Noise, factor: f64) -> Noise {
    noise.map(|row| row * factor)
}

fn independent_sum(one: Noise, other: Noise) -> Noise {
    let mut total: Noise = from_fn(|row| one[row].hypot(other[row]));
    total[FIXED] = one[FIXED] + other[FIXED];
    total[PEAK] = (one[PEAK] - one[FIXED]).hypot(other[PEAK] - other[FIXED]) + total[FIXED];
    total
}

fn independent_copies(noise: Noise, count: usize) -> Noise {
    let (count, fixed) = (count as f64, noise[FIXED]);
    from_fn(|row| count.sqrt() * noise[row] + if row < PEAK { 0.0 } else { (count - count.sqrt()) * fixed })
}

/// The moments of a complex Gaussian's size, as norms.
fn gaussian(row: usize) -> f64 {
    (1..=1 << row).map(f64::from).product::<f64>().powf(1.0 / f64::from(2 << row))
}

/// At least 0. Noise past the range of a float is infinite.
fn log2_of(size: f64) -> f64 {
    if size.is_nan() { f64::INFINITY } else { size.max(1.0).log2() }
}

/// The inputs that a value comes from, as bits: with their rows in place, and swapped.
#[derive(Clone, Default)]
struct Ancestry([BigUint; 2]);

struct Model<'a> {
    p: &'a RingParameters,
    graph: &'a FheGraph,
    size: f64,
    /// The largest plaintext prime.
    t: f64,
    depth: f64,
    /// t times a polynomial of independent coefficients with deviation 1, and the product of two such.
    single: Noise,
    double: Noise,
    /// That of a refreshed ciphertext, if there is a plan.
    refreshed: Noise,
    noises: Vec<Noise>,
    ancestries: Vec<Ancestry>,
}

impl<'a> Model<'a> {
    fn new(p: &'a RingParameters, graph: &'a FheGraph, depth: f64) -> Self {
        let (size, t) = (p.ring_size as f64, *p.plaintext_primes.iter().max().expect("there is one") as f64);
        let rows = |moment: fn(f64) -> f64, peak: f64| {
            scaled(from_fn(|row| if row < PEAK { moment(gaussian(row)) } else { [peak, 0.0][row - PEAK] }), t)
        };
        let single = rows(|moment| moment, depth.sqrt());
        let double = rows(|moment| moment * moment, (depth + (2.0 * depth + 2.0).ln() / 2.0 + 0.25) / 2.0);
        let (noises, ancestries) = (Vec::new(), Vec::new());
        let model = Self { p, graph, size, t, depth, single, double, refreshed: [0.0; 8], noises, ancestries };
        Self { refreshed: p.refresh.as_ref().map_or([0.0; 8], |plan| model.way_up(plan)), ..model }
    }

    /// On a coefficient: the Gaussian tail of all the values together, and the peak of one conjugate pair.
    fn bound(&self, noise: Noise) -> f64 {
        let flooded = (1.0 + FLOOD * FLOOD) * (self.depth - (4.0 * PI * self.depth).ln() / 2.0);
        (2.0 * self.depth.max(flooded)).sqrt() * noise[DEVIATION] + 2.0 / self.size.sqrt() * noise[PEAK]
    }

    /// Any polynomial with that many coefficients up to t/2.
    fn in_subring(&self, dimension: usize) -> Noise {
        let (share, peak) = ((dimension as f64 / self.size).sqrt(), dimension as f64 / (8.0 * self.size).sqrt());
        scaled(from_fn(|row| if row < PEAK { gaussian(row) / 2.0 * share } else { peak }), self.t)
    }

    fn plaintext(&self) -> Noise {
        self.in_subring(self.p.slots())
    }

    /// Divides by the primes that a level lacks, and rounds.
    fn switched(&self, noise: Noise, level: usize) -> Noise {
        let dropped = self.p.level_bits(level - 1) - self.p.level_bits(level);
        independent_sum(scaled(noise, (-dropped).exp2()), scaled(self.rounding(), f64::from(dropped > 0.0)))
    }

    /// The stages of a transform from a level on. `wide` is t where they work modulo t², and otherwise 1.
    fn transformed(&self, source: Noise, stages: &[Stage], level: usize, wide: f64) -> Noise {
        stages.iter().zip(level..).fold(source, |source, (stage, level)| {
            let (switching, diagonal) = (self.key_switch(level), self.in_subring(stage.dimension()));
            let rotated = independent_sum(source, switching);
            let product = from_fn(|row| self.size.sqrt() * diagonal[row] * wide * rotated[row]);
            let giants = independent_copies(switching, stage.giant_steps());
            self.switched(independent_sum(independent_copies(product, stage.diagonals()), giants), level + 1)
        })
    }

    /// The noise that a refresh leaves. That of all that is modulo t² is divided by t, as the refresh does in the end.
    fn way_up(&self, plan: &Plan) -> Noise {
        let (key, share) = (plan.subring_size as f64 + 1.0, (plan.slots as f64 / self.size / 12.0).sqrt());
        let lifted = from_fn(|row| share * if row == DEVIATION { key.sqrt() } else { key } * self.single[row]);
        let source = self.transformed(independent_sum(lifted, self.key_switch(0)), &plan.stages(true), 0, self.t);
        (0..plan.depth()).fold(source, |powers, layer| {
            let (level, terms) = (plan.up.len() + layer, layer.saturating_sub(plan.leaves()).max(1) as f64);
            let leaf = f64::from(1 << plan.leaves()) / 2.0 * self.t * self.t / 2.0;
            let factor = scaled(powers, if layer == plan.leaves() { leaf } else { 1.0 });
            let product = self.product(factor, powers);
            let sum = from_fn(|row| terms * self.t * product[row] + factor[row]);
            let made = self.switched(independent_sum(sum, self.key_switch(level)), level + 1);
            if level + 1 < plan.top() { from_fn(|row| made[row].max(powers[row])) } else { made }
        })
    }

    /// Whether the error stays within the plan's bound when the value of a step is refreshed.
    fn can_refresh(&self, plan: &Plan, step: usize) -> bool {
        let level = self.graph.types[step].state().level;
        let own = self.bound(self.transformed(self.noises[step], &plan.stages(false), level, 1.0));
        let digits = (1.5 * plan.subring_digits() as f64 + 5.0) * self.size * self.error_std().powi(2);
        let switch = (digits + (1.0 + self.size) / 12.0).sqrt() / plan.subring_prime as f64;
        let deviation = (plan.subring_size as f64 / 48.0).sqrt().hypot(self.t * self.t * switch);
        let slack = plan.bound as f64 + 0.5 - (2.0 * self.depth).sqrt() * deviation;
        slack > 0.0 && log2_of(self.t * own / slack) <= self.p.level_bits(level + plan.down.len()) + 1e-6
    }

    /// The Gaussian is rounded.
    fn error_std(&self) -> f64 {
        (self.p.noise_std.powi(2) + 1.0 / 12.0).sqrt()
    }

    fn rounding(&self) -> Noise {
        scaled(self.double, ((1.0 + 2.0 * self.size / 3.0) / 12.0).sqrt())
    }

    fn key_switch(&self, level: usize) -> Noise {
        let special = log2_product(&self.p.special_primes);
        let digits = self.p.primes[..self.p.levels[level]].chunks(self.p.digit_primes.max(1));
        let spread = digits.map(|digit| (log2_product(digit) - special).exp2()).fold(0.0, f64::hypot);
        let (digits, rounding) =
            (scaled(self.double, self.error_std() * (self.size / 12.0).sqrt() * spread), self.rounding());
        from_fn(|row| digits[row].hypot(rounding[row]))
    }

    /// By Hölder's inequality, which holds however the two depend on each other.
    fn product(&self, one: Noise, other: Noise) -> Noise {
        HOLDER.map(|row| self.size.sqrt() * one[row] * other[row])
    }

    /// Terms that share an input add as deviations, and groups that share none as variances.
    fn combination(&self, sources: &[usize], weights: &[Integer]) -> Noise {
        let (mut groups, mut seen) = (Vec::<(BigUint, Noise)>::new(), BigUint::ZERO);
        for (&source, weight) in sources.iter().zip(weights) {
            // A size is rounded up to four significant bits.
            let (bits, size) = (weight.bits().min(61), weight.to_i64().map_or(1 << 60, i64::unsigned_abs).min(1 << 60));
            let size = size.next_multiple_of(1 << bits.saturating_sub(4)) as f64;
            let Ancestry([upright, swapped]) = &self.ancestries[source];
            let mut inputs = upright | swapped;
            let mut noise = scaled(self.noises[source], if size <= self.size { size } else { size.min(self.t / 2.0) });
            if !(&inputs & &seen).is_zero() {
                let own = inputs.clone();
                for (other, theirs) in groups.extract_if(.., |(other, _)| !(&*other & &own).is_zero()) {
                    (inputs, noise) = (inputs | other, from_fn(|row| noise[row] + theirs[row]));
                }
            }
            seen |= &inputs;
            groups.push((inputs, noise));
        }
        groups.into_iter().map(|(_, noise)| noise).fold([0.0; 8], independent_sum)
    }

    fn noise(&self, op: &Operation, level: usize) -> Noise {
        use Operation::*;
        let Some(first) = op.reads().next() else {
            let error = if self.graph.public_key {
                scaled(self.double, (1.0 + 4.0 * self.size / 3.0).sqrt())
            } else {
                self.single
            };
            let fresh = independent_sum(scaled(error, self.error_std()), self.plaintext());
            if self.graph.reuse.is_none() {
                return fresh;
            }
            // It is a flooded result, or a fresh ciphertext that is scaled and switched down.
            let shrinking = self.t / 2.0 * (self.p.level_bits(level) - self.p.level_bits(level - 1)).exp2();
            return independent_sum(scaled(self.refreshed, 1.0 + FLOOD), scaled(fresh, shrinking));
        };
        let source = self.noises[first];
        let times_a_constant = |it_is: bool| if it_is { scaled(source, self.t / 2.0) } else { source };
        match op {
            Combine { sources, weights, .. } => self.combination(sources, weights),
            AddPlain { .. } => independent_sum(source, self.plaintext()),
            MultiplyPlain { plaintext, .. } if self.graph.plaintexts[*plaintext].len() == 1 => times_a_constant(true),
            MultiplyPlain { .. } => self.product(source, self.plaintext()),
            Multiply { sources, .. } => {
                let ([a, b], other) = (sources.map(|source| &self.ancestries[source].0), self.noises[sources[1]]);
                let mut product = self.product(source, other);
                // Swapping rows conjugates the values, and |v|² does not average out.
                if !(&a[0] & &b[1]).is_zero() || !(&a[1] & &b[0]).is_zero() {
                    let mean = self.size.powf(1.5) / 2.0 * source[DEVIATION] * other[DEVIATION];
                    product[PEAK..].iter_mut().for_each(|row| *row += mean);
                }
                product
            }
            Raise { .. } => times_a_constant(level > 0),
            SwitchModulus { .. } => {
                self.switched(times_a_constant(level > 1 && !self.graph.types[first].state().raised), level)
            }
            Refresh { .. } => self.refreshed,
            _ => independent_sum(source, self.key_switch(level)),
        }
    }

    fn follow_the_operations(&mut self) {
        let (operations, mut inputs) = (&self.graph.operations, IndexSet::new());
        let mut last_reader = vec![0; operations.len()];
        operations.iter().enumerate().for_each(|(at, op)| op.reads().for_each(|source| last_reader[source] = at));
        for (position, op) in operations.iter().enumerate() {
            self.noises.push(self.noise(op, self.graph.types[position].state().level));
            let parents =
                |side: usize| op.reads().fold(BigUint::ZERO, |all, source| all | &self.ancestries[source].0[side]);
            let mut own = [parents(0), parents(1)];
            match op {
                // One ciphertext may be given for all the inputs of a reusable program.
                Operation::SlotInput { .. } if self.graph.reuse.is_some() => own[0].set_bit(0, true),
                Operation::Refresh { .. } => own = [&own[0] | &own[1], BigUint::ZERO],
                Operation::SlotInput { name, block, .. } => {
                    own[0].set_bit(inputs.insert_full((name, block)).0 as u64, true)
                }
                Operation::RotateSlots { distance, .. } if 2 * distance >= self.p.slots() => own.reverse(),
                _ => {}
            }
            self.ancestries.push(Ancestry(own));
            for source in op.reads().chain([position]).filter(|&source| last_reader[source] <= position) {
                self.ancestries[source] = Ancestry::default();
            }
        }
    }
}

/// Bounds each block of each output. A variance is rounded down to a power of √2, so that processors agree on it.
pub fn output_blocks(p: &RingParameters, graph: &FheGraph, log2_p_fail: f64) -> IndexMap<String, Vec<BlockNoise>> {
    let outputs: IndexSet<_> = graph.outputs.values().flat_map(|output| output.values()).collect();
    let refreshes = graph.operations.iter().filter(|op| matches!(op, Operation::Refresh { .. }));
    let mut refreshed = refreshes.flat_map(Operation::reads);
    let each = p.refresh.as_ref().map_or(0, |plan| plan.degree() + plan.down.len() + plan.up.len() + 2);
    let values = graph.operations.len() + outputs.len() + 1 + refreshed.clone().count() * each;
    let events = 2.0 * p.ring_size as f64 * values as f64;
    let depth = events.ln() + (p.plaintext_primes.len() as f64).ln() - LN_2 * log2_p_fail;
    let mut model = Model::new(p, graph, depth);
    model.follow_the_operations();
    let refreshes_hold = p.refresh.as_ref().is_none_or(|plan| refreshed.all(|step| model.can_refresh(plan, step)));
    let block = |&step: &usize| {
        let (noise, state) = (model.noises[step], graph.types[step].state());
        // The flood stays under 1/256 of the modulus, even where the model has the noise pass it.
        let log2_flood = log2_of(noise[DEVIATION]).min(p.level_bits(state.level) - 5.0) + (FLOOD / model.t).log2();
        let square = BigUint::from(u8::from(log2_flood >= 0.0)) << (4.0 * log2_flood) as u64;
        BlockNoise { state, flood_variance: square.sqrt(), log2_limit: log2_of(model.bound(noise)), refreshes_hold }
    };
    graph.outputs.iter().map(|(name, output)| (name.clone(), output.values().iter().map(block).collect())).collect()
}
