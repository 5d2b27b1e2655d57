//! Estimates the noise of a mapping's sums, and trades rotations for less of it.
//!
//! A *load* is a variance, in that of a plain bootstrap, scaled to the margin of the widest rotation. The tables of a
//! rotation are made at the finest scale that any reader wants, and other readers amplify them.

use crate::mapped::{Argument, Lookup, Mapped, Sum};
use rustc_hash::FxHashMap;

/// All moduli divide this.
const TURN: usize = 64;

#[derive(Clone, Copy, Default)]
struct Rotation {
    tables: usize,
    /// The phases that it is read at, in 1/TURN, joined by OR. Its lowest bit is their common factor.
    phases: usize,
}

impl Mapped {
    fn rotations_by_share(&self) -> FxHashMap<(usize, usize), Rotation> {
        let mut found: FxHashMap<_, Rotation> = FxHashMap::default();
        self.lookups
            .iter()
            .for_each(|lookup| found.entry((lookup.arguments[0], lookup.share)).or_default().tables += 1);
        for Argument { sum, modulus } in &self.arguments {
            for (lookup, weight) in sum.terms.iter().flat_map(|&(wire, weight)| Some((self.maker(wire)?, weight))) {
                found.entry((lookup.arguments[0], lookup.share)).or_default().phases |=
                    weight.unsigned_abs() as usize * TURN / modulus;
            }
        }
        found
    }

    pub fn rotations(&self) -> usize {
        self.rotations_by_share().len()
    }

    /// The boxes of the widest rotation.
    pub fn boxes(&self) -> usize {
        self.arguments.iter().map(|argument| argument.modulus / 2).max().unwrap_or(1)
    }

    /// For each argument, the load of each term.
    fn loads(&self) -> Vec<Vec<f64>> {
        let (rotations, widest) = (self.rotations_by_share(), 2 * self.boxes());
        let load = |modulus: usize, &(wire, weight): &(usize, i32)| {
            let Some(lookup) = self.maker(wire) else { return 0.0 };
            let rotation = rotations[&(lookup.arguments[0], lookup.share)];
            let factor = f64::from(weight) * (TURN >> rotation.phases.trailing_zeros()) as f64 / modulus as f64;
            let margin = modulus as f64 / widest as f64;
            factor
                * factor
                * margin
                * margin
                * if rotation.tables > 1 { multi_value_variance(&lookup.table) } else { 1.0 }
        };
        self.arguments.iter().map(|each| each.sum.terms.iter().map(|term| load(each.modulus, term)).collect()).collect()
    }

    pub fn load(&self) -> f64 {
        self.loads().iter().map(|loads| loads.iter().sum()).fold(0.0, f64::max)
    }

    /// The results of one rotation are correlated, so a sum that reads several gets one table for them all.
    pub fn with_tables_joined(mut self) -> Mapped {
        for number in 0..self.arguments.len() {
            let mut terms = std::mem::take(&mut self.arguments[number].sum.terms);
            let source = |term: &(usize, i32)| self.maker(term.0).map(|lookup| lookup.arguments[0]);
            terms.sort_by_key(source);
            let runs: Vec<_> = terms.chunk_by(|a, b| source(a).is_some() && source(a) == source(b)).collect();
            let mut joined: Vec<_> =
                runs.into_iter().map(|run| self.joined(run, self.arguments[number].modulus)).collect();
            joined.sort_unstable();
            self.arguments[number].sum.terms = joined;
        }
        self.pruned()
    }

    fn joined(&mut self, terms: &[(usize, i32)], modulus: usize) -> (usize, i32) {
        let Some(first) = self.maker(terms[0].0).filter(|_| terms.len() > 1) else { return terms[0] };
        let shift = terms.iter().fold(0, |all, term| all | term.1).trailing_zeros();
        let entry = |at: usize| {
            terms
                .iter()
                .flat_map(|&(wire, weight)| Some(i32::from(self.maker(wire)?.table[at]) * (weight >> shift)))
                .sum()
        };
        let table = flattened(&(0..first.table.len()).map(entry).collect::<Vec<_>>(), modulus as i32 >> shift);
        (self.lookup(Lookup { table, ..first.clone() }), 1 << shift)
    }

    /// With loads up to `limit`, as far as it can. The loudest terms of a sum get a rotation of their own, which makes
    /// them at their weight. Those at half a turn get one together.
    pub fn quieted(&self, limit: f64) -> Mapped {
        let mut quieted = self.clone();
        for (number, mut loads) in self.loads().into_iter().enumerate() {
            let Argument { mut sum, modulus } = self.arguments[number].clone();
            let half = modulus as i32 / 2;
            let halves: Vec<_> = (0..loads.len()).filter(|&at| sum.terms[at].1 == half && loads[at] > 0.0).collect();
            let share = |weight: i32| weight.unsigned_abs() as usize * TURN / modulus;
            if loads.iter().sum::<f64>() > limit && halves.len() > 1 && half > 1 {
                let bit =
                    quieted.parity(Sum { terms: halves.iter().map(|&at| (sum.terms[at].0, 1)).collect(), constant: 0 });
                halves.iter().for_each(|&at| (sum.terms[at].1, loads[at]) = (0, 0.0));
                let own = Lookup { share: share(half), ..quieted.lookups[bit.terms[0].0 - self.inputs].clone() };
                sum.terms.push((quieted.lookup(own), half));
                loads.push(1.0);
            }
            let mut order: Vec<_> = (0..loads.len()).filter(|&at| loads[at] > 2.0).collect();
            order.sort_by(|&a, &b| loads[a].total_cmp(&loads[b]));
            let mut total: f64 = loads.iter().sum();
            while let Some(at) = order.pop().filter(|_| total > limit) {
                let (wire, weight) = sum.terms[at];
                sum.terms[at].0 = quieted
                    .lookup(Lookup { share: wire * TURN + share(weight), ..self.lookups[wire - self.inputs].clone() });
                total -= loads[at] - 1.0;
            }
            sum.terms.retain(|term| term.1 != 0);
            quieted.arguments[number].sum = sum;
        }
        quieted.pruned()
    }
}

/// It grows with the steps of the table, and in part with its entries (`multi_value_noise` in the optimizer).
fn multi_value_variance(table: &[i16]) -> f64 {
    let boxes = table.len() / 2;
    let squares =
        |apart: usize| (0..boxes).map(|at| i64::from(table[at + apart] - table[at]).pow(2)).sum::<i64>() as f64;
    (2.0 * squares(1) + squares(boxes) / boxes as f64) / 3.0
}

/// A negacyclic table with the same residues, and with low steps.
fn flattened(table: &[i32], modulus: i32) -> Vec<i16> {
    let mut entries = vec![table[0].rem_euclid(modulus)];
    for pair in table[..=table.len() / 2].windows(2) {
        let (last, step) = (entries[entries.len() - 1], (pair[1] - pair[0]).rem_euclid(modulus));
        entries.push(
            last + step - if 2 * step > modulus || 2 * step == modulus && last > entries[0] { modulus } else { 0 },
        );
    }
    let middle = entries[0] + entries.pop().unwrap_or(0);
    entries.iter().copied().chain(entries.iter().map(|entry| middle - entry)).map(|entry| entry as i16).collect()
}
