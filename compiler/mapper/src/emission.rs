//! Writes a cover down as rotations and sums.

use crate::counters::{self, Kind as Counter, Plan, Shape};
use crate::cover::{Cover, terms};
use crate::logic::{Heap, Node};
use crate::mapped::{Argument, Mapped, Sum};
use crate::rotations::Wanted;
use crate::ways::{Kind, Signal};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::iter::zip;

/// A free sum is bootstrapped once its weights add up to more, which bounds both its noise and its size.
pub const LONGEST_SUM: i32 = 256;

struct Emission<'a, 'b> {
    cover: &'b mut Cover<'a>,
    loud: bool,
    mapped: Mapped,
    /// By signal.
    sums: Vec<Sum>,
    plans: FxHashMap<Shape, Plan>,
}

pub fn emit(cover: &mut Cover, loud: bool) -> Mapped {
    let (logic, mut order) = (cover.logic, Vec::new());
    assert!(cover.walk(cover.roots().collect(), 1, &mut order), "no move leaves a cycle");
    let mapped = Mapped { inputs: logic.inputs, ..Mapped::default() };
    let sums = vec![Sum::default(); 2 * logic.nodes.len()];
    let mut emission = Emission { cover, loud, mapped, sums, plans: FxHashMap::default() };
    order.into_iter().for_each(|signal| emission.step(signal));
    let Emission { mut mapped, sums, .. } = emission;
    mapped.outputs = logic
        .outputs
        .iter()
        .map(|&output| mapped.argument(Argument::parity(sums[output & !1].flipped(output))))
        .collect();
    mapped.pruned()
}

impl Emission<'_, '_> {
    fn step(&mut self, signal: Signal) {
        let logic = self.cover.logic;
        match (self.cover.way(signal), logic.nodes[signal / 2]) {
            (None, Node::Digit(heap)) => self.heap(&logic.heaps[heap]),
            (None, _) => self.sums[signal] = Sum::of(signal / 2 - 1),
            (Some(way), _) => match way.kind {
                Kind::Table => self.rotation(signal),
                Kind::Sum(constant, weights) => {
                    let reads = self.cover.ways.reads(signal, way).map(|read| &self.sums[read]);
                    let sum = Sum::new(constant.into(), zip(reads, weights.map(i32::from)));
                    let sum = if signal % 2 == 1 { sum } else { sum.modulo(2) };
                    let long = sum.terms.iter().map(|term| term.1.abs()).sum::<i32>() > LONGEST_SUM;
                    self.sums[signal] = if long { self.mapped.parity(sum) } else { sum };
                }
            },
        }
    }

    fn rotation(&mut self, signal: Signal) {
        let members: Vec<_> = self.cover.members(signal).collect();
        let functions = self.cover.functions(members.iter().copied());
        let (joint, weights) = self.cover.solved(&functions).expect("a cover holds only rotations that have weights");
        let weights = weights.map(i32::from);
        let reads =
            joint.leaves.nodes().enumerate().map(|(at, leaf)| &self.sums[2 * leaf + (!joint.parities >> at & 1)]);
        let value = |row: usize| weights.iter().enumerate().map(|(at, weight)| (row >> at & 1) as i32 * weight).sum();
        let values = joint.rows(&functions).into_iter().map(|(row, bits)| (value(row), bits)).collect();
        let wanted = Wanted { values, exact: functions.iter().map(|function| function.exact).collect() };
        let results = self.mapped.rotate(Sum::new(0, zip(reads, weights)), self.cover.solver.boxes, &wanted);
        zip(members, results).for_each(|(member, sum)| self.sums[member] = sum);
    }

    fn heap(&mut self, heap: &Heap) {
        let boxes = self.cover.solver.boxes;
        let (width, top) = (boxes.ilog2() as usize, heap.columns.len() - 1);
        let shape = Shape {
            heights: heap.columns.iter().map(|column| column.len() as u32).collect(),
            exact: heap.digits.iter().map(|digit| digit.is_some_and(|digit| self.cover.is_alive(digit + 1))).collect(),
        };
        let plan = self.plans.entry(shape.clone()).or_insert_with(|| counters::plan(&shape, boxes, self.loud)).clone();
        let mut signals = terms(heap);
        let bits = |column: &Vec<usize>| {
            zip(column, &mut signals).map(|(&term, signal)| self.sums[signal].flipped(term)).collect()
        };
        let mut columns: Vec<VecDeque<Sum>> = heap.columns.iter().map(bits).collect();
        let mut remainders = vec![Sum::default(); top + 1];
        for step in plan.steps {
            let mut parts = vec![(std::mem::take(&mut remainders[step.column]), 1)];
            for (up, (column, count)) in zip(&mut columns[step.column..], step.bits).enumerate() {
                parts.extend(column.drain(..count as usize).map(|bit| (bit, 1 << up)));
            }
            let (sum, length) =
                (Sum::new(0, parts.iter().map(|(part, weight)| (part, *weight))), step.total.ilog2() as usize + 1);
            let first = if step.kind == Counter::Extract { width } else { 0 };
            let exact = (first..length).map(|place| step.kind == Counter::Count || place == width).collect();
            let results = self.digits(&sum, boxes, &Wanted::digits(step.total as i32, first, exact));
            if step.kind == Counter::Extract {
                remainders[step.column] = Sum::new(0, [(&sum, 1), (&results[0], -(boxes as i32))]);
            }
            zip(&mut columns[step.column + first..], results).for_each(|(column, bit)| column.push_back(bit));
        }
        let rest = (plan.wrapped..=top)
            .flat_map(|at| columns[at].iter().chain([&remainders[at]]).map(move |bit| (bit, 1 << (at - plan.wrapped))));
        let is_bit = plan.wrapped == top && shape.heights[top] == 0 && columns[top].len() <= 1;
        let sum = Sum::new(0, rest);
        let last = if is_bit { vec![sum] } else { self.wrapped(sum, &shape.exact[plan.wrapped..]) };
        let digits = columns.into_iter().take(plan.wrapped).map(|mut column| column.pop_front().unwrap_or_default());
        for (digit, sum) in zip(&heap.digits, digits.chain(last)) {
            digit.iter().for_each(|&digit| self.sums[digit..digit + 2].fill(sum.clone()));
        }
    }

    /// Where the parity of the lowest digit is enough, it is that of the sum.
    fn digits(&mut self, sum: &Sum, boxes: usize, wanted: &Wanted) -> Vec<Sum> {
        let mut digits = self.mapped.rotate(sum.clone(), boxes, wanted);
        if !wanted.exact[0] {
            digits[0] = sum.clone().modulo(2);
        }
        digits
    }

    /// The digits of a sum that goes round the torus. Only the top one is negacyclic, so exact lower ones need it gone.
    fn wrapped(&mut self, sum: Sum, exact: &[bool]) -> Vec<Sum> {
        let (top, boxes) = (exact.len() - 1, 1 << (exact.len() - 1));
        let again = exact[..top].contains(&true);
        let first = (0..=top).map(|place| place == top && (again || exact[top])).collect();
        let mut digits = self.digits(&sum, boxes, &Wanted::digits(2 * boxes as i32 - 1, 0, first));
        if again {
            let remainder = Sum::new(0, [(&sum, 1), (&digits[top], -(boxes as i32))]);
            let lower = self.mapped.rotate(remainder, boxes, &Wanted::digits(boxes as i32 - 1, 0, vec![true; top]));
            digits.splice(..top, lower);
        }
        digits
    }
}
